"""Printing, exporting, publishing and comparing the paper's tables."""

import csv
import io
import json
import shutil
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from t2f_core.baselines.images.ablation import ABLATIONS
from t2f_core.baselines.images.registry import IMAGE_BASELINES, OTHER_SYSTEMS
from t2f_core.baselines.pairs.registry import ENCODER_SYSTEM, PAIR_BASELINES
from t2f_core.baselines.pairs.scores import TRIVIAL_BASELINES
from t2f_core.io.files import write_json
from t2f_core.report.paper_tables import TableRow, build_table, list_table_systems
from t2f_core.report.typeset import render_table
from t2f_flows.cli import main
from t2f_tasks.tracking.runs import ORIGIN_TAG, replay_run
from tests.support.paths import ROOT

RESULTS = ROOT / "docs/results"


def build_record(system, fid, protocol="p1", dataset="faces", key=None):
    shared = {"dataset": dataset, "protocol": protocol}
    return {
        "format": 1,
        "stage": "table3/row",
        "key": key or f"{system}{protocol}{dataset}",
        "experiment": "t2f/table3",
        "name": system,
        "parent": {"name": "table3", "tags": shared},
        "params": {"batch": "16"},
        "inputs": {"captions.parquet": "0123"},
        "tags": shared | {"stage": "table3/row", "system": system},
        "records": [{"seen": 0, "fid": fid, "weights": 1234567}, {"seen": 16, "loss": 0.25}],
    }


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_expected_table(directory):
    """Write a Table 3 with FID 100 for GAN and 80 for +CDWE, and its run records, without t2f's exporter."""
    directory.mkdir()
    rows = [
        "dataset,system,protocol,fid,fsd,fss,r_precision,adherence",
        "faces,GAN,p1,100,,,,",
        "faces,+CDWE,p1,80,,,,",
    ]
    (directory / "table3.csv").write_text("\n".join(rows))
    records = (build_record("GAN", 100), build_record("+CDWE", 80))
    (directory / "table3.runs.jsonl").write_text("\n".join(map(json.dumps, records)))


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def t2f(empty_store, tmp_path, monkeypatch, capsys):
    """Runs the CLI in a directory with an empty store. `t2f.switch_store()` changes to another such directory."""

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["t2f", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    def switch_store(name="other"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(shutil.copy(empty_store, tmp_path / name).removesuffix("mlflow.db"))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / name / 'mlflow.db'}")

    run_cli.switch_store = switch_store
    switch_store("first")
    yield run_cli
    mlflow.set_tracking_uri(None)


def test_rows_are_sorted_and_dataset_names_are_escaped():
    name = "=1+1 <b>|\\x_{%}"
    systems = ["GAN", "+CDWE", "+BiLSTM", "+CDWE+BiLSTM"]
    rows = [TableRow.from_log(build_record(system, 50, dataset=name)) for system in sorted([*systems, "A new one"])]
    frame = build_table("table3", rows, systems)
    lines = list(csv.DictReader(io.StringIO(render_table("table3", frame, "csv"))))
    assert [line["system"] for line in lines] == [*systems, "A new one"]
    assert (lines[0]["dataset"], lines[0]["weights"], lines[0]["fsd"]) == (f"'{name}", "1234567", "")
    assert r"=1+1 \<b\>\|\\x\_{%}" in render_table("table3", frame, "md")
    assert "| +CDWE+BiLSTM | 50.0 | 1,234,567 |" in render_table("table3", frame, "md")
    assert r"=1+1 \textless{}b\textgreater{}|\textbackslash{}x\_\{\%\}" in render_table("table3", frame, "latex")


def test_table_uses_one_protocol_and_the_latest_run_per_row(t2f):
    for record in (
        build_record("GAN", 90),
        build_record("+CDWE", 80),
        build_record("GAN", 70, "p2"),
        build_record("GAN", 60, "p2", key="new"),
    ):
        replay_run(record)

    def read_printed_rows(*options):
        table = pd.read_csv(io.StringIO(t2f("tables", "--format", "csv", *options)[1]))
        return table[["system", "fid"]].values.tolist()

    assert read_printed_rows() == [["GAN", 60]]
    assert read_printed_rows("--protocol", "p1") == [["GAN", 90], ["+CDWE", 80]]


def test_export_and_repeated_publish_preserve_the_original_records(t2f, tmp_path):
    originals = [build_record("+CDWE", 80), build_record("GAN", 90.123456)]
    for record in originals:
        replay_run(record)
    for run_id in mlflow.search_runs(experiment_names=["t2f/table3"])["run_id"]:
        mlflow.MlflowClient().log_metric(run_id, "system/cpu_utilization_percentage", 50)  # not exported
    t2f("tables", "--out", tmp_path / "a")
    t2f.switch_store()
    assert [t2f("publish", tmp_path / "a")[0] for _ in range(2)] == [0, 0]
    runs = mlflow.search_runs(experiment_names=["t2f/table3"]).set_index("tags.mlflow.runName")
    assert runs["tags.mlflow.parentRunId"].dropna().to_dict() == dict.fromkeys(
        ["GAN", "+CDWE"], runs["run_id"]["table3"]
    )
    assert len(mlflow.MlflowClient().get_metric_history(runs["run_id"]["GAN"], "loss")) == 1
    t2f("tables", "--out", tmp_path / "b")
    for directory in (tmp_path / "a", tmp_path / "b"):
        assert read_json_lines(directory / "table3.runs.jsonl") == originals
        assert (directory / "table3.csv").read_text().splitlines()[1:] == [
            "faces,GAN,90.1235,,,,,,,,,,,,1234567,,measured,,,p1,",
            "faces,+CDWE,80.0,,,,,,,,,,,,1234567,,measured,,,p1,",
        ]


@pytest.mark.parametrize(
    ("rerun", "status", "message"),
    [
        (build_record("GAN", 119), 0, "1 rows agree, 0 differ, and 1 were not rerun"),
        (build_record("GAN", 121), 1, "GAN: fid is 121, not 100 ± 20"),
        (build_record("GAN", 100, "p2"), 1, "the protocol is p2, not p1"),
        (build_record("GAN", 100, dataset="other"), 1, "0 rows agree"),
    ],
    ids=["within", "beyond", "another protocol", "nothing shared"],
)
def test_compare_applies_the_tolerance_and_the_protocol(t2f, tmp_path, rerun, status, message):
    write_expected_table(tmp_path / "expected")
    replay_run(rerun)
    code, output, _ = t2f("tables", "--compare", tmp_path / "expected")
    assert (code, message in output) == (status, True)


def test_rerun_with_the_same_key_updates_the_metrics(t2f):
    for fid in (100, 150):
        replay_run(build_record("GAN", fid))
    assert "150.0" in t2f("tables")[1]


@pytest.mark.parametrize("is_import_first", [True, False])
def test_an_imported_run_neither_counts_as_a_rerun_nor_replaces_one(t2f, tmp_path, is_import_first):
    write_expected_table(tmp_path / "expected")
    if is_import_first:
        t2f("publish", tmp_path / "expected")
    replay_run(build_record("GAN", 150))
    t2f("publish", tmp_path / "expected")
    code, output, _ = t2f("tables", "--compare", tmp_path / "expected", "--out", tmp_path / "expected")
    assert (code, "0 rows agree, 1 differ, and 1 were not rerun" in output) == (1, True)


def test_a_run_without_an_origin_is_a_rerun_only_if_the_workspace_has_its_log(t2f, tmp_path):
    record = build_record("GAN", 100)
    replay_run(record)
    write_expected_table(tmp_path / "expected")
    (run_id,) = mlflow.search_runs(experiment_names=["t2f/table3"], filter_string="tags.system = 'GAN'")["run_id"]
    mlflow.MlflowClient().delete_tag(run_id, ORIGIN_TAG)
    assert t2f("tables", "--compare", tmp_path / "expected")[0] == 1
    write_json(Path("artifacts/studies/table3/gan.row.json"), record)
    assert t2f("tables", "--compare", tmp_path / "expected")[0] == 0


def test_invalid_input_prints_one_line_and_publishes_nothing(t2f, tmp_path):
    (tmp_path / "table3.runs.jsonl").write_text(json.dumps(build_record("GAN", 1)) + '\n{"format": 1}\n')
    for arguments, message in {
        ("publish", tmp_path): "table3.runs.jsonl: not a t2f run log (stage",
        ("publish", tmp_path / "none"): "holds no *.runs.jsonl",
        ("publish",): "holds no finished stage",
        ("tables",): "no rows of any table",
        ("tables", "table9"): "table9: no such table",
    }.items():
        code, _, error = t2f(*arguments)
        assert (code, message in error, error.count("\n")) == (2, True, 1)


def test_committed_tables_match_their_run_records():
    """e2e/test_analysts_guide.py checks that publishing the records and exporting them gives the same CSV files."""
    for table in RESULTS.glob("*.csv"):
        rows = pd.read_csv(table).set_index(["dataset", "system"])
        records = read_json_lines(table.with_suffix(".runs.jsonl"))
        assert len(rows) == len(records)
        for record in records:
            row = rows.loc[record["tags"]["dataset"], record["tags"]["system"]]
            metrics = {key: value for step in record["records"] for key, value in step.items() if key in row}
            assert row["protocol"] == record["tags"]["protocol"]
            assert row[list(metrics)].tolist() == pytest.approx(list(metrics.values()), abs=1e-4)


def test_row_order_names_only_registered_systems():
    registered = {
        "table1": {*TRIVIAL_BASELINES, *PAIR_BASELINES, ENCODER_SYSTEM},
        "table2": {*(baseline.name for baseline in IMAGE_BASELINES.values()), *OTHER_SYSTEMS.values()},
        "table3": set(ABLATIONS.values()),
    }
    for table, systems in registered.items():
        assert set() < set(list_table_systems(table)) <= systems
