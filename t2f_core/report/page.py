"""The report: one self-contained HTML page, in English and Chinese, without scripts."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from t2f_core.report import labels
from t2f_core.report.checks import run_checks
from t2f_core.report.curves import plot_curves
from t2f_core.report.verdict import MapperComparison, format_verdict


class Example(NamedTuple):
    text: str
    seed: int
    png: bytes


class ReportData(NamedTuple):
    metrics: Mapping[str, Any]  # the contents of reports/metrics.json
    comparisons: Sequence[MapperComparison]
    registry: Mapping[str, Any]  # the contents of the `register` stage's registry.json
    origins: Mapping[str, Mapping[str, str]]  # by mapper: its version's tags, with `weights`
    examples: Mapping[str, Sequence[Example]]  # by mapper, in display order
    curves: Mapping[str, pd.DataFrame]  # by stage, from `build_curve_table`
    data_counts: pd.DataFrame  # from `build_data_table`
    models: Mapping[str, Any]  # the `models` section of params.yaml
    generator: Mapping[str, Any] | None  # the generator's scores


def render_report(report: ReportData) -> str:
    """The HTML of `report`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "inline": lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}",
        "number": _format_number,
        "thousands": "{:,}".format,
        "mapper_label": labels.get_mapper_label,
        "metric_label": labels.get_metric_label,
        "term_label": labels.get_term_label,
    }
    mappers_by_version = {candidate["version"]: name for name, candidate in report.registry["candidates"].items()}
    return environment.get_template("page.html.jinja").render(
        {**report.metrics, **report._asdict()},
        champion=mappers_by_version.get(report.registry["champion"]),
        checks=run_checks(report.metrics, report.comparisons),
        plots={stage: png for stage, table in report.curves.items() if (png := plot_curves(table))},
        format_verdict=format_verdict,
        find_best_mapper=_find_best_mapper,
    )


def _format_number(value: float | None, sign: str = "", scale: float | None = None) -> str:
    """`value` with the format option `sign`, and with as many decimals as suit `scale`, by default `value`."""
    if value is None or pd.isna(value):
        return "–"
    return f"{value:{sign}.{2 if abs(value if scale is None else scale) >= 5 else 3}f}".replace("-", "−")


def _find_best_mapper(mappers: Mapping[str, Any], split: str, key: str) -> str | None:
    """The one of `mappers` whose score `key` on `split` is best. None for a tie, or a metric without a direction."""
    scores = {name: splits[split].get(key) for name, splits in mappers.items()}
    if not all(score and score["value"] is not None for score in scores.values()):
        return None
    better = labels.get_metric_label(next(iter(scores.values()))["metric"]).better
    best_value = (min if better == "lower" else max)(score["value"] for score in scores.values())
    best_names = [name for name, score in scores.items() if score["value"] == best_value]
    return best_names[0] if better and len(best_names) == 1 else None
