"""Opening the DVC repository, and its operations that involve no stage."""

import logging
import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from dvc.config import Config, ConfigError
from dvc.config_schema import RelPath
from dvc.exceptions import DvcException
from dvc.fs import RemoteMissingDepsError
from dvc.repo import Repo

from t2f_core.errors import InputError
from t2f_flows.errors import StageError

# Below these levels DVC prints hints for its own command line, and a progress bar while it waits for its lock.
logging.getLogger("dvc").setLevel(logging.WARNING)
logging.getLogger("dvc.progress").setLevel(logging.CRITICAL)


@contextmanager
def open_repository(error_class: type[Exception] = StageError, subject: object = "dvc") -> Iterator[Any]:
    """Yield DVC's `Repo`. Its errors are raised as `error_class`, with a message that starts with `subject`."""
    try:
        with Repo(".", _wait_for_lock=True) as repo:
            yield repo
    except (ConfigError, RemoteMissingDepsError) as error:
        raise InputError(f"DVC's configuration: {error}") from error
    except DvcException as error:
        raise error_class(f"{subject}: {' '.join(str(error).split())}") from error


def track_data(workspace_root: Path, data_path: str) -> None:
    """Do `dvc add` for `data_path`, which is relative to `workspace_root`."""
    with chdir(workspace_root), open_repository(InputError, workspace_root) as repo:
        repo.add(data_path)


def require_remote() -> None:
    """Raise InputError unless the default DVC remote is configured and its driver is installed."""
    with open_repository() as repo:
        if not repo.config["core"].get("remote"):
            raise InputError("workers need a default DVC remote; use `dvc remote add --default`")
        repo.cloud.get_remote()


def push_workspace(fallback_name: str, fallback_url: Path) -> None:
    """Push all data and the run cache. Without a default remote, first add `fallback_url` as `fallback_name`."""
    config = _load_config(Path())
    if not config["core"].get("remote"):
        with config.edit("local") as local_config:
            local_config["core"]["remote"] = fallback_name
            local_config["remote"][fallback_name] = {"url": str(fallback_url)}
    with open_repository(subject="dvc push") as repo:
        repo.push(run_cache=True)


def copy_local_config(source_root: Path) -> None:
    """Replace `.dvc/config.local` with that of the workspace at `source_root`, plus its remotes with relative paths."""
    source_config = _load_config(source_root)
    local_config = source_config.load_one("local")
    for name, remote in source_config["remote"].items():
        if isinstance(remote.get("url"), RelPath):  # saving makes it relative to this workspace
            local_config["remote"].setdefault(name, {})["url"] = remote["url"]
    Path(".dvc/config.local").unlink(missing_ok=True)
    with _load_config(Path()).edit("local", validate=False) as target_config:
        target_config.update(local_config)


def _load_config(workspace_root: Path) -> Any:
    try:
        return Config(os.path.abspath(workspace_root / ".dvc"), validate=False)  # it may need config.local to be valid
    except ConfigError as error:
        raise InputError(f"{workspace_root / '.dvc'}: {error}") from error
