"""The flow-matching loss, on pairs of captions and latents."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.mapper.base import MapperTrainer
from t2f_core.mapper.flow.network import FlowMapper
from t2f_core.pairing.pairs import LatentEdits, LatentPairs
from t2f_core.runtime.device import Runtime
from t2f_core.training.loop import compute_cosine_lr


class FlowTrainer(MapperTrainer):
    mapper: FlowMapper

    def __init__(
        self, mapper: FlowMapper, sentences: Tensor, scores: Tensor, pairs: LatentPairs, runtime: Runtime
    ) -> None:
        """`sentences` [C, S] and attribute `scores` [C, K] have a row for each caption of `pairs`."""
        super().__init__(mapper, runtime)
        mapper.mean.copy_(pairs.latents.mean(dim=0))
        mapper.deviation.copy_(pairs.latents.std(dim=0).clamp(min=1e-4))
        self.sentences = sentences
        self.scores = scores
        self.pairs = pairs
        self.probe = pairs.probe
        self.mapper_ddp = self.distributed.wrap_ddp(mapper)
        self.optimizers = {"flow": torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)}

    def train_step(self, examples_seen: int, rng: np.random.Generator) -> dict[str, Tensor]:
        config = self.mapper.config
        device = self.runtime.device
        pairs = self.pairs
        rows = torch.randint(len(pairs.matches), [config.batch])
        latent_rows = pairs.matches[rows, torch.randint(pairs.matches.shape[1], [config.batch])]
        target = self.mapper.standardise(pairs.latents[latent_rows].to(device))
        points = None
        if pairs.key_points is not None:
            drop_points = torch.rand(config.batch, 1) < config.condition_dropout
            points = pairs.key_points[latent_rows].masked_fill(drop_points, torch.nan)[self.batch_slice].to(device)
        keep_text = torch.rand(config.batch, 1) >= config.condition_dropout
        # Dropping the sentence vector makes the mapper rely on the attribute scores, if there are any.
        keep_sentence = torch.rand(config.batch, 1) >= config.sentence_dropout * bool(self.scores.shape[1])
        time = torch.rand(config.batch, 1)
        condition = self.mapper.build_condition(self.sentences[rows] * keep_sentence, self.scores[rows]) * keep_text
        if not isinstance(pairs, LatentEdits):
            start = torch.randn_like(target)
        elif points is None:
            start = self.mapper.standardise(pairs.source_latents[latent_rows].to(device))
            target = torch.where(keep_text.to(device), target, start)
        else:
            # Pair each target with a random source latent: its own source already has the target's key points.
            source_rows = torch.randint(len(pairs.source_latents), [config.batch])
            start = self.mapper.standardise(pairs.source_latents[source_rows].to(device))
        start, target, time, condition = (x[self.batch_slice].to(device) for x in (start, target, time, condition))
        with self.runtime.autocast():
            velocity = self.mapper_ddp(torch.lerp(start, target, time), time, condition, points)
        loss = F.mse_loss(velocity, target - start)
        self.step_optimizer("flow", loss, compute_cosine_lr(config, examples_seen), max_grad_norm=1.0)
        return {"loss": loss}
