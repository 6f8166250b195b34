"""The errors of the safe reader, and its size limit."""

import reprlib

from t2f_core.errors import InputError

MAX_BYTES = 8 * 10**9

format_short_repr = reprlib.Repr(maxstring=100, maxlevel=2).repr  # one line, for a value that comes from a file


class FormatError(InputError):
    """The file's format is not supported."""


class DamagedFileError(FormatError):
    """The file is not a complete, intact container."""


def check_size(size: int, subject: str) -> None:
    """Raise InputError, naming `subject`, if `size` in bytes exceeds MAX_BYTES."""
    if size > MAX_BYTES:
        raise InputError(f"{subject} would take {size:,} bytes, over the limit of {MAX_BYTES / 10**9:g} GB")
