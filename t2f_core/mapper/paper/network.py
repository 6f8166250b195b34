"""The paper's mapper: [sentence vector; noise] -> z, trained by Eq. 1 to 7 through the frozen generator."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2f_core.mapper.base import Mapper, MapperDimensions
from t2f_core.mapper.paper.config import PaperConfig


class PaperMapper(Mapper):
    config: PaperConfig

    def __init__(self, config: PaperConfig, dimensions: MapperDimensions) -> None:
        super().__init__(config, dimensions)
        self.network = nn.Sequential(
            nn.Linear(dimensions.sentence + dimensions.z, config.width),
            nn.LeakyReLU(0.2),
            nn.Linear(config.width, config.width),
            nn.LeakyReLU(0.2),
            nn.Linear(config.width, dimensions.z),
        )

    def forward(self, sentences: Tensor, noise: Tensor) -> Tensor:
        """`sentences` [B, S] and `noise` [B, Z] -> the generator's z [B, Z]."""
        offset = self.network(torch.cat([F.layer_norm(sentences, sentences.shape[1:]), noise], dim=1))
        # With this skip connection, an untrained mapper approximates the generator's own prior.
        return offset + noise
