"""Import a StyleGAN, or train one from scratch or from a checkpoint. This stage reads no captions."""

from t2f_core.errors import InputError
from t2f_core.io.files import compute_file_digest
from t2f_core.locations import get_discriminator_path, resolve_checkpoint_path
from t2f_core.stylegan.storage import save_generator
from t2f_tasks.common.generator_training import load_framed_generator, log_samples, train_generator
from t2f_tasks.common.provenance import compute_training_provenance, load_checkpoint_provenance, save_provenance
from t2f_tasks.tracking.stage_runs import track_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def run_stage(context: Context) -> None:
    params = context.params.generator
    source_path = resolve_checkpoint_path(params.checkpoint, "generator") if params.checkpoint else None
    if source_path is None and not params.training.total_kimg:
        raise InputError("generator: give a checkpoint, or a training.total_kimg above 0 to train from scratch")
    generator = load_framed_generator(context, source_path) if source_path else None
    source_digest = compute_file_digest(source_path) if source_path else None
    inputs = [paths.SPLIT, paths.LABELS, paths.CODE / "files-generator.txt"]
    inputs += [paths.CONCEPT_LABELS] if context.params.models.concepts else []
    with track_stage(context, ["generator"], inputs) as run:
        if generator is None or params.training.total_kimg:
            trainer = train_generator(context, run, generator, source_digest)
            generator = trainer.average
            if context.distributed.is_main_process:
                snapshot = trainer.get_snapshot(round(params.training.total_kimg * 1000))
                snapshot.save(get_discriminator_path(paths.GENERATOR))
        if context.distributed.is_main_process:
            log_samples(context, run, generator, "samples.png")
            provenance = load_checkpoint_provenance(params.checkpoint, "generator")
            if params.training.total_kimg:
                provenance |= compute_training_provenance(context)
            save_provenance(provenance, paths.GENERATOR)
            save_generator(generator, paths.GENERATOR)
