"""Resume checkpoints: the latest two of a run, named by the examples seen, holding tensors and numbers only."""

import logging
from pathlib import Path
from typing import Any

import torch

from t2f_core.errors import InputError
from t2f_core.io.containers import load_checkpoint
from t2f_core.io.errors import DamagedFileError
from t2f_core.io.files import write_atomically
from t2f_core.io.versions import check_format_version

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RETAINED_COUNT = 2


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The state in the resume checkpoint at `path`. Raises DamagedFileError if it is truncated or fails its CRCs."""
    state = load_checkpoint(path)
    if not isinstance(state, dict) or not isinstance(state.get("format"), int):
        raise InputError(f"{path}: not a t2f resume checkpoint")
    check_format_version(path, "checkpoint", state["format"], FORMAT_VERSION)
    return state


class CheckpointStore:
    """The resume checkpoints of one run, in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._damaged_paths: set[Path] = set()

    def load_latest(self, max_examples: int) -> dict[str, Any] | None:
        """The latest intact state of `max_examples` examples or fewer, or None if there is none."""
        for path in self._list_paths(max_examples):
            try:
                return read_checkpoint(path)
            except DamagedFileError as error:
                log.warning("%s; skipping this checkpoint", error)
                self._damaged_paths.add(path)
        return None

    def save(self, examples_seen: int, state: dict[str, Any]) -> None:
        """Write `state`, reached after `examples_seen` examples, then delete earlier checkpoints but one intact one.

        Later checkpoints, from a longer run, are kept in case `total_kimg` is raised again.
        """
        path = self.directory / f"{examples_seen:012d}.pt"
        with write_atomically(path) as temporary:
            torch.save({"format": FORMAT_VERSION, "seen": examples_seen, **state}, temporary)
        self._damaged_paths.discard(path)
        paths = self._list_paths(examples_seen)
        retained = [candidate for candidate in paths if candidate not in self._damaged_paths][:_RETAINED_COUNT]
        for outdated in set(paths).difference(retained):
            outdated.unlink(missing_ok=True)

    def _list_paths(self, max_examples: int) -> list[Path]:
        """The checkpoints of `max_examples` examples or fewer, latest first."""
        paths = [path for path in self.directory.glob("*.pt") if path.stem.isdecimal()]
        return sorted((path for path in paths if int(path.stem) <= max_examples), reverse=True)  # stems are zero-padded
