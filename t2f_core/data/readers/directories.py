"""Directory listings, without the metadata files of operating systems and archivers."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from t2f_core.errors import InputError


def list_files(directory: Path) -> list[Path]:
    """Return every file under `directory`, sorted. Symbolic links are followed, unless they form a cycle."""
    if not directory.is_dir():
        raise InputError(f"{directory}: {'a file, not a directory' if directory.exists() else 'no such directory'}")
    return _walk_directory(directory, frozenset())


def is_broken_link(path: Path) -> bool:
    """Return whether `path` is a symbolic link whose target does not exist."""
    return path.is_symlink() and not path.exists()


def find_paths(directory: Path, *patterns: str) -> list[Path]:
    """Return the paths in `directory` for the first of the glob `patterns` that matches any, ignoring case."""
    for pattern in patterns:
        paths = [directory]
        for part in pattern.lower().split("/"):
            entries = (entry for parent in paths if parent.is_dir() for entry in _list_entries(parent))
            paths = [Path(entry.path) for entry in entries if fnmatchcase(entry.name.lower(), part)]
        if paths:
            return paths
    return []


def _walk_directory(directory: Path, ancestors: frozenset[Path]) -> list[Path]:
    real_path = directory.resolve()
    if real_path in ancestors:
        return []
    files: list[Path] = []
    for entry in _list_entries(directory):
        path = directory / entry.name
        files += _walk_directory(path, ancestors | {real_path}) if os.path.isdir(entry) else [path]
    return files


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        visible = [entry for entry in os.scandir(directory) if not entry.name.startswith((".", "__MACOSX", "@eaDir"))]
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}") from error
    return sorted(visible, key=lambda entry: entry.name)
