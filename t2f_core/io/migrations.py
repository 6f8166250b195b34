"""Upgrades what t2f 0.6.0 stored to the current form, in memory. Each function leaves current data unchanged.

Resume checkpoints, run logs and the tables other than photos.parquet have not changed since 0.6.0.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from t2f_core.io.integrity import compute_sha256

# Full backbone digests by weights digest: the multilingual MiniLM at its pinned revision.
_PUBLISHED_BACKBONE_DIGESTS = {"eaa086f0ffee582a": "eaa086f0ffee582a-e994526d50f05793-72b98040f4276604"}


def upgrade_weights_config(kind: str, config: Any) -> Any:
    """Return the `config` of a weights file of `kind`, with the values that 0.6.0 did not store."""
    if not isinstance(config, dict):
        return config
    if kind == "mapper" and isinstance(config.get("settings"), dict):
        is_flow = config["settings"].get("kind") == "flow"
        sampling_defaults = {"spread": 0.3, "kept_attributes": ["Male"]} if is_flow else {}  # not stored by 0.6.0
        return {"requires_probe": False} | config | {"settings": sampling_defaults | config["settings"]}
    if kind == "text encoder" and isinstance(config.get("backbone_revision"), str):
        digest = config["backbone_revision"]
        return config | {"backbone_revision": _PUBLISHED_BACKBONE_DIGESTS.get(digest, digest)}
    return config


def upgrade_backbone_digest(digest: str, weights_path: Path) -> str:
    """Return the current form of `digest`, which was recorded for the backbone at `weights_path`.

    0.6.0 recorded the weights part alone: 16 hex digits of the SHA-256 or, after a Xet download, of the Xet hash.
    """
    weights_digest = compute_sha256(weights_path)[:16]
    if len(digest) == 16 and digest != weights_digest and _has_xet_hash_prefix(weights_path, digest):
        digest = weights_digest
    return _PUBLISHED_BACKBONE_DIGESTS.get(digest, digest)


def upgrade_photo_columns(
    columns: dict[str, list[Any]], compute_crop_fingerprints: Callable[[], list[bytes]]
) -> dict[str, list[Any]]:
    """Return the `columns` of photos.parquet, calling `compute_crop_fingerprints` if they have no fingerprints.

    The table does not hold the uncropped photos, so their fingerprints are null.
    """
    if "crop_fingerprint" in columns:
        return columns
    fingerprints = compute_crop_fingerprints()
    return columns | {"crop_fingerprint": fingerprints, "photo_fingerprint": [None] * len(fingerprints)}


def upgrade_candidate(record: dict[str, Any]) -> dict[str, Any]:
    """Return the candidate `record` with `held_out` and the `judges` tag, whose value 0.6.0 stored as `protocol`."""
    tags = record.get("tags")
    if isinstance(tags, dict) and "protocol" in tags:
        record = record | {"tags": {"judges": tags["protocol"]} | tags}
    return {"held_out": None} | record


def _has_xet_hash_prefix(path: Path, prefix: str) -> bool:
    if path.resolve().name.startswith(prefix):  # the hub's shared blob store names files by their Xet hash
        return True
    try:
        from hf_xet import hash_files
    except ImportError:  # hf_xet has no build for some platforms
        return False
    return bool(hash_files([str(path)])[0].hash.startswith(prefix))
