"""A model's samples for the gate and for the mappers' comparison: stored by `evaluate`, or generated again."""

from pathlib import Path

from t2f_core.io.weights import load_weights, save_weights
from t2f_core.metrics.evaluation import EvaluationSplit, ReferenceSet
from t2f_core.metrics.measurement import SampleFeatures
from t2f_tasks.common.checksums import compute_judges_digest, compute_weights_digest
from t2f_tasks.common.evaluation import load_extractors, load_image_sampler
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def get_samples_path(system: str, split: EvaluationSplit) -> Path:
    return paths.EVALUATIONS / system / f"{split}.safetensors"


def save_samples(samples: SampleFeatures, system: str, split: EvaluationSplit) -> None:
    """Store the `samples` of the workspace's model `system` on `split`, with its weights' and the judges' digests."""
    origin = {"weights": compute_weights_digest(paths.MODELS / system), "judges": compute_judges_digest()}
    save_weights(get_samples_path(system, split), "samples", vars(samples), origin)


def find_samples(weights: str, split: EvaluationSplit) -> SampleFeatures | None:
    """The stored samples on `split` of the model whose digest is `weights`, if any are under the current judges."""
    for path in sorted(paths.EVALUATIONS.glob(f"*/{split}.safetensors")):
        tensors, origin = load_weights(path, "samples")
        if origin == {"weights": weights, "judges": compute_judges_digest()}:
            return SampleFeatures(**tensors)
    return None


def generate_samples(context: Context, directory: Path, reference: ReferenceSet) -> SampleFeatures:
    """Generate a face for each caption of `reference` with the model in `directory`, on `context`'s runtime."""
    faces = load_image_sampler(context, directory)(reference.captions["caption"].tolist())
    extractors = load_extractors(context)
    return SampleFeatures(reference.photo_rows, extractors.inception(faces), extractors.dino(faces))
