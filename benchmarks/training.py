"""Generator training against NVlabs' code, at equal widths: images per second, and the time to one FID."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks import ada
from benchmarks.inputs import Inputs, MissingInputError
from benchmarks.timing import TimedResult, WorkerJob, build_row, build_time_to_target_row, run_benchmark
from t2f_core.data.photos import PhotoDataset
from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.pixels import Pixels, to_pixels
from t2f_core.pretrained.inception import IMAGENET_WEIGHTS, load_inception
from t2f_core.pretrained.timm_models import load_stage_mean_extractor
from t2f_core.runtime.device import Runtime, tune_process
from t2f_core.stylegan.config import GanConfig, GeneratorConfig
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.training.trainer import GanTrainer
from t2f_core.training.sampling import TargetShareSampler
from t2f_tasks.workspace.profiles import load_profile

_WIDTHS = {"channel_base": 2048, "channel_max": 128}
_CHANNELS = (128, 128, 128, 64, 32)  # the channels that _WIDTHS gives, from 4 px up
_LATENT_DIM = 128
_BATCH_SIZE = 16
# NVlabs' width options for the gpu profile's generator, and the discriminator channels that they give.
_WIDE_WIDTHS = {"channel_base": 8192, "channel_max": 384}
_WIDE_DISCRIMINATOR = (384, 384, 384, 256, 128)
_WIDE_IMAGES = 2048
_TRAINING_PHOTO_COUNT = 2000
_FID_SAMPLE_COUNT = 200
_TARGET_FID = 250
_MAX_IMAGES = 40_000
_PEER_TIMEOUT_FACTOR = 5  # the peer stops at its first evaluation after this multiple of t2f's time


def benchmark_training(inputs: Inputs) -> Iterator[dict[str, Any]]:
    ada_checkout = inputs.get_path("ada")
    photos = inputs.load_photos(256, 64)
    step_count = 16 if Runtime.from_options().device.type == "cpu" else 64  # whole cycles of both regularisers
    image_count = _BATCH_SIZE * step_count
    peer, plain, with_feature_loss = (
        WorkerJob(_prepare_steps, variant, photos, image_count) for variant in (ada_checkout, "plain", "feature_loss")
    )
    run_benchmark(peer, plain, with_feature_loss, run_count=inputs.run_count or 3)
    yield build_row("Generator training", plain, peer, images=image_count)
    yield build_row("Generator training, with the feature loss", with_feature_loss, peer, images=image_count)


def benchmark_wide_training(inputs: Inputs) -> Iterator[dict[str, Any]]:
    if not torch.cuda.is_available():
        raise MissingInputError("needs a CUDA GPU")
    photos = inputs.load_photos(256, 128)
    peer, ours = (
        WorkerJob(_prepare_wide_steps, peer_directory, photos) for peer_directory in (inputs.get_path("ada"), None)
    )
    run_benchmark(peer, ours, run_count=inputs.run_count or 3)
    yield build_row("Generator training, gpu profile", ours, peer, images=_WIDE_IMAGES)


def _prepare_wide_steps(peer_directory: Path | None, photos: Pixels) -> Callable[[], None]:
    """A workload that trains the gpu profile's networks: with NVlabs' code in `peer_directory`, or else t2f's."""
    params = load_profile("gpu").generator
    if peer_directory:
        peer = ada.Trainer(peer_directory, photos, _WIDE_WIDTHS, params.architecture.w_dim, params.training.batch)
        return _build_workload(peer, _WIDE_IMAGES)
    config = params.training.model_copy(update={"discriminator_channels": _WIDE_DISCRIMINATOR})
    return _build_workload(Trainer(photos, params.architecture, config), _WIDE_IMAGES)


def benchmark_time_to_fid(inputs: Inputs) -> Iterator[dict[str, Any]]:
    ada_checkout = inputs.get_path("ada")
    photos = inputs.load_photos(_TRAINING_PHOTO_COUNT + _FID_SAMPLE_COUNT, 64)
    ours = WorkerJob(_prepare_convergence, "feature_loss", photos, math.inf)
    run_benchmark(ours, run_count=1, warm_up=False)
    peer = WorkerJob(_prepare_convergence, ada_checkout, photos, _PEER_TIMEOUT_FACTOR * ours.median)
    run_benchmark(peer, run_count=1, warm_up=False)
    yield build_time_to_target_row(
        f"Generator training, to an FID-{_FID_SAMPLE_COUNT} of {_TARGET_FID}",
        ours,
        peer,
        lambda last: last["fid"] <= _TARGET_FID,
    )


class Trainer:
    def __init__(
        self, photos: Pixels, architecture: GeneratorConfig, config: GanConfig, resnet: str | None = None
    ) -> None:
        """`resnet` names the network of the feature loss, if there is one."""
        tune_process()
        self.runtime = Runtime.from_options()
        self.examples_seen = 0
        extractor = load_stage_mean_extractor(resnet, self.runtime) if resnet else None
        self.rng = np.random.default_rng(0)
        rows = np.arange(len(photos))
        sampler = TargetShareSampler(torch.zeros(len(rows), 0), [])
        self.gan_trainer = GanTrainer(
            Generator(architecture), PhotoDataset(photos, rows), sampler, config, self.runtime, extractor
        )

    def train_until(self, image_count: int) -> None:
        while self.examples_seen < image_count:
            self.gan_trainer.train_step(self.examples_seen, self.rng)
            self.examples_seen += self.gan_trainer.config.batch

    def generate_images(self, z: Tensor) -> Tensor:
        return self.gan_trainer.average(z, self.runtime.dtype)


def _build_trainer(variant: Path | str, photos: Pixels) -> Trainer | ada.Trainer:
    torch.manual_seed(0)
    if isinstance(variant, Path):
        return ada.Trainer(variant, photos, _WIDTHS, _LATENT_DIM, _BATCH_SIZE)
    params = load_profile("small")
    architecture = params.generator.architecture.model_copy(update={"channels": _CHANNELS})
    config = params.generator.training.model_copy(update={"discriminator_channels": _CHANNELS, "batch": _BATCH_SIZE})
    return Trainer(photos, architecture, config, params.models.labeller if variant == "feature_loss" else None)


def _prepare_steps(variant: Path | str, photos: Pixels, image_count: int) -> Callable[[], None]:
    return _build_workload(_build_trainer(variant, photos), image_count)


def _build_workload(trainer: Trainer | ada.Trainer, image_count: int) -> Callable[[], None]:
    targets = iter(range(image_count, 1000 * image_count, image_count))

    def run_workload() -> None:
        trainer.train_until(next(targets))
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run_workload


def _prepare_convergence(variant: Path | str, photos: Pixels, timeout_seconds: float) -> Callable[[], TimedResult]:
    """Setup is timed, and evaluation is not. The time is interpolated between the last two evaluations."""
    runtime = Runtime.from_options()
    inception = load_inception(IMAGENET_WEIGHTS, runtime)
    real = inception(photos[_TRAINING_PHOTO_COUNT:])
    z = torch.randn(_FID_SAMPLE_COUNT, _LATENT_DIM, generator=torch.Generator().manual_seed(0))

    def run_workload() -> TimedResult:
        evaluations: list[dict[str, float]] = []
        seconds = 0.0
        image_count = 1024
        start = time.perf_counter()
        trainer = _build_trainer(variant, photos[:_TRAINING_PHOTO_COUNT])
        while image_count <= _MAX_IMAGES and seconds < timeout_seconds:
            trainer.train_until(image_count)
            with torch.no_grad():
                to_pixels(trainer.generate_images(z[:1].to(runtime.device)))  # synchronises with the device
                seconds += time.perf_counter() - start
                faces = np.concatenate(
                    [to_pixels(trainer.generate_images(batch.to(runtime.device))) for batch in z.split(_BATCH_SIZE)]
                )
            fid = compute_frechet_distance(inception(faces), real)
            evaluations.append({"images": image_count, "seconds": round(seconds, 1), "fid": round(fid, 1)})
            if fid <= _TARGET_FID:
                last = evaluations[:-3:-1]
                seconds = float(np.interp(_TARGET_FID, [c["fid"] for c in last], [c["seconds"] for c in last]))
                break
            image_count = round(image_count * 1.5 / _BATCH_SIZE) * _BATCH_SIZE
            start = time.perf_counter()
        return TimedResult(seconds, evaluations)

    return run_workload
