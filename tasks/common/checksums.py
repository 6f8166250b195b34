"""Digests of the bytes of a model's weights and of the judges' files."""

from pathlib import Path

from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_tasks.workspace import paths


def compute_weights_digest(model_directory: Path) -> str:
    return _compute_directory_digest(model_directory, "[a-z]*.safetensors")


def compute_judges_digest() -> str:
    return _compute_directory_digest(paths.JUDGES, "[a-z]*")


def _compute_directory_digest(directory: Path, pattern: str) -> str:
    return compute_digest([compute_file_digest(path) for path in sorted(directory.glob(pattern))])
