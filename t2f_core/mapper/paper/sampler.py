"""Sampling from the paper's mapper, which uses the sentence vector alone and has no guidance."""

from torch import Tensor

from t2f_core.mapper.base import Sampler


class PaperSampler(Sampler):
    def sample_latents(
        self, sentences: Tensor, scores: Tensor, noise: Tensor, guidance: float | None, points: Tensor | None = None
    ) -> Tensor:
        return self.generator.mapping(self.mapper(sentences, noise))
