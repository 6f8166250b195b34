"""A model's lineage: the entries of dvc.lock for the stages that made it."""

import hashlib
import json
import logging
from pathlib import Path, PurePosixPath
from typing import Any, Self

import yaml
from pydantic import BaseModel

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_LOCK_PATH = Path("dvc.lock")
# These stages list the code of all stages. Each other stage has the digest of its own list as a dependency.
_CODE_STAGES = ("link", "code")


class StageEntry(BaseModel):
    deps: dict[str, str]  # the MD5 digests by path, as in dvc.lock
    params: dict[str, Any]
    outs: dict[str, str]

    @classmethod
    def from_lock(cls, entry: dict[str, Any]) -> Self:
        deps, outs = (
            {file["path"]: file["md5"] for file in entry.get(key, ()) if "md5" in file} for key in ("deps", "outs")
        )
        params = {key: value for values in entry.get("params", {}).values() for key, value in values.items()}
        return cls(deps=deps, params=params, outs=outs)

    def produces(self, path: str, md5: str) -> bool:
        """Whether `path` is an output with the digest `md5`, or a file in an output directory."""
        return self.outs.get(path) == md5 or any(str(parent) in self.outs for parent in PurePosixPath(path).parents)


class Lineage(BaseModel):
    format: int = FORMAT_VERSION
    stages: dict[str, StageEntry] = {}  # from the model's own stage upstream; empty if dvc.lock did not describe it

    @property
    def data_md5(self) -> str:
        """The digest of the workspace's `data` directory, or an empty string if it is unknown."""
        return self.stages["ingest"].deps.get("data", "") if "ingest" in self.stages else ""


def read_lineage(model_directory: Path) -> Lineage:
    """The lineage of the model in `model_directory`, from the current workspace's dvc.lock.

    An entry is included only if its output has the digest that its consumer read, so a stale entry is left out.
    """
    lock = yaml.safe_load(_LOCK_PATH.read_bytes()) if _LOCK_PATH.is_file() else None
    entries = {name: StageEntry.from_lock(entry) for name, entry in (lock or {}).get("stages", {}).items()}
    stages: dict[str, StageEntry] = {}
    pending = [(model_directory.as_posix(), compute_directory_md5(model_directory))]
    while pending:
        path, md5 = pending.pop(0)
        for name, entry in entries.items():
            if name not in stages and name not in _CODE_STAGES and entry.produces(path, md5):
                stages[name] = entry
                pending += entry.deps.items()
    if not stages:
        log.warning("dvc.lock has no entry for the present %s, so its lineage is not recorded.", model_directory)
    return Lineage(stages=stages)


def compute_directory_md5(directory: Path) -> str:
    """DVC's digest of `directory`: the MD5 of a JSON list of its files' MD5 digests."""
    files = {path.relative_to(directory).as_posix(): path for path in directory.rglob("[!.]*") if path.is_file()}
    listing = [{"md5": _compute_file_md5(path), "relpath": name} for name, path in sorted(files.items())]
    return hashlib.md5(json.dumps(listing).encode(), usedforsecurity=False).hexdigest() + ".dir"


def _compute_file_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
