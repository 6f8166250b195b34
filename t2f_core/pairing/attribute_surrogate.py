"""An MLP that predicts the attribute scorer's logits from w, without synthesising the image."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.training.config import TrainingConfig
from t2f_core.training.loop import compute_cosine_lr

_WIDTH = 256
_EPOCHS = 20
_MAX_STEPS = 3000
_MAX_LOGIT = 14.0  # larger logits are saturated, so fitting them would waste capacity
_LOGIT_SCALE = 6.0


def fit_attribute_surrogate(latents: Tensor, logits: Tensor) -> Callable[[Tensor], Tensor]:
    """Regress `logits` [N, K] on `latents` [N, W]. A linear model would favour extreme latents, with artefacts."""
    mean = latents.mean(dim=0)
    deviation = latents.std(dim=0).clamp(min=1e-6)
    x = (latents - mean) / deviation
    y = logits.clamp(-_MAX_LOGIT, _MAX_LOGIT) / _LOGIT_SCALE
    hidden_layers = (nn.Linear(x.shape[1], _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU())
    network = nn.Sequential(*hidden_layers, nn.Linear(_WIDTH, y.shape[1])).to(x.device)
    batch_size = max(128, _EPOCHS * len(x) // _MAX_STEPS)
    config = TrainingConfig(total_kimg=_EPOCHS * len(x) / 1000, batch=batch_size, learning_rate=0.005)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    for examples_seen in range(0, _EPOCHS * len(x), batch_size):
        rows = torch.randint(len(x), [batch_size], device=x.device)
        optimizer.zero_grad()
        F.mse_loss(network(x[rows]), y[rows]).backward()
        optimizer.param_groups[0]["lr"] = compute_cosine_lr(config, examples_seen)
        optimizer.step()
    network.requires_grad_(False)
    return lambda w: _LOGIT_SCALE * network((w - mean) / deviation)
