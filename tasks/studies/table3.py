"""Table 3: all eight combinations of CDWE, BiLSTM and StyleGAN."""

from collections.abc import Collection
from pathlib import Path

from pydantic import PositiveFloat

from t2f_core.baselines.images.ablation import ABLATIONS, MappedStyleGan, build_ablated_encoder, build_sentence_embedder
from t2f_core.baselines.images.adversarial import ConditionalGenerator, generate_images
from t2f_core.baselines.images.config import ConditionalGanConfig
from t2f_core.baselines.images.plain import PlainGan
from t2f_core.errors import InputError
from t2f_core.io.weights import load_weights, save_weights
from t2f_core.stylegan.storage import load_generator
from t2f_core.text.trainer import TextTrainer, encode_sentences
from t2f_tasks.common.evaluation import load_reference
from t2f_tasks.common.mapper_trainers import build_photo_trainer
from t2f_tasks.common.text_features import build_encoder_metadata, load_photo_features, open_text_cache
from t2f_tasks.studies.image_study import TRAINING_DATA, ImageStudy, ImageStudyParams, log_cost
from t2f_tasks.studies.params import load_study_params
from t2f_tasks.tracking.stage_runs import select_params
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


class Table3Params(ImageStudyParams):
    text_kimg: PositiveFloat
    gan: ConditionalGanConfig


def _load_study(context: Context, variants: Collection[str] = ("",)) -> ImageStudy[Table3Params]:
    if context.variant not in variants:
        raise InputError(f"{context.stage}: no such stage; its variants are {', '.join(variants) or 'none'}")
    return ImageStudy(context, load_study_params("table3", Table3Params))


def _list_captions(context: Context) -> list[str]:
    """The distinct training captions, followed by those of both evaluation splits."""
    tables = (
        context.training_captions_with_photos,
        load_reference("validation").captions,
        load_reference("test").captions,
    )
    return list(dict.fromkeys(text for captions in tables for text in captions["caption"]))


def _get_sentences_path(encoder_name: str) -> Path:
    return paths.STUDY_OUTPUTS / f"table3/text-{encoder_name}/sentences.safetensors"


def _select_text_params(study: ImageStudy[Table3Params]) -> dict[str, object]:
    overrides = {"train_text.total_kimg": study.params.text_kimg, "train_text.checkpoint": None}
    return {**select_params(study.context, ["train_text"]), **overrides}


def _train_text_encoder(context: Context) -> None:
    """Train one encoder variant as the `train_text` stage does, and save its standardised sentence vectors."""
    study = _load_study(context, ("mean", "cdwe", "bilstm", "cdwe_bilstm"))
    name = context.variant
    config = context.params.train_text.model_copy(update={"total_kimg": study.params.text_kimg})
    cache = open_text_cache(context)
    inputs = [*TRAINING_DATA, paths.TEXT_MANIFEST, paths.IMAGE_FEATURES]
    with study.track_shared_network(f"text-{name}", _select_text_params(study), inputs) as run:
        metadata = build_encoder_metadata(context, cache)
        context.reset_seed()
        encoder = build_ablated_encoder(metadata, cdwe="cdwe" in name, bilstm="bilstm" in name)
        images = load_photo_features(context)
        trainer = TextTrainer(encoder, context.training_captions, cache, images, config, context.runtime)
        study.train_network(run, trainer, config)
        sentences = encode_sentences(encoder, cache, _list_captions(context))
        training_sentences = sentences[: context.training_captions_with_photos["caption"].nunique()]
        sentences = (sentences - training_sentences.mean(dim=0)) / training_sentences.std(dim=0).mean()
        save_weights(_get_sentences_path(name), "features", {"sentences": sentences}, half=True)


def _score_ablation(context: Context) -> None:
    study = _load_study(context, ABLATIONS)
    params = study.params
    encoder_name, generator_name = context.variant.split("-")
    inputs = [_get_sentences_path(encoder_name)]
    sentences = load_weights(inputs[0], "features")[0]["sentences"]
    embed_texts = build_sentence_embedder(_list_captions(context), sentences, context.runtime.device)
    settings = _select_text_params(study)
    if generator_name == "stylegan":
        settings |= select_params(context, ["train_mapper.paper"])
        inputs.append(study.generator_path)
    else:
        settings["gan"] = params.gan.model_dump()
    with study.track_row(ABLATIONS[context.variant], settings, inputs) as run:
        generator: ConditionalGenerator
        if generator_name == "stylegan":
            stylegan = load_generator(study.generator_path)
            training_sentences = embed_texts(context.training_captions_with_photos["caption"].tolist()).sentence
            trainer = build_photo_trainer(context, "paper", training_sentences.cpu(), stylegan, 0)
            study.train_network(run, trainer, trainer.mapper.config)
            generator = MappedStyleGan(trainer.mapper, stylegan, context.params.data.resolution, context.runtime.dtype)
            core_minutes = trainer.core_seconds / 60 + study.read_stylegan_minutes()
            log_cost(run, params.total_kimg, params.text_kimg + trainer.mapper.config.total_kimg, core_minutes)
        else:
            context.reset_seed()
            gan = PlainGan(embed_texts, sentences.shape[1], study.data, params.gan, context.runtime)
            study.train_network(run, gan, params.gan.to_training_config(params.total_kimg))
            gan.calibrate_batch_norm()
            generator = gan.average
            log_cost(run, params.total_kimg, params.text_kimg, gan.core_seconds / 60)
        study.score_images(run, generate_images(generator, embed_texts, context.runtime, study.captions), generator)


def _write_reports(context: Context) -> None:
    study = _load_study(context)
    study.write_reports([study.directory / "rows" / variant for variant in ABLATIONS])


STEPS = {
    "text": _train_text_encoder,
    "generator": lambda context: _load_study(context).train_stylegan(),
    "row": _score_ablation,
    "table": _write_reports,
}
