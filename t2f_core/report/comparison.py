"""Comparison of a rerun's tables with the expected values in CSV files."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from t2f_core.data.readers.tables import read_rows
from t2f_core.errors import InputError
from t2f_core.report.paper_tables import TABLE_SPECS


def compare_tables(tables: Mapping[str, pd.DataFrame], directory: Path) -> tuple[list[str], bool]:
    """Compare `tables` with the CSVs in `directory`. Returns the report's lines, and whether the comparison passed.

    It passes if a row agrees and none differs. A row that was not rerun is skipped, since few users have every data
    set. A row under another protocol differs, since its scores are not comparable.
    """
    paths = [directory / f"{name}.csv" for name in TABLE_SPECS]
    if not any(path.is_file() for path in paths):
        raise InputError(f"{directory}: holds none of {', '.join(path.name for path in paths)}")
    results = [result for path in paths if path.is_file() for result in _compare_rows(tables.get(path.stem), path)]
    counts = Counter(outcome for outcome, _ in results)
    summary = f"{counts['agrees']} rows agree, {counts['DIFFERS']} differ, and {counts['not rerun']} were not rerun."
    lines = [f"{outcome}: {detail}" for outcome, detail in results if outcome != "not rerun"]
    return [*lines, summary], counts["agrees"] > 0 and not counts["DIFFERS"]


def _compare_rows(rerun: pd.DataFrame | None, path: Path) -> Iterator[tuple[str, str]]:
    tolerances = TABLE_SPECS[path.stem].scores
    rerun_rows = {} if rerun is None else {(row["dataset"], row["system"]): row for row in rerun.to_dict("records")}
    for expected in read_rows(path, ("dataset", "system", "protocol", *tolerances)):
        label = f"{path.stem}, {expected['dataset']}, {expected['system']}"
        actual = rerun_rows.get((expected["dataset"], expected["system"]))
        try:
            values = {name: float(expected[name]) for name in tolerances if expected[name]}
        except ValueError as error:
            raise InputError(f"{path}: {expected['system']}: {error}") from error
        if not values:
            continue
        if actual is None or actual["status"] != "measured":
            yield "not rerun", label
        elif actual["protocol"] != expected["protocol"]:
            yield "DIFFERS", f"{label}: the protocol is {actual['protocol']}, not {expected['protocol']}"
        elif mismatches := [
            f"{name} is {actual[name]:g}, not {value:g} ± {tolerances[name].compute_margin(value):.3g}"
            for name, value in values.items()
            if not abs(actual[name] - value) <= tolerances[name].compute_margin(value)
        ]:
            yield "DIFFERS", f"{label}: {'; '.join(mismatches)}"
        else:
            yield "agrees", label
