"""Train one mapper against the frozen text encoder and generator, and write the three as a model directory."""

from t2f_core.mapper.registry import MAPPERS
from t2f_core.model import TextToFace
from t2f_core.pairing.pairs import load_latent_pairs
from t2f_core.stylegan.storage import load_generator
from t2f_core.text.encoder import TextEncoder
from t2f_tasks.common.mapper_trainers import build_mapper_trainer, parse_mapper_config
from t2f_tasks.common.provenance import save_model_provenance
from t2f_tasks.common.training import train_in_stage
from t2f_tasks.tracking.stage_runs import track_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def run_stage(context: Context) -> None:
    name = context.variant
    config = parse_mapper_config(context, name)
    uses_pairs = MAPPERS[name].uses_latent_pairs
    encoder = TextEncoder.load(paths.TEXT_ENCODER)
    generator = load_generator(paths.GENERATOR)
    inputs = [paths.CAPTIONS, paths.TEXT_ENCODER, paths.GENERATOR, paths.PAIRS if uses_pairs else paths.SPLIT]
    # The run's key omits the sampling keys: if only they change, the final checkpoint is loaded and no step is taken.
    training_keys = [f"train_mapper.{name}.{key}" for key, _ in config if key not in config.sampling_keys]
    with track_stage(context, training_keys, inputs) as run:
        pairs = load_latent_pairs(paths.PAIRS) if uses_pairs else None
        trainer = build_mapper_trainer(context, name, encoder, generator, pairs)
        train_in_stage(context, run, trainer, config)
        if context.distributed.is_main_process:
            TextToFace(encoder, trainer.mapper, generator, context.runtime, trainer.probe).save(paths.MODELS / name)
            save_model_provenance(context, paths.MODELS / name, paths.TEXT_ENCODER, paths.GENERATOR)
