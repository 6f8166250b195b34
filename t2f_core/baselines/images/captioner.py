"""MirrorGAN's captioner: an LSTM that predicts a caption from the frozen image encoder's global vector."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.baselines.images.batches import PADDING_ID, CaptionedPhotos
from t2f_core.baselines.images.config import CaptionerConfig
from t2f_core.baselines.images.damsm import Damsm
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.runtime.device import Runtime
from t2f_core.training.loop import Trainer, compute_cosine_lr


class Captioner(nn.Module):
    def __init__(self, vocabulary_size: int, image_dim: int, hidden_size: int) -> None:
        super().__init__()
        self.sizes = vocabulary_size, image_dim, hidden_size
        self.image = nn.Sequential(nn.LayerNorm(image_dim), nn.Linear(image_dim, hidden_size))
        self.embed = nn.Embedding(vocabulary_size, hidden_size, PADDING_ID)
        self.lstm = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.out = nn.Linear(hidden_size, vocabulary_size)

    def forward(self, image_vectors: Tensor, ids: Tensor) -> Tensor:
        """The teacher-forced cross-entropy of the captions `ids` [B, T], given `image_vectors` [B, E]."""
        # Add the image at every step: a briefly trained LSTM does not retain it from the first.
        states, _ = self.lstm(self.embed(F.pad(ids[:, :-1], (1, 0))) + self.image(image_vectors)[:, None])
        mask = ids != PADDING_ID
        return F.cross_entropy(self.out(states[mask]).float(), ids[mask])

    def save(self, path: Path) -> None:
        save_weights(path, "captioner", self.state_dict(), self.sizes)

    @classmethod
    def load(cls, path: Path) -> Captioner:
        tensors, sizes = load_weights(path, "captioner")
        captioner = cls(*sizes)
        captioner.load_state_dict(tensors)
        # Keep training mode, which cuDNN requires for an LSTM's backward pass. There is no dropout.
        return captioner.requires_grad_(False)


class CaptionerTrainer(Trainer):
    def __init__(self, damsm: Damsm, data: CaptionedPhotos, config: CaptionerConfig, runtime: Runtime) -> None:
        super().__init__()
        self.encode_images = runtime.move_to_device(damsm).encode_images  # keeps `damsm` out of the submodules
        self.vocabulary = damsm.vocabulary
        self.data = data
        self.config = config
        self.runtime = runtime
        self.captioner = Captioner(len(damsm.vocabulary), damsm.dim, config.hidden).to(runtime.device)
        self.optimizers = {"captioner": torch.optim.Adam(self.parameters(), fused=True)}

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        batch = self.data.sample_batch(self.config.batch, rng)
        with self.runtime.autocast():
            _, image_vectors = self.encode_images(batch.images)
            loss = self.captioner(image_vectors, self.vocabulary(batch.texts).to(self.runtime.device))
        self.step_optimizer("captioner", loss, compute_cosine_lr(self.config, examples_seen), max_grad_norm=1.0)
        return {"caption_loss": loss}
