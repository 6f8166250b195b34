"""Preserving a seed's identity under the flow mapper, which reduces variance and shifts correlated attributes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.pairing.latent_optimizer import concat_with_negation
from t2f_core.stylegan.networks.generator import Generator

_SAMPLE_COUNT = 8192
_RIDGE = 1e-3  # in squared logits: attributes may be constant or collinear
_IMPLICATION_THRESHOLD = 0.965  # a conditional probability: baldness implies the sex, and blond hair does not


class IdentityPreserver:
    def __init__(self, generator: Generator, probe: Probe, attributes: Sequence[str]) -> None:
        """Estimate the statistics of `probe` on the latents of `generator`. `attributes` names the score columns."""
        self.attributes = attributes
        device = generator.mapping.w_avg.device
        z = np.random.default_rng(0).standard_normal((_SAMPLE_COUNT, generator.config.z_dim), np.float32)
        latents = generator.mapping(torch.from_numpy(z).to(device)).cpu()
        offsets = (latents - latents.mean(dim=0)).double()
        logits = offsets @ probe.weight.double()
        ridge = _RIDGE * _SAMPLE_COUNT * torch.eye(logits.shape[1])
        self.mean = latents.mean(dim=0).to(device)
        self.directions = torch.linalg.solve(logits.T @ logits + ridge, logits.T @ offsets).float().to(device)
        # Maps the probe's columns to the K columns of `attributes`.
        column_map = torch.tensor([[float(name == other) for other in attributes] for name in probe.attributes])
        # [2K, K]: whether one attribute value almost determines another attribute.
        has_value = (concat_with_negation(probe(latents) @ column_map) > 0).float()
        implies = (has_value.T @ has_value + 1) / (has_value.sum(dim=0)[:, None] + 2) > _IMPLICATION_THRESHOLD
        self.determines = implies.unflatten(1, (2, len(attributes))).any(dim=1).float().to(device)
        self.column_map = column_map.to(device)
        self.probe = Probe(probe.weight.to(device), probe.bias.to(device), probe.attributes)

    def compute_identity_residual(self, w: Tensor) -> Tensor:
        """The residual of regressing `w` [B, W] on the probe's logits. Adding it to a latent keeps those logits."""
        offsets = w - self.mean
        return offsets - offsets @ self.probe.weight @ self.directions

    def fill_unspecified_attributes(self, scores: Tensor, w: Tensor, kept_attributes: Sequence[str]) -> Tensor:
        """`scores` [B, K], with the values of `w` for those `kept_attributes` that are neither stated nor implied.

        For example, a beard implies the sex, and a hat does not.
        """
        source_values = (self.probe(w) @ self.column_map).sign()
        is_stated = concat_with_negation(scores) > 0.5
        is_unspecified = (scores.abs() <= 0.5) & (is_stated.float() @ self.determines == 0) & (source_values != 0)
        is_kept = is_unspecified.new_tensor([name in kept_attributes for name in self.attributes])
        return torch.where(is_unspecified & is_kept, source_values, scores)
