"""The commands that read or change the MLflow store: `tables`, `publish` and `rollback`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from t2f_core.errors import InputError

_TABLE_NAMES_HELP = (
    "table1 to table4, figure4: the paper's. mappers: which is better, with intervals. champions: how the champion "
    "changed. versions: every registered model. lineage: the data, code and parameters of one version."
)


class TableFormat(StrEnum):
    md = "md"
    csv = "csv"
    latex = "latex"


def print_tables(
    names: Annotated[list[str] | None, typer.Argument(metavar="[TABLE...]", help=_TABLE_NAMES_HELP)] = None,
    table_format: Annotated[TableFormat, typer.Option("--format")] = TableFormat.md,
    protocol: Annotated[str | None, typer.Option(help="Default: each data set's latest.")] = None,
    model_version: Annotated[
        int | None, typer.Option(metavar="N", help="The version for `lineage`. Default: the champion.")
    ] = None,
    compare: Annotated[Path | None, typer.Option(metavar="DIR", help="Check against the tables in DIR.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write CSVs, and the runs behind them.")] = None,
) -> None:
    """Print the paper's tables, the mappers' comparison and the registry's history, from MLflow."""
    from t2f_core.report.comparison import compare_tables
    from t2f_core.report.typeset import render_table
    from t2f_tasks.registry.tables import export_tables, read_reruns, read_tables

    if model_version is not None and "lineage" not in (names or []):
        raise InputError("--model-version: applies only to `t2f tables lineage`")
    all_agree = True
    if compare:  # first, because --out may overwrite the tables in --compare
        reruns = read_reruns(names or [], protocol)
        lines, all_agree = compare_tables({name: table.frame for name, table in reruns.items()}, compare)
        print("\n".join(lines))
    if out:
        tables = read_tables(names or [], protocol, model_version)
        export_tables(tables, out)
        print(f"Wrote {', '.join(tables)} to {out}")
    if not (compare or out):
        tables = read_tables(names or [], protocol, model_version, with_overview=table_format == TableFormat.md)
        print("\n".join(render_table(name, table.frame, table_format) for name, table in tables.items()), end="")
    if not all_agree:
        sys.exit(1)


def publish_runs(
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: this workspace.")] = None,
) -> None:
    """Load finished results into the current MLflow store. No run is duplicated."""
    from t2f_tasks.registry import results
    from t2f_tasks.tracking import store

    print(f"Published {results.publish_results(directory)} runs to {store.get_redacted_uri()}")


def roll_back_model(
    version: Annotated[int | None, typer.Argument(metavar="[VERSION]", help="Default: the previous champion.")] = None,
    reason: Annotated[str, typer.Option(help="Recorded in the registry.")] = "no reason given",
) -> None:
    """Move @champion back. Only a model that is registered afterwards can replace it again."""
    from t2f_tasks.registry.champion import roll_back_champion

    change = roll_back_champion(version, reason)
    print(f"The champion is now version {change.new}{f', in place of {change.old}' if change.old else ''}.")
