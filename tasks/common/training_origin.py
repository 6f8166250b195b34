"""The commits that trained a generator, whose resume checkpoints stay valid when the code changes."""

from pathlib import Path

from t2f_core.io.files import read_json, write_json
from t2f_core.training.checkpoints import CheckpointStore
from t2f_tasks.tracking.runs import TrackedRun

COMMIT_TAG = "mlflow.source.git.commit"
UNKNOWN = "unknown"  # t2f 0.6 recorded no origin beside its checkpoints
_FORMAT = 1


def _get_origin_path(directory: Path, example_count: int) -> Path:
    return directory / f"{example_count:012d}.origin.json"


def _read_origins(path: Path) -> list[dict[str, str]]:
    try:
        return list(read_json(path)["origins"])
    except FileNotFoundError, KeyError, ValueError:
        return []


def record_origin(run: TrackedRun, directory: Path, total_examples: int) -> None:
    """Tag `run` with the commit and code that train the checkpoints in `directory` up to `total_examples`.

    Call it before training. The current commit counts only if steps remain; `training_commits` lists all of them.
    """
    tags = run.header["tags"]
    state = CheckpointStore(directory).load_latest(total_examples)
    path = _get_origin_path(directory, total_examples)
    origins = []
    if state:
        origins = _read_origins(path) or _read_origins(_get_origin_path(directory, state["seen"]))
        origins = origins or [{"commit": UNKNOWN, "code": UNKNOWN}]
    if not state or state["seen"] < total_examples:
        origins.append({"commit": tags[COMMIT_TAG], "code": tags["code"]})
        write_json(path, {"format": _FORMAT, "origins": origins})
    commits = dict.fromkeys(origin["commit"] for origin in origins)
    tags[COMMIT_TAG] = origins[-1]["commit"]
    tags["code"] = origins[-1]["code"]
    tags["training_commits"] = " ".join(commits)
    for name in (COMMIT_TAG, "code", "training_commits"):
        run.client.set_tag(run.id, name, tags[name])
