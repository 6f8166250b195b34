"""Collecting captions, identities, labels and split names from table rows, by photo."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from t2f_core.data.formats import columns
from t2f_core.data.formats.dataset import Caption
from t2f_core.data.readers.tables import Row, Table
from t2f_core.errors import InputError


class Metadata:
    def __init__(self) -> None:
        self.captions: list[Caption] = []
        self.identities: dict[str, str] = {}
        self.splits: dict[str, str] = {}
        self._labels: defaultdict[str, dict[str, bool]] = defaultdict(dict)  # by label, then by image id

    def add_row(self, image_id: str, row: Row, path: Path) -> None:
        """Record the values of `row` for the photo `image_id`. Errors name the table `path`."""
        for column, value in row.items():
            if column == "caption":
                self.captions.append(Caption(image_id, "" if value in columns.MISSING_VALUES else value))
            elif column == "image" or value in columns.MISSING_VALUES:
                continue
            elif column == "identity":
                if value not in columns.UNKNOWN_IDENTITIES:
                    _set_once(self.identities, image_id, value, path, "identities")
            elif column == "split":
                self.splits[image_id] = columns.SPLIT_VALUES[columns.normalize_value(value)]
            else:
                label = columns.LABEL_VALUES[columns.normalize_value(value)]
                _set_once(self._labels[column], image_id, label, path, f"{column} labels")

    def build_labels(self) -> pd.DataFrame:
        """Return a nullable boolean column for each label, indexed by image id."""
        return pd.DataFrame({label: pd.Series(values, dtype="boolean") for label, values in self._labels.items()})


def drop_invalid_columns(table: Table) -> None:
    """Move each label or split column of `table` that holds an unknown value to its unused headers."""
    for column in [column for column in table.headers if column not in ("image", "caption", "identity")]:
        accepted = columns.SPLIT_VALUES if column == "split" else columns.LABEL_VALUES
        values = {row.get(column, "") for row in table.rows} - columns.MISSING_VALUES
        invalid = min((text for text in values if columns.normalize_value(text) not in accepted), default="")
        if invalid:
            expected = "train, validation or test" if column == "split" else "yes or no"
            table.unused_headers.append(f"{table.headers.pop(column)} ({invalid[:20]!r} is not {expected})")
            for row in table.rows:
                row.pop(column, None)


def _set_once[Value](values: dict[str, Value], image_id: str, value: Value, path: Path, plural: str) -> None:
    if values.setdefault(image_id, value) != value:
        raise InputError(f"{path}: {image_id} has two {plural}, {values[image_id]} and {value}")
