"""Tables as Markdown, LaTeX or CSV. Markup in data set names is escaped."""

import re
from collections.abc import Iterator

import pandas as pd

from t2f_core.report.paper_tables import TABLE_SPECS
from t2f_core.report.tables import format_csv
from t2f_core.report.verdict import format_verdict

_REGISTRY_TITLES = {"champions": "Changes of the champion", "versions": "Model versions", "lineage": "Lineage"}
_CSV_ONLY_COLUMNS = "^(validation_.*|git_commit|data_md5)$"  # a column pattern for the registry's tables

type _Sections = Iterator[tuple[str, pd.DataFrame]]  # a title, and the rows and columns to show under it


def render_table(table: str, frame: pd.DataFrame, style: str) -> str:
    """The `frame` of `table` in `style`: `csv`, or `md` or `latex` with one table per data set and protocol."""
    if style == "csv":
        return format_csv(frame)
    if table in TABLE_SPECS:
        sections = _split_paper_table(table, frame)
    elif table == "mappers":
        sections = _split_comparisons(frame)
    else:
        visible = frame.drop(columns=frame.filter(regex=_CSV_ONLY_COLUMNS).columns).dropna(axis=1, how="all")
        sections = iter([(_REGISTRY_TITLES[table], visible)])
    parts = []
    for title, visible in sections:
        cells = [list(visible), *(list(map(_format_cell, row)) for row in visible.astype(object).to_numpy())]
        parts.append((_format_latex if style == "latex" else _format_markdown)(title, cells))
    return "\n".join(parts)


def _split_paper_table(table: str, frame: pd.DataFrame) -> _Sections:
    spec = TABLE_SPECS[table]
    for (_, protocol), rows in frame.groupby(["dataset", "protocol"], sort=False):
        visible = rows[["system", *spec.scores, *spec.notes]].dropna(axis=1, how="all")
        if (rows["status"] != "measured").any():
            visible = visible.assign(status=rows["status"])
        yield f"{spec.title}, on {_format_dataset(rows)} ({protocol})", visible


def _split_comparisons(frame: pd.DataFrame) -> _Sections:
    for (_, system, baseline), rows in frame.groupby(["dataset", "system", "baseline"], sort=False):
        first = rows.iloc[0]
        verdict = format_verdict(system, baseline, first["winner"]).en
        title = f"{verdict}, on {first['photos']:,} test photos of {_format_dataset(rows)} ({first['protocol']})"
        headers = {"difference": f"{system} - {baseline}", "low": "95% low", "high": "95% high"}
        for column, name, version in (("value", system, "version"), ("baseline_value", baseline, "baseline_version")):
            headers[column] = name if pd.isna(first[version]) else f"{name} (version {first[version]})"
        visible = rows[["metric", "value", "baseline_value", "difference", "low", "high", "better"]]
        yield title, visible.rename(columns=headers)


def _format_dataset(rows: pd.DataFrame) -> str:
    dataset = str(rows["dataset"].iloc[0])
    needs_label = dataset != "synthetic" and (rows["synthetic"] == "true").any()
    return f"{dataset}, synthetic" if needs_label else dataset


def _format_cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:.{1 if abs(value) >= 10 else 3}f}"


def _format_markdown(title: str, cells: list[list[str]]) -> str:
    def escape_text(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

    lines = [map(escape_text, cells[0]), ["---"] * len(cells[0]), *(map(escape_text, line) for line in cells[1:])]
    return f"### {escape_text(title)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _format_latex(title: str, cells: list[list[str]]) -> str:
    commands = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
    escapes = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"\\text{name}{{}}" for c, name in commands.items()}

    def escape_text(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(escapes))

    header, *body = (" & ".join(map(escape_text, line)) + r" \\" for line in cells)
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    caption = rf"\caption{{{escape_text(title)}}}"
    return "\n".join([r"\begin{table}", caption, *tabular, r"\end{tabular}", r"\end{table}", ""])
