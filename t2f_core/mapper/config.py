"""The base class of the sections under `train_mapper` in `params.yaml`."""

from typing import ClassVar

from t2f_core.training.config import TrainingConfig

MAX_GUIDANCE = 20


class MapperConfig(TrainingConfig):
    sampling_keys: ClassVar[tuple[str, ...]] = ()  # only the sampler reads these, so changing them retrains nothing
    kind: str
    """The mapper's name in the registry. It is stored with the weights."""
