"""Every study at a tiny size, through the commands in docs/studies.md and docs/analysing.md."""

import functools
import gc
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch.nn.functional as F
from dvc.repo import Repo
from PIL import Image
from typer.testing import CliRunner

from t2f_core.baselines.images.registry import IMAGE_BASELINES
from t2f_core.baselines.pairs.registry import PAIR_BASELINES
from t2f_core.metrics.extractors import FeatureExtractors
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.report.paper_tables import TABLE_SPECS
from t2f_flows.cli import app
from t2f_flows.dvc.graph import read_graph
from t2f_tasks.runner import run_stage
from t2f_tasks.studies import STUDIES
from t2f_tasks.studies.files import write_study
from t2f_tasks.tracking.table_rows import list_table_systems
from t2f_tasks.workspace import paths
from tests.support.isolated_stages import restrict_artifacts
from tests.support.reviewers_guide import read_commands
from tests.support.tiny_bert import save_bert
from tests.support.tiny_dino import save_tiny_dino
from tests.support.workspaces import TINY_PARAMS, run_command, set_params, use_tracking_store

PIPELINE_PARAMS = {
    "train_text.checkpoint": None,
    "generator.architecture.channels": [16, 16, 8, 8, 8],
    "generator.training.discriminator_channels": [16, 8, 8, 8],
    "generator.training.feature_weight": 0,
}
PAIR_PARAMS = {"pairs.width": 8, "training.total_kimg": 0.064}
IMAGE_PARAMS = {"total_kimg": 0.008, "photos": 4}
GAN_PARAMS = {
    "channels": [8],
    "discriminator_channels": [8],
    "batch": 4,
    "learning_rate": 0.001,
    "discriminator_learning_rate": 0.001,
}
STUDY_PARAMS = {
    "table1": PAIR_PARAMS | {"training.pretraining_kimg": 0.032, "curves.epochs": 2},
    "figure4": PAIR_PARAMS | {"sweeps": {"layers": [1], "window": [1], "learning_rate": [0.01], "dropout": [0.4, 0.6]}},
    "table2": IMAGE_PARAMS
    | {"damsm.total_kimg": 0.032, "captioner.total_kimg": 0.032, "starter": True}
    | {f"gans.{key}": dict(GAN_PARAMS) for key in IMAGE_BASELINES},
    "table3": IMAGE_PARAMS | {"text_kimg": 0.032, "gan": GAN_PARAMS},
}


def invoke_cli(command):
    result = CliRunner().invoke(app, command[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_and_commit_stages(addresses):
    """Run the DVC stages at `addresses` in this process: a process for each of 50 stages would take minutes.

    A study's stage can read only the artifacts that its dvc.yaml declares.
    """
    with Repo(".") as repo:
        stages = {stage.addressing: stage for stage in repo.index.stages}
    for address in addresses:
        stage = stages[address]
        if address.startswith("studies/"):
            restrict_artifacts([entry.def_path for entry in [*stage.deps, *stage.outs]])
        run_stage(stage.cmd.split()[-1])
        restrict_artifacts([paths.ARTIFACTS])
    with Repo(".") as repo:
        for address in addresses:
            repo.commit(address, force=True)


def load_pooling_extractor(model, runtime):
    """A stub for Inception-v3, which would take most of each row's time."""
    return FeatureExtractor(
        "inception_in1k", "stub", lambda images: F.adaptive_avg_pool2d(images, 4).flatten(1), runtime
    )


@contextmanager
def enter_workspace(directory):
    gc_thresholds = gc.get_threshold()
    gc.set_threshold(200_000)  # as the command line does
    try:
        with pytest.MonkeyPatch.context() as patch:
            use_tracking_store(directory, patch)
            patch.setattr("t2f_core.metrics.extractors.load_inception", load_pooling_extractor)
            patch.setattr("t2f_tasks.stages.realism.load_inception", load_pooling_extractor)
            patch.setattr(FeatureExtractors, "load", functools.cache(FeatureExtractors.load))
            patch.setattr("t2f_core.baselines.images.adversarial._CALIBRATION_BATCH_COUNT", 2)
            yield patch
    finally:
        gc.set_threshold(*gc_thresholds)


def bypass_prefect(patch):
    """Make `t2f run` run its stale stages in this process. Returns the list to which their addresses are added.

    The supervisor and Prefect take 40 core-seconds. test_workers.py runs a study through Prefect.
    """
    executed = []

    def run_stale_stages(targets, jobs, graph, possibly_stale):
        executed.extend(address for address in graph if address in possibly_stale)
        run_and_commit_stages(executed)

    patch.setattr("t2f_flows.processes.supervisor.supervise_run", lambda function: function())
    patch.setattr("t2f_flows.cli.pipeline._run_stale_stages", run_stale_stages)
    return executed


def shrink_study(directory, study):
    changes = {f"{study}.{key}": value for key, value in STUDY_PARAMS[study].items()}
    set_params(directory, changes, f"studies/{study}/params.yaml")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    init_command, _, study_command, *commands = read_commands("studies.md", "Rerunning the paper's tables")
    parent = tmp_path_factory.mktemp("studies")
    run_command(*init_command, cwd=parent)
    directory = parent / init_command[-1]
    dino_path = save_tiny_dino(parent / "dino")
    backbone = {"model": str(save_bert(parent / "bert")), "layers": [-1]}
    models = {"models.judge": dino_path, "models.face_embedder": dino_path, "models.text_backbone": backbone}
    set_params(directory, TINY_PARAMS | PIPELINE_PARAMS | models)
    with enter_workspace(directory):
        invoke_cli(study_command)
        for study in STUDIES:
            shrink_study(directory, study)
        run_stage("link")
        targets = [target for command in commands if command[1] == "run" for target in command[2:]]
        run_and_commit_stages(read_graph(targets))
        for command in commands:
            if command[1] != "run":
                invoke_cli(command)
    return directory


def read_table(workspace, name):
    return pd.read_csv(workspace / f"reports/tables/{name}.csv")


@pytest.mark.parametrize("name", ["table1", "table2", "table3"])
def test_table_has_every_system_and_score_under_one_protocol_in_the_file_and_the_store(workspace, name):
    table = read_table(workspace, name)
    assert table["system"].tolist() == list_table_systems(name)
    scores = table.set_index("system")[list(TABLE_SPECS[name].scores)]
    missing = {(system, score) for score in scores for system in scores.index[scores[score].isna()]}
    # For real photos, FSD and FSS compare two photos of one person. Synthetic faces have one photo per identity.
    assert missing == ({("Real photos", "fsd"), ("Real photos", "fss")} if name == "table2" else set())
    assert scores.iloc[:, 0].gt(0).all()
    assert table["protocol"].nunique() == 1
    assert set(table["synthetic"]) == {True}
    assert set(table["command"]) == {f"t2f run {name}"}
    pd.testing.assert_frame_equal(pd.read_csv(workspace / f"rerun/{name}.csv"), table)


def test_image_systems_share_one_budget_and_one_stylegan(workspace):
    table = pd.concat([read_table(workspace, "table2"), read_table(workspace, "table3")]).set_index("system")
    trained = table.drop(["Flow mapper, starter", "Real photos"])
    assert set(trained["training_images"]) == {8}
    assert trained[["other_images", "weights", "core_minutes"]].gt(0).all(axis=None)
    assert table["training_images"]["Flow mapper, starter"] > 100_000
    generator_paths = (workspace / f"artifacts/studies/table{n}/generator/generator.safetensors" for n in (2, 3))
    assert len({path.read_bytes() for path in generator_paths}) == 1


def test_table4_reports_key_point_error_and_marks_sizes_that_exceed_the_data(workspace):
    table = pd.read_csv(workspace / "rerun/table4.csv")
    assert table["samples"].tolist() == [6, 5000]
    assert table["key_point_error"].notna().tolist() == table["status"].eq("measured").tolist() == [True, False]


def test_figures_and_comparison_sheets_are_written(workspace):
    for name in ("figure3", "figure4", "table2", "table3"):
        assert len(Image.open(workspace / f"reports/figures/{name}.png").convert("RGB").getcolors(10**7)) > 100
    assert {"layers=1", "window=1", "dropout=0.6"} <= set(pd.read_csv(workspace / "rerun/figure4.csv")["system"])


def test_exported_row_is_reproduced_in_a_new_workspace(workspace, tmp_path):
    (export_command,) = read_commands("studies.md", "Publish a table")
    init_command, (_, review_path), rerun_command = read_commands("studies.md", "Rerun a published row")
    with enter_workspace(workspace):
        invoke_cli(export_command)
    checkout = tmp_path / "checkout"
    bundle = shutil.copytree(workspace / export_command[-1], checkout / init_command[init_command.index("--from") + 1])
    pd.testing.assert_frame_equal(pd.read_csv(bundle / "table2.csv"), read_table(workspace, "table2"))
    (checkout / init_command[-1]).mkdir(parents=True)  # synthetic data has no files; see test_bundles.py for those
    with chdir(checkout):
        invoke_cli(init_command)
    review = (checkout / review_path).resolve()
    for name in ("params.yaml", "dvc.lock", "studies/table2/params.yaml", "studies/table2/dvc.lock"):
        assert (review / name).read_bytes() == (workspace / name).read_bytes()

    with enter_workspace(review) as patch:
        executed = bypass_prefect(patch)
        _, published, rerun, outcome = invoke_cli(rerun_command).splitlines()
        assert [name.partition(":")[2] for name in executed if name.startswith("studies/")] == ["damsm", "gan@attngan"]
        assert "generator" not in executed
        assert outcome == "agrees: table2, synthetic, AttnGAN"
        assert rerun.split() == published.replace("published", "rerun").split()

        table = pd.read_csv("published/table2.csv")
        table.assign(fid=table["fid"] * 2).to_csv("published/table2.csv", index=False)
        result = CliRunner().invoke(app, rerun_command[1:])
        assert result.exit_code == 1
        assert "DIFFERS: table2, synthetic, AttnGAN: fid is" in result.stdout


def test_run_command_reruns_only_the_row_whose_parameter_changed(workspace):
    before = read_table(workspace, "table2").set_index("system")["fid"]
    set_params(workspace, {"table2.gans.dfgan.channels": [4]}, "studies/table2/params.yaml")
    with enter_workspace(workspace) as patch:
        with Repo(".") as repo:
            stale_stages = {address for address in repo.status() if address.startswith("studies/")}
        executed = bypass_prefect(patch)
        assert "reports/tables/table2.csv" in invoke_cli(["t2f", "run", "table2"])
    assert executed == ["studies/table2/dvc.yaml:gan@dfgan", "studies/table2/dvc.yaml:table"]
    assert stale_stages == set(executed)
    after = read_table(workspace, "table2").set_index("system")["fid"]
    assert after.index[after != before].tolist() == ["DF-GAN"]


@pytest.mark.parametrize(
    ("study", "registry", "key", "entry", "next_system"),
    [
        ("table1", PAIR_BASELINES, "NewNet", PAIR_BASELINES["ARC-I"], "CDWE-BiLSTM"),
        ("table2", IMAGE_BASELINES, "newnet", IMAGE_BASELINES["dfgan"]._replace(name="NewNet"), "Ours"),
    ],
    ids=["pair", "image"],
)
def test_one_registry_entry_adds_a_stage_and_an_ordered_row(
    workspace, tmp_path, study, registry, key, entry, next_system
):
    directory = shutil.copytree(workspace, tmp_path / "copy", symlinks=True, ignore=shutil.ignore_patterns("mlflow.db"))
    expected = read_table(directory, study)["system"].tolist()
    expected.insert(expected.index(next_system), "NewNet")
    with enter_workspace(directory) as patch:
        old_graph = read_graph([study])
        patch.setitem(registry, key, entry)
        for name in ("dvc.yaml", "params.yaml"):
            Path(f"studies/{study}/{name}").unlink()
        write_study(study, "demo")
        shrink_study(directory, study)
        if study == "table2":
            set_params(directory, {f"table2.gans.{key}": GAN_PARAMS}, "studies/table2/params.yaml")
        (new_stage,) = read_graph([study]).keys() - old_graph.keys()
        run_stage(f"{study}/{new_stage.partition(':')[2]}")
        run_stage("table1/collect" if study == "table1" else "table2/table")
    table = read_table(directory, study).set_index("system")
    assert table.index.tolist() == expected
    assert table.loc["NewNet", list(TABLE_SPECS[study].scores)].notna().all()
