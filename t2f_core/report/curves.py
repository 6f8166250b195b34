"""Training curves, as tables and as plots."""

import io
from collections.abc import Mapping, Sequence

import pandas as pd

_STEP_COLUMN = "examples_seen"


def build_curve_table(stage: str, records: Sequence[Mapping[str, float]]) -> pd.DataFrame:
    """A row per logged step in the `records` of `stage`. The loss columns exist even if the stage did not train."""
    table = pd.DataFrame([record for record in records if record["seen"]]).rename(columns={"seen": _STEP_COLUMN})
    leading = [_STEP_COLUMN, *(("loss_g", "loss_d") if stage == "generator" else ("loss",))]
    return table.reindex(columns=list(dict.fromkeys([*leading, *table])))


def plot_curves(table: pd.DataFrame) -> bytes | None:
    """A PNG with a subplot per term in `table`, training and validation. None if `table` has no values."""
    from matplotlib.figure import Figure

    table = table.dropna(axis=1, how="all")
    terms = [name for name in table if name != _STEP_COLUMN and not name.startswith("validation_")]
    if not terms:
        return None
    figure = Figure(figsize=(2.3 * len(terms), 2.1), layout="constrained")
    for axes, term in zip(figure.subplots(1, len(terms), squeeze=False)[0], terms, strict=True):
        for column, label in ((term, "training"), (f"validation_{term}", "validation")):
            if column in table:
                axes.plot(table[_STEP_COLUMN] / 1000, table[column], marker=".", markersize=3, label=label)
        axes.set_title(term, fontsize=10)
        axes.set_xlabel("thousands seen", fontsize=8)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        if len(axes.lines) > 1:
            axes.legend(fontsize=8, frameon=False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=144)
    return png.getvalue()
