"""Pair each training caption with generator latents, for the flow mapper."""

from t2f_core.pairing.pairs import save_latent_pairs
from t2f_core.stylegan.storage import load_generator
from t2f_tasks.common.latent_pairs import build_latent_pairs
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def run_stage(context: Context) -> None:
    save_latent_pairs(build_latent_pairs(context, load_generator(paths.GENERATOR)), paths.PAIRS)
