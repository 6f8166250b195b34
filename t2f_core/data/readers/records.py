"""JSON and JSON Lines files."""

import json
from pathlib import Path
from typing import Any

from t2f_core.data.readers.text import read_text
from t2f_core.errors import InputError


def read_records(path: Path) -> list[dict[str, Any]]:
    """Return the objects of the file at `path`, whose encoding is detected."""
    return parse_records(read_text(path), path)


def parse_records(text: str, path: Path) -> list[dict[str, Any]]:
    """Return the objects of `text`, which holds one, a list of them, or one on each line. Errors name `path`."""
    decoder = json.JSONDecoder(strict=False)
    records: list[Any] = []
    position = 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}: line {error.lineno} is not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise InputError(f"{path}: the JSON is nested too deeply") from error
        records += value if isinstance(value, list) else [value]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"{path}: record {number} is not a JSON object")
    return records
