"""Paired differences between two models that were measured on the same photos."""

from collections.abc import Sequence

from torch import Tensor

from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.metrics.intervals import Interval, compute_jackknife_interval, compute_paired_interval
from t2f_core.metrics.measurement import Measurement


def compare_measurements(
    measurements: Sequence[Measurement], baseline_measurements: Sequence[Measurement]
) -> dict[str, float]:
    """FID and the text scores of two models, with each difference and its 95% interval, by metric name.

    `measurements` and `baseline_measurements` have an entry per text metric, the main one first. `text_gain_low` is
    the lower bound of the main text score's gain over shuffled captions.
    """
    main = measurements[0]
    baseline_main = baseline_measurements[0]
    fid = main.fid
    baseline_fid = baseline_main.fid
    features = (main.features, baseline_main.features, main.real_features)
    fid_interval = compute_jackknife_interval(_compute_fid_difference, fid - baseline_fid, *features)
    metrics = _flatten_difference("fid", fid, baseline_fid, fid_interval)
    for measurement, baseline in zip(measurements, baseline_measurements, strict=True):
        interval = compute_paired_interval(measurement.hits, baseline.hits, measurement.trials)
        metrics |= _flatten_difference(measurement.text_metric, measurement.text_score, baseline.text_score, interval)
    for name, measurement in (("text_gain_low", main), ("text_gain_low_baseline", baseline_main)):
        metrics[name] = compute_paired_interval(measurement.hits, measurement.baseline_hits, measurement.trials)[0]
    return {"photos": len(main.hits)} | {name: round(value, 4) for name, value in metrics.items()}


def _compute_fid_difference(features: Tensor, baseline_features: Tensor, real_features: Tensor) -> float:
    fid = compute_frechet_distance(features, real_features)
    return fid - compute_frechet_distance(baseline_features, real_features)


def _flatten_difference(name: str, value: float, baseline_value: float, interval: Interval | None) -> dict[str, float]:
    metrics = {name: value, f"{name}_baseline": baseline_value, f"{name}_difference": value - baseline_value}
    if interval:
        metrics[f"{name}_difference_low"], metrics[f"{name}_difference_high"] = interval
    return metrics
