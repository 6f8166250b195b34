"""The base classes of the conditional GANs: the training step, the generator's EMA and sampling."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from t2f_core.baselines.images.batches import Batch, CaptionedPhotos, TextEmbedder, TextEmbeddings
from t2f_core.baselines.images.config import ConditionalGanConfig
from t2f_core.pixels import Pixels, to_pixels
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.training.loop import Trainer

NOISE_DIM = 100
_EMA_DECAY = 0.999
_CALIBRATION_BATCH_COUNT = 32

Losses = dict[str, Tensor]  # weighted terms by name; the optimiser minimises their sum


class GeneratorOutput(NamedTuple):
    images: list[Tensor]  # one batch per stage, in ascending resolution
    condition: Tensor  # the conditioning vector for the discriminators
    kl: Tensor | float = 0.0


class ConditionalGenerator(nn.Module):
    """Maps normal noise [B, noise_dim] and `TextEmbeddings` to a `GeneratorOutput`."""

    noise_dim = NOISE_DIM
    truncation: float | None = None


class ConditionalGan(Trainer):
    """A subclass supplies the generator, the discriminator and their losses."""

    betas = (0.5, 0.999)
    uses_captioner = False  # if true, the captioner's training images count towards the row's cost

    def __init__(
        self,
        generator: ConditionalGenerator,
        discriminator: nn.Module,
        embed_texts: TextEmbedder,
        data: CaptionedPhotos,
        config: ConditionalGanConfig,
        runtime: Runtime,
    ) -> None:
        super().__init__()
        self.generator = generator
        self.discriminator = discriminator
        self.average = copy.deepcopy(generator).requires_grad_(False)
        self.embed_texts = embed_texts
        self.data = data
        self.config = config
        self.runtime = runtime
        runtime.move_to_device(self)
        self.optimizers = {
            "generator": torch.optim.Adam(generator.parameters(), betas=self.betas, fused=True),
            "discriminator": torch.optim.Adam(discriminator.parameters(), betas=self.betas, fused=True),
        }

    def compute_discriminator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        """The losses on the real `batch`, its embedded captions `text` and the detached generator output `fake`."""
        raise NotImplementedError

    def compute_generator_losses(self, batch: Batch, text: TextEmbeddings, fake: GeneratorOutput) -> Losses:
        raise NotImplementedError

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> Losses:
        batch = self.data.sample_batch(self.config.batch, rng)
        text, fake = self._run_generator(self.generator, batch.texts)
        detached = GeneratorOutput([image.detach() for image in fake.images], fake.condition.detach())
        with self.runtime.autocast():
            discriminator_losses = self.compute_discriminator_losses(batch, text, detached)
        self.step_optimizer("discriminator", sum_losses(discriminator_losses), self.config.discriminator_learning_rate)

        self.discriminator.requires_grad_(False)
        with self.runtime.autocast():
            generator_losses = self.compute_generator_losses(batch, text, fake)
        self.step_optimizer("generator", sum_losses(generator_losses), self.config.learning_rate)
        self.discriminator.requires_grad_(True)

        # Ramp up the EMA decay, so that the initial weights do not dominate the average of a short run.
        ema_weight = max(1 - _EMA_DECAY, 10 / (10 + examples_seen / self.config.batch))
        with torch.no_grad():
            torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), ema_weight)
        return discriminator_losses | generator_losses

    @torch.no_grad()
    def calibrate_batch_norm(self) -> None:
        """Recompute the batch-norm statistics of the EMA generator."""
        for module in self.average.train().modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.reset_running_stats()
                module.momentum = None
        torch.manual_seed(0)
        for texts in np.random.default_rng(0).choice(self.data.texts, (_CALIBRATION_BATCH_COUNT, self.config.batch)):
            self._run_generator(self.average, texts.tolist())
        self.average.eval()

    def _run_generator(self, network: ConditionalGenerator, texts: list[str]) -> tuple[TextEmbeddings, GeneratorOutput]:
        with self.runtime.autocast():
            with torch.no_grad():
                text = self.embed_texts(texts)
            return text, network(torch.randn(len(texts), network.noise_dim, device=self.runtime.device), text)


def sum_losses(losses: Losses) -> Tensor:
    return torch.stack(list(losses.values())).sum()


@torch.no_grad()
def generate_images(
    generator: ConditionalGenerator, embed_texts: TextEmbedder, runtime: Runtime, texts: Sequence[str], seed: int = 0
) -> Pixels:
    """One image from `generator` on `runtime` per item of `texts`, through `embed_texts`. Image i uses `seed` + i."""
    runtime.move_to_device(generator).eval()
    images = []
    for rows in iterate_batch_slices("generating", len(texts), 32):
        noise = np.stack([_sample_noise(generator, seed + row) for row in range(rows.start, rows.stop)])
        with runtime.autocast():
            output = generator(torch.from_numpy(noise).to(runtime.device), embed_texts(texts[rows]))
        images.append(to_pixels(output.images[-1]))
    return np.concatenate(images)


def _sample_noise(generator: ConditionalGenerator, seed: int) -> np.ndarray:
    """Normal noise from `seed`. If `generator.truncation` is set, it is truncated to (-2, 2) and scaled by that."""
    samples = np.random.default_rng(seed).standard_normal(2 * generator.noise_dim, np.float32)
    if generator.truncation is not None:
        samples = generator.truncation * samples[abs(samples) < 2]
    return samples[: generator.noise_dim]
