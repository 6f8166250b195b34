"""Loading and training the generator, for its stage and for the studies."""

import logging
from pathlib import Path

import torch
from torch import Tensor

from t2f_core.errors import InputError
from t2f_core.io.files import compute_file_digest
from t2f_core.pixels import build_image_grid, resize_batch, to_pixels
from t2f_core.pretrained import hub
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.pretrained.siglip import load_siglip_extractor
from t2f_core.pretrained.timm_models import load_stage_mean_extractor
from t2f_core.stylegan.config import GeneratorConfig
from t2f_core.stylegan.framing import detect_framing
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.storage import load_generator
from t2f_core.stylegan.training.snapshot import load_snapshot
from t2f_core.stylegan.training.trainer import GanTrainer
from t2f_core.training.loop import Record
from t2f_tasks.common.checkpoints import prepare_checkpoint_directory
from t2f_tasks.common.photo_sampling import build_sampler, load_sampling_labels
from t2f_tasks.common.training import train_in_stage
from t2f_tasks.common.training_origin import record_origin
from t2f_tasks.tracking.runs import TrackedRun
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.model_files import find_discriminator
from t2f_tasks.workspace.params import GeneratorParams

log = logging.getLogger(__name__)

_STEPS_PER_RECORD = 625
_FEATURE_LOSS_PX = 128
_MAX_SAMPLE_COUNT = 32
_MAX_SAMPLE_PX = 256


def load_framed_generator(context: Context, path: Path) -> Generator:
    """The generator at `path`, with the framing that `context`'s `generator.framing` gives or detects."""
    generator = load_generator(path)
    framing = context.params.generator.framing
    if framing != "auto":
        generator.set_framing(framing)
    elif generator.config.framing == "photos" and not paths.get_provenance_path(path).exists():
        # A provenance file means that the generator stage wrote `path`, with its framing already set.
        generator.set_framing(detect_framing(generator, context.runtime.device))
        log.info("%s: its framing is detected as %s; generator.framing overrides that", path, generator.config.framing)
    return generator.cpu()


def _match_resolution(generator: Generator, params: GeneratorParams, resolution: int) -> Generator:
    """`generator` with blocks added or removed, so that it outputs `resolution` px."""
    config = generator.config
    if config.resolution < resolution:
        generator = generator.add_blocks(params.architecture.channels[len(config.channels) :])
    elif config.resolution > resolution and params.checkpoint:
        if not (params.remove_blocks and config.version == 2 and config.first_rgb_px <= resolution):
            raise InputError(
                f"data.resolution: is {resolution}, but generator.checkpoint outputs {config.resolution} px; set it to "
                f"{config.resolution}, or set generator.remove_blocks to discard a StyleGAN 2's top blocks"
            )
        generator = generator.remove_blocks(resolution)
    if generator.config.resolution != resolution:
        raise InputError(
            f"generator: training needs it to output data.resolution, {resolution} px, but it outputs "
            f"{generator.config.resolution} px; architecture.channels has one width per doubling from 4 px"
        )
    return generator


def _load_feature_extractor(context: Context) -> FeatureExtractor | None:
    models = context.params.models
    config = context.params.generator.training
    if not config.feature_weight:
        return None
    if config.feature_model == "labeller":
        return load_stage_mean_extractor(models.labeller, context.runtime)
    if not models.concepts:
        raise InputError("generator.training.feature_model: is concepts, but models.concepts is not set")
    return load_siglip_extractor(models.concepts.model, context.runtime, _FEATURE_LOSS_PX)


def _find_checkpoint_directory(
    context: Context,
    architecture: GeneratorConfig,
    labels: Tensor,
    source_digest: str | None,
    extractor: FeatureExtractor | None,
) -> Path:
    """The resume key omits `total_kimg`, the runtime and the code, so training continues after a change to those."""
    config = context.params.generator.training
    snapshot_path = find_discriminator(context.params)

    def get_directory(*extractor_revision: str) -> Path:
        key_values = [
            context.split["digest"].iloc[context.training_rows].tolist(),
            labels.nan_to_num(-1).tolist(),
            architecture.model_dump(),
            config.model_dump(exclude={"total_kimg"}, exclude_defaults=True),
            source_digest,
            context.seed,
            *filter(None, extractor_revision),
            *([compute_file_digest(snapshot_path)] if snapshot_path else []),
        ]
        return prepare_checkpoint_directory("generator", key_values)

    directory = get_directory(extractor.revision) if extractor else get_directory()
    if extractor and config.feature_model == "labeller" and not directory.exists():
        # t2f 0.6 used the hub's blob name as the revision, which is a different hash after a Xet download.
        blob_name = hub.resolve_weights_path(context.params.models.labeller).resolve().name
        legacy_directory = get_directory(blob_name[:16])
        if legacy_directory.exists():
            return legacy_directory
    return directory


def train_generator(
    context: Context, run: TrackedRun, generator: Generator | None, source_digest: str | None
) -> GanTrainer:
    """Train `generator`, whose file has `source_digest`, or a new one if it is None, on `context`'s training photos.

    Metrics and sample images are logged to `run`.
    """
    params = context.params.generator
    config = params.training
    sampler, labels = build_sampler(context, load_sampling_labels(context))
    extractor = _load_feature_extractor(context)
    snapshot_path = find_discriminator(context.params)
    snapshot = load_snapshot(snapshot_path, config) if snapshot_path else None
    context.reset_seed()
    pretrained = generator is not None
    generator = _match_resolution(generator or Generator(params.architecture), params, context.params.data.resolution)
    photos = context.photos.select_rows(context.training_rows)
    trainer = GanTrainer(generator, photos, sampler, config, context.runtime, extractor, pretrained, snapshot)

    def log_record(record: Record) -> None:
        run.log_metrics(record)
        log_samples(context, run, trainer.average, f"samples/{int(record['seen']):09d}.png")

    directory = _find_checkpoint_directory(context, generator.config, labels, source_digest, extractor)
    if context.distributed.is_main_process:
        record_origin(run, directory, config.total_examples)
    log_every = _STEPS_PER_RECORD * config.batch
    train_in_stage(context, run, trainer, config, log_every, checkpoint_directory=directory, on_record=log_record)
    trainer.average.mapping.estimate_w_avg()
    return trainer


@torch.no_grad()
def log_samples(context: Context, run: TrackedRun, generator: Generator, name: str) -> None:
    """Log a grid of `generator`'s images for fixed latents to `run`, as the file `name`, using `context`'s device."""
    runtime = context.runtime
    was_training = generator.training
    sample_count = min(_MAX_SAMPLE_COUNT, 4 * generator.inference_batch_size)
    z = torch.randn(sample_count, generator.config.z_dim, generator=torch.Generator().manual_seed(0))
    generator.to(runtime.device).eval()
    size = min(_MAX_SAMPLE_PX, generator.config.resolution)
    batches = z.to(runtime.device).split(generator.inference_batch_size)
    images = torch.cat([resize_batch(generator(batch, runtime.dtype), size) for batch in batches])
    generator.train(was_training)
    run.log_image(build_image_grid(to_pixels(images), 8), name)
