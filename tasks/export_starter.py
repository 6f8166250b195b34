"""Write a finished workspace's flow model as a starter: `python -m t2f_tasks.export_starter DIRECTORY`."""

import shutil
import sys
from pathlib import Path

from t2f_core.attributes.linear import Probe
from t2f_core.locations import get_discriminator_path
from t2f_core.model import TextToFace
from t2f_core.pairing.embedding_surrogate import fit_embedding_surrogate
from t2f_core.pairing.latents import extract_latent_features, sample_random_latents
from t2f_core.pretrained.siglip import load_siglip_extractor
from t2f_core.stylegan.storage import load_generator
from t2f_core.stylegan.training.snapshot import load_snapshot
from t2f_tasks.common.evaluation import PROBE_PATH
from t2f_tasks.common.provenance import copy_model_provenance
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import load_params


def export_surrogate(context: Context, encoder: str, path: Path) -> None:
    """Fit the map from the workspace's generator to the SigLIP `encoder`'s embeddings, and write it to `path`."""
    generator = load_generator(paths.GENERATOR).to(context.runtime.device)
    extractor = load_siglip_extractor(encoder, context.runtime)
    context.reset_seed()
    latents = sample_random_latents(generator, context.params.pair_latents.samples)
    embeddings = extract_latent_features(generator, latents, extractor, generator.config.resolution)
    surrogate, r_squared = fit_embedding_surrogate(latents, embeddings, encoder, context.runtime, context.seed)
    surrogate.save(path, half=True)
    print(f"The surrogate explains {r_squared:.3f} of the embeddings' variance on held-out latents.")


def export_starter(context: Context, directory: Path) -> None:
    """Write the flow model of `context`, its judge, scores and fine-tuning inputs to `directory`, in fp16."""
    TextToFace.load(paths.MODELS / "flow").save(directory, half=True)
    copy_model_provenance(paths.MODELS / "flow", directory)
    Probe.load(PROBE_PATH).save(directory / "judge.safetensors", half=True)
    discriminator_path = get_discriminator_path(paths.GENERATOR)
    if discriminator_path.exists():
        snapshot = load_snapshot(discriminator_path, context.params.generator.training)
        snapshot.save(directory / discriminator_path.name, half=True)
    if concepts := context.params.models.concepts:
        export_surrogate(context, concepts.model, directory / "surrogate.safetensors")
    shutil.copyfile(paths.GENERATOR_SCORES, directory / "generator-scores.json")
    for record in (Path("params.yaml"), paths.EVALUATIONS / "flow/scores.json"):
        shutil.copyfile(record, directory / record.name)


if __name__ == "__main__":
    export_starter(Context("export_starter", load_params()), Path(sys.argv[1]))
