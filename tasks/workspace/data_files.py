"""Listing the files that a workspace's sources read, and finding those files in another copy of the data."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from t2f_core.data import formats
from t2f_core.data.config import SourceConfig
from t2f_core.data.formats.reader import SourceReader
from t2f_core.data.readers.directories import list_files
from t2f_core.data.report import SourceReport
from t2f_core.data.staging import stage_archives
from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_tasks.workspace.params import SYNTHETIC_SOURCE_PATH

type DataFiles = dict[Path, Path]  # by path in a workspace, the path at which the content can be read


@contextmanager
def open_source_files(sources: Iterable[SourceConfig]) -> Iterator[DataFiles]:
    """Yield the photos and annotation files that `sources` read. An archive is listed as a directory of its members."""
    files: DataFiles = {}
    with ExitStack() as stack:
        for source in sources:
            if source.path == SYNTHETIC_SOURCE_PATH:
                continue
            reader = SourceReader(source.encoding)
            staged_roots = {
                root: stack.enter_context(stage_archives(Path(root), source.encoding, None, reader.report))
                for root in filter(None, [source.path, source.photos])
            }
            dataset = formats.read_dataset(staged_roots[source.path], staged_roots.get(source.photos or ""), reader)
            list(dataset.captions)  # captions and splits are read lazily
            with suppress(InputError):  # ingestion also ignores a damaged split list that it does not use
                list(dataset.splits)
            for path in [*dataset.photos.values(), *map(Path, reader.handled_paths)]:
                files[_restore_path(path, staged_roots)] = path
        yield dict(sorted(files.items()))


def _restore_path(path: Path, staged_roots: Mapping[str, Path]) -> Path:
    for root, staged_root in staged_roots.items():
        if path.is_relative_to(staged_root):
            return Path(os.path.relpath(root / path.relative_to(staged_root)))
    return Path(os.path.relpath(path))


@contextmanager
def locate_files(listed_paths: Iterable[Path], search_paths: Sequence[Path]) -> Iterator[DataFiles]:
    """Yield those `listed_paths` that have a file of the same name in the directories or archives `search_paths`.

    Among files of one name, that with the longest common path suffix is selected, so the layouts may differ.
    """
    candidates: dict[str, list[Path]] = defaultdict(list)
    report = SourceReport()
    with ExitStack() as stack:
        for search_path in search_paths:
            if not search_path.exists():
                raise InputError(f"{search_path}: no such file or directory")
            root = stack.enter_context(stage_archives(search_path.absolute(), None, None, report))
            for file in list_files(root) if root.is_dir() else [root]:
                candidates[file.name].append(file)
        files = {}
        for path in listed_paths:
            if matches := _select_closest_paths(path, list(filter(Path.is_file, candidates[path.name]))):
                if other := next((each for each in matches[1:] if not filecmp.cmp(matches[0], each, False)), None):
                    message = f"{path}: matches both {matches[0]} and {other}, which differ; pass only one of them"
                    raise InputError(report.restore_paths(message))
                files[path] = matches[0]
        yield files


def _select_closest_paths(path: Path, candidates: list[Path]) -> list[Path]:
    """The `candidates` that share the most trailing components with `path`."""
    for length in range(2, len(path.parts) + 1):
        closer = [candidate for candidate in candidates if candidate.parts[-length:] == path.parts[-length:]]
        candidates = closer or candidates
    return candidates


def compute_data_digests(files: DataFiles) -> dict[str, str]:
    """A digest of the paths and contents of `files`, for each entry of `data/` that holds any."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for path, content_path in sorted(files.items()):
        groups["/".join(path.parts[:2])][path.as_posix()] = compute_file_digest(content_path)
    return {name: compute_digest(digests) for name, digests in groups.items()}
