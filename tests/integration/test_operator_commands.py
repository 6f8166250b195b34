"""The packaged prefect.yaml, and the input errors of `t2f stack`, `t2f worker` and `t2f deploy`."""

import pkgutil
import subprocess
import sys

import pytest
import yaml
from prefect.settings import temporary_settings

from t2f_flows import PARENT_FLOW, RUNS_QUEUE, STAGE_FLOW, STAGES_QUEUE
from t2f_flows.cli import main
from t2f_flows.remote.deploy import DEFAULT_PROJECT_PATH
from t2f_tasks.studies import STUDIES
from tests.support.workspaces import find_free_port

WORKSPACE_SCRIPT = """
mkdir -p workspace/.dvc; cd workspace; touch dvc.yaml; git init -q; git add .; git remote add self .
git -c user.name=test -c user.email=test@localhost commit -qm First
"""
OLD_PROJECT = """
deployments:
  - {name: pipeline, entrypoint: t2f_flows.scheduled.scheduled, work_pool: {name: cpu}}
"""


def test_every_study_and_pool_has_a_deployment_whose_flow_matches_its_queue():
    deployments = yaml.safe_load(DEFAULT_PROJECT_PATH.read_bytes())["deployments"]
    assert {deployment["name"] for deployment in deployments} >= {"pipeline", "table4", "cpu", "gpu", *STUDIES}
    pairs = {(pkgutil.resolve_name(row["entrypoint"]).name, row["work_pool"]["work_queue_name"]) for row in deployments}
    assert pairs == {(PARENT_FLOW, RUNS_QUEUE), (STAGE_FLOW, STAGES_QUEUE)}


@pytest.mark.parametrize(
    ("directory", "arguments", "expected"),
    [
        (".", "stack", "not a t2f workspace"),
        ("workspace", "stack --prefect-port {port} --mlflow-port {port}", "set --mlflow-port"),
        ("workspace", "worker cpu", "origin: workers need this git remote"),
        ("workspace", "worker ../cpu", "a worker's name"),
        ("workspace", "worker cpu --remote self", "MLFLOW_TRACKING_URI"),
        (".", "deploy --cron nightly", "not a cron expression"),
        (".", "deploy --workspace Team_A", "--workspace: Team_A may contain only"),
        (".", "deploy resources.yaml", "resources.yaml: resources.generator.gpu: Extra inputs"),
        (".", "deploy", "no Prefect server answers"),
        (
            ".",
            "deploy old.yaml",
            "replace t2f_flows.scheduled.scheduled with t2f_flows.remote.parent_flow.run_pipeline",
        ),
    ],
)
def test_an_input_error_is_one_line(tmp_path, monkeypatch, capsys, directory, arguments, expected):
    subprocess.run(["sh", "-ec", WORKSPACE_SCRIPT], cwd=tmp_path, check=True)
    (tmp_path / "old.yaml").write_text(OLD_PROJECT)
    (tmp_path / "resources.yaml").write_text("deployments: []\nresources: {generator: {gpu: 1}}")
    port = find_free_port()
    monkeypatch.chdir(tmp_path / directory)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(sys, "argv", ["t2f", *arguments.format(port=port).split()])
    monkeypatch.setattr("t2f_flows.cli._log_to_stderr", lambda: None)  # its handlers would outlive `capsys`
    with (
        temporary_settings({"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}),
        pytest.raises(SystemExit) as exit_info,
    ):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert exit_info.value.code == 2
    assert expected in line
