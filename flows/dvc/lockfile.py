"""Reading and writing the entries of single stages in `dvc.lock` files."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dvc.utils.serialize import dump_yaml, load_yaml

from t2f_core.io.files import write_atomically

type LockEntries = dict[str, str]  # by stage address; JSON text, which keeps the key order in Prefect's database


def read_lock_entries(names: Collection[str]) -> LockEntries:
    """The entries of those stages in `names` that have one."""
    lockfiles = _load_lockfiles(names)
    entries = {}
    for name in names:
        path, key = _locate_entry(name)
        if key in lockfiles[path]["stages"]:
            entries[name] = json.dumps(lockfiles[path]["stages"][key], ensure_ascii=False)
    return entries


def write_lock_entries(entries: LockEntries) -> list[Path]:
    """Write `entries` into their lock files, and return the paths of those files."""
    lockfiles = _load_lockfiles(entries)
    for name, entry in entries.items():
        path, key = _locate_entry(name)
        lockfiles[path]["stages"][key] = json.loads(entry)
    for path, content in lockfiles.items():
        with write_atomically(path) as temporary_path:
            dump_yaml(temporary_path, content)
    return list(lockfiles)


def _load_lockfiles(names: Collection[str]) -> dict[Path, Any]:
    lock_paths = {_locate_entry(name)[0] for name in names}
    return {path: {"schema": "2.0", "stages": {}} | (load_yaml(path) if path.exists() else {}) for path in lock_paths}


def _locate_entry(address: str) -> tuple[Path, str]:
    stem, separator, key = address.partition(".yaml:")
    return (Path(f"{stem}.lock"), key) if separator else (Path("dvc.lock"), address)
