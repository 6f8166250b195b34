"""`dvc exp run --temp` and `--queue` run stages in a temporary copy of the workspace, without git-ignored files."""

import os
from contextlib import suppress
from pathlib import Path


def get_workspace_root() -> Path:
    """The absolute path of the workspace: the original in an experiment's copy, and otherwise the current directory."""
    if "DVC_EXP_BASELINE_REV" in os.environ and "DVC_ROOT" in os.environ:
        return Path(os.environ["DVC_ROOT"])
    return Path.cwd()


def link_model_files() -> None:
    """In an experiment's copy, link the missing entries of the workspace's `models` directory."""
    workspace_root = get_workspace_root()
    if not workspace_root.samefile(Path.cwd()):
        _link_missing_entries(workspace_root / "models", Path("models"))


def _link_missing_entries(source_directory: Path, target_directory: Path) -> None:
    # The directory itself is not a symlink, because git's `/models/` pattern ignores only directories.
    for source in source_directory.glob("*"):
        target_directory.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (target_directory / source.name).symlink_to(source)
