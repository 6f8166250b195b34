"""Training and inference on a GPU. A test runs on the CPU too, where that compares two different computations.

NCCL is tested in test_distributed.py.
"""

import numpy as np
import pytest
import torch

from t2f_core.model import TextToFace
from t2f_core.runtime.device import Runtime
from tests.support.trainers import ALL, make_trainer, require_gpus, train_steps

DEVICES = ["cpu", pytest.param("cuda", marks=require_gpus(1))]
CPU = Runtime.from_options("cpu", "fp32")


def require_runtime(device, precision):
    if precision == "bf16" and Runtime.from_options(device).dtype != torch.bfloat16:
        pytest.skip(f"this {device} has no bf16 hardware")
    return Runtime.from_options(device, precision)


def select_losses(records):
    return [{key: value for key, value in record.items() if "loss" in key} for record in records]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("device", DEVICES)
def test_a_trainer_steps_and_resumes(tmp_path, device, name, precision):
    runtime = require_runtime(device, precision)
    trainer = make_trainer(name, runtime)
    initial_weights = train_steps(trainer, 0)[0]
    (weights, records) = train_steps(trainer, 3)
    assert {weight.device.type for weight in trainer.parameters()} == {device}
    assert any(not weights[key].equal(initial_weights[key]) for key, _ in trainer.named_parameters())
    assert all(np.isfinite(list(record.values())).all() for record in records)

    stopped = train_steps(make_trainer(name, runtime), 2, tmp_path)
    observed = []
    torch.testing.assert_close(train_steps(make_trainer(name, runtime, seed=1), 2, tmp_path), stopped, atol=0, rtol=0)
    _, resumed = train_steps(make_trainer(name, runtime), 3, tmp_path, on_record=observed.append)
    assert len(observed) == 1
    # Some CUDA kernels accumulate in a non-deterministic order.
    tolerance = 0 if device == "cpu" else 0.01 if precision == "fp32" else 0.1
    torch.testing.assert_close(select_losses(resumed), select_losses(records), atol=tolerance, rtol=tolerance)


@require_gpus(1)
def test_a_generator_checkpoint_resumes_across_cpu_and_cuda(tmp_path):
    cuda = Runtime.from_options("cuda", "fp32")
    observed = []
    for steps, runtime in enumerate((CPU, cuda, CPU), 1):
        train_steps(make_trainer("stylegan2", runtime), steps, tmp_path, on_record=observed.append)
    assert [record["seen"] for record in observed] == [8, 16, 24]


@pytest.mark.parametrize(
    ("device", "precision", "max_error"),
    [("cpu", "bf16", 4), *(pytest.param("cuda", *case, marks=require_gpus(1)) for case in [("fp32", 1), ("bf16", 4)])],
)
def test_the_starter_matches_its_cpu_fp32_images(device, precision, max_error):
    """`max_error` bounds the mean absolute difference of the pixels, which range from 0 to 255."""
    models = [TextToFace.load(runtime=runtime) for runtime in (CPU, require_runtime(device, precision))]
    width = models[0].encoder.config.feature_dim
    rng = torch.Generator().manual_seed(0)
    tokens = [torch.randn(length, width, generator=rng).half() for length in (3, 9)]
    expected, actual = (model.draw(model.encoder(tokens), [0, 1]).astype(int) for model in models)
    assert np.abs(actual - expected).mean() < max_error < np.abs(expected[0] - expected[1]).mean()


@pytest.mark.parametrize(
    ("device", "path"),
    [("cpu", "compiled"), *(pytest.param("cuda", path, marks=require_gpus(1)) for path in ("replayed", "compiled"))],
)
def test_cuda_graphs_and_compilation_match_eager_training(device, path):
    def compute_losses(use_fast_path):
        trainer = make_trainer("bilinear", require_runtime(device, "fp32"))
        if not use_fast_path:
            trainer.graph_runner.stream = None
        elif path == "compiled":
            trainer.compile_networks("aot_eager")  # the same traced graphs, and the same random numbers
        records = train_steps(trainer, 9)[1]
        assert len(trainer.graph_runner.graphs) == (2 if use_fast_path and device == "cuda" else 0)
        return select_losses(records)

    torch.testing.assert_close(compute_losses(True), compute_losses(False), atol=0.01, rtol=0.01)
