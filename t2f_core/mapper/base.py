"""The interfaces that a mapper implements: its network, its trainer and its sampler."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from t2f_core.attributes.linear import Probe
from t2f_core.config import BaseConfig
from t2f_core.mapper.config import MapperConfig
from t2f_core.runtime.device import Runtime
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.training.loop import Trainer


class MapperDimensions(BaseConfig):
    sentence: int
    attributes: int
    z: int
    w: int
    points: int = 0  # the number of key point coordinates that the mapper accepts
    from_face: bool = False  # whether it trained on `LatentEdits`, and so starts at the seed's own w instead of noise


class Mapper(nn.Module):
    def __init__(self, config: MapperConfig, dimensions: MapperDimensions) -> None:
        super().__init__()
        self.config = config
        self.dimensions = dimensions
        self.noise_dim = dimensions.z


class MapperTrainer(Trainer):
    probe: Probe | None = None  # attributes from w, to save with the model for its sampler

    def __init__(self, mapper: Mapper, runtime: Runtime, group_size: int = 1) -> None:
        """Move `mapper` to `runtime`. Each process's slice of a batch consists of whole groups of `group_size`."""
        super().__init__()
        self.mapper = mapper.to(runtime.device)
        self.runtime = runtime
        self.distributed = runtime.distributed
        key = f"train_mapper.{mapper.config.kind}.batch"
        self.batch_slice = self.distributed.get_batch_slice(key, mapper.config.batch, group_size)


@dataclass
class Sampler:
    mapper: Mapper
    generator: Generator
    probe: Probe | None = None
    attributes: Sequence[str] = ()  # the names of the attribute scores' columns

    @property
    def default_guidance(self) -> float | None:
        """The guidance that `guidance=None` selects, or None if the mapper has no guidance."""
        return None

    def sample_latents(
        self, sentences: Tensor, scores: Tensor, noise: Tensor, guidance: float | None, points: Tensor | None = None
    ) -> Tensor:
        """`sentences` [B, S], attribute `scores` [B, K] and standard normal `noise` [B, noise_dim] -> w [B, W].

        `guidance` may be ignored. Key `points` [B, P] are passed only if the mapper's `dimensions.points` is nonzero.
        """
        raise NotImplementedError
