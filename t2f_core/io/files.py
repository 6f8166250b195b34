"""Atomic writes and content digests."""

import errno
import hashlib
import json
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_PARTIAL_FILE_PATTERN = f".partial-{'[0-9a-f]' * 8}-*"
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_cleaned_directories: set[Path] = set()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success. A crash leaves either the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    with _lock_directory(path.parent.absolute()):
        try:
            yield temporary
            if not temporary.is_symlink():
                sync_to_disk(temporary)
            os.replace(temporary, path)
            with suppress(OSError):  # not every system can synchronise a directory
                sync_to_disk(path.parent)
        except (OSError, RuntimeError) as error:
            if error_number := _detect_disk_full_errno(error, temporary):
                raise OSError(error_number, os.strerror(error_number), str(path)) from error
            raise
        finally:
            temporary.unlink(missing_ok=True)


def sync_to_disk(path: Path) -> None:
    """Flush the file or directory at `path` from the operating system's buffers to the storage device."""
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold a shared lock on `directory`. If an exclusive lock is available, first delete stale partial files."""
    if sys.platform == "win32" or not os.access(directory, os.R_OK):
        yield
        return
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        if directory not in _cleaned_directories:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _cleaned_directories.add(directory)
                for partial_path in directory.glob(_PARTIAL_FILE_PATTERN):
                    partial_path.unlink()
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def _detect_disk_full_errno(error: Exception, file: Path) -> int | None:
    """Return the errno if `error` means a full disk. PyTorch and NumPy set none, so a test write to `file` gets it."""
    error_number = getattr(error, "errno", None)
    if error_number is None and file.is_file() and not file.is_symlink():
        try:
            with file.open("ab") as stream:
                stream.write(bytes(1 << 20))
        except OSError as write_error:
            error_number = write_error.errno
    return error_number if error_number in _DISK_FULL_ERRNOS else None


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 with Unix line ends."""
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` atomically, as indented JSON. NaN is an error."""
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def compute_digest(*values: Any) -> str:
    """Return a 64-bit hex digest of the JSON-like `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def compute_file_digest(path: Path, length: int = 16) -> str:
    """Return the first `length` hex digits of the SHA-256 of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:length]


def derive_seed(*values: Any) -> int:
    """A 63-bit seed that depends on `values` alone."""
    return int(compute_digest(*values), 16) >> 1
