"""Table 2: the registered text-to-image GANs, the paper's system and the flow mapper, under one training budget."""

import time
from typing import Annotated

from pydantic import AfterValidator

from t2f_core.baselines.images.adversarial import generate_images
from t2f_core.baselines.images.batches import Vocabulary
from t2f_core.baselines.images.captioner import Captioner, CaptionerTrainer
from t2f_core.baselines.images.config import CaptionerConfig, ConditionalGanConfig, DamsmConfig
from t2f_core.baselines.images.damsm import Damsm, DamsmTrainer
from t2f_core.baselines.images.registry import IMAGE_BASELINES, OTHER_SYSTEMS
from t2f_core.errors import InputError
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_core.io.weights import load_weights
from t2f_core.locations import STARTER_DIRECTORY
from t2f_core.mapper.registry import MAPPERS
from t2f_core.model import TextToFace
from t2f_core.pairing.by_attributes import SAMPLES_PER_PHOTO
from t2f_core.stylegan.storage import load_generator
from t2f_core.stylegan.training.trainer import MAX_REFERENCE_PHOTOS
from t2f_core.text.encoder import TextEncoder
from t2f_tasks.common.evaluation import build_image_sampler, load_image_sampler
from t2f_tasks.common.latent_pairs import build_latent_pairs
from t2f_tasks.common.mapper_trainers import build_mapper_trainer
from t2f_tasks.common.provenance import find_training_overlap, load_model_provenance, save_model_provenance
from t2f_tasks.studies.image_study import METRIC_NAMES, TRAINING_DATA, ImageStudy, ImageStudyParams, log_cost
from t2f_tasks.studies.params import load_study_params
from t2f_tasks.tracking.record import read_record
from t2f_tasks.tracking.stage_runs import select_params
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import Params, load_params

_DAMSM_PATH = paths.STUDY_OUTPUTS / "table2/damsm/damsm.safetensors"
_CAPTIONER_PATH = paths.STUDY_OUTPUTS / "table2/damsm/captioner.safetensors"
_MAPPER_NAMES = ("paper", "flow")
_MIN_RESOLUTION = 32


def _validate_baseline_key(key: str) -> str:
    if key not in IMAGE_BASELINES:
        raise ValueError(f"unknown baseline; the baselines are {', '.join(IMAGE_BASELINES)}")
    return key


class Table2Params(ImageStudyParams):
    starter: bool
    damsm: DamsmConfig
    captioner: CaptionerConfig
    gans: dict[Annotated[str, AfterValidator(_validate_baseline_key)], ConditionalGanConfig]


def _load_study(context: Context) -> ImageStudy[Table2Params]:
    if context.params.data.resolution < _MIN_RESOLUTION:
        raise InputError(f"data.resolution: Table 2's three-stage GANs need at least {_MIN_RESOLUTION} px")
    return ImageStudy(context, load_study_params("table2", Table2Params), context.params.train_text.checkpoint)


def _train_damsm(context: Context) -> None:
    study = _load_study(context)
    params = study.params
    settings = params.model_dump(include={"damsm", "captioner"})
    with study.track_shared_network("damsm", settings, [*TRAINING_DATA, paths.IMAGE_FEATURES]) as run:
        # With labels, DAMSM distils the same labeller that supervises the flow mapper.
        outputs, _ = load_weights(paths.IMAGE_FEATURES, "image features")
        targets = outputs["logits"].sigmoid() if "logits" in outputs else outputs["features"]
        context.reset_seed()
        vocabulary = Vocabulary.from_texts(study.data.texts.tolist(), params.damsm.max_tokens)
        damsm = Damsm(params.damsm, vocabulary, context.params.data.resolution)
        study.train_network(run, DamsmTrainer(damsm, study.data, targets, context.runtime), params.damsm)
        damsm.requires_grad_(False).save(_DAMSM_PATH)
        context.reset_seed()
        trainer = CaptionerTrainer(damsm, study.data, params.captioner, context.runtime)
        study.train_network(run, trainer, params.captioner)
        trainer.captioner.save(_CAPTIONER_PATH)


def _score_baseline(context: Context) -> None:
    study = _load_study(context)
    params = study.params
    if context.variant not in params.gans:
        raise InputError(f"{context.stage}: no such stage; table2.gans has {', '.join(params.gans)}")
    baseline = IMAGE_BASELINES[context.variant]
    config = params.gans[context.variant]
    settings = params.model_dump(include={"damsm", "captioner"}) | {"gan": config.model_dump()}
    with study.track_row(baseline.name, settings, [_DAMSM_PATH, _CAPTIONER_PATH]) as run:
        damsm = Damsm.load(_DAMSM_PATH)
        captioner = Captioner.load(_CAPTIONER_PATH)
        context.reset_seed()
        gan = baseline.build_trainer(damsm, captioner, study.data, config, context.runtime)
        study.train_network(run, gan, config.to_training_config(params.total_kimg))
        gan.calibrate_batch_norm()
        other_kimg = params.damsm.total_kimg + (params.captioner.total_kimg if gan.uses_captioner else 0)
        log_cost(run, params.total_kimg, other_kimg, gan.core_seconds / 60)
        images = generate_images(gan.average, gan.embed_texts, context.runtime, study.captions)
        study.score_images(run, images, gan.average)


def _score_mapper(context: Context) -> None:
    study = _load_study(context)
    name = context.variant
    if name not in _MAPPER_NAMES:
        raise InputError(f"{context.stage}: no such stage; the mappers are {', '.join(_MAPPER_NAMES)}")
    sections = ["generator.architecture", "generator.training", "train_text", f"train_mapper.{name}"]
    sections += ["labeller", "pair_latents"] if MAPPERS[name].uses_latent_pairs else []
    settings = select_params(context, sections) | {"generator.training.total_kimg": str(study.params.total_kimg)}
    inputs = [study.generator_path, paths.TEXT_ENCODER, paths.IMAGE_FEATURES]
    with study.track_row(OTHER_SYSTEMS[name], settings, inputs) as run:
        encoder = TextEncoder.load(paths.TEXT_ENCODER)
        generator = load_generator(study.generator_path)
        start_time = time.process_time()
        pairs = build_latent_pairs(context, generator) if MAPPERS[name].uses_latent_pairs else None
        trainer = build_mapper_trainer(context, name, encoder, generator, pairs)
        setup_seconds = time.process_time() - start_time
        study.train_network(run, trainer, trainer.mapper.config)
        core_minutes = study.read_stylegan_minutes() + (setup_seconds + trainer.core_seconds) / 60
        other_kimg = _compute_other_kimg(context.params, name, has_labels=paths.LABELLER.exists())
        log_cost(run, study.params.total_kimg, other_kimg, core_minutes)
        model = TextToFace(encoder, trainer.mapper, generator, context.runtime, trainer.probe)
        model.save(study.row_directory / "model")
        save_model_provenance(context, study.row_directory / "model", paths.TEXT_ENCODER, study.generator_path)
        study.score_images(run, build_image_sampler(context, model)(study.captions), generator, trainer.mapper)


def _score_starter(context: Context) -> None:
    study = _load_study(context)
    overlap = find_training_overlap(context, load_model_provenance(STARTER_DIRECTORY), study.reference.captions)
    status = "measured" if study.params.starter else "not run: table2.starter is false"
    if overlap.any():
        status = f"not run: it trained on the people in {overlap.sum()} of these photos"
    digest = compute_digest([compute_file_digest(path) for path in sorted(STARTER_DIRECTORY.glob("*.safetensors"))])
    with study.track_row(OTHER_SYSTEMS["starter"], {}, [], status=status, model=digest) as run:
        if status == "measured":
            kimg = sum(load_params(path).generator.training.total_kimg for path in STARTER_DIRECTORY.glob("*.yaml"))
            log_cost(run, kimg, _compute_other_kimg(load_params(STARTER_DIRECTORY / "params.yaml"), "flow", True))
            sampler = load_image_sampler(context, STARTER_DIRECTORY)
            study.score_images(run, sampler(study.captions), sampler.model.generator, sampler.model.mapper)


def _write_reports(context: Context) -> None:
    study = _load_study(context)
    flow_metrics = read_record(study.directory / "rows/flow/scores.row.json")["records"][0]
    study.row_directory = study.directory / "real"
    with study.track_row(OTHER_SYSTEMS["real"], {}, []) as run:
        run.log_metrics({name: flow_metrics.get(f"{name}_real") for name in METRIC_NAMES})
    keys = [*(key for key in IMAGE_BASELINES if key in study.params.gans), *_MAPPER_NAMES, "starter"]
    study.write_reports([*(study.directory / "rows" / key for key in keys), study.row_directory])


def _compute_other_kimg(params: Params, mapper_name: str, has_labels: bool) -> float:
    """An upper bound on the images for the feature loss, text encoder and mapper. Flow training steps use none."""
    kimg = params.train_text.total_kimg + bool(params.generator.training.feature_weight) * MAX_REFERENCE_PHOTOS / 1000
    if mapper_name == "paper":
        return kimg + params.train_mapper.paper.total_kimg
    sample_kimg = params.pair_latents.samples / 1000
    return kimg + sample_kimg + has_labels * (params.labeller.total_kimg + sample_kimg / SAMPLES_PER_PHOTO)


STEPS = {
    "damsm": _train_damsm,
    "gan": _score_baseline,
    "generator": lambda context: _load_study(context).train_stylegan(),
    "mapper": _score_mapper,
    "starter": _score_starter,
    "table": _write_reports,
}
