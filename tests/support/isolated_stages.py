"""Run stages in one process, each with only the artifacts that dvc.yaml lists for it. That saves their import time.

Usage, in a workspace: `python -P isolated_stages.py STAGE...`. An undeclared read fails, or changes a result.
"""

import sys
from pathlib import Path

from dvc.repo import Repo

from t2f_tasks.runner import run_stage
from t2f_tasks.workspace import paths

HIDDEN_DIRECTORY = paths.LOCAL / "hidden"


def restrict_artifacts(visible_paths):
    """Move the artifacts outside `visible_paths` to HIDDEN_DIRECTORY, and restore those inside."""
    for root in (Path(), HIDDEN_DIRECTORY):
        for path in list((root / paths.ARTIFACTS).rglob("[!.]*.*")):
            artifact = path.relative_to(root)
            is_visible = any(artifact.is_relative_to(visible_path) for visible_path in visible_paths)
            target = artifact if is_visible else HIDDEN_DIRECTORY / artifact
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)


def run_isolated_stages(stage_names):
    with Repo(".") as repo:
        declared = {stage.addressing: [*stage.deps, *stage.outs] for stage in repo.index.stages}
    for name in stage_names:
        restrict_artifacts([entry.def_path for entry in declared[name]])
        run_stage(name)
        restrict_artifacts([paths.ARTIFACTS])


if __name__ == "__main__":
    run_isolated_stages(sys.argv[1:])
