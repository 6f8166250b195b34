"""The paper's tables: their columns, and the tolerance of each score in a rerun."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd


class Tolerance(NamedTuple):
    absolute: float = 0.0
    relative: float = 0.0

    def compute_margin(self, expected: float) -> float:
        return self.absolute + self.relative * abs(expected)


class TableSpec(NamedTuple):
    title: str
    scores: Mapping[str, Tolerance]
    notes: tuple[str, ...]  # further columns, which `compare_tables` ignores


_PAIR_SCORES = {"acc": Tolerance(0.02), "f1": Tolerance(0.02)}
_IMAGE_SCORES = {
    "fid": Tolerance(relative=0.2),
    "fsd": Tolerance(0.05),
    "fss": Tolerance(0.05),
    "r_precision": Tolerance(0.02),
    "adherence": Tolerance(0.05),
}
_IMAGE_NOTES = (
    *(f"{score}_floor" for score in _IMAGE_SCORES if score != "fid"),
    *("face_rate", "training_images", "other_images", "weights", "core_minutes"),
)
_REALISM_SCORES = {
    "fid_truth": Tolerance(relative=0.05),
    "fid_virtual": Tolerance(relative=0.15),
    "matching_percent": Tolerance(5),
}
TABLE_SPECS = {
    "table1": TableSpec(
        "Table 1: text encoders", _PAIR_SCORES, ("acc_std", "f1_std", "learning_rate", "weights", "core_minutes")
    ),
    "table2": TableSpec("Table 2: text-to-image systems", _IMAGE_SCORES, _IMAGE_NOTES),
    "table3": TableSpec("Table 3: ablation", _IMAGE_SCORES, _IMAGE_NOTES),
    "table4": TableSpec("Table 4: realism", _REALISM_SCORES, ("samples", "key_point_error", "key_point_error_floor")),
    "figure4": TableSpec("Figure 4: CDWE-BiLSTM's settings", _PAIR_SCORES, ("acc_std", "f1_std")),
}
_INTEGER_COLUMNS = ("training_images", "other_images", "weights", "samples")
_PAPER_SYSTEMS = ("CDWE-BiLSTM", "Ours")
# The published order of the rows. It is not read from the baseline registries, since importing them loads PyTorch.
_SYSTEM_ORDER = {
    "table1": (
        *("Always yes", "Frozen backbone cosine", "CNN-SVM", "NLM-RAE", "ARC-I", "ARC-II", "AM-CNN", "BRNN"),
        *("Bi-CNN-MI", "BR-BiLSTM", "CDWE-BiLSTM"),
    ),
    "table2": (
        *("StackGAN++", "AttnGAN", "MirrorGAN", "ControlGAN", "DF-GAN"),
        *("Ours", "Flow mapper", "Flow mapper, starter", "Real photos"),
    ),
    "table3": (
        *("GAN", "+CDWE", "+BiLSTM", "+StyleGAN"),
        *("+CDWE+BiLSTM", "+CDWE+StyleGAN", "+BiLSTM+StyleGAN", "+CDWE+BiLSTM+StyleGAN"),
    ),
}


def list_table_systems(table: str) -> list[str]:
    """The system names of `table` in row order. Empty if its rows are not fixed."""
    return list(_SYSTEM_ORDER.get(table, ()))


class TableRow(NamedTuple):
    tags: Mapping[str, str]
    metrics: Mapping[str, float]

    @classmethod
    def from_log(cls, log: Mapping[str, Any]) -> TableRow:
        return cls(log["tags"], {key: value for record in log["records"] for key, value in record.items()})


def build_table(table: str, rows: Iterable[TableRow], systems: Sequence[str]) -> pd.DataFrame:
    """The `rows` of `table`, sorted by data set and by `systems`. Unlisted ones precede the paper's own system."""
    spec = TABLE_SPECS[table]
    ranks = {system: index for index, system in enumerate(systems)}
    unlisted_rank = min(ranks.get(system, len(ranks)) for system in _PAPER_SYSTEMS) - 0.5

    def get_sort_key(row: TableRow) -> tuple[str, float, float, str]:
        system = row.tags["system"]
        return row.tags["dataset"], ranks.get(system, unlisted_rank), row.metrics.get("samples", 0), system

    numeric_columns = [*spec.scores, *spec.notes]
    columns = ["dataset", "system", *numeric_columns, "status", "seed", "synthetic", "protocol", "command"]
    records = [{"status": "measured", **row.tags, **row.metrics} for row in sorted(rows, key=get_sort_key)]
    frame = pd.DataFrame(records, columns=columns)
    # Exported runs keep 6 digits. Rounding to 6 first makes a table of imported runs equal to the original.
    frame[numeric_columns] = frame[numeric_columns].astype(float).map(lambda value: round(round(value, 6), 4))
    return frame.astype({name: "Int64" for name in _INTEGER_COLUMNS if name in numeric_columns})
