"""The mappers, by the name that `params.yaml`, stage names and stored models use."""

from collections.abc import Callable
from typing import NamedTuple

from t2f_core.mapper.base import Mapper, MapperTrainer, Sampler
from t2f_core.mapper.config import MapperConfig
from t2f_core.mapper.flow.config import FlowConfig
from t2f_core.mapper.flow.network import FlowMapper
from t2f_core.mapper.flow.sampler import FlowSampler
from t2f_core.mapper.flow.trainer import FlowTrainer
from t2f_core.mapper.paper.config import PaperConfig
from t2f_core.mapper.paper.network import PaperMapper
from t2f_core.mapper.paper.sampler import PaperSampler
from t2f_core.mapper.paper.trainer import PaperTrainer


class MapperSpec(NamedTuple):
    config_class: type[MapperConfig]
    network_class: type[Mapper]
    trainer_class: Callable[..., MapperTrainer]  # signature: FlowTrainer if `uses_latent_pairs`, else PaperTrainer
    sampler_class: type[Sampler]
    uses_latent_pairs: bool  # whether it trains on the output of `pair_latents`, instead of on photos


MAPPERS = {
    "paper": MapperSpec(PaperConfig, PaperMapper, PaperTrainer, PaperSampler, uses_latent_pairs=False),
    "flow": MapperSpec(FlowConfig, FlowMapper, FlowTrainer, FlowSampler, uses_latent_pairs=True),
}
