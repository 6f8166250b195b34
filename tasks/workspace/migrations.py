"""Upgrading the pipeline files of a workspace that an earlier version of t2f wrote."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import cast

import yaml

from t2f_core.data.readers.text import read_text
from t2f_core.io.files import compute_digest, write_text
from t2f_tasks.workspace import paths

log = logging.getLogger(__name__)

# `compute_digest` of each dvc.yaml text, the pipeline's and the studies', that an earlier version wrote.
_EARLIER_DIGESTS = {
    *(
        "bca2dc1301a7c853",
        "84a77e64ee8d8baa",
        "867df126a6c32adc",
        "70a86ac9749cd6a5",
        "d92e37adfa414287",
    ),  # commit 5c8c043
    *("29244c12e9d71cd4", "f3c6d7179ecbc9e9"),  # commit fd36a98
}


def migrate_workspace(render_study_pipeline: Callable[[str], str]) -> None:
    """Replace the unedited dvc.yaml files of an earlier version in the current workspace by the installed ones.

    `render_study_pipeline` returns the installed dvc.yaml of the study with a given name.
    """
    pipeline_path = Path("dvc.yaml")
    pipeline_text = read_text(paths.TEMPLATES / "pipeline.yaml")
    if _is_earlier_version(pipeline_path):
        _add_concepts_key(Path("params.yaml"))
        _update_file(pipeline_path, pipeline_text)
    # The studies' templates may need outputs that a pipeline with the user's edits lacks.
    if pipeline_path.is_file() and read_text(pipeline_path) == pipeline_text:
        for path in filter(_is_earlier_version, paths.STUDIES.glob("*/dvc.yaml")):
            _update_file(path, render_study_pipeline(path.parent.name))


def _is_earlier_version(path: Path) -> bool:
    return path.is_file() and compute_digest(read_text(path)) in _EARLIER_DIGESTS


def _update_file(path: Path, text: str) -> None:
    if read_text(path) != text:
        write_text(path, text)
        log.warning("Updated %s to the installed version of t2f; commit the change.", path)


def _add_concepts_key(path: Path) -> None:
    """Add `models.concepts: null`, which 5c8c043 did not write: DVC requires every key that dvc.yaml lists."""
    text = read_text(path)
    root = cast(yaml.MappingNode, yaml.compose(text))
    models = next(value for key, value in root.value if key.value == "models")
    if all(key.value != "concepts" for key, _ in models.value):
        start = models.value[0][0].start_mark
        separator = ", " if models.flow_style else "\n" + " " * start.column
        _update_file(path, f"{text[: start.index]}concepts: null{separator}{text[start.index :]}")
