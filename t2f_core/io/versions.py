"""The format-version check that the readers of all stored files share."""

from pathlib import Path

from t2f_core.errors import InputError


def check_format_version(path: Path, format_name: str, version: int, supported_version: int) -> None:
    """Raise InputError if `version`, that of the `format_name` file at `path`, exceeds `supported_version`."""
    if version > supported_version:
        raise InputError(f"{path}: written by a newer t2f ({format_name} format {version})")
