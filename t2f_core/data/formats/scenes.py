"""Caption sets of everyday scenes: COCO, COCO-CN and Flickr8k-CN."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from t2f_core.data.formats.dataset import SPLIT_ALIASES, Caption, DatasetListing, SourceLocation
from t2f_core.data.formats.matching import PhotoIndex, strip_image_suffix
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.directories import find_paths
from t2f_core.errors import InputError

# The 2017 release repeats the 2014 images under other names, so only one release is read.
COCO_MARKER_PATTERNS = tuple(f"{root}captions_*{year}.json" for year in (2017, 2014) for root in ("annotations/", ""))
COCO_CN_MARKER_PATTERNS = ("imageid.human-written-caption.txt",)
FLICKR_MARKER_PATTERNS = ("flickr8kzhc.caption.txt",)


def read_coco(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List COCO at `location` through `reader`. Its test captions are not public, so `val` is the test split."""
    rows = [(path, caption) for path in location.marker_paths for caption in _read_coco_captions(reader, path)]
    splits = ((caption.image_id, "train" if "train" in path.name.lower() else "test") for path, caption in rows)
    return _build_listing([caption for _, caption in rows], location.photo_root, splits)


def read_coco_cn(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List COCO-CN at `location` through `reader`."""
    return _read_numbered_captions(reader, location, split_pattern="coco-cn_{}.txt")


def read_flickr(reader: SourceReader, location: SourceLocation) -> DatasetListing:
    """List Flickr8k-CN at `location` through `reader`."""
    return _read_numbered_captions(reader, location, split_pattern="Flickr_8k.{}Images.txt")


def _build_listing(captions: list[Caption], photo_directory: Path, splits: Iterable[tuple[str, str]]) -> DatasetListing:
    photos = PhotoIndex(photo_directory).resolve_paths(caption.image_id for caption in captions)
    return DatasetListing(photos=photos, framing="scene", captions=captions, splits=splits)


def _read_coco_captions(reader: SourceReader, path: Path) -> list[Caption]:
    records = reader.read_records(path)
    try:
        names = {image["id"]: str(image["file_name"]) for image in records[0]["images"]}
        return [Caption(names[row["image_id"]], str(row["caption"] or "")) for row in records[0]["annotations"]]
    except (LookupError, TypeError) as error:
        raise InputError(f"{path}: not a COCO caption file (missing or misplaced: {error})") from error


def _read_numbered_captions(reader: SourceReader, location: SourceLocation, split_pattern: str) -> DatasetListing:
    path = location.marker_paths[0]
    captions = []
    for line in reader.read_lines(path):
        match = re.fullmatch(r"([^#\s]+)#\S+\s*(.*)", line)
        if not match:
            raise InputError(f"{path}: the line {line[:60]!r} does not start with IMAGE#NUMBER")
        captions.append(Caption(_normalize_image_id(match[1]), match[2]))
    return _build_listing(captions, location.photo_root, _read_splits(reader, location.directory, split_pattern))


def _read_splits(reader: SourceReader, directory: Path, pattern: str) -> Iterator[tuple[str, str]]:
    for name, split in SPLIT_ALIASES.items():
        for path in find_paths(directory, pattern.format(name)):
            yield from ((_normalize_image_id(line), split) for line in reader.read_lines(path))


def _normalize_image_id(name: str) -> str:
    return f"{strip_image_suffix(name)}.jpg"
