"""Upgrading the pipeline files that earlier versions wrote: see fixtures/README.md."""

import tarfile
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import yaml

from t2f_tasks.studies import STUDIES
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.code_digests import compute_code_digests
from t2f_tasks.workspace.migrations import migrate_workspace
from t2f_tasks.workspace.model_files import find_model_files
from t2f_tasks.workspace.params import load_params
from t2f_tasks.workspace.stage_table import load_stage_table
from tests.support.paths import FIXTURES

PIPELINE_PATH = Path("dvc.yaml")
PARAMS_PATH = Path("params.yaml")


@pytest.fixture(autouse=True, params=["5c8c043", "fd36a98"])
def workspace(request, tmp_path, monkeypatch):
    with tarfile.open(FIXTURES / "pipeline-files.tar.xz") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / request.param)


def render_study_pipeline(name):
    return f"# the installed {name}\n"


def read_files():
    return {path: path.read_text(encoding="utf-8") for path in Path().rglob("*.yaml")}


def test_unedited_pipelines_are_replaced_once(caplog):
    migrate_workspace(render_study_pipeline)
    files = read_files()
    assert files[PIPELINE_PATH] == (paths.TEMPLATES / "pipeline.yaml").read_text(encoding="utf-8")
    assert [files[paths.STUDIES / name / "dvc.yaml"] for name in STUDIES] == list(map(render_study_pipeline, STUDIES))
    assert "Updated dvc.yaml" in caplog.text
    caplog.clear()
    migrate_workspace(render_study_pipeline)
    assert read_files() == files
    assert not caplog.text


@pytest.mark.parametrize("style", ["original", "flow"])
def test_params_gain_every_tracked_key_and_keep_their_values_and_lines(style):
    if style == "flow":
        PARAMS_PATH.write_text(yaml.safe_dump(yaml.safe_load(PARAMS_PATH.read_bytes()), default_flow_style=True))
    original_params = load_params()
    original_lines = PARAMS_PATH.read_bytes().splitlines()
    migrate_workspace(render_study_pipeline)
    assert load_params() == original_params
    assert style == "flow" or set(original_lines) <= set(PARAMS_PATH.read_bytes().splitlines())
    values = yaml.safe_load(PARAMS_PATH.read_bytes())
    assert values["models"]["concepts"] is None
    for spec in load_stage_table().values():
        for key in spec.parameter_keys:
            reduce(getitem, key.partition(".$")[0].split("."), values)  # raises KeyError for a missing key


def test_edited_pipeline_prevents_every_change():
    PIPELINE_PATH.write_bytes(PIPELINE_PATH.read_bytes() + b"# edited\n")
    files = read_files()
    migrate_workspace(render_study_pipeline)
    assert read_files() == files


def test_edited_study_is_unchanged():
    path = paths.STUDIES / "table2/dvc.yaml"
    edited = path.read_bytes() + b"# edited\n"
    path.write_bytes(edited)
    migrate_workspace(render_study_pipeline)
    assert path.read_bytes() == edited


def test_code_stage_writes_every_list_that_an_earlier_pipeline_reads():
    params = load_params()
    written = {*compute_code_digests(params.train_mapper.names), *(f"files-{s}" for s in find_model_files(params))}
    stages = [stage for text in read_files().values() for stage in yaml.safe_load(text).get("stages", {}).values()]
    dependencies = [Path(name) for stage in stages for name in stage.get("do", stage).get("deps", [])]
    assert {path.stem for path in dependencies if path.parent == paths.CODE} <= written
