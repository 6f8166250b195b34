"""The discriminator of a finished run, stored beside its generator so that training can continue."""

from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from t2f_core.config import BaseConfig, Share
from t2f_core.errors import InputError
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.stylegan.config import GanConfig
from t2f_core.training.checkpoints import read_checkpoint


class SnapshotConfig(BaseConfig):
    resolution: PositiveInt | None = None  # a resume checkpoint does not record it
    channels: tuple[PositiveInt, ...]
    residual: bool
    augment_rate: Share
    examples_seen: NonNegativeInt  # the position in the learning-rate schedule


@dataclass(frozen=True)
class DiscriminatorSnapshot:
    weights: dict[str, Tensor]
    config: SnapshotConfig

    def save(self, path: Path, half: bool = False) -> None:
        """Write safetensors to `path`, in fp16 if `half`."""
        save_weights(path, "discriminator", self.weights, self.config.model_dump(), half)


def load_snapshot(path: Path, gan_config: GanConfig) -> DiscriminatorSnapshot:
    """Read `path`: a saved snapshot, or a resume checkpoint, whose discriminator must match `gan_config`."""
    if path.suffix.lower() == ".safetensors":
        weights, config = load_weights(path, "discriminator")
        return DiscriminatorSnapshot(weights, SnapshotConfig(**config))
    try:
        state = read_checkpoint(path)["networks"]
        augment_rate = float(state["augment.rate"])
    except (OSError, EOFError, KeyError, RuntimeError, UnpicklingError) as error:
        raise InputError(f"{path}: neither a discriminator file nor a generator's resume checkpoint") from error
    weights = {name.partition(".")[2]: tensor for name, tensor in state.items() if name.startswith("discriminator.")}
    config = SnapshotConfig(
        channels=gan_config.discriminator_channels,
        residual=gan_config.discriminator_residual,
        augment_rate=augment_rate,
        examples_seen=0,
    )
    return DiscriminatorSnapshot(weights, config)
