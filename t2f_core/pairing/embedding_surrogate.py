"""A network that predicts an image encoder's embedding of a generated face from w, without synthesising the image."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.config import BaseConfig
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.runtime.device import Runtime
from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import Record, Trainer, compute_cosine_lr, run_training_loop

_EPOCHS = 30
_BATCH_SIZE = 1024
_VALIDATION_FRACTION = 0.02


class SurrogateConfig(BaseConfig):
    encoder: str  # the name of the image encoder
    latent_dim: int
    embedding_dim: int
    width: int = 512
    block_count: int = 2


class EmbeddingSurrogate(nn.Module):
    def __init__(self, config: SurrogateConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.latent_mean = nn.Buffer(torch.zeros(config.latent_dim))
        self.latent_std = nn.Buffer(torch.ones(config.latent_dim))
        self.embedding_mean = nn.Buffer(torch.zeros(config.embedding_dim))
        self.embedding_std = nn.Buffer(torch.ones([]))
        self.input_layer = nn.Linear(config.latent_dim, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(config.block_count)
        )
        self.output_layer = nn.Linear(width, config.embedding_dim)

    def forward(self, latents: Tensor) -> Tensor:
        """`latents` [B, W] -> the expected embeddings [B, F]."""
        hidden = self.input_layer((latents - self.latent_mean) / self.latent_std)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.embedding_mean + self.embedding_std * self.output_layer(hidden)

    def save(self, path: Path, half: bool = False) -> None:
        """Write safetensors to `path`, in fp16 if `half`."""
        save_weights(path, "surrogate", self.state_dict(), self.config.model_dump(), half)

    @classmethod
    def load(cls, path: Path) -> EmbeddingSurrogate:
        """The frozen surrogate stored at `path`."""
        tensors, config = load_weights(path, "surrogate")
        with torch.random.fork_rng([]):
            surrogate = cls(SurrogateConfig(**config))
        surrogate.load_state_dict(tensors)
        return surrogate.eval().requires_grad_(False)


class _SurrogateTrainer(Trainer):
    def __init__(
        self, surrogate: EmbeddingSurrogate, latents: Tensor, embeddings: Tensor, config: TrainingConfig
    ) -> None:
        super().__init__()
        self.surrogate = surrogate
        self.latents = latents
        self.embeddings = embeddings
        self.config = config
        self.validation_count = max(1, round(_VALIDATION_FRACTION * len(latents)))
        self.optimizers = {"surrogate": torch.optim.AdamW(self.parameters(), weight_decay=0.1, fused=True)}

    def _compute_loss(self, rows: Tensor | slice) -> Tensor:
        """The unexplained fraction of the embeddings' variance, in `rows`."""
        error = F.mse_loss(self.surrogate(self.latents[rows]), self.embeddings[rows])
        return error / self.surrogate.embedding_std.square()

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = torch.randint(self.validation_count, len(self.latents), [self.config.batch], device=self.latents.device)
        loss = self._compute_loss(rows)
        self.step_optimizer("surrogate", loss, compute_cosine_lr(self.config, examples_seen))
        return {"loss": loss}

    def validate(self) -> Record:
        return {"validation_r2": 1 - self._compute_loss(slice(self.validation_count)).item()}


def fit_embedding_surrogate(
    latents: Tensor, embeddings: Tensor, encoder: str, runtime: Runtime, seed: int
) -> tuple[EmbeddingSurrogate, float]:
    """Regress `embeddings` [N, F] from `encoder` on `latents` [N, W]. Return the network and its validation R²."""
    torch.manual_seed(seed)
    network_config = SurrogateConfig(encoder=encoder, latent_dim=latents.shape[1], embedding_dim=embeddings.shape[1])
    surrogate = EmbeddingSurrogate(network_config)
    surrogate.latent_mean.copy_(latents.mean(dim=0))
    surrogate.latent_std.copy_(latents.std(dim=0).clamp(min=1e-3))
    surrogate.embedding_mean.copy_(embeddings.mean(dim=0))
    surrogate.embedding_std.copy_(embeddings.var(dim=0).mean().sqrt())
    example_count = _EPOCHS * len(latents)
    batch_size = min(_BATCH_SIZE, len(latents) // 4)
    config = TrainingConfig(total_kimg=example_count / 1000, batch=batch_size, learning_rate=0.003)
    device = runtime.device
    trainer = _SurrogateTrainer(surrogate.to(device), latents.to(device), embeddings.to(device), config)
    history = run_training_loop(trainer, config, seed, name="surrogate", log_every=example_count)
    return surrogate.cpu().requires_grad_(False), history[-1]["validation_r2"]
