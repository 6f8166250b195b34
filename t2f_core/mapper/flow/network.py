"""The flow mapper's velocity network: conditional flow matching in W (Lipman et al., 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.mapper.base import Mapper, MapperDimensions
from t2f_core.mapper.flow.config import FlowConfig

_TIME_FREQUENCIES = 16


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.condition, self.inner, self.outer = (nn.Linear(width, width) for _ in range(3))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        return x + self.outer(F.silu(self.inner(F.layer_norm(x, x.shape[1:])) + self.condition(condition)))


class PointEmbedding(nn.Module):
    """Embeds key points [B, P], as fractions of the edge length or NaN if absent. Its initial output is zero."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(count))
        self.deviation = nn.Buffer(torch.ones(count))
        self.weight = nn.Parameter(torch.zeros(width, count + 1))

    def forward(self, points: Tensor) -> Tensor:
        standardised = ((points - self.mean) / self.deviation).clamp(-4, 4)
        return F.linear(torch.cat([standardised.nan_to_num(), ~points[:, :1].isnan()], dim=1), self.weight)


class FlowMapper(Mapper):
    config: FlowConfig

    def __init__(self, config: FlowConfig, dimensions: MapperDimensions) -> None:
        super().__init__(config, dimensions)
        self.noise_dim = dimensions.z if dimensions.from_face else dimensions.w
        self.mean = nn.Buffer(torch.zeros(dimensions.w))
        self.deviation = nn.Buffer(torch.ones(dimensions.w))
        self.embed = nn.Linear(dimensions.sentence + 2 * dimensions.attributes + 2 * _TIME_FREQUENCIES, config.width)
        self.entry = nn.Linear(dimensions.w, config.width)
        self.blocks = nn.ModuleList(ResidualBlock(config.width) for _ in range(config.blocks))
        self.exit = nn.Linear(config.width, 2 * dimensions.w)
        nn.init.zeros_(self.exit.weight)
        self.points = PointEmbedding(dimensions.points, config.width) if dimensions.points else None

    def copy_with_key_points(self, points: Tensor, config: FlowConfig) -> FlowMapper:
        """A copy with `config` and a key point embedding, standardised by the statistics of `points` [N, P]."""
        mapper = FlowMapper(config, self.dimensions.model_copy(update={"points": points.shape[1]}))
        mapper.load_state_dict(self.state_dict(), strict=False)
        assert mapper.points
        mapper.points.mean.copy_(points.mean(dim=0))
        mapper.points.deviation.copy_(points.std(dim=0).clamp(min=1e-4))
        return mapper

    def standardise(self, w: Tensor) -> Tensor:
        """`w` [B, W] in standard deviations from the mean of the training latents."""
        return (w - self.mean) / self.deviation

    def build_condition(self, sentences: Tensor, scores: Tensor) -> Tensor:
        """The conditioning vectors for `sentences` and attribute `scores`. All zeros is the unconditional input."""
        return torch.cat([sentences, 3 * scores.relu(), 3 * (-scores).relu()], dim=1)

    def forward(self, x: Tensor, time: Tensor, condition: Tensor, points: Tensor | None = None) -> Tensor:
        """The velocity [B, W] at standardised `x` and `time` [B, 1] in [0, 1], given `condition` and key `points`."""
        angles = time * torch.logspace(0, 1.5, _TIME_FREQUENCIES, device=x.device)
        embedded = self.embed(torch.cat([condition, angles.sin(), angles.cos()], dim=1))
        embedded = F.silu(embedded + self.points(points) if self.points and points is not None else embedded)
        hidden = self.entry(x)
        for block in self.blocks:
            hidden = block(hidden, embedded)
        # The gain on x propagates every dimension of the noise, even if W is wider than the network.
        shift, gain = self.exit(hidden).float().chunk(2, dim=1)
        return shift + gain * x
