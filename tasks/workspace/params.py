"""The type of `params.yaml`."""

import os
from pathlib import Path
from typing import Any, Literal, Self, cast

import yaml
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    create_model,
    model_validator,
)

from t2f_core.config import BaseConfig, Share
from t2f_core.data.config import SourceConfig
from t2f_core.data.readers.text import read_text
from t2f_core.errors import InputError
from t2f_core.mapper.flow.config import FlowConfig
from t2f_core.mapper.paper.config import PaperConfig
from t2f_core.pairing.config import PairingConfig
from t2f_core.pretrained.config import BackboneConfig
from t2f_core.stylegan.config import GanConfig, GeneratorConfig
from t2f_core.text.config import TextTrainingConfig
from t2f_core.training.config import TrainingConfig

SYNTHETIC_SOURCE_PATH = "starter"  # as a source's path: faces drawn by the packaged demo generator


class RuntimeParams(BaseConfig):
    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "fp32", "bf16"]
    threads: PositiveInt | None
    text_cache_gb: NonNegativeFloat


class DataParams(BaseConfig):
    resolution: Literal[16, 32, 64, 128, 256, 512, 1024]
    drawn_faces: PositiveInt
    main: str  # the source on which systems are evaluated
    sources: dict[str, SourceConfig]

    @model_validator(mode="after")
    def _validate_sources(self) -> Self:
        if self.main not in self.sources:
            raise ValueError(f"main is {self.main}, but the sources are {', '.join(self.sources) or 'none'}")
        for name, source in self.sources.items():
            for path in (source.path, source.photos):
                if (
                    path
                    and path != SYNTHETIC_SOURCE_PATH
                    and not Path(os.path.abspath(path)).is_relative_to(Path.cwd() / "data")
                ):
                    raise ValueError(
                        f"{name}: {path} is outside data/, where DVC would not see it change; copy it there"
                    )
        return self

    @property
    def ordered_sources(self) -> dict[str, SourceConfig]:
        """The main source first. The order in the file cannot matter, since DVC does not see it."""
        return dict(sorted(self.sources.items(), key=lambda item: (item[0] != self.main, item[0])))

    @property
    def synthetic(self) -> bool:
        return any(source.path == SYNTHETIC_SOURCE_PATH for source in self.sources.values())


class ConceptParams(BaseConfig):
    model: str  # a SigLIP
    file: str | None = None  # concepts that are added to the packaged ones, or replace them by name


class ModelParams(BaseConfig):
    text_backbone: BackboneConfig
    image_encoder: str
    labeller: str
    fid: str
    judge: str
    face_embedder: str
    concepts: ConceptParams | None = None


class SplitParams(BaseConfig):
    test_share: float = Field(gt=0, lt=1)
    validation_share: float = Field(gt=0, lt=1)


class CaptionParams(BaseConfig):
    per_photo: PositiveInt
    english_share: Share
    free_form: bool


class GeneratorParams(BaseConfig):
    checkpoint: str | None
    discriminator: str | None = None
    remove_blocks: bool = False  # whether training may cut a checkpoint down to `data.resolution`
    framing: Literal["auto", "photos", "ffhq"] = "auto"  # the frame in which the checkpoint draws faces
    architecture: GeneratorConfig
    training: GanConfig


class MapperParams(BaseConfig):
    paper: PaperConfig
    flow: FlowConfig


class JudgeParams(BaseConfig):
    training_photos: int = Field(ge=2)
    validation_photos: int = Field(ge=2)
    test_photos: int = Field(ge=2)
    probe: str | None


class EvaluateParams(BaseConfig):
    variety_faces: int = Field(ge=2)
    faces_per_prompt: PositiveInt
    test_prompts: str | None
    examples: tuple[str, ...] = Field(min_length=1)


class RealismParams(BaseConfig):
    sizes: tuple[int, ...] = Field(min_length=1)
    reference: Literal["test", "validation"]
    key_point_samples: NonNegativeInt = 0  # generated faces that teach a mapper the key points; 0 draws without them

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        if min(self.sizes) < 2:
            raise ValueError("each of sizes must be 2 or more")
        return self


class GateParams(BaseConfig):
    max_fid_ratio: PositiveFloat
    min_text_gain: float
    min_baseline_gain: float | None = 0.0  # over shuffled captions; None skips that test


class Params(BaseConfig):
    profile: str
    seed: NonNegativeInt
    runtime: RuntimeParams
    data: DataParams
    models: ModelParams
    split: SplitParams
    caption: CaptionParams
    labeller: TrainingConfig
    train_text: TextTrainingConfig
    generator: GeneratorParams
    pair_latents: PairingConfig
    train_mapper: MapperParams
    judges: JudgeParams
    evaluate: EvaluateParams
    realism: RealismParams
    gate: GateParams


def load_params(path: Path = Path("params.yaml")) -> Params:
    if not path.is_file():
        raise InputError(f"{Path.cwd()}: not a t2f workspace (no {path}); make one with `t2f init DIR`")
    return read_config(path, Params)


def read_config[S: BaseConfig](path: Path, config_class: type[S], root_key: str | None = None) -> S:
    """A YAML file as settings; or, if `root_key` names its only key, what that holds."""
    if root_key:
        fields: dict[str, Any] = {root_key: (config_class, ...)}
        return cast(S, getattr(read_config(path, create_model(root_key, __base__=BaseConfig, **fields)), root_key))
    try:
        return config_class.model_validate(yaml.safe_load(read_text(path)))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}") from error
    except ValidationError as error:
        # A misspelt key is both unknown and missing; the unknown one is what the user typed.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        cause = "unknown key" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {cause}") from error
