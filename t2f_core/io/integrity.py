"""Detecting damage to large files."""

from contextlib import suppress
from pathlib import Path

from t2f_core.io.errors import DamagedFileError
from t2f_core.io.files import compute_digest, compute_file_digest, read_json, sync_to_disk, write_json
from t2f_core.locations import get_user_cache_directory

_MIN_MEMOIZED_BYTES = 32 * 2**20
_SEGMENT_COUNT = 16
_MIN_SEGMENT_BYTES = 512
_READ_BYTES = 2**16


def compute_sha256(path: Path) -> str:
    """The SHA-256 of the file at `path`, in hex.

    A large file's digest is memoized in the user's cache directory until its inode, size, mtime or ctime changes.
    """
    status = path.stat()
    if status.st_size < _MIN_MEMOIZED_BYTES:
        return compute_file_digest(path, 64)
    signature = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo_path = get_user_cache_directory() / "sha256" / f"{compute_digest(str(path.resolve()))}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        memo = read_json(memo_path)
        if memo["signature"] == signature:
            return str(memo["sha256"])
    sha256 = compute_file_digest(path, 64)
    with suppress(OSError):  # the cache directory may be read-only
        sync_to_disk(path)  # otherwise a power failure could corrupt the content but keep the signature
        write_json(memo_path, {"signature": signature, "sha256": sha256})
    return sha256


def check_not_zero_filled(path: Path) -> None:
    """Raise DamagedFileError if a sixteenth of the weights file at `path` is all zero bytes.

    For files that have no checksum. An interrupted copy or a power failure leaves such a range; training does not.
    """
    segment_size = path.stat().st_size // _SEGMENT_COUNT
    if segment_size < _MIN_SEGMENT_BYTES:
        return
    with path.open("rb") as file:
        for start in range(0, segment_size * _SEGMENT_COUNT, segment_size):
            file.seek(start)
            sizes = (min(_READ_BYTES, segment_size - offset) for offset in range(0, segment_size, _READ_BYTES))
            if all(file.read(size) == bytes(size) for size in sizes):
                raise DamagedFileError(f"{path}: damaged ({segment_size:,} bytes from offset {start:,} are all zero)")
