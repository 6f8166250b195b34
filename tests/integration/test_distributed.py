"""Training in two processes under torchrun: on gloo, and on NCCL where there are two GPUs."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import torch

from t2f_core.errors import InputError
from t2f_core.io.files import read_json
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.distributed import DistributedContext
from t2f_core.runtime.torchrun import check_devices
from t2f_core.stylegan.storage import load_generator
from t2f_tasks.runner import run_stage
from t2f_tasks.tracking.stage_runs import build_run_header, check_ranks_match
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import load_params
from tests.support.distributed_worker import RESUME_STEP, STEP_COUNT, train_recording_gradients
from tests.support.paths import ROOT
from tests.support.trainers import BATCH_SIZE, SPLITTABLE, make_trainer, require_gpus, train_steps
from tests.support.workspaces import run_command, set_params

LAUNCH = "import sys; from t2f_core.runtime.torchrun import launch_processes as launch; launch(sys.argv[1:], 2)"
each_trainer = pytest.mark.parametrize("name", SPLITTABLE)


class TwoProcessResults:
    """The results of distributed_worker.py in two processes on `device`."""

    def __init__(self, directory, device):
        command = [sys.executable, "-m", "tests.support.distributed_worker", directory, device]
        run_command(sys.executable, "-c", LAUNCH, *command, cwd=ROOT)
        self.directory = directory
        self.single_process = Runtime.from_options(device, "fp32")
        self.rank_0, self.rank_1 = (torch.load(directory / f"{rank}.pt") for rank in range(2))


@pytest.fixture(
    scope="module", params=[pytest.param("cpu", id="gloo"), pytest.param("cuda", id="nccl", marks=require_gpus(2))]
)
def results(request, tmp_path_factory):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield TwoProcessResults(tmp_path_factory.mktemp("ranks"), request.param)


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def assert_same_run(actual, expected):
    """Compare weights and records up to rounding error, which Adam amplifies where a gradient is near zero."""
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


@each_trainer
def test_the_ranks_keep_equal_weights(results, name):
    for part in ("weights", "gradients", "records"):
        assert_identical(results.rank_1[name][part], results.rank_0[name][part])


@each_trainer
def test_gradients_equal_single_process_gradients_on_the_global_batch(results, name):
    distributed = results.rank_0[name]
    single_process = train_recording_gradients(make_trainer(name, results.single_process))
    assert len(single_process["gradients"]) >= STEP_COUNT
    for actual, expected in zip(distributed["gradients"], single_process["gradients"], strict=True):
        actual, expected = (torch.cat([item.flatten() for item in update]) for update in (actual, expected))
        assert (actual - expected).norm() < 1e-4 * expected.norm()
    assert_same_run(
        (distributed["weights"], distributed["records"]), (single_process["weights"], single_process["records"])
    )
    if name.startswith("stylegan"):  # augment_rate changes by less than those tolerances
        actual, expected = (
            [record["augment_rate"] for record in item["records"]] for item in (distributed, single_process)
        )
        assert actual == expected
        assert len(set(actual)) > 1


@each_trainer
def test_a_run_resumes_from_the_rank_0_directory_only(results, name):
    assert not (results.directory / "1").exists()
    uninterrupted = results.rank_0[name]["weights"], results.rank_0[name]["records"]
    compare = assert_identical if results.single_process.device.type == "cpu" else assert_same_run
    for rank in (results.rank_0, results.rank_1):
        compare(rank[name]["resumed"][:2], uninterrupted)
    assert len(results.rank_0[name]["resumed"][2]) == STEP_COUNT - RESUME_STEP


@each_trainer
def test_a_checkpoint_resumes_under_another_process_count(results, name):
    uninterrupted = (results.rank_0[name]["weights"], results.rank_0[name]["records"])
    observed = []
    assert_same_run(results.rank_1[name]["from-one"][:2], uninterrupted)
    directory = results.directory / "0" / name / "stopped"
    assert_same_run(
        train_steps(make_trainer(name, results.single_process), STEP_COUNT, directory, on_record=observed.append),
        uninterrupted,
    )
    assert len(observed) == len(results.rank_0[name]["from-one"][2]) == STEP_COUNT - RESUME_STEP


def test_only_rank_0_calls_on_record(results):
    assert [len(rank["flow"]["observed"]) for rank in (results.rank_0, results.rank_1)] == [STEP_COUNT, 0]


def test_all_ranks_start_from_the_rank_0_weights(results):
    assert_identical(results.rank_1["other seeds"], results.rank_0["other seeds"])


def test_a_non_finite_loss_on_one_rank_stops_all_before_the_update(results):
    for message, weights in (results.rank_0["non-finite"], results.rank_1["non-finite"]):
        assert "flow loss is not finite" in message
        assert_identical(weights, train_steps(make_trainer("flow", results.single_process), 0)[0])


@pytest.mark.parametrize(
    ("name", "world_size", "message"),
    [
        ("flow", 3, "train_mapper.flow.batch: 8 does not split over 3 processes evenly; .* of 3, .*: 1, 2, 4, 8$"),
        ("stylegan2", 4, "generator.training.batch: 8 .* groups of 4; make it a multiple of 16, .*: 1, 2$"),
        ("paper", 8, "train_mapper.paper.batch: 8 .* groups of 4; make it a multiple of 32, .*: 1, 2$"),
    ],
    ids=["uneven", "generator's groups", "paper's groups"],
)
def test_a_batch_that_does_not_split_is_rejected(name, world_size, message):
    with pytest.raises(InputError, match=message):
        make_trainer(name, Runtime(torch.device("cpu"), torch.float32, DistributedContext(0, world_size)))


def test_more_processes_than_gpus_are_rejected():
    with pytest.raises(InputError, match="need a GPU each"):
        check_devices(torch.device("cuda"), torch.cuda.device_count() + 1)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copyfile(paths.TEMPLATES / "demo.yaml", tmp_path / "params.yaml")
    sizes = {"data.resolution": 16, "data.drawn_faces": 20, "generator.architecture.channels": [8, 8, 8]}
    training = {"total_kimg": 0.02, "batch": BATCH_SIZE, "discriminator_channels": [8], "feature_weight": 0}
    training = {f"generator.training.{key}": value for key, value in training.items()}
    set_params(tmp_path, {"runtime.device": "cpu", "generator.checkpoint": None, **sizes, **training})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("t2f_tasks.workspace.context.tune_process", lambda threads: None)
    return tmp_path


def test_the_generator_stage_in_two_processes_is_one_run(workspace, monkeypatch):
    monkeypatch.setenv("T2F_PROCESSES", "2")
    for stage in ("code", "ingest", "split"):  # these ignore T2F_PROCESSES
        run_stage(stage)
    run_command("t2f", "stage", "generator", cwd=workspace)
    assert load_generator(paths.GENERATOR).config.resolution == 16
    assert read_json(paths.LOGS / "generator.json")["tags"]["processes"] == "2"
    assert [path.name for path in paths.CHECKPOINTS.glob("generator/*/*.pt")] == ["000000000024.pt"]
    with closing(sqlite3.connect("mlflow.db")) as store:
        assert store.execute("SELECT status FROM runs").fetchall() == [("FINISHED",)]
        assert store.execute("SELECT value FROM tags WHERE key = 'processes'").fetchall() == [("2",)]
        assert store.execute("SELECT step FROM metrics WHERE key = 'loss_g'").fetchall() == [(24,)]


@pytest.mark.parametrize("stage", ["train_text", "table2/generator"])
def test_other_stages_reject_torchrun_with_a_one_line_error(workspace, monkeypatch, stage):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("LOCAL_RANK", "0")
    result = run_command("t2f", "stage", stage, cwd=workspace, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert line.startswith(f"t2f: error: {stage}: cannot be split")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can end a process with its parent")
def test_workers_exit_when_the_launcher_is_killed():
    script = "import time, t2f_tasks.runner as r\nwith r._guard_torchrun_worker(): print(flush=True); time.sleep(60)"
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCH, sys.executable, "-c", script], stdout=subprocess.PIPE
    ) as launcher:
        assert [launcher.stdout.readline() for _ in range(2)] == [b"\n"] * 2
        launcher.kill()
        launcher.communicate(timeout=20)  # the pipe stays open while any worker is alive


@pytest.mark.parametrize("count", ["0", "-1", "two"])
def test_a_bad_process_count_is_rejected(workspace, monkeypatch, count):
    monkeypatch.setenv("T2F_PROCESSES", count)
    with pytest.raises(InputError, match=f"T2F_PROCESSES: {count} is not"):
        run_stage("generator")


def test_the_mapper_resume_key_does_not_depend_on_the_process_count(workspace, monkeypatch):
    set_params(workspace, {"runtime.threads": None})
    keys = set()
    for world_size in (1, 2):
        monkeypatch.setattr(torch, "get_num_threads", lambda world_size=world_size: 8 // world_size)
        context = Context("train_mapper@flow", load_params(), DistributedContext(0, world_size))
        keys.add(build_run_header(context, {}, [], {})["key"])
    assert len(keys) == 1


def test_a_host_with_other_inputs_is_rejected(monkeypatch):
    def build_header(split, threads):
        params = {"seed": "0", "runtime.threads": threads}
        inputs = {"split.parquet": split}
        return {"stage": "generator", "params": params, "inputs": inputs, "tags": {"code": ""}}

    sent = []
    monkeypatch.setattr(DistributedContext, "broadcast_object", lambda _, value: sent.append(value) or sent[0])
    check_ranks_match(DistributedContext(), build_header("a", "4"))
    check_ranks_match(DistributedContext(), build_header("a", "8"))
    with pytest.raises(InputError, match=r"differ in split\.parquet;"):
        check_ranks_match(DistributedContext(), build_header("b", "4"))
