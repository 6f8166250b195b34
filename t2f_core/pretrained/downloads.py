"""Downloading published models at pinned revisions, and verifying cached files. A full cache needs no request."""

import hashlib
import logging
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import torch

from t2f_core.io.errors import DamagedFileError
from t2f_core.io.integrity import compute_sha256

log = logging.getLogger(__name__)


class Pin(NamedTuple):
    commit: str
    files: tuple[str, ...]  # the files that t2f reads


_MODEL_FILES = ("model.safetensors", "config.json")
_TEXT_MODEL_FILES = (*_MODEL_FILES, "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PINS = {
    "facebook/dinov2-small": Pin("ed25f3a31f01632728cabb09d1542f84ab7b0056", _MODEL_FILES),
    "google/siglip2-base-patch16-224": Pin("75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", _TEXT_MODEL_FILES),
    _MINILM: Pin("e8f8c211226b894fcb81acc59f3b34ba3efd5f42", _TEXT_MODEL_FILES),
    "timm/inception_v3.tv_in1k": Pin("393d84cc85c467d8fbc0dc81a65c04e87a32572c", _MODEL_FILES),
    "timm/resnet18.a1_in1k": Pin("491b427b45c94c7fb0e78b5474cc919aff584bbf", _MODEL_FILES),
}
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in order of preference
VOCABULARY_PATTERNS = ("vocab.*", "merges.txt", "s*piece*.model", "tokenizer.model")
CONFIG_FILES = ("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_AUXILIARY_FILE_PATTERNS = ("tokenizer.json", *VOCABULARY_PATTERNS, *CONFIG_FILES)
_MAX_TIMEOUT_SECONDS = 24 * 3600


def fetch_release(asset: str) -> Path:
    """The GitHub release file whose URL path is `asset`, from PyTorch's download cache."""
    path = Path(torch.hub.get_dir(), "checkpoints", asset.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(f"https://github.com/{asset}", str(path))
    return path


def fetch_repository(repository: str, weight_names: tuple[str, ...] = WEIGHT_FILES) -> Path:
    """The first of `weight_names` that `repository` has, in the Hugging Face cache, beside its other files.

    Missing and damaged files are downloaded.
    """
    weights_path = _find_cached_weights(repository, weight_names)
    names = _list_required_files(repository)
    if not weights_path or names is None or not all(weights_path.with_name(name).is_file() for name in names):
        weights_path = _download_snapshot(repository, weight_names)
    return _repair_snapshot(repository, weights_path)


def find_damaged_files(weights_path: Path) -> list[Path]:
    """Return those of `weights_path` and its auxiliary files that do not match their Hugging Face blob's name."""
    auxiliary_files = [path for path in sorted(weights_path.parent.iterdir()) if _is_auxiliary_file(path.name)]
    return [path for path in [weights_path, *auxiliary_files] if not _matches_blob_name(path)]


def _is_auxiliary_file(name: str) -> bool:
    return "/" not in name and any(fnmatch(name, pattern) for pattern in _AUXILIARY_FILE_PATTERNS)


def _matches_blob_name(path: Path) -> bool:
    """A snapshot's file links to `models--*/blobs/<SHA-256 or git blob id>`.

    After a Xet download that blob is itself a link, to `blobs/xx/<Xet hash>`, so only the first link is read.
    """
    if not path.is_symlink() or not path.is_file():
        return True
    blob = path.parent / path.readlink()
    if not blob.parent.resolve().match("models--*/blobs"):
        return True
    if re.fullmatch("[0-9a-f]{64}", blob.name):
        return compute_sha256(path) == blob.name
    if re.fullmatch("[0-9a-f]{40}", blob.name):
        content = path.read_bytes()
        return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() == blob.name
    return True


def _get_pinned_commit(repository: str) -> str | None:
    return PINS[repository].commit if repository in PINS else None


def _find_cached_weights(repository: str, weight_names: tuple[str, ...]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = (try_to_load_from_cache(repository, name, revision=_get_pinned_commit(repository)) for name in weight_names)
    return next((Path(path) for path in paths if isinstance(path, str)), None)


def _list_required_files(repository: str) -> list[str] | None:
    """The files needed beside the weights, or None if the cache has no listing of the repository."""
    if repository in PINS:
        return list(PINS[repository].files)
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return [file.path for file in get_cached_repo_tree(repository) if _is_auxiliary_file(file.path)]
    except CachedRepoTreeNotFoundError:
        return None


def _limit_timeouts() -> None:
    """Cap the hub's timeouts at one day: a value over 24 days overflows the HTTP client's poll."""
    from huggingface_hub import constants

    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), _MAX_TIMEOUT_SECONDS))


def _download_snapshot(repository: str, weight_names: tuple[str, ...]) -> Path:
    """Without a connection, `snapshot_download` returns the cached snapshot, which may be incomplete."""
    from huggingface_hub import snapshot_download

    _limit_timeouts()
    log.info("Downloading %s (once)", repository)
    pin = PINS.get(repository)
    patterns = list(pin.files if pin else _AUXILIARY_FILE_PATTERNS)
    snapshot = Path(snapshot_download(repository, revision=_get_pinned_commit(repository), allow_patterns=patterns))
    for name in pin.files if pin else ():
        if not (snapshot / name).is_file():
            raise FileNotFoundError(snapshot / name)
    for name in weight_names:
        if not (snapshot / name).is_file():
            snapshot_download(repository, revision=snapshot.name, allow_patterns=name)
        if (snapshot / name).is_file():
            return snapshot / name
    raise FileNotFoundError(repository)


def _repair_snapshot(repository: str, weights_path: Path) -> Path:
    for path in find_damaged_files(weights_path):
        from huggingface_hub import hf_hub_download

        _limit_timeouts()
        log.warning("%s does not match its checksum; downloading it again", path)
        message = f"{path}: does not match its checksum, and downloading it again failed"
        try:
            hf_hub_download(repository, path.name, revision=weights_path.parent.name, force_download=True)
        except Exception as error:  # each transport has its own exceptions
            raise DamagedFileError(f"{message} ({type(error).__name__})") from error
        if not _matches_blob_name(path):
            raise DamagedFileError(message)
    return weights_path
