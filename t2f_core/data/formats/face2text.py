"""Face2Text, in each release: nested records (0.1), a flat list (1.0, 2.1) or JSON Lines (2.0)."""

from collections.abc import Iterator
from pathlib import Path

from t2f_core.data.formats import annotations
from t2f_core.data.formats.dataset import SPLIT_ALIASES, Caption, DatasetListing, SourceLocation
from t2f_core.data.formats.matching import PhotoIndex
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.directories import find_paths
from t2f_core.errors import InputError

MARKER_PATTERNS = ("clean.json", "raw.json", "raw.jsonl", "raw_[0-9]*.json*", "clean_*.json*")


def read_dataset(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List the data set at `location` through `reader`."""
    paths = location.marker_paths
    if paths[0].name.lower().startswith("raw"):  # each raw file is a release, and the last is the newest
        paths = paths[-1:]
    captions = [caption for path in paths for caption in _read_captions(reader, path)]
    return DatasetListing(
        photos=PhotoIndex(location.photo_root).resolve_paths(caption.image_id for caption in captions),
        framing="celeba",
        captions=captions,
        identities=annotations.find_celeba_identities(reader, location.photo_root),
        splits=_read_splits(reader, location.directory),
    )


def _read_captions(reader: SourceReader, path: Path) -> Iterator[Caption]:
    for number, record in enumerate(reader.read_records(path), 1):
        name = record.get("filename", record.get("image"))
        entries = record.get("descriptions", [record])
        if not isinstance(name, str) or not isinstance(entries, list):
            raise InputError(f"{path}: record {number} lacks Face2Text's filename, or its image and descriptions")
        for entry in entries:
            text = entry.get("description", entry.get("text", entry)) if isinstance(entry, dict) else entry
            if not isinstance(text, str | None):
                raise InputError(f"{path}: record {number} has no description")
            yield Caption(name, text or "")


def _read_splits(reader: SourceReader, directory: Path) -> Iterator[tuple[str, str]]:
    for name, split in SPLIT_ALIASES.items():
        for path in find_paths(directory, f"clean_{name}*.json*")[-1:]:
            yield from ((caption.image_id, split) for caption in _read_captions(reader, path))
