"""The paper's Figures 3 and 4, as PNG files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from t2f_core.io.files import write_atomically

_SWEEP_LABELS = {
    "layers": "LSTM layers",
    "window": "Window radius",
    "learning_rate": "Learning rate",
    "dropout": "Dropout",
}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^vP"


def plot_training(records: Sequence[Mapping[str, float]], dataset: str, path: Path) -> None:
    """Write Figure 3 for `dataset` to `path`. `records` have `epoch` and `{training,test}_{acc,f1,loss}`."""
    table = pd.DataFrame(records)
    figure, (scores, losses) = _create_subplots(1, 2, f"CDWE-BiLSTM on {dataset}")
    for split, colour in zip(("training", "test"), _COLOURS, strict=False):
        style = {"color": colour, "marker": ".", "markersize": 4}
        scores.plot(table["epoch"], 100 * table[f"{split}_acc"], label=f"{split} ACC", **style)
        scores.plot(table["epoch"], 100 * table[f"{split}_f1"], label=f"{split} F1", linestyle="--", **style)
        losses.plot(table["epoch"], table[f"{split}_loss"], label=split, **style)
    scores.set(title="(a) ACC and F1", xlabel="Epoch", ylabel="%")
    losses.set(title="(b) Loss", xlabel="Epoch", ylabel="Cross-entropy")
    for axes in (scores, losses):
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
        axes.legend(frameon=False)
    _save_figure(figure, path)


def plot_sweeps(table: pd.DataFrame, centre: Mapping[str, float], path: Path) -> None:
    """Write Figure 4 to `path`, from `table`'s `acc` for systems such as `layers=2`. `centre` has the defaults."""
    parts = table["system"].str.partition("=")
    table = table.assign(setting=parts[0], value=parts[2].astype(float)).sort_values(["dataset", "value"])
    title = "CDWE-BiLSTM, one setting at a time from the dotted lines (mean and standard deviation over seeds)"
    figure, subplots = _create_subplots(table["dataset"].nunique(), len(_SWEEP_LABELS), title, size=(2.7, 2.5))
    for row, (dataset, rows) in enumerate(table.groupby("dataset")):
        row_axes = subplots[row * len(_SWEEP_LABELS) : (row + 1) * len(_SWEEP_LABELS)]
        row_axes[0].set_ylabel(f"{dataset}\nvalidation ACC (%)")
        for axes, letter, (setting, label) in zip(row_axes, "abcd", _SWEEP_LABELS.items(), strict=True):
            points = rows[rows["setting"] == setting]
            style = {"color": _COLOURS[row % len(_COLOURS)], "marker": _MARKERS[row % len(_MARKERS)], "capsize": 3}
            axes.errorbar(points["value"], 100 * points["acc"], 100 * points["acc_std"], **style)
            axes.axvline(centre[setting], color="0.6", linestyle=":", zorder=0)
            axes.set(xlabel=f"({letter}) {label}", xscale="log" if setting == "learning_rate" else "linear")
            axes.set_xticks(points["value"], [f"{value:g}" for value in points["value"]])
            axes.minorticks_off()
            axes.margins(x=0.08)
    _save_figure(figure, path)


def _create_subplots(
    rows: int, columns: int, title: str, size: tuple[float, float] = (4.6, 3.5)
) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.3), layout="constrained")
    figure.suptitle(title, fontsize=11)
    subplots = list(figure.subplots(rows, columns, squeeze=False, sharey="row" if columns > 2 else False).flat)
    for axes in subplots:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
    return figure, subplots


def _save_figure(figure: Any, path: Path) -> None:
    with write_atomically(path) as temporary:
        figure.savefig(temporary, format="png", dpi=144)
