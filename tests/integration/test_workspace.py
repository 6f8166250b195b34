"""Creating a workspace, and the graph that DVC reads from it."""

from pathlib import Path

import pytest
from PIL import Image

from t2f_core.data import formats
from t2f_core.errors import InputError
from t2f_flows.dvc.graph import read_graph
from t2f_flows.dvc.repository import track_data
from t2f_tasks.workspace.initialization import create_workspace
from t2f_tasks.workspace.params import load_params
from t2f_tasks.workspace.stage_table import list_stage_names
from tests.support.workspaces import run_command


def test_generator_does_not_depend_on_captions_nor_training_on_judges(tmp_path, monkeypatch):
    create_workspace(tmp_path / "workspace", "demo", [])
    monkeypatch.chdir(tmp_path / "workspace")
    assert set(read_graph([])) == set(list_stage_names(["paper", "flow"]))
    assert list(read_graph(["generator"])) == ["link", "code", "ingest", "split", "concepts", "generator"]
    assert "judges" not in read_graph(["train_mapper"])
    with pytest.raises(InputError, match="tain: no such stage"):
        read_graph(["tain"])


def test_init_rejects_a_non_empty_directory_and_missing_data_without_leaving_files(tmp_path):
    (tmp_path / "notes.md").write_text("notes")
    with pytest.raises(InputError, match="not an empty directory"):
        create_workspace(tmp_path, "demo", [])
    with pytest.raises(InputError, match="missing"):
        create_workspace(tmp_path / "workspace", "small", [tmp_path / "missing"])
    assert [path.name for path in tmp_path.iterdir()] == ["notes.md"]


def test_init_tracks_the_data_and_a_separate_photo_directory(tmp_path, monkeypatch):
    workspace_root = tmp_path / "workspace"
    (tmp_path / "照片").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "照片/a.png")
    (tmp_path / "captions.csv").write_text("image,caption\na.png,短发\n", encoding="utf-8")
    with pytest.raises(InputError, match="its photos are separate files"):
        create_workspace(workspace_root, "small", [tmp_path / "captions.csv"])
    create_workspace(workspace_root, "small", [tmp_path / "captions.csv"], tmp_path / "照片", track_data=track_data)
    monkeypatch.chdir(workspace_root)
    (source,) = load_params().data.sources.values()
    assert list(formats.read_dataset(Path(source.path), Path(source.photos)).photos) == ["a.png"]
    assert sorted(path.name for path in Path("data").glob("*.dvc")) == ["captions.dvc", "照片.dvc"]
    assert run_command("git", "status", "--porcelain", cwd=workspace_root).stdout == ""
    assert run_command("git", "ls-files", ".dvc", cwd=workspace_root).stdout == ".dvc/.gitignore\n.dvc/config\n"
