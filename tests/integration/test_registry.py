"""Versions, the gate, rollback and moved stores, with the starter as the trained model."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import mlflow
import pytest
import yaml
from mlflow import MlflowClient

from t2f_core.errors import InputError
from t2f_core.locations import STARTER_DIRECTORY
from t2f_flows.cli import main
from t2f_tasks.common.checksums import compute_weights_digest
from t2f_tasks.common.provenance import load_model_provenance
from t2f_tasks.registry import promotion, results, versions
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.registry.champion import ChampionHistory, roll_back_champion, try_promote
from t2f_tasks.registry.outcome import GateDecision
from t2f_tasks.tracking import store
from t2f_tasks.tracking.runs import record_run
from t2f_tasks.workspace.params import GateParams, load_params
from tests.support.paths import ROOT
from tests.support.workspaces import use_tracking_store

GATE = GateParams(max_fid_ratio=1.1, min_text_gain=-0.01)
CHAMPION = "models:/t2f@champion"


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        use_tracking_store(directory, patch)
        store.connect_client()
    return directory / "mlflow.db"


@pytest.fixture
def client(empty_store, tmp_path, monkeypatch):
    directory = tmp_path / "人脸 实验"
    directory.mkdir()
    (directory / "dvc.yaml").touch()
    shutil.copy(empty_store, directory)
    use_tracking_store(directory, monkeypatch)
    yield store.connect_client()[0]
    mlflow.set_tracking_uri(None)


def build_candidate(system="flow", fid=30.0):
    directory = Path("artifacts/train_mapper", system)
    shutil.copytree(STARTER_DIRECTORY, directory, ignore=shutil.ignore_patterns("*.discriminator.*", "surrogate.*"))
    (directory / "judge.safetensors").write_text(f"{system} {fid}")
    scores = {
        "fid64": {"metric": "fid", "value": fid, "floor": None, "real": 10.0},
        "adherence_captions": {"metric": "adherence", "value": 0.8, "floor": 0.5, "real": 0.9},
    }
    tags = {"dataset": "`<b>faces", "seed": "0", "profile": "demo", "synthetic": "true", "protocol": "p"}
    return Candidate(
        system=system,
        weights=compute_weights_digest(directory),
        tags=tags | {"data_digest": "d1ge57", "judges": "j", "git_commit": "c0ffee"},
        inputs={"captions.parquet": "0123"},
        params=load_params(ROOT / "params.yaml"),
        scores={"validation": scores, "test": scores},
        held_out={"complete": True, "sides": {"test": {"scored_photos": 64, "excluded_photos": 7}}},
    )


def add_version(client, **tags):
    if not client.search_registered_models():
        client.create_registered_model("t2f")
    return int(client.create_model_version("t2f", "unused", tags=tags).version)


def submit_version(client, fid, number=None, protocol="p", check=None):
    """Call `try_promote` for `number`, or for a new version with `fid`. The default `check` passes a lower FID."""

    def compare_fid(champion_version):
        if champion_version is None:
            return GateDecision(True, "there was no champion")
        champion_fid = float(client.get_model_version("t2f", champion_version).tags["fid"])
        return GateDecision(fid < champion_fid, f"FID {fid:g} against {champion_fid:g}")

    return try_promote(client, number or add_version(client, fid=fid), protocol, GATE, check or compare_fid)


def get_champion_version(client):
    return int(client.get_model_version_by_alias("t2f", "champion").version)


def test_version_stores_data_digest_commit_params_metrics_and_card(client, tmp_path):
    version = versions.register_version(client, build_candidate())
    assert (version.tags["data_digest"], version.tags["git_commit"]) == ("d1ge57", "c0ffee")
    run = client.get_run(version.run_id)
    model = mlflow.get_logged_model(version.source.removeprefix("models:/"))
    assert (run.info.status, str(model.status)) == ("FINISHED", "READY")
    assert run.data.params == model.params
    assert (model.params["train_mapper.flow.width"], model.params["split.test_share"]) == ("256", "0.2")
    assert run.data.metrics["test_fid64"] == {metric.key: metric.value for metric in model.metrics}["test_fid64"] == 30
    for text in ("| `fid64` | 30.0 |  | 10.0 |", "synthetic", "non-commercial", "c0ffee", "` <b>faces`", "7 left out"):
        assert text in version.description
    stored = versions.download_model("models:/t2f/1", tmp_path / "download").parent.parent
    assert (stored / "MODEL_CARD.md").read_text(encoding="utf-8") == version.description
    assert load_params(stored / "params.yaml") == load_params(ROOT / "params.yaml")
    assert load_model_provenance(stored / "artifacts/flow") == load_model_provenance(STARTER_DIRECTORY)
    assert not list(stored.glob("code/**/*.safetensors"))
    assert yaml.safe_load((stored / "MLmodel").read_bytes())["run_id"] == version.run_id


def test_registration_interrupted_at_any_step_resumes_to_one_version(client, monkeypatch):
    def raise_interrupt(*arguments, **options):
        raise KeyboardInterrupt

    flow = build_candidate()
    for step in ("log_batch", "log_inputs", "log_outputs", "log_model_artifacts", "create_model_version"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(MlflowClient, step, raise_interrupt)
            versions.register_version(client, flow)
        assert not client.search_model_versions()
    assert [int(versions.register_version(client, flow).version) for _ in range(2)] == [1, 1]
    (run,) = client.search_runs(["1"])
    (model,) = client.search_logged_models(["1"])
    assert (run.info.status, run.data.params["seed"], len(run.inputs.dataset_inputs)) == ("FINISHED", "0", 1)
    assert [output.model_id for output in client.get_run(run.info.run_id).outputs.model_outputs] == [model.model_id]
    assert len(client.get_metric_history(run.info.run_id, "test_fid64")) == 1


def test_only_a_better_candidate_becomes_champion(client):
    assert [submit_version(client, fid).promoted for fid in (30, 40, 20)] == [True, False, True]
    assert get_champion_version(client) == 3
    assert client.get_model_version("t2f", "2").tags["gate"] == "not promoted: FID 40 against 30"
    assert [(change.by, change.old, change.new) for change in ChampionHistory(client).changes] == [
        ("gate", None, 1),
        ("gate", 1, 3),
    ]


def test_rerunning_the_gate_does_not_alternate_champions(client):
    for numbers in ((None, None), (1, 2)):
        for number in numbers:
            assert submit_version(client, 30, number, check=lambda version: GateDecision(True, "better")).promoted
    assert (get_champion_version(client), len(ChampionHistory(client).changes)) == (2, 2)


def test_changed_protocol_or_judges_permit_one_new_gate_check(client, monkeypatch):
    def check_candidate(candidate, champion_version):
        checked.append(candidate.tags["protocol"] + candidate.tags["judges"])
        return GateDecision(False, "scored")

    checked = []
    submit_version(client, 30)
    candidate = build_candidate()
    add_version(client, weights=candidate.weights)
    monkeypatch.setattr(promotion, "check_candidate", check_candidate)
    for changes in ({}, {}, {"protocol": "q"}, {}, {"judges": "k"}, {}):
        candidate.tags |= changes
        promotion.register_candidates(client, [candidate])
    assert checked == ["pj", "qj", "qk"]


def test_a_first_candidate_that_fails_leaves_no_champion(client):
    assert not submit_version(client, 30, check=lambda version: GateDecision(False, "ignores the text")).promoted
    assert ChampionHistory(client).champion_version is None


def test_a_champion_that_changes_during_scoring_is_compared_too(client):
    def check(version):
        compared.append(version)
        client.set_registered_model_alias("t2f", "champion", "2")
        return GateDecision(version == 1, "scored")

    compared = []
    for fid in (30, 40):
        submit_version(client, fid)
    assert not submit_version(client, 20, check=check).promoted
    assert compared == [1, 2]


def test_rollback_restores_previous_champions_and_blocks_existing_versions(client, monkeypatch, capsys):
    for fid in (30, 25, 90, 20):
        submit_version(client, fid)
    monkeypatch.setattr(sys, "argv", ["t2f", "rollback", "--reason", "画不出眼镜"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "version 2" in capsys.readouterr().out
    assert client.get_model_version("t2f", "4").tags["rollback"] == "rolled back to version 2: 画不出眼镜"
    for protocol in ("p", "new"):
        assert submit_version(client, 20, 4, protocol) == (
            False,
            "not promoted: the champion was rolled back to version 2 (画不出眼镜)",
        )
    assert get_champion_version(client) == 2
    assert roll_back_champion(None, "further").new == 1
    assert not submit_version(client, 25, 2, "new").promoted
    with pytest.raises(InputError, match="no earlier champion"):
        roll_back_champion(None, "further")
    assert submit_version(client, 28).promoted
    assert [roll_back_champion(to, "by name").new for to in (4, None, None)] == [4, 5, 1]


def test_interrupted_promotion_is_recorded_once(client, monkeypatch):
    submit_version(client, 30)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(MlflowClient, "set_registered_model_alias", None)
        submit_version(client, 20)
    assert get_champion_version(client) == 1
    assert submit_version(client, 20, 2).promoted
    assert [change.new for change in ChampionHistory(client).changes] == [1, 2]


def test_invalid_rollback_raises_input_error(client):
    with pytest.raises(InputError, match="t2f not found"):
        roll_back_champion(None, "why")
    submit_version(client, 30)
    for to, reason, message in [(7, "why", "version 7: no such"), (1, "why", "already"), (1, " ", "--reason")]:
        with pytest.raises(InputError, match=message):
            roll_back_champion(to, reason)


@pytest.mark.parametrize("uri", ["models:/t2f", "models:/t2f/9", "models:/t2f@other", "models:/t2f/x", "runs:/1/model"])
def test_invalid_model_uri_raises_input_error(client, tmp_path, uri):
    submit_version(client, 30)
    with pytest.raises(InputError, match=f"^{uri}: "):
        versions.download_model(uri, tmp_path / "download")


def test_publish_registers_missing_models_and_preserves_a_rollback(client, monkeypatch):
    monkeypatch.setattr(
        promotion, "check_candidate", lambda candidate, version: GateDecision(version is None, "scored")
    )
    header = {"stage": "register", "key": "k", "params": {}, "inputs": {}, "tags": {"protocol": "p"}}
    with record_run(header, Path("artifacts/logs/register.json")):
        build_candidate("paper", 90).save()
        build_candidate("flow", 30).save()
    shutil.move("artifacts/train_mapper/paper", "elsewhere")
    with pytest.raises(InputError, match="train_mapper/paper: is missing"):
        results.publish_results(None)
    shutil.move("elsewhere", "artifacts/train_mapper/paper")
    results.publish_results(None)
    assert client.get_model_version_by_alias("t2f", "champion").tags["system"] == "flow"
    roll_back_champion(2, "why")
    results.publish_results(None)
    assert (get_champion_version(client), len(client.search_model_versions())) == (2, 2)


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree], ids=["moved", "copied"])
def test_artifact_paths_are_updated_after_a_workspace_move(client, tmp_path, monkeypatch, transfer):
    old = Path.cwd()
    new = tmp_path / "new"
    submit_version(client, 30, int(versions.register_version(client, build_candidate()).version))
    transfer(old, new)
    before = sorted(old.rglob("*"))
    use_tracking_store(new, monkeypatch)
    monkeypatch.chdir(tmp_path)
    assert (versions.download_model(CHAMPION, tmp_path / "download") / "mapper.safetensors").is_file()
    monkeypatch.chdir(new)
    versions.register_version(store.connect_client()[0], build_candidate("paper"))
    assert len(list(new.glob("mlruns/1/models/*/artifacts/MLmodel"))) == 2
    assert sorted(old.rglob("*")) == before
    with closing(sqlite3.connect("mlflow.db")) as db:
        paths = db.execute("SELECT artifact_uri FROM runs UNION SELECT storage_location FROM model_versions")
        assert all(Path(path).is_relative_to(new) for (path,) in paths)


def test_artifacts_that_did_not_move_with_the_store_keep_their_paths(client, tmp_path, monkeypatch):
    versions.register_version(client, build_candidate())
    shutil.copy("mlflow.db", tmp_path)
    use_tracking_store(tmp_path, monkeypatch)
    assert (versions.download_model("models:/t2f/1", tmp_path / "download") / "mapper.safetensors").is_file()
