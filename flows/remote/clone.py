"""A worker's private clones of the workspace. They contain no user's edits, so each run resets them."""

import fcntl
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from t2f_core.errors import InputError
from t2f_flows.dvc.recovery import delete_corrupt_cache_objects
from t2f_flows.dvc.repository import copy_local_config
from t2f_flows.errors import StageError
from t2f_flows.processes.command import run_git, spawn_subprocess
from t2f_tasks.tracking.urls import remove_credentials
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.commands import get_git_author_options

GIT_URL_VARIABLE, BRANCH_VARIABLE = "T2F_GIT_URL", "T2F_GIT_BRANCH"
_CONFIG_VARIABLE = "T2F_WORKER"
_STALE_LOCK_PATTERNS = (".git/*.lock", ".git/refs/**/*.lock", ".dvc/tmp/rwlock")
_PACKAGE_DIRECTORIES = {"t2f_core": "t2f_core", "t2f_tasks": "tasks", "t2f_flows": "flows"}


def get_current_branch() -> str:
    """The git branch of the workspace in the current directory."""
    if not all(Path(name).exists() for name in (".git", ".dvc", "dvc.yaml")):
        raise InputError(f"{Path.cwd()}: not a t2f workspace under git; make one with `t2f init DIR`, or clone one")
    branch = run_git("branch", "--show-current")
    if not branch:
        raise InputError(f"{Path.cwd()}: HEAD is detached, and workers need a branch")
    return branch


def require_url_without_password(url: str, variable_names: str) -> None:
    """Raise InputError, recommending `variable_names`, if `url` has a password or an HTTP user (a token)."""
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", url, re.IGNORECASE):
        raise InputError(f"{remove_credentials(url)}: remove the credentials from this URL, and set {variable_names}")


def is_container_job() -> bool:
    """Whether this flow run was started by one of Prefect's container workers, and not by `t2f worker`."""
    return _CONFIG_VARIABLE not in os.environ and GIT_URL_VARIABLE in os.environ


class WorkerConfig(NamedTuple):
    """The settings that a worker passes to its flow runs, through the environment."""

    name: str
    workspace_root: str
    git_url: str
    branch: str

    @classmethod
    def from_workspace(cls, name: str, remote: str, branch: str | None = None) -> Self:
        """The config of the worker `name`, which tracks `branch` (by default, the current one) on the git `remote`."""
        branch = branch or get_current_branch()
        try:
            url = run_git("remote", "get-url", "--", remote)
            if not run_git("ls-remote", "--", remote, f"refs/heads/{branch}"):
                raise InputError(f"{remote}: has no branch {branch}; use `git push {remote} {branch}`")
        except StageError as error:
            raise InputError(f"{remote}: workers need this git remote; {error}") from error
        return cls(name, str(Path.cwd()), os.path.abspath(url) if os.path.exists(url) else url, branch)

    @classmethod
    def from_url(cls, name: str, url: str, branch: str | None) -> Self:
        """The config of the worker `name`, which has no checkout and tracks `branch` (by default, HEAD) at `url`."""
        require_url_without_password(url, "T2F_GIT_USERNAME and T2F_GIT_PASSWORD")
        reference = f"refs/heads/{branch}" if branch else "HEAD"
        listing = run_git("ls-remote", "--symref", "--", url, reference)
        match = re.search(r"refs/heads/(\S+)", listing)
        if not match:
            raise InputError(f"{url}: has no {reference}; push the workspace, or set --branch")
        return cls(name, str(Path.cwd()), os.path.abspath(url) if os.path.exists(url) else url, match[1])

    @classmethod
    def from_environment(cls) -> Self:
        if is_container_job():
            return cls.from_url("job", os.environ[GIT_URL_VARIABLE], os.environ.get(BRANCH_VARIABLE))
        if _CONFIG_VARIABLE not in os.environ:
            raise InputError(f"{_CONFIG_VARIABLE}: not set; start this flow run's worker with `t2f worker`")
        return cls(*json.loads(os.environ[_CONFIG_VARIABLE]))

    def to_environment(self) -> dict[str, str]:
        return {_CONFIG_VARIABLE: json.dumps(self)}

    @property
    def clones_directory(self) -> Path:
        return self.workspace_root / paths.LOCAL / "clones" / self.name


class Clone:
    def __init__(self, worker: WorkerConfig, lock_fd: int) -> None:
        """The clone of `worker` in the current directory. Stage commands inherit `lock_fd`, its exclusive lock."""
        self.worker = worker
        self.spawn = partial(spawn_subprocess, pass_fds=[lock_fd])

    def check_out_commit(self, commit: str | None = None) -> None:
        """Reset to `commit`, or to the branch's tip. Git-ignored outputs, caches and checkpoints are kept."""
        for pattern in _STALE_LOCK_PATTERNS:
            for lock_path in Path().glob(pattern):
                lock_path.unlink()
        run_git("init", "-q")
        run_git("config", "remote.origin.url", self.worker.git_url)
        run_git("fetch", "-q", "--prune", "origin", "+refs/heads/*:refs/remotes/origin/*")
        run_git("checkout", "-q", "--force", "--detach", commit or f"refs/remotes/origin/{self.worker.branch}", "--")
        run_git("clean", "-fdq")
        delete_corrupt_cache_objects()
        workspace_root = Path(self.worker.workspace_root)
        if (workspace_root / "models").is_dir() and not os.path.lexists("models"):
            Path("models").symlink_to(workspace_root / "models")
        copy_local_config(workspace_root)
        _prepend_repository_packages()

    def push_changes(self, file_paths: Sequence[Path], message: str) -> str:
        """Commit any changes to `file_paths` with `message`, and push them. Returns the id of HEAD."""
        if file_paths:
            run_git("add", "--", *file_paths)
        if run_git("diff", "--cached", "--name-only"):
            run_git(*get_git_author_options(Path()), "commit", "-qm", message)
            run_git("push", "-q", "origin", f"HEAD:refs/heads/{self.worker.branch}")
        return run_git("rev-parse", "HEAD")


@contextmanager
def enter_clone(role: str) -> Iterator[Clone]:
    """Change to this worker's clone for `role`, once any process that a killed run left there has exited."""
    worker = WorkerConfig.from_environment()
    directory = worker.clones_directory / role
    directory.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock_file, chdir(directory):
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield Clone(worker, lock_file.fileno())


def _prepend_repository_packages() -> None:
    """If the repository is t2f's own, put its packages on PYTHONPATH, so that stages run the commit's code."""
    if not all(Path(directory, "__init__.py").is_file() for directory in _PACKAGE_DIRECTORIES.values()):
        return
    link_directory = (paths.LOCAL / "packages").absolute()
    link_directory.mkdir(parents=True, exist_ok=True)
    for package, directory in _PACKAGE_DIRECTORIES.items():
        if not (link_directory / package).is_symlink():
            (link_directory / package).symlink_to(Path("../..", directory))
    entries = [str(link_directory), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(entries))
