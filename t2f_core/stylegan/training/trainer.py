"""One step of StyleGAN training."""

import copy
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._triton import has_triton

from t2f_core.data.photos import PhotoDataset
from t2f_core.errors import InputError
from t2f_core.pixels import random_hflip, to_float
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.distributed import DistributedContext
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_core.stylegan.config import GanConfig
from t2f_core.stylegan.networks.discriminator import MINIBATCH_GROUP_SIZE, Discriminator
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.networks.layers import Noise
from t2f_core.stylegan.training.augment import AdaptiveAugment
from t2f_core.stylegan.training.feature_loss import STEPS_PER_MAP, FeatureLoss
from t2f_core.stylegan.training.losses import compute_discriminator_loss, compute_generator_loss, compute_r1_penalty
from t2f_core.stylegan.training.snapshot import DiscriminatorSnapshot, SnapshotConfig
from t2f_core.training.cuda_graphs import CudaGraphRunner
from t2f_core.training.loop import Trainer
from t2f_core.training.sampling import TargetShareSampler

MAX_REFERENCE_PHOTOS = 10_000  # for the feature loss's statistics
_COMPILED_FROM_KIMG = 1000
_NEW_DISCRIMINATOR_WARM_UP_KIMG = 200


class StepVariant(NamedTuple):
    """The loss terms of a step. Each combination is captured as its own CUDA graph."""

    use_r1: bool
    use_features: bool


class DistributedNoise(Noise):
    """Replaces a noise layer. Each process samples the global batch's noise and takes its own rows."""

    def __init__(self, layer: Noise, distributed: DistributedContext) -> None:
        super().__init__(0, 0)  # empty, so that it consumes no random numbers
        self.strength = layer.strength
        self.map = layer.map
        self.distributed = distributed

    def sample_noise(self, x: Tensor) -> Tensor:
        noise = x.new_empty(len(x) * self.distributed.world_size, 1, *x.shape[2:]).normal_()
        return noise[self.distributed.get_local_slice(len(x))]


class GanTrainer(Trainer):
    """No schedule depends on `total_kimg`, so a longer run passes through every state of a shorter one."""

    def __init__(
        self,
        generator: Generator,
        photos: PhotoDataset,
        sampler: TargetShareSampler,
        config: GanConfig,
        runtime: Runtime,
        feature_extractor: FeatureExtractor | None = None,
        pretrained: bool = False,
        snapshot: DiscriminatorSnapshot | None = None,
    ) -> None:
        """Train `generator` on `photos`, whose row indices `sampler` gives for each batch.

        With a `feature_extractor`, the generator also minimises the Fréchet distance to the photos in its features.
        `pretrained` means that `generator` is already trained, and `snapshot` holds the discriminator that trained it.
        """
        super().__init__()
        self.photos = photos
        self.config = config
        self.runtime = runtime
        self.distributed = runtime.distributed
        key = "generator.training.batch"
        self.batch_slice = self.distributed.get_batch_slice(key, config.batch, MINIBATCH_GROUP_SIZE)
        self.sampler = sampler
        self.generator = generator.requires_grad_(True)
        self.average = copy.deepcopy(generator).requires_grad_(False)
        if self.distributed.world_size > 1:
            for layer in generator.synthesis.layers:
                if isinstance(layer.noise, Noise):
                    layer.noise = DistributedNoise(layer.noise, self.distributed)
        channels = snapshot.config.channels if snapshot else config.discriminator_channels
        residual = snapshot.config.residual if snapshot else config.discriminator_residual
        self.discriminator = Discriminator(generator.config.resolution, channels, residual=residual)
        self.augment = AdaptiveAugment(config.augment_target, self.distributed)
        self.schedule_offset = 0
        self.pretrained = pretrained
        discriminator_trained = snapshot is not None and self._restore_discriminator(snapshot)
        # An untrained discriminator's gradients are uninformative, and would degrade a pretrained generator.
        default_warm_up = _NEW_DISCRIMINATOR_WARM_UP_KIMG if pretrained and not discriminator_trained else 0
        self.warm_up_kimg = config.warm_up_kimg or default_warm_up
        self.features: FeatureLoss | None = None
        if feature_extractor:
            real_features = self._extract_reference_features(feature_extractor)
            self.features = FeatureLoss(feature_extractor.network, real_features, self.distributed)
        self.to(runtime.device)
        self.generator_ddp = self.distributed.wrap_ddp(self.generator)
        self.discriminator_ddp = self.distributed.wrap_ddp(self.discriminator)
        self.graph_runner = CudaGraphRunner(self._update_networks, runtime)
        self.is_compiled = False
        if self.graph_runner.stream and config.total_kimg >= _COMPILED_FROM_KIMG and has_triton():
            self.compile_networks()
        self.optimizers = {
            name: torch.optim.Adam(network.parameters(), config.learning_rate, betas=(0.0, 0.99), fused=True)
            for name, network in (("generator", self.generator), ("discriminator", self.discriminator))
        }

    def compile_networks(self, backend: str = "inductor") -> None:
        """Compile the networks with `backend`, which takes about a minute."""
        self.is_compiled = True
        for network in (self.generator, self.discriminator, self.augment):
            network.compile(dynamic=False, backend=backend)

    def _restore_discriminator(self, snapshot: DiscriminatorSnapshot) -> bool:
        """Load `snapshot`, if it has this resolution or half of it. Returns whether all layers are trained."""
        discriminator = self.discriminator
        resolution = discriminator.resolution
        if snapshot.config.resolution not in (None, resolution, resolution // 2):
            return False
        self.augment.rate.fill_(snapshot.config.augment_rate)
        try:
            if snapshot.weights.keys() == discriminator.state_dict().keys():
                discriminator.load_state_dict(snapshot.weights)
                self.schedule_offset = snapshot.config.examples_seen
                return True
            smaller = Discriminator(resolution // 2, discriminator.channels, residual=discriminator.residual)
            smaller.load_state_dict(snapshot.weights)
        except RuntimeError as error:
            expected = f"the channels {list(discriminator.channels)} at {resolution} px or at half of that"
            raise InputError(f"generator.discriminator: does not have {expected}") from error
        discriminator.copy_weights_from(smaller)
        return not discriminator.residual

    def get_snapshot(self, examples_seen: int) -> DiscriminatorSnapshot:
        """The discriminator after this run's `examples_seen`."""
        config = SnapshotConfig(
            resolution=self.discriminator.resolution,
            channels=self.discriminator.channels,
            residual=self.discriminator.residual,
            augment_rate=self.augment.rate.item(),
            examples_seen=self.schedule_offset + examples_seen,
        )
        return DiscriminatorSnapshot(self.discriminator.state_dict(), config)

    def _extract_reference_features(self, extractor: FeatureExtractor) -> Tensor:
        """The features of photos that are sampled and flipped like the discriminator's real batches."""
        rng = np.random.default_rng(0)
        rows = self.sampler(min(2 * len(self.photos), MAX_REFERENCE_PHOTOS), rng)
        features = []
        for batch in iterate_batch_slices("photos' features", len(rows), extractor.batch_size):
            images = to_float(self.photos[rows[batch]], self.runtime.device)
            images = random_hflip(images, images.new_tensor(rng.random(len(images))))
            features.append(extractor.extract_features(images))
        return torch.cat(features)

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        config = self.config
        step_index = examples_seen // config.batch
        position = self.schedule_offset + examples_seen
        learning_rate = config.learning_rate / math.sqrt(max(1, position / (config.decay_from_kimg * 1000)))
        warm_up_factor = min(1, examples_seen / (self.warm_up_kimg * 1000)) ** 2 if self.warm_up_kimg else 1
        # A short half-life at the start removes random initial weights from the average; pretrained ones stay.
        max_half_life = math.inf if self.pretrained else 0.05 * examples_seen + 1
        half_life = min(config.average_half_life_kimg * 1000, max_half_life)
        learning_rates = torch.tensor([learning_rate, learning_rate * warm_up_factor])
        pixels = torch.from_numpy(self.photos[self.sampler(config.batch, rng)[self.batch_slice]])
        use_features = self.features is not None and position >= config.feature_from_kimg * 1000
        variant = StepVariant(use_r1=step_index % config.r1_interval == 0, use_features=use_features)
        terms = self.graph_runner(variant, pixels, learning_rates)
        if self.features and use_features and step_index % STEPS_PER_MAP == 0:
            self.features.update_map()
        ema_weight = 1 - 0.5 ** (config.batch / half_life)
        with torch.no_grad():
            torch._foreach_lerp_(list(self.average.parameters()), list(self.generator.parameters()), ema_weight)
        return terms

    def _update_networks(self, variant: StepVariant, pixels: Tensor, learning_rates: Tensor) -> dict[str, Tensor]:
        """The discriminator's update and then the generator's, at `learning_rates` [2]."""
        config = self.config
        device, dtype = self.runtime.device, self.runtime.dtype
        real = random_hflip(to_float(pixels, device), torch.rand(config.batch, device=device)[self.batch_slice])
        z = torch.randn(config.batch, self.generator.config.z_dim, device=device)[self.batch_slice]
        # One generator pass serves both updates.
        generated = self.generator_ddp(z, dtype)
        fake = self.augment(generated)

        real = self.augment(real).requires_grad_(variant.use_r1)
        # R1 needs a second derivative, which compiled graphs do not support.
        discriminate = self.discriminator.forward if variant.use_r1 and self.is_compiled else self.discriminator_ddp
        real_logits = discriminate(real, dtype=dtype)
        terms = {"loss_d": compute_discriminator_loss(real_logits, self.discriminator_ddp(fake.detach(), dtype=dtype))}
        loss = terms["loss_d"]
        if variant.use_r1:
            terms["r1"] = compute_r1_penalty(real_logits, real)
            loss = loss + terms["r1"] * config.r1_weight * config.r1_interval
        self.step_optimizer("discriminator", loss, learning_rates[0])

        self.discriminator.requires_grad_(False)
        loss = terms["loss_g"] = compute_generator_loss(self.discriminator(fake, dtype=dtype))
        if self.features and variant.use_features:
            terms["loss_features"] = self.features(generated)
            loss = loss + config.feature_weight * terms["loss_features"]
        self.step_optimizer("generator", loss, learning_rates[1])
        self.discriminator.requires_grad_(True)

        self.augment.update_rate(real_logits)
        return terms | {"real_sign": real_logits.sign().mean(), "augment_rate": self.augment.rate}
