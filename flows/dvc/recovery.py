"""Repairing DVC's files, which it writes in place and never flushes, after a kill or a power failure."""

import hashlib
import json
import logging
import re
import subprocess
import time
from pathlib import Path
from typing import Any

import psutil
from dvc.rwlock import RWLOCK_FILE
from dvc.rwlock import SCHEMA as RWLOCK_SCHEMA
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from dvc.utils.serialize import loads_yaml
from ruamel.yaml import YAMLError
from voluptuous import Invalid

from t2f_core.errors import InputError
from t2f_core.io.files import read_json, write_atomically, write_json, write_text
from t2f_flows.dvc.repository import open_repository
from t2f_tasks.workspace import paths

log = logging.getLogger(__name__)

_BACKUP_DIRECTORY = paths.LOCAL / "damaged"
_VERIFIED_TIME_PATH = paths.LOCAL / "dvc-cache-verified.json"
_WRITEBACK_SECONDS = 300  # a younger file may not have reached the disk, so the next run verifies it again
_OBJECT_NAME = re.compile(r"([0-9a-f]{32})(\.dir)?")


def repair_workspace() -> None:
    """Repair the DVC repository in the current directory. Stages that lose their entry come from the run cache."""
    with open_repository(InputError, Path.cwd()) as repo, repo.lock:
        _repair_rwlock(Path(repo.tmp_dir, RWLOCK_FILE))
        for path in [*Path().glob("dvc.lock"), *paths.STUDIES.glob("*/dvc.lock")]:
            _repair_lockfile(path)
        for path in [*Path().glob("data/*.dvc"), *Path().glob("models/*.dvc")]:
            _repair_pointer_file(path)
        if delete_corrupt_cache_objects():
            repo.drop_data_index()


def delete_corrupt_cache_objects() -> int:
    """Hash the objects that are new in `.dvc/cache`, delete those that do not match their name, and count those.

    DVC trusts a read-only object, so it would check out a truncated one as a stage's result.
    """
    start_time = time.time()
    try:
        verified_time = float(read_json(_VERIFIED_TIME_PATH))
    except OSError, ValueError:
        verified_time = 0
    deleted_count = 0
    for path in Path(".dvc/cache/files/md5").glob("*/*"):
        name_match = _OBJECT_NAME.fullmatch(path.parent.name + path.name)
        if name_match and path.stat().st_ctime >= verified_time and _compute_md5(path) != name_match[1]:
            path.unlink()
            deleted_count += 1
    if deleted_count:
        log.warning(".dvc/cache: deleted %d corrupt file%s", deleted_count, "s" * (deleted_count > 1))
    write_json(_VERIFIED_TIME_PATH, start_time - _WRITEBACK_SECONDS)
    return deleted_count


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _repair_rwlock(path: Path) -> None:
    """Delete the file if it is malformed, and otherwise the entries of processes that have exited."""
    if not path.exists():
        return
    try:
        locks = RWLOCK_SCHEMA(read_json(path))
    except ValueError, Invalid:
        path.unlink()
        return
    writers = {name: owner for name, owner in locks["write"].items() if _is_owner_running(owner)}
    readers = {name: list(filter(_is_owner_running, owners)) for name, owners in locks["read"].items()}
    live_locks = {"write": writers, "read": {name: owners for name, owners in readers.items() if owners}}
    if live_locks != locks:
        write_text(path, json.dumps(live_locks))


def _is_owner_running(owner: dict[str, Any]) -> bool:
    """DVC checks only that the PID exists, but after a reboot another program may have it."""
    try:
        command_line = " ".join(psutil.Process(owner["pid"]).cmdline())
    except psutil.AccessDenied:
        return True
    except psutil.NoSuchProcess:
        return False
    last_argument = owner["cmd"].rpartition(" ")[2]
    return last_argument in command_line


def _repair_lockfile(path: Path) -> None:
    """Replace a malformed file with git's version, or else delete it. Each entry records its inputs, so stays valid."""
    content = path.read_bytes()
    is_merge_conflict = b"\n<<<<<<< " in content  # left for the user to resolve
    if is_merge_conflict or _is_valid_lockfile(content):
        return
    backup_path = _BACKUP_DIRECTORY / path
    _write_bytes(backup_path, content)
    versioned_content = _read_git_version(path)
    if _is_valid_lockfile(versioned_content):
        _write_bytes(path, versioned_content)
    else:
        path.unlink()
    log.warning("%s: damaged, so rebuilding it from git and DVC's run cache; a copy is in %s", path, backup_path)


def _is_valid_lockfile(content: bytes) -> bool:
    try:
        COMPILED_LOCKFILE_SCHEMA(loads_yaml(content.decode()))
    except UnicodeDecodeError, YAMLError, Invalid:
        return False
    return content.endswith(b"\n")  # a file that is truncated within a value may still parse


def _repair_pointer_file(path: Path) -> None:
    """Restore an empty `.dvc` file from git. The run then updates it from the data."""
    if path.read_bytes().strip(b"\0"):
        return
    versioned_content = _read_git_version(path)
    if not versioned_content:
        raise InputError(f"{path}: is empty and not in git; delete it, then use `dvc add {path.with_suffix('')}`")
    _write_bytes(path, versioned_content)
    log.warning("%s: empty, so restored from git", path)


def _read_git_version(path: Path) -> bytes:
    """The content of `path` in git's index, which is empty if it is not tracked."""
    return subprocess.run(["git", "show", f":./{path.as_posix()}"], capture_output=True, check=False).stdout


def _write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
