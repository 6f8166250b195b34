"""The rows of the paper's tables. Each is a child run in the experiment `t2f/TABLE`, with a log among the outputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from t2f_core.io.files import write_text
from t2f_core.report.paper_tables import TableRow, build_table, list_table_systems
from t2f_core.report.tables import format_csv
from t2f_tasks.tracking.record import RunRecord, read_record
from t2f_tasks.tracking.runs import TrackedRun, record_run, replay_run
from t2f_tasks.tracking.stage_runs import build_run_header
from t2f_tasks.tracking.system_metrics import log_system_metrics
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


@contextmanager
def track_row(
    context: Context, table: str, log_path: Path, settings: Mapping[str, Any], inputs: Sequence[Path], **tags: str
) -> Iterator[TrackedRun]:
    """Open a run of `context`'s stage as a row of `table`, with `settings` and `inputs`, recorded at `log_path`.

    `tags` must have `system` and `protocol`, and `dataset` if that is not the main source. Only rows with the same
    protocol are comparable, so it must change with the data, the evaluation models and the training budget.
    """
    header = build_run_header(context, settings, inputs, {"command": f"t2f run {table}", **tags})
    shared = {key: header["tags"][key] for key in ("dataset", "protocol", "profile", "synthetic")}
    header["parent"] = {"name": f"{table} on {shared['dataset']}", "tags": shared}
    header["experiment"] = f"t2f/{table}"
    header["name"] = tags["system"]
    with record_run(header, log_path) as run, log_system_metrics(run.id):
        yield run


def collect_rows(table: str, log_paths: Iterable[Path]) -> list[RunRecord]:
    """Write the CSV of `table` from `log_paths`, and add to the store any of those runs that DVC restored or pulled."""
    rows = [read_record(path) for path in sorted(log_paths)]
    for row in rows:
        replay_run(row)
    frame = build_table(table, map(TableRow.from_log, rows), list_table_systems(table))
    write_text(paths.REPORTS / f"tables/{table}.csv", format_csv(frame))
    return rows
