"""Sampling from the flow mapper: ODE integration with classifier-free guidance."""

from functools import cached_property

import torch
from torch import Tensor

from t2f_core.mapper.base import Sampler
from t2f_core.mapper.flow.identity import IdentityPreserver
from t2f_core.mapper.flow.network import FlowMapper

_BOUND = 8.0  # in standard deviations. Outside the training data the velocity grows as x squared, and would diverge


class FlowSampler(Sampler):
    mapper: FlowMapper

    @property
    def default_guidance(self) -> float:
        return self.mapper.config.guidance

    @cached_property
    def _identity(self) -> IdentityPreserver | None:
        if self.probe is None or not self.mapper.dimensions.from_face:
            return None
        return IdentityPreserver(self.generator, self.probe, self.attributes)

    def sample_latents(
        self, sentences: Tensor, scores: Tensor, noise: Tensor, guidance: float | None, points: Tensor | None = None
    ) -> Tensor:
        """The config's `spread` and `kept_attributes` apply only with a probe, and without `points`."""
        config = self.mapper.config
        guidance = config.guidance if guidance is None else guidance
        if not self.mapper.dimensions.from_face:
            return self._integrate_flow(noise, sentences, scores, guidance, points)
        source = self.generator.mapping(noise)
        start = self.mapper.standardise(source)
        if points is not None or self._identity is None:
            return self._integrate_flow(start, sentences, scores, guidance, points)
        scores = self._identity.fill_unspecified_attributes(scores, source, config.kept_attributes)
        w = self._integrate_flow(start, sentences, scores, guidance, None)
        return w + config.spread * self._identity.compute_identity_residual(source)

    def _integrate_flow(
        self, x: Tensor, sentences: Tensor, scores: Tensor, guidance: float, points: Tensor | None
    ) -> Tensor:
        """Standardised `x` at time 0 -> w at time 1. `guidance` scales the text alone: both branches get `points`."""
        config = self.mapper.config
        points = None if points is None else points.repeat(2, 1)
        uses_sentences = config.sentence_dropout < 1 or not scores.shape[1]
        condition = self.mapper.build_condition(sentences * uses_sentences, scores)
        conditions = torch.cat([condition, torch.zeros_like(condition)])

        def compute_velocity(x: Tensor, time: float) -> Tensor:
            times = x.new_full((len(conditions), 1), time)
            v_cond, v_uncond = self.mapper(x.repeat(2, 1), times, conditions, points).chunk(2)
            if guidance <= 1 or config.guidance_cap is None:
                return torch.lerp(v_uncond, v_cond, guidance)
            # A rare attribute lies far from the mean latent, so uncapped guidance would overshoot into artefacts.
            delta = v_cond - v_uncond
            scale = (config.guidance_cap * delta.square().mean(dim=1, keepdim=True).rsqrt()).clamp(max=1)
            return v_cond + (guidance - 1) * delta * scale

        # The midpoint rule: Euler steps would reduce the samples' variance.
        for step in range(config.steps):
            midpoint = (x + compute_velocity(x, step / config.steps) / (2 * config.steps)).clamp(-_BOUND, _BOUND)
            x = (x + compute_velocity(midpoint, (step + 0.5) / config.steps) / config.steps).clamp(-_BOUND, _BOUND)
        return x * self.mapper.deviation + self.mapper.mean
