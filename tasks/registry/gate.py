"""The gate: statistical tests that a candidate must pass to become the champion. They use validation data only."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.metrics.intervals import Interval, compute_jackknife_interval, compute_paired_interval
from t2f_core.metrics.measurement import Measurement
from t2f_core.metrics.scores import Score
from t2f_tasks.registry.outcome import GateDecision
from t2f_tasks.workspace.params import GateParams

_MIN_FID = 1e-9  # keeps the logarithm finite


class GateMetrics(NamedTuple):
    """A candidate's two validation scores, which order the candidates of a run."""

    fid: float
    text_metric: str
    text_score: float

    @classmethod
    def from_scores(cls, scores: Mapping[str, Score]) -> GateMetrics:
        """The text metric of `scores` is adherence, or R-precision where there is no attribute judge."""
        values = {score["metric"]: score["value"] for score in scores.values() if score["value"] is not None}
        metric = "adherence" if "adherence" in values else "r_precision"
        return cls(values["fid"], metric, values[metric])


def check_baseline(candidate: Measurement, gate: GateParams) -> GateDecision:
    """Pass `candidate` if its gain over shuffled captions exceeds `gate.min_baseline_gain` beyond sampling error."""
    low, high = compute_paired_interval(candidate.hits, candidate.baseline_hits, candidate.trials)
    summary = (
        f"{candidate.text_metric} {candidate.text_score:.3f} against {candidate.baseline_score:.3f} shuffled "
        f"(gain {low:+.3f} to {high:+.3f}), on {len(candidate.hits)} photos"
    )
    if gate.min_baseline_gain is not None and low <= gate.min_baseline_gain:
        return GateDecision(False, f"does not beat its shuffled baseline beyond sampling error: {summary}")
    return GateDecision(True, summary)


def compare_with_champion(candidate: Measurement, champion: Measurement, gate: GateParams) -> GateDecision:
    """Pass `candidate` if it beats `champion` on one measure and is within both of `gate`'s tolerances.

    Both are measured on the same photos. A difference counts only if the whole paired interval shows it.
    """
    gain_low, gain_high = compute_paired_interval(candidate.hits, champion.hits, candidate.trials)
    ratio_low, ratio_high = _compute_fid_ratio_interval(candidate, champion)
    summary = (
        f"{candidate.text_metric} {candidate.text_score:.3f} against {champion.text_score:.3f} "
        f"(gain {gain_low:+.3f} to {gain_high:+.3f}), FID {candidate.fid:.2f} against {champion.fid:.2f} "
        f"(ratio {ratio_low:.2f} to {ratio_high:.2f}), on {len(candidate.hits)} photos"
    )
    if gain_high < gate.min_text_gain:
        return GateDecision(False, f"follows the text too little: {summary}")
    if ratio_low > gate.max_fid_ratio:
        return GateDecision(False, f"is less realistic: {summary}")
    if gain_low <= 0 and ratio_high >= 1:
        return GateDecision(False, f"is no better beyond sampling error: {summary}")
    return GateDecision(True, summary)


def _compute_fid_ratio_interval(candidate: Measurement, champion: Measurement) -> Interval:
    def compute_log_ratio(candidate_features: Tensor, champion_features: Tensor, real_features: Tensor) -> float:
        numerator = max(compute_frechet_distance(candidate_features, real_features), _MIN_FID)
        denominator = max(compute_frechet_distance(champion_features, real_features), _MIN_FID)
        return math.log(numerator / denominator)

    features = (candidate.features, champion.features, candidate.real_features)
    interval = compute_jackknife_interval(compute_log_ratio, compute_log_ratio(*features), *features)
    low, high = interval or (-math.inf, math.inf)
    return math.exp(low), math.exp(high)
