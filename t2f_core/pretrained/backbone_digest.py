"""The digest of a text backbone, which a trained text encoder records and later requires.

It has the form `WEIGHTS-VOCABULARY-CONFIGURATION`, or `WEIGHTS` for a bare checkpoint, whose library has the tokenizer.
"""

from pathlib import Path

from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_core.io.migrations import upgrade_backbone_digest
from t2f_core.pretrained import hub
from t2f_core.pretrained.downloads import CONFIG_FILES, VOCABULARY_PATTERNS


def compute_backbone_digest(model: str) -> str:
    """The digest of the backbone `model`, a hub name or a path. It depends on the files' content alone."""
    weights_path = hub.resolve_weights_path(model)
    parts = [hub.compute_revision(weights_path)]
    if not hub.is_single_file(model):
        for paths in _list_auxiliary_files(weights_path.parent):
            parts.append(compute_digest({path.name: compute_file_digest(path) for path in paths}))
    return "-".join(parts)


def find_changed_files(model: str, recorded_digest: str) -> list[Path]:
    """Return the first group of files of the backbone `model` that differs from `recorded_digest`, or []."""
    weights_path = hub.resolve_weights_path(model)
    actual_parts = compute_backbone_digest(model).split("-")
    expected_parts = upgrade_backbone_digest(recorded_digest, weights_path).split("-")
    groups = [[weights_path], *_list_auxiliary_files(weights_path.parent)]
    for paths, actual, expected in zip(groups, actual_parts, expected_parts, strict=False):
        if actual != expected:
            return paths or [weights_path.with_name("tokenizer.json")]
    return []


def verify_backbone(model: str, recorded_digest: str) -> None:
    """Raise InputError, naming the files that differ, unless the backbone `model` matches `recorded_digest`."""
    if paths := find_changed_files(model, recorded_digest):
        names = " or ".join(path.name for path in paths)
        raise InputError(f"{model}: its {names} is not the file that this model was trained on")


def _list_auxiliary_files(directory: Path) -> tuple[list[Path], list[Path]]:
    """The vocabulary files and the configuration files. A tokenizer.json supersedes the other vocabulary files."""
    vocabulary_files = sorted(directory.glob("tokenizer.json"))
    if not vocabulary_files:
        vocabulary_files = sorted(path for pattern in VOCABULARY_PATTERNS for path in directory.glob(pattern))
    return vocabulary_files, [directory / name for name in CONFIG_FILES if (directory / name).is_file()]
