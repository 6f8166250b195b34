"""Building the trainer of any registered mapper from a workspace's data."""

from pydantic import ValidationError
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.mapper.base import Mapper, MapperDimensions, MapperTrainer
from t2f_core.mapper.config import MapperConfig
from t2f_core.mapper.registry import MAPPERS
from t2f_core.pairing.pairs import LatentEdits, LatentPairs
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.text.encoder import TextEncoder
from t2f_core.text.trainer import encode_sentences
from t2f_tasks.common.text_features import open_text_cache
from t2f_tasks.workspace.context import Context


def parse_mapper_config(context: Context, name: str) -> MapperConfig:
    """The section `train_mapper.<name>` of the parameters of `context`, validated by the registered config class."""
    if name not in MAPPERS:
        raise InputError(f"params.yaml: train_mapper.{name}: unknown mapper; the mappers are {', '.join(MAPPERS)}")
    try:
        return MAPPERS[name].config_class(**context.params.train_mapper.model_dump()[name] | {"kind": name})
    except ValidationError as error:  # `load_params` validates only the built-in mappers' sections
        cause = error.errors()[-1]
        key = ".".join(map(str, ("train_mapper", name, *cause["loc"])))
        raise InputError(f"params.yaml: {key}: {cause['msg']}") from error


def build_mapper_trainer(
    context: Context,
    name: str,
    encoder: TextEncoder,
    generator: Generator,
    pairs: LatentPairs | None,
    mapper: Mapper | None = None,
) -> MapperTrainer:
    """A trainer of the mapper `name` from `encoder` into `generator`, on `pairs` or else on the photos of `context`.

    With `pairs`, it fine-tunes `mapper` if that is given.
    """
    device = context.runtime.device
    captions = context.captions.iloc[pairs.caption_rows.numpy()] if pairs else context.training_captions_with_photos
    sentences = encode_sentences(encoder.to(device), open_text_cache(context), captions["caption"].tolist())
    attribute_count = len(encoder.config.attributes)
    if pairs is None:
        return build_photo_trainer(context, name, sentences, generator, attribute_count)
    scores = encoder.compute_attribute_scores(sentences.to(device)).cpu()
    from_face = isinstance(pairs, LatentEdits)
    mapper = mapper or _create_mapper(context, name, sentences, generator, attribute_count, from_face)
    return MAPPERS[name].trainer_class(mapper, sentences, scores, pairs, context.runtime)


def build_photo_trainer(
    context: Context, name: str, sentences: Tensor, generator: Generator, attribute_count: int
) -> MapperTrainer:
    """A trainer of the mapper `name` into `generator`, for an encoder that has `attribute_count` attributes.

    `sentences` has a row for each of `context.training_captions_with_photos`.
    """
    mapper = _create_mapper(context, name, sentences, generator, attribute_count, from_face=False)
    photos = context.photos.select_rows(context.training_captions_with_photos["photo"])
    return MAPPERS[name].trainer_class(mapper, generator, sentences, photos, context.runtime)


def _create_mapper(
    context: Context, name: str, sentences: Tensor, generator: Generator, attribute_count: int, from_face: bool
) -> Mapper:
    shape = generator.config
    dimensions = MapperDimensions(
        sentence=sentences.shape[1], attributes=attribute_count, z=shape.z_dim, w=shape.w_dim, from_face=from_face
    )
    config = parse_mapper_config(context, name)
    context.reset_seed()
    return MAPPERS[name].network_class(config, dimensions)
