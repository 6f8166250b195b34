"""The table rows among a workspace's outputs, and their comparison with a bundle's."""

from collections.abc import Collection, Sequence

import pandas as pd

from t2f_core.errors import InputError
from t2f_core.report.comparison import compare_tables
from t2f_core.report.paper_tables import TABLE_SPECS, TableRow, build_table
from t2f_tasks.studies.bundle import Bundle
from t2f_tasks.tracking.record import RunRecord, read_record
from t2f_tasks.workspace import paths


def read_workspace_rows(table: str, stage_names: Collection[str]) -> list[RunRecord]:
    """The rows of `table` that the stages `stage_names`, as `t2f stage` names them, wrote in this workspace."""
    records = map(read_record, sorted(paths.ARTIFACTS.rglob("[!.]*.row.json")))
    return [row for row in records if row.get("experiment") == f"t2f/{table}" and row["stage"] in stage_names]


def find_row_stage(bundle: Bundle, system: str) -> str:
    """The stage, as `t2f stage` names it, that produces the row `system` of `bundle`."""
    stages = {row["tags"]["system"]: row["stage"] for row in bundle.read_rows()}
    if system not in stages:
        raise InputError(f"{system}: no such row in {bundle.manifest.table}; the rows are {', '.join(stages)}")
    return stages[system]


def compare_row(bundle: Bundle, system: str) -> tuple[list[str], bool]:
    """Compare this workspace's row `system` with that of `bundle`. Returns lines to print, and whether it agrees."""
    table = bundle.manifest.table

    def build_frame(rows: Sequence[RunRecord]) -> pd.DataFrame:
        return build_table(table, (TableRow.from_log(row) for row in rows if row["tags"]["system"] == system), [])

    rerun = build_frame(read_workspace_rows(table, [find_row_stage(bundle, system)]))
    published = build_frame(bundle.read_rows())
    published = published[published["dataset"].isin(rerun["dataset"])]
    scores = pd.concat([published.assign(run="published"), rerun.assign(run="rerun")]).sort_values(["dataset", "run"])
    (*outcomes, _), agrees = compare_tables({table: rerun}, bundle.directory)
    score_text = scores[["dataset", "run", *TABLE_SPECS[table].scores]].to_string(index=False, na_rep="")
    return [score_text, *(outcomes or [f"{system} has no scores to compare."])], agrees
