"""Scores of text edits at a fixed seed: identity retention, the requested change, and leakage into other traits."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.data.readers.records import read_records
from t2f_core.metrics.extractors import FeatureExtractors
from t2f_core.metrics.free_form import PROMPTS_DIRECTORY
from t2f_core.metrics.scores import Score, build_score
from t2f_core.metrics.skin_tone import measure_skin_tones
from t2f_core.pixels import Pixels

EDITS_PATH = PROMPTS_DIRECTORY / "edits.jsonl"


def compute_identity_retention(before: Tensor, after: Tensor) -> float:
    """The share of embeddings `after` [edits, seeds, E] whose nearest neighbour in `before` has the same seed.

    A zero vector (no face detected) and a tie count as misses.
    """
    cosines = F.normalize(after, dim=2) @ F.normalize(before, dim=2).mT
    other_cosines = cosines.masked_fill(torch.eye(before.shape[1], dtype=torch.bool), -1).amax(dim=2)
    return ((cosines.diagonal(dim1=1, dim2=2) > other_cosines) & before.any(dim=2)).float().mean().item()


def compute_leakage(values: Tensor) -> float | None:
    """The mean absolute shift per edit of `values` [before and after, edits, seeds], skipping seeds with NaN."""
    shifts = values.float().diff(dim=0).nanmean(dim=2)
    return None if shifts.isnan().all() else shifts.abs().nanmean().item()


def score_edits(
    sampler: Callable[[Sequence[str]], Pixels], extractors: FeatureExtractors, probe: Probe | None, seed_count: int
) -> dict[str, Score]:
    """Score the packaged edits with `extractors` and `probe`, at `seed_count` seeds each.

    `sampler` must use the same seed for face k of every call.
    """
    edits = read_records(EDITS_PATH)
    text_lists = [[edit[key] for edit in edits for _ in range(seed_count)] for key in ("text", "edited")]
    faces = np.concatenate([sampler(texts) for texts in text_lists])
    shape = (2, len(edits), seed_count)
    dino = extractors.dino(faces)
    embeddings = dino if extractors.embedder is extractors.dino else extractors.embedder(faces)
    retention = compute_identity_retention(*embeddings.unflatten(0, shape))
    tones = measure_skin_tones(extractors.detector, faces)
    identity_name = f"edit_identity_top1of{seed_count}_{extractors.embedder.name}"
    scores = {
        identity_name: build_score("edit_identity", retention, 1 / seed_count),
        "edit_leak_tone": build_score("leak_tone", compute_leakage(tones.view(shape))),
    }
    if probe:
        detected = dict(zip(probe.attributes, (probe(dino) > 0).T.unflatten(1, shape), strict=True))
        added = [detected[edit["adds"]][:, row] for row, edit in enumerate(edits) if edit["adds"] in detected]
        if added:
            before, after = torch.cat(added, dim=1).float().mean(dim=1).tolist()
            scores["edit_shown"] = build_score("edit_shown", after, before)
        if "Male" in detected:
            scores["edit_leak_sex"] = build_score("leak_sex", compute_leakage(detected["Male"]))
    return scores
