"""Detects a data set's format from the names of its files, and reads its listing."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from t2f_core.data.formats import celeba, celeba_hq, chinese_clip, custom, face2text, msrp, scenes
from t2f_core.data.formats.dataset import DatasetListing, SourceLocation
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers import tables
from t2f_core.data.readers.directories import find_paths
from t2f_core.data.readers.images import list_images
from t2f_core.errors import InputError


class DatasetFormat(NamedTuple):
    name: str
    marker_patterns: tuple[str, ...]  # globs of the files that identify the format, in order of preference
    read: Callable[[SourceReader, SourceLocation], DatasetListing]
    confirm: Callable[[SourceLocation], bool] = lambda location: True  # an extra predicate for ambiguous markers


class _Match(NamedTuple):
    dataset_format: DatasetFormat
    location: SourceLocation


_CUSTOM_FORMAT = DatasetFormat("own", custom.MARKER_PATTERNS, custom.read_dataset)
# A caption set precedes the set whose photos it uses, since they may share a directory.
_PUBLISHED_FORMATS = (
    DatasetFormat("mm-celeba-hq", celeba_hq.MULTI_MODAL_PATTERNS, celeba_hq.read_dataset, celeba_hq.confirm_format),
    DatasetFormat("celebatext-hq", celeba_hq.TEXT_PATTERNS, celeba_hq.read_dataset, celeba_hq.confirm_format),
    DatasetFormat("face2text", face2text.MARKER_PATTERNS, face2text.read_dataset),
    DatasetFormat("coco-cn", scenes.COCO_CN_MARKER_PATTERNS, scenes.read_coco_cn),
    DatasetFormat("coco", scenes.COCO_MARKER_PATTERNS, scenes.read_coco),
    DatasetFormat("flickr8k-cn", scenes.FLICKR_MARKER_PATTERNS, scenes.read_flickr),
    DatasetFormat("msrp", msrp.MARKER_PATTERNS, msrp.read_dataset),
    DatasetFormat("chinese-clip", chinese_clip.MARKER_PATTERNS, chinese_clip.read_dataset, chinese_clip.confirm_format),
    DatasetFormat("celeba", celeba.MARKER_PATTERNS, celeba.read_dataset),
)


def read_dataset(path: Path, photo_directory: Path | None = None, reader: SourceReader | None = None) -> DatasetListing:
    """List the data set at `path`, a directory or a caption file, whose images may be in `photo_directory`.

    `reader` gives the encoding, and collects the report. Archives are not unpacked: see `sources.open_source`.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    reader = reader or SourceReader()
    match = _match_file(path, photo_directory) if path.is_file() else _match_tree(path, photo_directory)
    dataset_format, location = match or _Match(_CUSTOM_FORMAT, SourceLocation(path, [], photo_directory))
    reader.report.format_name = dataset_format.name
    return dataset_format.read(reader, location)


def _match_file(path: Path, photo_directory: Path | None) -> _Match:
    location = SourceLocation(path.parent, [path], photo_directory)
    for dataset_format in _PUBLISHED_FORMATS:
        is_marker = any(fnmatchcase(path.name.lower(), pattern.lower()) for pattern in dataset_format.marker_patterns)
        if is_marker and dataset_format.confirm(location):
            return _Match(dataset_format, location)
    if path.suffix.lower() not in tables.SUFFIXES:
        suffixes = " ".join(tables.SUFFIXES)
        raise InputError(f"{path}: not a known data set, a zip or tar archive, or a table ({suffixes})")
    return _Match(_CUSTOM_FORMAT._replace(read=custom.read_table_dataset), location)


def _match_directory(directory: Path, photo_directory: Path | None) -> _Match | None:
    for dataset_format in (_CUSTOM_FORMAT, *_PUBLISHED_FORMATS):
        location = SourceLocation(directory, find_paths(directory, *dataset_format.marker_patterns), photo_directory)
        if location.marker_paths and dataset_format.confirm(location):
            return _Match(dataset_format, location)
    return None


def _match_tree(directory: Path, photo_directory: Path | None) -> _Match | None:
    """Also search subdirectories, since an archive often unpacks into one. None selects the custom format."""
    if match := _match_directory(directory, photo_directory):
        return match
    children = [child for child in find_paths(directory, "*") if child.is_dir()]
    match_child = _match_tree if len(children) == 1 and not children[0].is_symlink() else _match_directory
    matches = [match for child in children if (match := match_child(child, photo_directory))]
    roots = [match.location.directory for match in matches]
    if all(match.dataset_format is _CUSTOM_FORMAT for match in matches):
        has_all_images = len(matches) == 1 and all(path.is_relative_to(roots[0]) for path in list_images(directory))
        return matches[0] if has_all_images else None
    if len(matches) > 1:
        names = ", ".join(root.name for root in roots)
        raise InputError(f"{directory}: contains several data sets ({names}); name one of them")
    return matches[0]
