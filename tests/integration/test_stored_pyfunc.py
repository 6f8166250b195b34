"""A model that t2f 0.6.0 registered, with its own copy of t2f_core under the old module names, still loads."""

import base64
import io
import json
import sys
import tarfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from t2f_core.model import TextToFace
from t2f_flows.cli import main
from t2f_tasks.tracking import store
from tests.support.paths import FIXTURES
from tests.support.workspaces import run_command, use_tracking_store

CHAMPION = "models:/t2f@champion"
PREDICT_SCRIPT = """
import sys, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///mlflow.db")
model = mlflow.pyfunc.load_model(sys.argv[1])
predictions = model.predict(pandas.DataFrame({"text": sys.argv[2:]}), params={"n": 2})
predictions["image"].to_json("images.json", orient="values")
print(sys.modules["t2f_core"].__file__)
"""


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The texts and faces that 0.6.0 stored. Its workspace is the current directory."""
    with tarfile.open(FIXTURES / "workspace-0.6.0.tar.xz") as archive:
        archive.extractall(tmp_path / "workspace")
    use_tracking_store(tmp_path / "workspace", monkeypatch)
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow prepends the model's code directory
    store.require_store(CHAMPION)
    yield dict(np.load("expected_faces.npz"))
    mlflow.set_tracking_uri(None)


def assert_expected_faces(pngs, expected):
    faces = np.stack([np.asarray(Image.open(io.BytesIO(png)), int) for png in pngs])
    np.testing.assert_allclose(faces, expected["flow"], rtol=0, atol=1)  # rounding differs between CPUs


def test_pyfunc_uses_the_installed_core_if_it_is_already_imported(expected):
    model = mlflow.pyfunc.load_model(CHAMPION)
    assert isinstance(model.unwrap_python_model().model, TextToFace)
    predictions = model.predict(pd.DataFrame({"text": expected["texts"].tolist()}), params={"n": 2})
    assert_expected_faces(map(base64.b64decode, predictions["image"]), expected)


def test_pyfunc_uses_the_stored_core_in_a_new_process(expected):
    result = run_command(sys.executable, "-c", PREDICT_SCRIPT, CHAMPION, *expected["texts"], cwd=Path.cwd())
    assert result.stdout.strip().endswith("artifacts/code/t2f_core/__init__.py")
    assert_expected_faces(map(base64.b64decode, json.loads(Path("images.json").read_bytes())), expected)


def test_generate_command_loads_the_stored_weights(expected, monkeypatch):
    arguments = ["generate", *expected["texts"].tolist(), "-n", "2", "--model", CHAMPION, "--out", "faces"]
    monkeypatch.setattr(sys, "argv", ["t2f", *arguments])
    with pytest.raises(SystemExit, match="0"):
        main()
    rows = map(json.loads, Path("faces/faces.jsonl").read_bytes().splitlines())
    assert_expected_faces([Path("faces", row["file"]).read_bytes() for row in rows], expected)
