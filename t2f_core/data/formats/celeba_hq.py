"""Multi-Modal CelebA-HQ and CelebAText-HQ: one caption file for each CelebA-HQ image."""

import pickle
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NoReturn

from t2f_core.data.formats import annotations
from t2f_core.data.formats.dataset import SPLIT_ALIASES, Caption, DatasetListing, SourceLocation
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.formats.sidecars import read_captions
from t2f_core.data.readers.directories import find_paths
from t2f_core.data.readers.images import list_images
from t2f_core.errors import InputError

_NAMED_CAPTIONS = ("celeba[-_]caption/[0-9]*.txt", "text/celeba[-_]caption/[0-9]*.txt")
MULTI_MODAL_PATTERNS = (*_NAMED_CAPTIONS, "text/[0-9]*.txt")
TEXT_PATTERNS = ("captions/[0-9]*.txt",)
_NAMED_PHOTOS = ("CelebA-HQ-img", "CelebAimg", "CelebAMask-HQ/CelebA-HQ-img")
_PHOTOS = (*_NAMED_PHOTOS, "image", "images")
_MAPPING = "CelebA-HQ-to-CelebA-mapping.txt"
_IDENTITIES = "CelebA-HQ-identity.txt"
_ATTRIBUTES = ("CelebAMask-HQ-attribute-anno.txt", "celeba-hq-attribute.txt")
_INDICATORS = (*_NAMED_CAPTIONS, *_NAMED_PHOTOS, *_ATTRIBUTES, _MAPPING, _IDENTITIES)
_SPLIT_LISTS = ("*/filenames.pickle", "data_flist")
_PUBLISHED_FILE_COUNTS = (30_000, 15_010)


def confirm_format(location: SourceLocation) -> bool:
    """Return whether other files at `location` show that its caption files describe CelebA-HQ.

    Numbered files in `text/` or `captions/` are not sufficient, because custom data sets use that layout too.
    """
    directory, marker_paths, photo_directory = location
    if find_paths(directory, *_INDICATORS, *_SPLIT_LISTS) or len(marker_paths) in _PUBLISHED_FILE_COUNTS:
        return True
    if photo_directory is None:
        return False
    has_celeba_name = photo_directory.name.lower().startswith(("celeba", "img_align_celeba"))
    return has_celeba_name or bool(find_paths(photo_directory.absolute().parent, _MAPPING))


def read_dataset(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List the data set at `location` through `reader`. Its photos may be CelebA's originals."""
    directory = location.directory
    photo_root = location.photo_directory or next(iter(find_paths(directory, *_PHOTOS)), None)
    caption_paths = {_parse_image_id(path.name, path): path for path in location.marker_paths}

    def find_file(*names: str) -> Path | None:
        roots = [directory, photo_root.absolute().parent] if photo_root else [directory]
        return next((path for root in roots for path in find_paths(root, *names)), None)

    mapping_path = find_file(_MAPPING)
    rows = annotations.read_columns(reader, mapping_path, 3) if mapping_path else ()
    originals = {f"{row[0]}.jpg": row[2] for row in rows if row[0].isdecimal()}
    by_stem = {path.stem: path for path in (list_images(photo_root) if photo_root else []) if path.stem.isdecimal()}
    # CelebA's names have six digits, and CelebA-HQ's at most five.
    uses_originals = any(len(stem) == 6 for stem in by_stem)
    if uses_originals and not mapping_path:
        raise InputError(f"{directory}: needs {_MAPPING} to find its photos among CelebA's originals in {photo_root}")
    if uses_originals:
        by_id = {name: by_stem[original[:6]] for name, original in originals.items() if original[:6] in by_stem}
    else:
        by_id = {_parse_image_id(stem, path): path for stem, path in by_stem.items()}
    people = annotations.find_celeba_identities(reader, photo_root)
    identities = {name: people[original] for name, original in originals.items() if original in people}
    return DatasetListing(
        photos={name: path for name, path in by_id.items() if not location.photo_directory or name in caption_paths},
        framing="celeba" if uses_originals else "celeba-hq",
        captions=[Caption(name, text) for name, path in caption_paths.items() for text in read_captions(reader, path)],
        identities=identities or annotations.read_identities(reader, find_file(_IDENTITIES)),
        labels=annotations.read_attributes(reader, find_file(*_ATTRIBUTES)),
        splits=_read_splits(reader, directory),
    )


def _parse_image_id(name: object, source_path: Path) -> str:
    stem = PureWindowsPath(str(name)).stem
    if not re.fullmatch(r"[0-9]{1,6}", stem):
        raise InputError(f"{source_path}: {str(name)[:60]!r} is not the number of a CelebA-HQ image")
    return f"{int(stem)}.jpg"


def _read_splits(reader: SourceReader, directory: Path) -> Iterator[tuple[str, str]]:
    for name, split in SPLIT_ALIASES.items():
        for path in find_paths(directory, f"{name}/filenames.pickle", f"data_flist/{name}.flist"):
            names = _read_pickled_list(path) if path.suffix.lower() == ".pickle" else reader.read_lines(path)
            reader.mark_handled(path)
            yield from ((_parse_image_id(name, path), split) for name in names)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and code is never loaded")


def _read_pickled_list(path: Path) -> list[object]:
    try:
        with path.open("rb") as file:
            names = _PlainUnpickler(file).load()
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{path}: not a plain list of ids ({' '.join(str(error).split())})") from error
    if not isinstance(names, list | tuple):
        raise InputError(f"{path}: not a plain list of ids")
    return list(names)
