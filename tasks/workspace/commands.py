"""The environment and options of the subprocesses that run in a workspace."""

import os
import subprocess
import sysconfig
from pathlib import Path


def get_subprocess_environment() -> dict[str, str]:
    """The environment in which DVC finds this installation's `t2f`, whether or not its venv is active."""
    return {**os.environ, "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])}


def get_git_author_options(repository_root: Path) -> list[str]:
    """The options that supply a committer if git has none configured in `repository_root`."""
    result = subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=repository_root, capture_output=True)
    return [] if result.returncode == 0 else ["-c", "user.name=t2f", "-c", "user.email=t2f@localhost"]
