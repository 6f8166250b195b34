"""The output of pairing: for each caption, generator latents whose faces fit it."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.io.weights import load_weights, save_weights

_PROBE_NAME = "probe.safetensors"


@dataclass(frozen=True, kw_only=True)
class LatentPairs:
    """Latents that were selected from random samples. A flow that trains on them starts at noise."""

    caption_rows: Tensor  # [C]: rows of the caption table
    latents: Tensor  # [S, W]
    matches: Tensor  # [C, M]: the rows of `latents` that are paired with each caption
    probe: Probe | None = None  # attribute logits from w
    key_points: Tensor | None = None  # [S, P]: of each latent's face, or NaN. They are not stored


@dataclass(frozen=True, kw_only=True)
class LatentEdits(LatentPairs):
    """Latents that were optimised for their captions. A flow that trains on them starts at the source latent."""

    source_latents: Tensor  # [S, W]


def save_latent_pairs(pairs: LatentPairs, path: Path) -> None:
    """Write `pairs` to `path`, and their probe beside it."""
    tensors = {"captions": pairs.caption_rows, "latents": pairs.latents, "matches": pairs.matches}
    if isinstance(pairs, LatentEdits):
        tensors["starts"] = pairs.source_latents
    save_weights(path, "pairs", tensors)
    if pairs.probe:
        pairs.probe.save(path.with_name(_PROBE_NAME))


def load_latent_pairs(path: Path) -> LatentPairs:
    """The pairs that `save_latent_pairs` wrote to `path`. Stored edits must have their probe."""
    tensors, _ = load_weights(path, "pairs")
    caption_rows, latents, matches = (tensors[key] for key in ("captions", "latents", "matches"))
    if "starts" not in tensors:
        return LatentPairs(caption_rows=caption_rows, latents=latents, matches=matches)
    probe = Probe.load(path.with_name(_PROBE_NAME))
    sources = tensors["starts"]
    return LatentEdits(caption_rows=caption_rows, latents=latents, matches=matches, source_latents=sources, probe=probe)
