"""Lineage against real DVC digests, and the registry's tables, on the store that t2f 0.6.0 wrote."""

import io
import sys
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
import yaml
from dvc.repo import Repo

from t2f_core.errors import InputError
from t2f_flows.cli import main
from t2f_tasks.registry.candidate import Candidate
from t2f_tasks.registry.champion import ChampionHistory, roll_back_champion
from t2f_tasks.registry.lineage import read_lineage
from t2f_tasks.registry.outcome import RegistryOutcome
from t2f_tasks.tracking import store
from t2f_tasks.workspace import paths
from tests.support.paths import FIXTURES
from tests.support.workspaces import run_command, use_tracking_store


@pytest.fixture
def client(tmp_path, monkeypatch):
    with tarfile.open(FIXTURES / "workspace-0.6.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    use_tracking_store(tmp_path, monkeypatch)
    return store.connect_client()[0]


@pytest.fixture
def run_tables(client, monkeypatch, capsys):
    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["t2f", "tables", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_cli


def test_lineage_follows_only_lock_entries_whose_digests_match(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").write_text("photos")
    stages = {
        "ingest": {"cmd": "cp data photos", "deps": ["data"], "outs": ["photos"]},
        "train": {
            "cmd": "mkdir -p model/b && cp photos model/b/w && touch model/a",
            "deps": ["photos"],
            "outs": ["model"],
        },
        "other": {"cmd": "cp photos other", "deps": ["photos"], "outs": ["other"]},
    }
    Path("dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))
    assert read_lineage(Path("model")).stages == {}
    with Repo.init(no_scm=True) as repo:
        repo.reproduce()
        lineage = read_lineage(Path("model"))
        assert list(lineage.stages) == ["train", "ingest"]
        assert lineage.data_md5 == yaml.safe_load(Path("dvc.lock").read_bytes())["stages"]["ingest"]["deps"][0]["md5"]
        Path("data").write_text("other photos")
        repo.reproduce("ingest")
    assert list(read_lineage(Path("model")).stages) == ["train"]
    Path("model/a").write_text("trained outside DVC")
    assert read_lineage(Path("model")).stages == {}


def test_champion_table_has_each_change_with_its_scores(client, run_tables):
    fids = {each.system: each.metrics["test_fid"] for each in Candidate.load_all()}
    roll_back_champion(2, "=better | glasses")
    client.set_registered_model_alias("t2f", "champion", str(client.create_model_version("t2f", "unused").version))
    table = pd.read_csv(io.StringIO(run_tables("champions", "--format", "csv")[1])).astype(object).fillna("")
    assert table[["by", "previous", "version", "system", "test_fid"]].values.tolist() == [
        ["gate", "", 1, "flow", fids["flow"]],
        ["rollback", 1, 2, "paper", fids["paper"]],
        ["", 2, 3, "", ""],
    ]
    assert table["reason"].tolist()[1:] == ["'=better | glasses", "the alias was set outside t2f"]
    assert r"=better \| glasses" in run_tables()[1]
    assert "Model versions" not in run_tables("--format", "latex")[1]


def test_lineage_of_a_version_without_lock_digests_has_its_tags_and_parameters(client, run_tables):
    table = pd.read_csv(io.StringIO(run_tables("lineage", "--format", "csv")[1])).set_index("name")
    assert table.loc["data_digest", "value"] == client.get_model_version("t2f", "1").tags["data_digest"]
    assert table.loc["data.resolution", "value"] == "16"


def test_invalid_queries_print_one_line(client, run_tables):
    client.set_model_version_tag("t2f", "2", "lineage", '{"format": 2}')
    client.delete_registered_model_alias("t2f", "champion")
    for arguments, message in {
        ("lineage",): "there is no champion, so give --model-version; the versions are 1, 2",
        ("lineage", "--model-version", "9"): "--model-version 9: no such version",
        ("lineage", "--model-version", "2"): "written by a newer t2f",
        ("versions", "--model-version", "1"): "applies only to `t2f tables lineage`",
        ("mappers",): "no rows of mappers; use `t2f run`",
        ("mappers", "--compare", "."): "mappers: no such table for --compare",
    }.items():
        code, _, error = run_tables(*arguments)
        assert (code, message in error, error.count("\n")) == (2, True, 1)


def test_champion_change_covers_only_the_promotions_of_this_run(client):
    start_time = datetime.now(UTC).replace(microsecond=0)
    systems = {2: "paper", int(client.create_model_version("t2f", "unused").version): "flow"}
    assert ChampionHistory(client).find_promotion({1: "flow"}, start_time) is None
    for version in systems:
        ChampionHistory(client).set_champion("gate", version, "better")
    history = ChampionHistory(client)
    expected = {"old": 1, "new": 3, "system": "flow", "reason": "better", "number": 3}
    assert history.find_promotion(systems, start_time).model_dump() == expected
    assert history.find_promotion(systems, start_time + timedelta(hours=1)) is None
    roll_back_champion(1, "worse")
    assert ChampionHistory(client).find_promotion(systems, start_time) is None


def test_registry_outcome_reads_earlier_files_and_rejects_invalid_ones(client):
    outcome = RegistryOutcome.load()
    assert (outcome.champion, outcome.champion_change, outcome.candidates["paper"].version) == (1, None, 2)
    paths.REGISTRY.write_text("{}")
    with pytest.raises(InputError, match=r"registry\.json: not an output of the register stage \(model"):
        RegistryOutcome.load()


def test_tables_command_does_not_import_pytorch(client, tmp_path):
    result = run_command("t2f", "tables", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": 1})
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert modules & {"mlflow", "torch", "matplotlib", "prefect", "dvc"} == {"mlflow"}
    assert "### Table 4" in result.stdout
