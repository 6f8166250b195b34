"""Adversarial training of the paper's mapper on photos, through the frozen generator."""

import numpy as np
import torch
from torch import Tensor

from t2f_core.data.photos import PhotoDataset
from t2f_core.data.transforms import Augmenter
from t2f_core.mapper.base import MapperTrainer
from t2f_core.mapper.paper.losses import compute_paper_loss
from t2f_core.mapper.paper.network import PaperMapper
from t2f_core.pixels import resize_batch, to_float
from t2f_core.runtime.device import Runtime
from t2f_core.stylegan.networks.discriminator import MINIBATCH_GROUP_SIZE, Discriminator
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.training.losses import compute_discriminator_loss
from t2f_core.training.loop import compute_cosine_lr


class PaperTrainer(MapperTrainer):
    mapper: PaperMapper

    def __init__(
        self, mapper: PaperMapper, generator: Generator, sentences: Tensor, photos: PhotoDataset, runtime: Runtime
    ) -> None:
        """Row i of `sentences` [C, S] describes row i of `photos`."""
        super().__init__(mapper, runtime, MINIBATCH_GROUP_SIZE)
        self.sentences = sentences
        self.photos = photos
        self.frozen = (generator.to(runtime.device),)  # in a tuple, it stays in eval mode and out of checkpoints
        self.sentence_mean = sentences.mean(dim=0)
        self.sentence_std = sentences.std(dim=0).clamp(min=1e-4)
        self.discriminator = Discriminator(photos.resolution, mapper.config.discriminator_channels, sentences.shape[1])
        self.augmenter = Augmenter(jitter=False)
        self.to(runtime.device)
        self.mapper_ddp = self.distributed.wrap_ddp(mapper)
        self.discriminator_ddp = self.distributed.wrap_ddp(self.discriminator)
        self.optimizers = {
            name: torch.optim.Adam(network.parameters(), betas=(0.5, 0.99), fused=True)
            for name, network in (("mapper", self.mapper), ("discriminator", self.discriminator))
        }

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        config = self.mapper.config
        device = self.runtime.device
        dtype = self.runtime.dtype
        (generator,) = self.frozen
        learning_rate = compute_cosine_lr(config, examples_seen)
        rows = rng.integers(len(self.photos), size=config.batch)
        real = to_float(self.augmenter(self.photos[rows], rng)[self.batch_slice], device)
        # [2, B, S]: matched and mismatched captions. Rolling before slicing makes them independent of process count.
        sentences = self.sentences[torch.from_numpy(np.stack([rows, np.roll(rows, 1)]))[:, self.batch_slice]]
        conditions = ((sentences - self.sentence_mean) / self.sentence_std).to(device)
        noise = torch.randn(config.batch, self.mapper.noise_dim, device=device)[self.batch_slice]
        w = generator.mapping(self.mapper_ddp(sentences[0].to(device), noise))
        fake = resize_batch(generator.synthesis(w, dtype), self.photos.resolution)

        # A photo with a mismatched caption counts as fake, which forces the discriminator to use the text.
        matched_logits, mismatched_logits = self.discriminator_ddp(real, conditions, dtype)
        fake_logits = self.discriminator_ddp(fake.detach(), conditions[0], dtype)
        loss_d = compute_discriminator_loss(matched_logits, torch.cat([mismatched_logits, fake_logits]))
        # Equalised weights move about ten times less per unit of learning rate than the mapper's plain ones.
        self.step_optimizer("discriminator", loss_d, 10 * learning_rate)

        self.discriminator.requires_grad_(False)
        terms = compute_paper_loss(real, fake, self.discriminator(fake, conditions[0], dtype), config)
        self.step_optimizer("mapper", terms["loss"], learning_rate)
        self.discriminator.requires_grad_(True)
        return terms | {"loss_d": loss_d}
