"""Which of two mappers is better, from the paired intervals of their differences."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from t2f_core.report.labels import Label, get_mapper_label, get_metric_label
from t2f_core.report.paper_tables import TableRow

_COMPARED_METRICS = ("fid", "adherence", "r_precision")
TIE = "tie"  # no interval excludes zero
MIXED = "mixed"  # each mapper is better on some metric


class MetricDifference(NamedTuple):
    metric: str
    value: float
    baseline_value: float
    difference: float  # `value` minus `baseline_value`
    low: float | None  # None: too few photos for an interval
    high: float | None
    better: str  # a mapper's name, or TIE


class MapperComparison(NamedTuple):
    """The mapper `system` against the mapper `baseline`. `metrics` is the result of `compare_measurements`."""

    system: str
    baseline: str
    metrics: Mapping[str, float]

    @classmethod
    def from_row(cls, row: TableRow) -> MapperComparison:
        return cls(row.tags["system"], row.tags["baseline"], row.metrics)

    @property
    def differences(self) -> list[MetricDifference]:
        return [self._build_difference(metric) for metric in _COMPARED_METRICS if metric in self.metrics]

    @property
    def winner(self) -> str:
        """The mapper that is better on some metric and worse on none; otherwise TIE or MIXED."""
        winners = {difference.better for difference in self.differences} - {TIE}
        return MIXED if len(winners) > 1 else next(iter(winners), TIE)

    @property
    def text_gain_bounds(self) -> dict[str, float]:
        """By mapper, the lower bound of its text score's gain over shuffled captions."""
        return {self.system: self.metrics["text_gain_low"], self.baseline: self.metrics["text_gain_low_baseline"]}

    def _build_difference(self, metric: str) -> MetricDifference:
        value, baseline_value, difference = (self.metrics[metric + end] for end in ("", "_baseline", "_difference"))
        low, high = (self.metrics.get(f"{metric}_difference_{bound}") for bound in ("low", "high"))
        if low is None or high is None or low <= 0 <= high:
            better = TIE
        else:
            is_lower_better = get_metric_label(metric).better == "lower"
            better = self.system if (difference < 0) == is_lower_better else self.baseline
        return MetricDifference(metric, value, baseline_value, difference, low, high, better)


def format_verdict(system: str, baseline: str, winner: str) -> Label:
    """The sentence for `winner`, the result of comparing the mappers `system` and `baseline`."""
    first, second = map(get_mapper_label, (baseline, system) if winner == baseline else (system, baseline))
    if winner == TIE:
        return Label(f"No clear winner between {first.en} and {second.en}", f"{first.zh}与{second.zh}没有显著差异")
    if winner == MIXED:
        return Label(f"{first.en} and {second.en} each win on some metric", f"{first.zh}与{second.zh}各有胜负")
    return Label(f"{first.en} beats {second.en}", f"{first.zh}优于{second.zh}")


def build_comparison_table(rows: Iterable[TableRow], versions_by_weights: Mapping[str, int]) -> pd.DataFrame:
    """A line per metric of each comparison in `rows`, with the mappers' versions from `versions_by_weights`."""

    def iterate_records(row: TableRow) -> Iterator[dict[str, object]]:
        comparison = MapperComparison.from_row(row)
        for difference in comparison.differences:
            yield {
                **{key: row.tags[key] for key in ("dataset", "system", "baseline")},
                **difference._asdict(),
                "winner": comparison.winner,
                "photos": int(row.metrics["photos"]),
                "version": versions_by_weights.get(row.tags["weights"]),
                "baseline_version": versions_by_weights.get(row.tags["baseline_weights"]),
                **{key: row.tags[key] for key in ("synthetic", "protocol")},
            }

    frame = pd.DataFrame([record for row in rows for record in iterate_records(row)])
    return frame if frame.empty else frame.astype({"version": "Int64", "baseline_version": "Int64"})
