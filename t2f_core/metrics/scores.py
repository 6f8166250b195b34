"""The `Score` record, and the metrics other than FID as functions of features."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.metrics.intervals import Interval
from t2f_core.text.normalise import normalise_text

NUM_DISTRACTORS = 99
_TIE_TOLERANCE = 1e-6  # of a cosine; float32 products of equal vectors differ by less


class Score(TypedDict):
    metric: str  # fid, fsd, adherence...
    value: float | None  # None: not available
    floor: float | None  # the score with shuffled captions
    real: float | None  # the score of real photos
    interval: NotRequired[list[float]]  # the 95% confidence interval of `value`


def build_score(
    metric: str,
    value: float | None = None,
    floor: float | None = None,
    real: float | None = None,
    *,
    interval: Interval | None = None,
) -> Score:
    """The record of `metric`, with `value`, `floor`, `real` and `interval` rounded to 4 digits."""
    value, floor, real = (None if number is None else round(number, 4) for number in (value, floor, real))
    score: Score = {"metric": metric, "value": value, "floor": floor, "real": real}
    if interval:
        score["interval"] = [round(bound, 4) for bound in interval]
    return score


def flatten_score(name: str, score: Score) -> dict[str, float | None]:
    """The numbers of `score`, under `name` and under `name` with `_floor`, `_real`, `_low` and `_high`."""
    bounds = dict(zip((f"{name}_low", f"{name}_high"), score.get("interval", ()), strict=False))
    return {name: score["value"], f"{name}_floor": score["floor"], f"{name}_real": score["real"], **bounds}


def roll_rows(rows: Tensor) -> Tensor:
    """`rows` shifted by one: a shuffle without fixed points, since reference sets are in random order."""
    return rows.roll(1, dims=0)


def compute_text_ids(texts: Sequence[str]) -> Tensor:
    """An integer for each of `texts`, equal for duplicates."""
    return torch.tensor(pd.Series(texts).map(normalise_text).factorize()[0])


def compute_face_similarity(a: Tensor, b: Tensor) -> dict[str, float | None]:
    """FSD (mean L2 distance) and FSS (mean cosine) of the paired embeddings `a` and `b` [N, E], normalised.

    Pairs with a zero vector (no face detected) are skipped. `fss_rescaled` is (1 + FSS) / 2.
    """
    has_faces = a.any(dim=1) & b.any(dim=1)
    if not has_faces.any():
        return {"fsd": None, "fss": None, "fss_rescaled": None}
    a = F.normalize(a[has_faces], dim=1)
    b = F.normalize(b[has_faces], dim=1)
    cosine = (a * b).sum(dim=1).mean().item()
    return {"fsd": (a - b).norm(dim=1).mean().item(), "fss": cosine, "fss_rescaled": (1 + cosine) / 2}


def count_distractors(text_ids: Tensor) -> int:
    """The number of distractors that is available for every text in `text_ids` [N], at most `NUM_DISTRACTORS`."""
    largest_copy_count = int(text_ids.unique(return_counts=True)[1].max())
    return min(NUM_DISTRACTORS, len(text_ids) - largest_copy_count)


def find_retrieval_hits(images: Tensor, texts: Tensor, text_ids: Tensor) -> Tensor:
    """Whether each of `images` [N, E] ranks its own row of `texts` [N, E] above its distractors.

    Texts with equal `text_ids` are never each other's distractors. A tie, or no distractor, counts as a miss.
    """
    images = F.normalize(images.double(), dim=1)
    texts = F.normalize(texts.double(), dim=1)
    distractor_count = count_distractors(text_ids)
    generator = torch.Generator().manual_seed(0)
    hits = torch.zeros(len(images), dtype=torch.bool)
    for row, image in enumerate(images):
        others = (text_ids != text_ids[row]).nonzero()[:, 0]
        distractors = others[torch.randperm(len(others), generator=generator)[:distractor_count]]
        margins = (texts[row] - texts[distractors]) @ image
        hits[row] = distractor_count > 0 and bool((margins > _TIE_TOLERANCE).all())
    return hits


def compute_r_precision(images: Tensor, texts: Tensor, text_ids: Tensor) -> float:
    """The share of hits in `find_retrieval_hits(images, texts, text_ids)`."""
    return find_retrieval_hits(images, texts, text_ids).double().mean().item()


def find_agreements(logits: Tensor, targets: Tensor) -> Tensor:
    """Whether the sign of `logits` matches `targets` [N, K] (1, -1, or 0 for unspecified, which never matches)."""
    return ((logits > 0) == (targets > 0)) & (targets != 0)


def compute_adherence(logits: Tensor, targets: Tensor) -> float | None:
    """The share of the nonzero `targets` that `logits` match, as in `find_agreements`. None if there is none."""
    is_specified = targets != 0
    return find_agreements(logits, targets)[is_specified].float().mean().item() if is_specified.any() else None


def compute_variety(groups: Tensor, real: Tensor) -> float:
    """The mean variance within `groups` [texts, faces, F], divided by the variance of the `real` features [N, F]."""
    return (groups.var(dim=1).sum(dim=1).mean() / real.var(dim=0).sum()).item()
