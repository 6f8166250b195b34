"""The frequency and quality of each concept, in a generator's samples and in real photos."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.metrics.intervals import Interval, compute_mean_interval, compute_proportion_interval
from t2f_core.metrics.neighbours import compute_nearest_cosines, is_in_manifold

# A probe's detection rate is biased upwards on its training rows, so thresholds and draw shares use the other rows.
_FIT_ROWS = slice(0, None, 2)
_CALIBRATION_ROWS = slice(1, None, 2)


def score_concepts(
    names: Sequence[str], labels: Tensor, draw_weights: Tensor, training: Tensor, samples: Tensor, held_out: Tensor
) -> list[dict[str, Any]]:
    """A row for all faces, then one per concept in `names`, as detected by a linear probe on the judge's features.

    `training` [N, F], `samples` [S, F] and `held_out` [H, F] are the features of training photos, generated faces and
    held-out photos. `labels` [N, K] (1, 0 or NaN) fits the probe, and `draw_weights` [N] is proportional to how often
    the generator's sampler draws each training photo.
    """
    features = torch.cat([training, samples, held_out])
    detected = torch.ones(len(features), 1, dtype=torch.bool)
    if names:
        logits = Probe.fit(training[_FIT_ROWS], labels[_FIT_ROWS], tuple(names), balanced=True)(features)
        detected = torch.cat([detected, logits > _calibrate_thresholds(logits[: len(training)], labels)], dim=1)
    training_detected, query_detected = detected.tensor_split([len(training)])
    queries = features[len(training) :]
    is_realistic = is_in_manifold(queries, training)
    cosines = compute_nearest_cosines(queries, training)

    rows = []
    for column, name in enumerate(["all", *names]):
        detected_weights = draw_weights * training_detected[:, column]
        draw_share = detected_weights[_CALIBRATION_ROWS].sum() / draw_weights[_CALIBRATION_ROWS].sum()
        row: dict[str, Any] = {"concept": name, "draw_share": round(draw_share.item(), 4)}
        for prefix, subset in (("sample", slice(len(samples))), ("real", slice(len(samples), None))):
            mask = query_detected[subset, column]
            row |= _summarise_values(f"{prefix}_share", mask, compute_proportion_interval)
            row |= _summarise_values(f"{prefix}_precision", is_realistic[subset][mask], compute_proportion_interval)
            row |= _summarise_values(f"{prefix}_nearest_cosine", cosines[subset][mask], compute_mean_interval)
        rows.append(row)
    return rows


def _calibrate_thresholds(logits: Tensor, labels: Tensor) -> Tensor:
    """Thresholds [K] that the training photos' `logits` [N, K] exceed as often as their `labels` [N, K] are 1."""
    quantiles = 1 - labels[_CALIBRATION_ROWS].nanmean(dim=0).nan_to_num()
    return torch.stack([column.quantile(q) for column, q in zip(logits[_CALIBRATION_ROWS].T, quantiles, strict=True)])


def _summarise_values(key: str, values: Tensor, compute_interval: Callable[..., Interval | None]) -> dict[str, Any]:
    mean = values.float().mean().item() if len(values) else None
    numbers = zip((key, f"{key}_low", f"{key}_high"), (mean, *(compute_interval(values) or (None, None))), strict=True)
    return {name: None if number is None else round(number, 4) for name, number in numbers}
