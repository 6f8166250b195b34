"""`t2f fid` against pytorch-fid: both whole commands, on one file of weights."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from pytorch_fid.inception import FID_WEIGHTS_URL

from benchmarks.inputs import Inputs
from benchmarks.timing import CommandJob, build_row, run_benchmark
from t2f_core.pretrained import hub
from t2f_core.pretrained.inception import IMAGENET_WEIGHTS


def benchmark_fid(inputs: Inputs) -> Iterator[dict[str, Any]]:
    yield _compare_commands(inputs, 400, run_count=inputs.run_count or 3)


def benchmark_fid_large(inputs: Inputs) -> Iterator[dict[str, Any]]:
    yield _compare_commands(inputs, 5000, run_count=1)


def _compare_commands(inputs: Inputs, count: int, run_count: int) -> dict[str, Any]:
    files = inputs.list_photo_files(2 * count)
    directories = [inputs.temporary_directory / name for name in "ab"]
    for index, directory in enumerate(directories):
        directory.mkdir()
        for file in files[index::2]:
            shutil.copyfile(file, directory / file.name)
    weights_path = _write_weights(inputs.temporary_directory)
    ours = CommandJob("t2f", "fid", *directories, "--json", "--no-cache", "--weights", weights_path)
    peer = CommandJob(
        sys.executable, "-m", "benchmarks.stock_fid", *directories, env={"TORCH_HOME": str(inputs.temporary_directory)}
    )
    run_benchmark(ours, peer, run_count=run_count, warm_up=False)
    actual = json.loads(ours.output)["fid"]
    expected = float(peer.output.split()[-1])
    difference = abs(actual / expected - 1)
    return build_row(
        f"t2f fid, 2 x {count:,} images", ours, peer, fid=actual, peer_fid=expected, agrees=difference < 0.005
    )


def _write_weights(torch_home: Path) -> Path:
    """ImageNet's weights, in the format and at the path of pytorch-fid's own, so that it downloads nothing."""
    state = hub.read_state_dict(hub.resolve_weights_path(IMAGENET_WEIGHTS))
    state = {name: tensor for name, tensor in state.items() if not name.startswith("AuxLogits")}
    path = torch_home / "hub/checkpoints" / FID_WEIGHTS_URL.rpartition("/")[2]
    path.parent.mkdir(parents=True)
    torch.save(state | {"fc.weight": torch.zeros(1008, 2048), "fc.bias": torch.zeros(1008)}, path)
    return path
