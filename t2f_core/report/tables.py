"""A run's metrics as tables, and tables as CSV."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from t2f_core.report.labels import get_mapper_label

# The first character of a spreadsheet formula. Table 3's row names, such as +CDWE, are harmless and exempt.
_FORMULA = re.compile(r"(?!(\+(CDWE|BiLSTM|StyleGAN))+\Z)[-=+@\t\r]")


def build_report_tables(metrics: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """The tables of reports/tables by file stem, from the contents `metrics` of reports/metrics.json."""
    tags = {key: metrics["protocol"][key] for key in ("dataset", "synthetic")}
    text_rows = [{"system": name, **row} for name, row in metrics["text"].items()]
    realism_metadata = {key: value for key, value in metrics["realism"].items() if key != "rows"}
    return {
        "text": pd.DataFrame(text_rows, columns=["system", "acc", "f1"]).assign(**tags),
        "mappers": build_mapper_table(metrics, "test").rename_axis("system").reset_index().assign(**tags),
        "table4": pd.DataFrame(metrics["realism"]["rows"]).assign(**realism_metadata, **tags),
    }


def build_summary(metrics: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Each mapper's test FID and text score in `metrics`: adherence, or R-precision without an attribute judge."""
    summary = {}
    for name, splits in sorted(metrics["mappers"].items()):
        values = {score["metric"]: score["value"] for score in splits["test"].values() if score["value"] is not None}
        summary[name] = {key: values[key] for key in ("fid", "adherence" if "adherence" in values else "r_precision")}
    return summary


def build_mapper_table(metrics: Mapping[str, Any], split: str) -> pd.DataFrame:
    """The scores on `split` in `metrics`: a row for each mapper, for its floor and for real photos."""
    rows = {}
    for name, scores in metrics["mappers"].items():
        label = get_mapper_label(name).en
        rows[label] = {key: score["value"] for key, score in scores[split].items()}
        rows[f"{label}, floor"] = {key: score["floor"] for key, score in scores[split].items()}
    real_label = "Synthetic photos" if metrics["protocol"]["synthetic"] else "Real photos"
    rows[real_label] = {key: score["real"] for key, score in metrics["mappers"]["flow"][split].items()}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float)


def format_csv(table: pd.DataFrame) -> str:
    """`table` as CSV, with a leading quote on each string that a spreadsheet would parse as a formula."""

    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    return str(table.astype(object).map(escape_formula).to_csv(index=False, lineterminator="\n"))
