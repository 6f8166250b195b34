"""Adherence on free-form descriptions: lines of JSON with `text`, `kind`, and the attributes to `expect`."""

import posixpath
import re
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from t2f_core.data.captions import encode_attribute_labels
from t2f_core.data.readers.records import read_records
from t2f_core.errors import InputError

PROMPTS_DIRECTORY = Path(__file__).parent / "prompts"
_MAX_KIND_CHARACTERS = 100
_DERIVED_SUFFIXES = ("", "_floor", "_real")  # metric name suffixes: value, floor, real


def _format_kind(kind: str) -> str:
    """`kind` with an underscore for each character that an MLflow metric name cannot hold."""
    name = re.sub(r"[^\w\-. :/]", "_", kind)
    is_plain_path = posixpath.normpath(f"_{name}") == f"_{name}"
    return name if is_plain_path else re.sub(r"[./]", "_", name)


def _check_kinds(kinds: list[str], path: Path) -> None:
    kinds_by_name: dict[str, str] = {}
    for kind in kinds:
        if len(kind) > _MAX_KIND_CHARACTERS:
            raise InputError(f"{path}: the kind {kind[:20]!r}... has over {_MAX_KIND_CHARACTERS} characters")
        for suffix in _DERIVED_SUFFIXES:
            first_kind = kinds_by_name.setdefault(_format_kind(kind) + suffix, kind)
            if first_kind != kind:
                raise InputError(f"{path}: the kinds {first_kind!r} and {kind!r} give one metric name; rename one")


def read_prompts(path: Path) -> pd.DataFrame:
    """The columns `caption`, `says` and `kind`, which is valid in a metric name, from the file `path`."""
    rows = []
    for number, record in enumerate(read_records(path), 1):
        text = record.get("text")
        expect = record.get("expect")
        if not (isinstance(text, str) and isinstance(expect, dict) and all(type(v) is bool for v in expect.values())):
            raise InputError(f"{path}: record {number} needs `text`, and `expect` with true or false per attribute")
        kind = str(record.get("kind", "other"))
        rows.append({"caption": text, "kind": kind, "says": encode_attribute_labels(expect)})
    if not rows:
        raise InputError(f"{path}: holds no prompts")
    _check_kinds([row["kind"] for row in rows], path)
    return pd.DataFrame([row | {"kind": _format_kind(row["kind"])} for row in rows])


def compute_expected_adherence(targets: Tensor, positive_rates: Tensor, negative_rates: Tensor) -> float | None:
    """The adherence to `targets` [N, K] if 1 and -1 match at `positive_rates` and `negative_rates` [K], less NaNs."""
    rates = torch.where(targets > 0, positive_rates, negative_rates)[targets != 0]
    return None if rates.isnan().all() else rates.nanmean().item()
