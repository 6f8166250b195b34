"""Settings of Prefect, MLflow and the device that differ from those of a fresh installation."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import mlflow
import pytest
import torch
from prefect.settings import temporary_settings

from t2f_core.errors import InputError
from t2f_flows.prefect_server import check_server
from t2f_tasks.tracking import store
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.profiles import load_profile
from t2f_tasks.workspace.stage_table import load_stage_table
from tests.support.workspaces import find_free_port, use_tracking_store


class UnauthorizedHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200 if self.path.endswith("/health") else 401)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_POST = do_GET


@pytest.fixture
def protected_url():
    with HTTPServer(("127.0.0.1", 0), UnauthorizedHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_error_names_an_unreachable_or_protected_prefect_server(protected_url):
    port = find_free_port()
    for url, expected in {
        f"http://user:secret@127.0.0.1:{port}/api": f"^http://127.0.0.1:{port}/api: no Prefect server answers",
        f"{protected_url}/api": "refused access; set PREFECT_API_AUTH_STRING",
    }.items():
        with temporary_settings({"PREFECT_API_URL": url}), pytest.raises(InputError, match=expected):
            check_server()


def test_error_names_a_database_that_the_temporary_server_cannot_open(tmp_path):
    (tmp_path / "prefect.db").write_text("not a database " * 100)
    for url, expected in {
        f"postgresql://user:secret@127.0.0.1:{find_free_port()}/prefect": r"_URL: .*postgresql://127\.0\.0\.1",
        f"sqlite+aiosqlite:///{tmp_path}/prefect.db": "prefect.db: file is not a database",
    }.items():
        settings = {
            "PREFECT_API_URL": "",
            "PREFECT_SERVER_EPHEMERAL_ENABLED": True,
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": url,
        }
        with temporary_settings(settings), pytest.raises(InputError, match=expected):
            check_server()


def test_error_names_a_missing_driver_or_protected_mlflow_server(protected_url, tmp_path, monkeypatch):
    use_tracking_store(tmp_path, monkeypatch)
    for uri, expected in {
        f"postgresql+pg8000://user:secret@127.0.0.1:{find_free_port()}/t2f": r"8000://127\S+ needs the database driver",
        protected_url: "refused access; set MLFLOW_TRACKING_USERNAME",
    }.items():
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        with pytest.raises(InputError, match=expected):
            store.connect_client()
    mlflow.set_tracking_uri(None)


def test_only_gpu_pool_stages_require_the_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("t2f_tasks.workspace.context.tune_process", lambda _: None)
    params = load_profile("demo")
    params = params.model_copy(update={"runtime": params.runtime.model_copy(update={"device": "cuda"})})
    cpu_stage_names = {name for name, spec in load_stage_table().items() if spec.pool == "cpu"}
    assert cpu_stage_names > {"ingest", "split", "caption", "register", "report", "table2/table"}
    assert {Context(name, params).runtime.device.type for name in cpu_stage_names} == {"cpu"}
    with pytest.raises(InputError, match=r"runtime\.device: .*cuda"):
        Context("generator", params).runtime.describe()
