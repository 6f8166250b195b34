"""The demo profile at a small size: `t2f run` on the whole graph, then checks of its model, DVC, MLflow and report."""

import base64
import http.client
import io
import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from mlflow import MlflowClient
from PIL import Image

from t2f_core.attributes.linear import Probe
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.locations import DEMO_DIRECTORY
from t2f_core.model import TextToFace
from t2f_core.pretrained import hub
from t2f_tasks.runner import run_stage
from t2f_tasks.workspace.commands import get_git_author_options
from t2f_tasks.workspace.params import load_params
from t2f_tasks.workspace.stage_table import list_stage_names
from tests.support import isolated_stages
from tests.support.analysts_guide import run_workspace_examples
from tests.support.reviewers_guide import check_dvc_commands
from tests.support.tiny_dino import save_tiny_dino
from tests.support.workspaces import (
    TINY_PARAMS,
    find_free_port,
    parse_executed_stages,
    run_command,
    set_params,
    start_mlflow_server,
    start_process,
    use_tracking_store,
    wait_until,
)

# Sizes at which the labeller and the flow mapper learn.
LEARNING_PARAMS = {
    "data.drawn_faces": 160,
    "labeller.total_kimg": 0.48,
    "pair_latents.samples": 256,
    "train_mapper.flow.total_kimg": 100,
    "train_mapper.flow.width": 128,
}
FACES_PER_CAPTION = 4
# Installed as sitecustomize.py, so that every Python process of a run imports it.
NETWORK_AUDIT_HOOK = """
import ipaddress, os, sys

def is_local(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False

def audit_socket(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    with open(os.path.join(os.path.dirname(__file__), "hosts.txt"), "a") as log:
        print("loopback" if is_local(host) else f"{event} {host} in {sys.argv}", file=log)
    if not is_local(host):
        raise PermissionError(f"{host} is not a loopback address")

sys.addaudithook(audit_socket)
"""
# Removed from the environment: the run must disable telemetry itself, and libraries behave differently under CI.
UNSET_PREFIXES = (
    *("DO_NOT_TRACK", "DVC_NO_", "HF_HUB_", "MLFLOW_", "NO_ALBUM"),
    *("PREFECT_SERVER_", "PREFECT_CLOUD_", "PYTEST_"),
)


@pytest.fixture(scope="module")
def hook_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hook")
    (directory / "sitecustomize.py").write_text(NETWORK_AUDIT_HOOK)
    return directory


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, hook_directory):
    root = tmp_path_factory.mktemp("pipeline") / "人脸 实验"
    env = {name: None for name in os.environ if name.startswith(UNSET_PREFIXES) or name.lower().endswith("_proxy")}
    env |= {"CI": None, "HF_HUB_CACHE": os.environ.get("HF_HUB_CACHE")}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(hook_directory), os.environ.get("PYTHONPATH")]))
    run_command("t2f", "init", root, cwd=root.parent, env=env)
    set_params(root, TINY_PARAMS | LEARNING_PARAMS | {"models.judge": save_tiny_dino(root.parent / "dino")})
    models = load_params(root / "params.yaml").models
    for model in (models.text_backbone.model, *models.model_dump(exclude={"text_backbone", "concepts"}).values()):
        hub.resolve_weights_path(model)
    (root / "tasks.py").write_text("raise RuntimeError('the user’s own module was imported')\n", encoding="utf-8")
    result = run_command("t2f", "run", cwd=root, env=env)
    assert str(root / "reports/index.html") in result.stdout
    assert "leaked" not in result.stderr
    root.with_name("first-run").mkdir()
    for name in ("params.yaml", "dvc.lock"):
        shutil.copy(root / name, root.with_name("first-run"))
    return root


def query_store(workspace, sql):
    with closing(sqlite3.connect(workspace / "mlflow.db")) as connection, connection:
        return connection.execute(sql).fetchall()


def read_registry_output(workspace):
    return json.loads((workspace / "artifacts/register/registry.json").read_bytes())


def clone_workspace(workspace, clone_root):
    run_command("git", "clone", "-q", workspace, clone_root, cwd=clone_root.parent)
    shutil.copy(workspace / "params.yaml", clone_root)
    return clone_root


def test_flow_model_follows_test_captions_better_than_shuffled_captions(workspace):
    """The scorer is the probe in W that labelled the synthetic faces, which no training stage reads."""
    captions = pd.read_parquet(workspace / "artifacts/caption/test.parquet")
    probe = Probe.load(DEMO_DIRECTORY / "probe.safetensors")
    model = TextToFace.load(workspace / "artifacts/train_mapper/flow")
    latents = []
    model.generator.synthesis.register_forward_pre_hook(lambda _, arguments: latents.append(arguments[0].cpu()))
    for index, caption in enumerate(captions["caption"]):
        model.generate(caption, n=FACES_PER_CAPTION, seed=index * FACES_PER_CAPTION)
    predicted = (probe(torch.cat(latents)) > 0).numpy().reshape(len(captions), FACES_PER_CAPTION, -1)
    labels = pd.DataFrame(map(json.loads, captions["says"])).reindex(columns=list(probe.attributes))
    expected = labels.to_numpy(float)[:, None]  # [captions, 1, attributes]; NaN where a caption states nothing

    def compute_accuracy(predictions):
        return 1 - np.nanmean(np.abs(predictions - expected))

    rng = np.random.default_rng(0)
    shuffled = [compute_accuracy(rng.permutation(predicted)) for _ in range(1000)]
    # Measured: 0.80, against a mean of 0.65 and a maximum of 0.72 for the shuffled captions.
    assert compute_accuracy(predicted) > max(shuffled)


def test_run_with_cached_models_connects_only_to_loopback(workspace, hook_directory):
    assert set((hook_directory / "hosts.txt").read_text().splitlines()) == {"loopback"}


def test_no_stage_is_stale_after_the_run(workspace):
    assert json.loads(run_command("dvc", "status", "--json", cwd=workspace).stdout) == {}


def test_split_keeps_every_photo_and_captions_name_their_author(workspace):
    train, test = (pd.read_parquet(workspace / f"artifacts/caption/{name}.parquet") for name in ("train", "test"))
    assert (train["image_id"].nunique(), test["image_id"].nunique()) == (128, 32)
    assert not set(train["identity"]) & set(test["identity"])
    assert set(train["author"]) == {"grammar"}
    assert set(train["split"]) == {"train", "validation"}


def test_metrics_include_their_protocol_and_baselines(workspace):
    metrics = json.loads((workspace / "reports/metrics.json").read_bytes())
    assert metrics["protocol"]["synthetic"]
    assert metrics["held_out"]["flow"]["complete"]
    assert metrics["held_out"]["flow"]["sides"]["test"] == {"scored_photos": 6, "excluded_photos": 0}
    assert metrics["text"]["Always yes"] == {"acc": 0.5, "f1": 0.6667}
    for scores in (metrics["mappers"][name]["test"] for name in ("paper", "flow")):
        assert scores["fid6_64px_inception_in1k"]["value"] > 0
        assert scores["fid6_64px_inception_in1k"]["real"] > 0
        assert None not in scores["adherence_captions"].values()
        assert scores["fd6_64px_dinov2"]["interval"][0] < scores["fd6_64px_dinov2"]["value"]
    table = pd.read_csv(workspace / "reports/tables/table4.csv")
    assert table["fid_virtual"].notna().tolist() == [True, False]


def test_report_is_self_contained_and_escapes_html(workspace):
    page = (workspace / "reports/index.html").read_text(encoding="utf-8")
    assert "戴眼镜的男人" in page
    assert "synthetic" in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:image/png') > 32


def test_every_run_is_tracked_with_its_commit_parameters_and_scores(workspace):
    runs = {run.data.tags["stage"]: run for run in MlflowClient(f"sqlite:///{workspace}/mlflow.db").search_runs(["1"])}
    commit = run_command("git", "rev-parse", "HEAD", cwd=workspace).stdout.strip()
    states = {(run.info.status, run.data.tags["mlflow.source.git.commit"]) for run in runs.values()}
    assert states == {("FINISHED", commit)}
    for trained, scored in [("train_mapper@flow", "evaluate@paper"), ("register@flow", "register@paper")]:
        assert runs[trained].data.params["train_mapper.flow.width"] == "128"
        assert runs[scored].data.metrics["test_fid6_64px_inception_in1k"] > 0


def test_killed_stages_with_only_their_declared_inputs_reproduce_the_run(workspace, tmp_path):
    clone = clone_workspace(workspace, tmp_path / "clone")
    run_stages = [sys.executable, "-P", isolated_stages.__file__]
    names = list_stage_names(["paper", "flow"])
    labeller_index = names.index("encode_images")
    with start_process(*run_stages, *names[: labeller_index + 1], cwd=clone) as run:
        wait_until(lambda: any(clone.glob("*mlflow.db")), *run)  # killed while the store is being created
    repro = ["dvc", "repro", "--single-item", "encode_images"]
    with start_process(*repro, cwd=clone) as (process, read_output):
        wait_until(lambda: any(clone.glob(".t2f/runs/" + "?" * 16)), process, read_output)  # killed in an open run
        time.sleep(random.uniform(0, 0.5))
        os.killpg(process.pid, signal.SIGSTOP)
        assert run_command(*repro, cwd=clone, check=False).returncode  # a concurrent run is rejected
    run_command(*repro, cwd=clone)
    with start_process(*run_stages, *names[labeller_index + 1 :], cwd=clone) as run:
        wait_until(lambda: any(clone.glob("mlruns/*/models/*")), *run)  # killed while a version is being stored
    run_command(*run_stages, "register", "report", cwd=clone)

    assert (clone / "reports/metrics.json").read_bytes() == (workspace / "reports/metrics.json").read_bytes()
    assert read_registry_output(clone) == read_registry_output(workspace)
    assert not list(clone.rglob(".partial-*"))
    for sql in (
        "SELECT name, status FROM runs",
        "SELECT name, key, step, value FROM metrics JOIN runs USING (run_uuid) WHERE key NOT LIKE 'system/%'",
        "SELECT name, status FROM logged_models",
        "SELECT version, description FROM model_versions",
        "SELECT version, key FROM model_version_tags",
    ):
        assert sorted(query_store(clone, sql)) == sorted(query_store(workspace, sql))


def test_publish_fills_the_registry_of_a_clone_after_dvc_pull(workspace, tmp_path):
    clone = clone_workspace(workspace, tmp_path / "clone")
    shutil.copy(workspace / "dvc.lock", clone)
    (tmp_path / "remote").symlink_to(workspace / ".dvc/cache")  # DVC's config cannot hold a non-ASCII path
    run_command("dvc", "remote", "add", "-d", "origin", tmp_path / "remote", cwd=clone)
    run_workspace_examples(clone)
    for sql in ("SELECT version, key, value FROM model_version_tags", "SELECT version FROM registered_model_aliases"):
        assert sorted(query_store(clone, sql)) == sorted(query_store(workspace, sql))


def test_changing_a_mapper_parameter_reruns_only_that_mapper_and_its_dependents(workspace):
    set_params(workspace, {"train_mapper.paper.gamma": 2.0})
    output = run_command("dvc", "repro", cwd=workspace).stdout
    assert parse_executed_stages(output) == {"code", "train_mapper@paper", "evaluate@paper", "register", "report"}
    assert read_registry_output(workspace)["candidates"]["paper"]["version"] == 3


def test_reviewers_commands_run_in_a_fresh_clone(workspace, tmp_path):
    """After the previous test, the run cache has both values of gamma, so only one experiment runs costly stages."""
    origin = clone_workspace(workspace, tmp_path / "origin")
    shutil.copytree(workspace.with_name("first-run"), origin, dirs_exist_ok=True)
    (tmp_path / "remote").symlink_to(workspace / ".dvc/cache")
    run_command("dvc", "remote", "add", "-d", "origin", tmp_path / "remote", cwd=origin)
    run_command("git", "add", "-A", cwd=origin)
    run_command("git", *get_git_author_options(origin), "commit", "-qm", "Add the results", cwd=origin)
    run_command("git", "clone", "-q", origin, "clone", cwd=tmp_path)
    check_dvc_commands(tmp_path / "clone", workspace / ".dvc/cache")


@pytest.fixture
def moved_workspace(workspace):
    root = workspace.rename(workspace.with_name("搬家 之后"))
    yield root
    assert not workspace.exists()
    root.rename(workspace)


def request_faces(port, text):
    body = json.dumps({"dataframe_records": [{"text": text}], "params": {"n": 2, "seed": 7}})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    return response.status, json.load(response)


def test_served_champion_of_a_moved_workspace_matches_the_command_line(moved_workspace, tmp_path):
    model_uri = "models:/t2f@champion"
    port = find_free_port()
    options = {"cwd": tmp_path, "env": {"MLFLOW_TRACKING_URI": f"sqlite:///{moved_workspace}/mlflow.db"}}
    run_command("t2f", "generate", "短发女生", "--seed", 8, "--model", model_uri, "--out", "faces", **options)
    with start_mlflow_server("mlflow", "models", "serve", "-m", model_uri, "--env-manager=local", port=port, **options):
        _, faces = request_faces(port, "短发女生")
        status, error = request_faces(port, " ")
    assert [(face["text"], face["seed"]) for face in faces["predictions"]] == [("短发女生", 7), ("短发女生", 8)]
    served = Image.open(io.BytesIO(base64.b64decode(faces["predictions"][1]["image"])))
    assert served.tobytes() == Image.open(tmp_path / "faces/face-00001.png").tobytes()
    assert (status, error["message"].splitlines()[-1]) == (400, "Error: description 1 is empty")


def test_worse_model_does_not_replace_the_rescored_champion_of_a_moved_workspace(moved_workspace, monkeypatch, caplog):
    use_tracking_store(moved_workspace, monkeypatch)
    caplog.set_level("INFO", "t2f_tasks")
    path = moved_workspace / "artifacts/train_mapper/paper/generator.safetensors"
    tensors, config = load_weights(path, "generator")
    save_weights(path, "generator", {name: tensor * 0 for name, tensor in tensors.items()}, config)
    run_stage("evaluate@paper")
    for directory in (moved_workspace / "artifacts/train_mapper", moved_workspace / "artifacts/evaluate"):
        shutil.rmtree(directory / "flow")
        shutil.copytree(directory / "paper", directory / "flow")  # now both candidates generate blank images
    champion = read_registry_output(moved_workspace)["champion"]
    run_stage("register")
    assert "Rescoring the champion" in caplog.text
    registry = read_registry_output(moved_workspace)
    assert registry["champion"] == champion
    assert not registry["candidates"]["flow"]["promoted"]
    assert len(list(moved_workspace.glob("mlruns/*/models/*/artifacts/MLmodel"))) == 4
