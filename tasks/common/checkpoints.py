"""The checkpoint policy: the directory of a run's resume checkpoints, and when that directory is deleted.

A directory is `.t2f/checkpoints/STAGE[/PART]/KEY`, where KEY is a digest of all that the run depends on.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

from t2f_core.io.files import compute_digest, write_text
from t2f_tasks.workspace import paths

_DELETION_MARKERS = paths.CHECKPOINTS / "spent"


class Retention(Enum):
    UNTIL_CACHED = auto()  # deleted once DVC has cached the stage's outputs
    LATEST_KEY = auto()  # kept until a run with another key starts, so a rerun with the same key takes no step
    ALL_KEYS = auto()  # never deleted


# By stage or study. The default is UNTIL_CACHED.
_RETENTION = {
    "generator": Retention.ALL_KEYS,  # hours of training, which a higher `total_kimg` continues
    "train_mapper": Retention.LATEST_KEY,  # reruns when only sampling parameters change
    "table2": Retention.LATEST_KEY,  # reruns when only the evaluation changes
    "table3": Retention.LATEST_KEY,
}


def get_retention(stage: str) -> Retention:
    return _RETENTION.get(stage.partition("@")[0].partition("/")[0], Retention.UNTIL_CACHED)


def prepare_checkpoint_directory(stage: str, key_values: Sequence[Any], part: str = "") -> Path:
    """The directory for the run of `stage` that the JSON-serialisable `key_values` identify. It may not exist yet.

    `part` separates the networks of a stage that trains several. Under LATEST_KEY, its other keys are deleted.
    """
    directory = paths.CHECKPOINTS / stage / part / compute_digest(*key_values)
    if get_retention(stage) is Retention.LATEST_KEY:
        for outdated in set(directory.parent.glob("*")) - {directory}:
            shutil.rmtree(outdated, ignore_errors=True)
    return directory


@contextmanager
def manage_checkpoints(stage: str) -> Iterator[None]:
    """Wrap a run of `stage`: first delete the checkpoints of cached stages, and on success mark its own for deletion.

    Deletion is deferred because a kill or a full disk can still lose the outputs until DVC has cached them.
    """
    delete_cached_checkpoints()
    directory = paths.CHECKPOINTS / stage
    marker = _DELETION_MARKERS / compute_digest(directory.as_posix())
    marker.unlink(missing_ok=True)  # else a concurrent stage could delete this run's checkpoints
    yield
    if get_retention(stage) is Retention.UNTIL_CACHED and directory.exists():
        write_text(marker, directory.as_posix())


def delete_cached_checkpoints() -> None:
    """Delete the directories marked before the latest `dvc.lock`, which DVC writes after caching a stage's outputs."""
    lock_paths = [*Path().glob("dvc.lock"), *paths.STUDIES.glob("*/dvc.lock")]
    lock_time = max((path.stat().st_mtime for path in lock_paths), default=0)
    for marker in _DELETION_MARKERS.glob("[0-9a-f]*"):
        with suppress(FileNotFoundError):  # a concurrent stage deleted the marker
            if marker.stat().st_mtime < lock_time:
                shutil.rmtree(marker.read_text(encoding="utf-8"), ignore_errors=True)
                marker.unlink()
