"""DAMSM (Xu et al., 2018): the text and image encoders that every GAN of Table 2 shares, trained once and frozen.

One small CNN with 8 x 8 regions replaces the original systems' Inception-v3, ResNet-152 and VGG-16.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.images.adversarial import Losses, sum_losses
from t2f_core.baselines.images.batches import PADDING_ID, CaptionedPhotos, TextEmbeddings, Vocabulary
from t2f_core.baselines.images.config import DamsmConfig, expand_channels
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.runtime.device import Runtime
from t2f_core.text.bilstm import BiLstm
from t2f_core.training.loop import Trainer, compute_cosine_lr

GAMMA_1, GAMMA_2, GAMMA_3 = 4.0, 5.0, 10.0
_DISTILLATION_WEIGHT = 30.0


def _build_conv_block(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, 2 + stride, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class Damsm(nn.Module):
    def __init__(self, config: DamsmConfig, vocabulary: Vocabulary, resolution: int) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = vocabulary
        self.resolution = resolution
        self.dim = 2 * config.hidden
        embedding = nn.Embedding(len(vocabulary), config.embedding, PADDING_ID)
        nn.init.uniform_(embedding.weight, -0.1, 0.1)
        self.embed = nn.Sequential(embedding, nn.Dropout(config.dropout))
        self.bilstm = BiLstm(config.embedding, config.hidden, layers=1, dropout=0)
        channels = [3, *reversed(expand_channels(config.channels, resolution // 2, smallest_px=8))]
        self.convs = nn.Sequential(*(_build_conv_block(a, b, 2) for a, b in pairwise(channels)))
        self.mix = _build_conv_block(channels[-1], channels[-1], 1)
        # Batch-normalise the outputs: without pretraining, they otherwise collapse to one vector within a few steps.
        self.regions = nn.Sequential(nn.Conv2d(channels[-1], self.dim, 1), nn.BatchNorm2d(self.dim, affine=False))
        global_layers = nn.AvgPool2d(2), nn.Flatten(), nn.Linear(16 * channels[-1], self.dim)
        self.whole = nn.Sequential(*global_layers, nn.BatchNorm1d(self.dim, affine=False))
        self.sentence = nn.BatchNorm1d(self.dim, affine=False)

    def encode_texts(self, texts: Sequence[str]) -> TextEmbeddings:
        ids = self.vocabulary(texts).to(next(self.parameters()).device)
        words, sentence = self.bilstm.compute_states(self.embed(ids), (ids != PADDING_ID).sum(dim=1))
        return TextEmbeddings(self.sentence(sentence.float()), words.float(), ids)

    def encode_images(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """`images` [B, 3, H, W] -> region features [B, 64, E] and global vectors [B, E]."""
        x = self.mix(self.convs(images))
        return self.regions(x).flatten(2).mT, self.whole(x).float()

    def extract_perceptual_features(self, images: Tensor) -> Tensor:
        """The second layer's features of `images`, for ControlGAN's perceptual loss."""
        return self.convs[:2](images).float()

    def save(self, path: Path) -> None:
        metadata = self.config.model_dump(), self.vocabulary.tokens, self.resolution
        save_weights(path, "DAMSM", self.state_dict(), metadata)

    @classmethod
    def load(cls, path: Path) -> Damsm:
        tensors, (config, tokens, resolution) = load_weights(path, "DAMSM")
        damsm = cls(DamsmConfig(**config), Vocabulary(tokens, config["max_tokens"]), resolution)
        damsm.load_state_dict(tensors)
        return damsm.eval().requires_grad_(False)


def compute_word_scores(regions: Tensor, text: TextEmbeddings) -> Tensor:
    """[images, captions]: the log-sum-exp, over the words of `text`, of their cosine with their attended `regions`."""
    # Concatenate the unpadded words. A sum over one caption is then a product with `membership` [words, captions].
    words = text.words[text.mask]
    membership = F.one_hot(text.mask.nonzero()[:, 0], len(text.ids)).float()
    products = (regions @ words.T.to(regions.dtype)).float()  # [images, regions, words]
    with torch.autocast(regions.device.type, enabled=False):
        weights = products.clamp(-40, 40).exp()
        word_softmax = weights / (weights @ membership @ membership.T)
        attention = (GAMMA_1 * word_softmax).softmax(dim=1)
        # A context vector is a weighted sum of regions, so its norm follows from the regions' Gram matrix.
        gram = regions.float() @ regions.float().mT
        norms = ((gram @ attention) * attention).sum(dim=1).clamp(min=1e-12).sqrt() * words.norm(dim=1)
        cosines = (attention * products).sum(dim=1) / norms.clamp(min=1e-8)
        return ((GAMMA_2 * cosines).exp() @ membership).log()


def compute_damsm_losses(regions: Tensor, image_vectors: Tensor, text: TextEmbeddings, excluded: Tensor) -> Losses:
    """Symmetric contrastive losses of `text` with `regions` and `image_vectors`, ignoring `excluded` [B, B] pairs."""
    sentence_scores = F.cosine_similarity(image_vectors[:, None], text.sentence[None], dim=2)
    targets = torch.arange(len(regions), device=regions.device)
    losses = {}
    for name, scores in (("word_loss", compute_word_scores(regions, text)), ("sentence_loss", sentence_scores)):
        logits = (GAMMA_3 * scores).masked_fill(excluded, -torch.inf)
        losses[name] = F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)
    return losses


class DamsmTrainer(Trainer):
    def __init__(self, damsm: Damsm, data: CaptionedPhotos, targets: Tensor, runtime: Runtime) -> None:
        """Train `damsm` on `data` and `runtime`. Distilling a network's `targets` [photos, F] replaces pretraining."""
        super().__init__()
        self.damsm = damsm
        self.data = data
        self.runtime = runtime
        training_targets = targets[data.photo_indices.tolist()]
        self.targets = (targets - training_targets.mean(dim=0)) / training_targets.std(dim=0).mean()
        self.imitate = nn.Linear(damsm.dim, targets.shape[1])
        runtime.move_to_device(self)
        self.optimizers = {"damsm": torch.optim.Adam(self.parameters(), betas=(0.5, 0.999), fused=True)}

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> Losses:
        config = self.damsm.config
        batch = self.data.sample_batch(config.batch, rng)
        with self.runtime.autocast():
            regions, image_vectors = self.damsm.encode_images(batch.images)
            text = self.damsm.encode_texts(batch.texts)
            losses = compute_damsm_losses(regions, image_vectors, text, batch.false_negative_mask)
        targets = self.targets[batch.photo_indices].to(image_vectors.device)
        losses["imitation_loss"] = _DISTILLATION_WEIGHT * F.mse_loss(self.imitate(image_vectors), targets)
        self.step_optimizer("damsm", sum_losses(losses), compute_cosine_lr(config, examples_seen), max_grad_norm=0.25)
        return losses
