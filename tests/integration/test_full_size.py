"""The paper's generator at full size (1024 px, 18 styles), with random weights, on the CPU."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from t2f_core.data.photos import PhotoDataset
from t2f_core.mapper.base import MapperDimensions
from t2f_core.mapper.flow.network import FlowMapper
from t2f_core.mapper.flow.trainer import FlowTrainer
from t2f_core.mapper.paper.network import PaperMapper
from t2f_core.mapper.paper.trainer import PaperTrainer
from t2f_core.pairing.pairs import LatentPairs
from t2f_core.runtime.device import Runtime, tune_process
from t2f_core.stylegan.storage import load_generator
from t2f_tasks.workspace.profiles import load_profile
from tests.support.checkpoint_builders import build_genforce_state


def measure_peak_bytes(checkpoint_path):
    """Import the generator, synthesise an image and step each mapper. Returns this process's peak RSS."""
    tune_process()
    params = load_profile("paper").train_mapper
    runtime = Runtime.from_options("cpu", "fp32")
    rng = np.random.default_rng(0)
    generator = load_generator(checkpoint_path)
    w = generator.mapping(torch.randn(16, 512))
    assert generator.synthesis(w[:1, None].expand(1, 18, 512)).shape == (1, 3, 1024, 1024)

    dimensions = MapperDimensions(sentence=256, attributes=0, z=512, w=512)
    sentences = torch.randn(8, 256)
    photos = PhotoDataset(rng.integers(256, size=(8, 256, 256, 3), dtype=np.uint8), np.arange(8))
    pairs = LatentPairs(caption_rows=torch.arange(8), latents=w, matches=torch.randint(16, (8, 2)))
    for trainer in (
        PaperTrainer(PaperMapper(params.paper, dimensions), generator, sentences, photos, runtime),
        FlowTrainer(FlowMapper(params.flow, dimensions), sentences, sentences[:, :0], pairs, runtime),
    ):
        before = parameters_to_vector(trainer.mapper.parameters()).detach()
        trainer.train_step(10_000, rng)
        assert not before.equal(parameters_to_vector(trainer.mapper.parameters()))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def test_import_inference_and_mapper_training_need_under_8_gb(tmp_path):
    channels = (512, 512, 512, 512, 256, 128, 64, 32, 16)
    state = build_genforce_state(1, channels, z=512, hidden=512, w=512, depth=8)
    torch.save({"generator_smooth": state}, tmp_path / "g.pth")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak_bytes = pool.submit(measure_peak_bytes, tmp_path / "g.pth").result()
    print(f"peak memory: {peak_bytes / 1e9:.2f} GB")
    assert peak_bytes < 8e9
