"""Write the metrics files, the CSV tables and the self-contained page."""

import json
from collections.abc import Mapping
from typing import Any

from t2f_core.data.parquet import read_table
from t2f_core.io.files import read_json, write_json, write_text
from t2f_core.report.curves import build_curve_table
from t2f_core.report.data_counts import build_data_table
from t2f_core.report.page import Example, ReportData, render_report
from t2f_core.report.paper_tables import TableRow
from t2f_core.report.tables import build_report_tables, build_summary, format_csv
from t2f_core.report.verdict import MapperComparison
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.registry.outcome import RegistryOutcome
from t2f_tasks.tracking.record import read_record
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import Params


def run_stage(context: Context) -> None:
    params = context.params
    runs = {path.stem: read_record(path) for path in sorted(paths.LOGS.glob("[a-z]*.json"))}
    metrics = _collect_metrics(params, runs["evaluate@flow"]["params"])
    write_json(paths.REPORTS / "metrics.json", metrics)
    write_json(paths.REPORTS / "summary.json", build_summary(metrics))
    for name, table in build_report_tables(metrics).items():
        write_text(paths.REPORTS / "tables" / f"{name}.csv", format_csv(table))
    training_runs = {stage: run for stage, run in runs.items() if run["tags"]["protocol"] == "training"}
    curves = {stage: build_curve_table(stage, run["records"]) for stage, run in training_runs.items()}
    for stage, table in curves.items():
        write_text(paths.REPORTS / "curves" / f"{stage}.csv", format_csv(table))

    # An earlier dvc.yaml may lack the `evaluate_generator` stage, and the dependency that brings a worker the captions.
    generator = read_json(paths.GENERATOR_SCORES) if paths.GENERATOR_SCORES.exists() else None
    captions = read_table(paths.CAPTIONS, ["source", "author", "photo"]) if paths.CAPTIONS.exists() else None
    comparison_paths = sorted(paths.REGISTRY.parent.glob("[a-z]*.row.json"))
    report = ReportData(
        metrics=metrics,
        comparisons=[MapperComparison.from_row(TableRow.from_log(read_record(path))) for path in comparison_paths],
        registry=RegistryOutcome.load().model_dump(),
        origins={each.system: each.tags | {"weights": each.weights} for each in Candidate.load_all()},
        examples={name: _load_examples(name) for name in reversed(params.train_mapper.names)},
        curves=curves,
        data_counts=build_data_table(metrics["data"], metrics["split"], captions),
        models=params.models.model_dump(),
        generator=generator,
    )
    write_text(paths.REPORTS / "index.html", render_report(report))


def _collect_metrics(params: Params, evaluation_settings: Mapping[str, str]) -> dict[str, Any]:
    """The contents of reports/metrics.json. `evaluation_settings` has the runtime that `evaluate` selected."""
    mappers = params.train_mapper.names
    return {
        "format": 1,
        "protocol": {
            "profile": params.profile,
            "dataset": params.data.main,
            "synthetic": params.data.synthetic,
            "seed": params.seed,
            "resolution": params.data.resolution,
            "guidance": params.train_mapper.flow.guidance,
            **{key: evaluation_settings[f"runtime.{key}"] for key in ("device", "precision", "threads")},
        },
        "data": read_json(paths.COUNTS),
        "split": read_json(paths.SPLIT.with_name("sizes.json")),
        "text": read_json(paths.TEXT_SCORES),
        "mappers": {name: read_json(paths.EVALUATIONS / name / "scores.json") for name in mappers},
        "held_out": {name: read_json(paths.get_held_out_path(name)) for name in mappers},
        "realism": read_json(paths.REALISM),
    }


def _load_examples(mapper: str) -> list[Example]:
    directory = paths.EVALUATIONS / mapper / "faces"
    faces = map(json.loads, (directory / "faces.jsonl").read_bytes().splitlines())
    return [Example(face["text"], face["seed"], (directory / face["file"]).read_bytes()) for face in faces]
