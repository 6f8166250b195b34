"""Losses and latents at a fixed seed, which a refactor must leave unchanged.

After a deliberate change to the numerics, `python -m tests.unit.test_golden` rewrites the expected values.
"""

import json

import pytest
import torch

from t2f_core.mapper.registry import MAPPERS
from t2f_core.pairing.config import PairingConfig
from t2f_core.pairing.latent_optimizer import LatentOptimizer
from t2f_core.runtime.device import Runtime
from tests.support import trainers
from tests.support.paths import ROOT

GOLDEN_PATH = ROOT / "tests/golden.json"
CPU = Runtime.from_options("cpu", "fp32")
STEP_COUNT = 3


def compute_losses(name):
    _, records = trainers.train_steps(trainers.make_trainer(name, CPU), STEP_COUNT)
    return [value for record in records for key, value in sorted(record.items()) if "loss" in key]


def sample_latents(name):
    trainer = trainers.make_trainer(name, CPU)
    trainers.train_steps(trainer, STEP_COUNT)
    torch.manual_seed(1)
    sizes = trainers.SIZES
    inputs = [torch.randn(1, width) for width in (sizes.sentence, sizes.attributes, trainer.mapper.noise_dim)]
    sampler = MAPPERS[name].sampler_class(trainer.mapper, trainers.make_generator())
    return sampler.sample_latents(*inputs, None).flatten().tolist()


def optimise_latents():
    torch.manual_seed(0)
    latents = torch.randn(500, 4) * torch.tensor([1.0, 1.5, 2.0, 0.5])
    weights = 3 * torch.randn(4, 3)
    config = PairingConfig(samples=16, per_caption=1, label_weight=2, photo_weight=12, margin=2, truncation=0.1)
    optimizer = LatentOptimizer(latents, latents @ weights, latents @ weights, ("A", "B", "looks real"), config, CPU)
    return optimizer(lambda w: w @ weights, torch.tensor([[1, 0, 0], [-1, 1, 0]]), latents[:2]).flatten().tolist()


CASES = {f"losses/{name}": (compute_losses, name) for name in trainers.ALL}
CASES |= {f"latents/{name}": (sample_latents, name) for name in ("flow", "paper")}
CASES |= {"latents/steering": (optimise_latents,)}


@pytest.mark.parametrize("case", CASES)
def test_values_match_golden_file(case):
    """The tolerance covers the rounding of different CPUs' kernels."""
    compute, *arguments = CASES[case]
    assert compute(*arguments) == pytest.approx(json.loads(GOLDEN_PATH.read_bytes())[case], rel=2e-3, abs=1e-3)


if __name__ == "__main__":
    values = {case: [round(x, 5) for x in compute(*arguments)] for case, (compute, *arguments) in CASES.items()}
    lines = ",\n".join(f"  {json.dumps(case)}: {json.dumps(numbers)}" for case, numbers in values.items())
    GOLDEN_PATH.write_text(f"{{\n{lines}\n}}\n")
