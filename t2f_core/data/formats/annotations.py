"""CelebA's annotation files: a name and then values on each line, as the publisher's text or Kaggle's CSV."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from t2f_core.data.formats.columns import LABELS
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.directories import find_paths
from t2f_core.data.readers.text import split_lines
from t2f_core.errors import InputError

_PARTITIONS = {"0": "train", "1": "validation", "2": "test"}
_CSV_TO_SPACES = str.maketrans(',;|"', "    ")


def find_annotation(directory: Path, name: str) -> Path | None:
    """Return the file `name`, or its CSV form, in `directory` or the publisher's subdirectories of it."""
    names = (name, f"{Path(name).stem}.csv")
    patterns = (f"{prefix}{file_name}" for file_name in names for prefix in ("", "Anno/", "Eval/"))
    return next(iter(find_paths(directory, *patterns)), None)


def read_attributes(reader: SourceReader, path: Path | None) -> pd.DataFrame:
    """Return the boolean labels at `path` by file name, read through `reader`."""
    if path is None:
        return pd.DataFrame()
    values = _read_numbers(reader, path)
    valid = values.isin((-1, 0, 1)).all(axis=1)
    if not valid.all():
        raise InputError(f"{path}: {valid.idxmin()} has a value other than 1 or -1")
    labels_by_key = {label.lower(): label for label in LABELS}
    return values.rename(columns=lambda name: labels_by_key.get(name.lower(), name)) == 1


def read_landmarks(reader: SourceReader, path: Path | None) -> pd.DataFrame:
    """Return the ten coordinates at `path` by file name, read through `reader`."""
    if path is None:
        return pd.DataFrame()
    values = _read_numbers(reader, path)
    if values.shape[1] != 10:
        raise InputError(f"{path}: has {values.shape[1]} values for each photo, not 10")
    return values


def read_identities(reader: SourceReader, path: Path | None) -> dict[str, str]:
    """Return the identities at `path` by file name, read through `reader`."""
    return {cells[0]: cells[1] for cells in read_columns(reader, path, 2)} if path else {}


def find_celeba_identities(reader: SourceReader, photo_directory: Path | None) -> dict[str, str]:
    """Return CelebA's identities by file name, from a file in or above `photo_directory`, read through `reader`."""
    if photo_directory is None:
        return {}
    parent = photo_directory.absolute().parent
    is_nested = parent.name.lower() in ("img", photo_directory.name.lower())
    directories = (photo_directory, parent, parent.parent) if is_nested else (photo_directory, parent)
    paths = (find_annotation(directory, "identity_CelebA.txt") for directory in directories)
    return read_identities(reader, next(filter(None, paths), None))


def read_partition(reader: SourceReader, path: Path | None) -> Iterator[tuple[str, str]]:
    """Yield each file name at `path` with its split, read through `reader`."""
    for name, partition in read_columns(reader, path, 2) if path else ():
        if partition not in _PARTITIONS:
            raise InputError(f"{path}: {name} is in partition {partition}, not 0, 1 or 2")
        yield name, _PARTITIONS[partition]


def read_columns(reader: SourceReader, path: Path, column_count: int) -> Iterator[Sequence[str]]:
    """Yield the `column_count` values of each line at `path`, read through `reader`, without any header."""
    for index, line in enumerate(_read_spaced_lines(reader, path)):
        cells = line.split()
        if len(cells) != column_count:
            raise InputError(f"{path}: the line {line[:60]!r} does not have {column_count} values")
        if index or any(character.isdigit() for character in line):
            yield cells


def _read_spaced_lines(reader: SourceReader, path: Path) -> list[str]:
    return split_lines(reader.read_text(path).translate(_CSV_TO_SPACES))


def _read_numbers(reader: SourceReader, path: Path) -> pd.DataFrame:
    """An optional row count, a header, then the rows. Only the CSV form has a header for the file column."""
    lines = _read_spaced_lines(reader, path)
    if lines and lines[0].isdigit():
        del lines[0]
    if len(lines) < 2:
        raise InputError(f"{path}: has no rows")
    names = lines[0].split()
    if path.suffix.lower() == ".csv" and len(names) == len(lines[1].split()):
        del names[0]
    try:
        rows = io.BytesIO("\n".join(lines[1:]).encode())
        types = {0: "str"} | dict.fromkeys(range(1, len(names) + 1), "float32")
        values = pd.read_csv(rows, sep=r"\s+", header=None, index_col=0, dtype=types).set_axis(names, axis=1)
    except (ValueError, IndexError) as error:
        raise InputError(f"{path}: each row needs a file name and {len(names)} numbers") from error
    is_incomplete = values.isna().any(axis=1)
    if is_incomplete.any():
        raise InputError(f"{path}: {is_incomplete.idxmax()} has fewer than {len(names)} values")
    if values.index.has_duplicates:
        raise InputError(f"{path}: {values.index[values.index.duplicated()][0]} is listed twice")
    return values
