"""The local model files that params.yaml names, by model slot."""

from pathlib import Path

from t2f_core.locations import DEMO_DIRECTORY, get_discriminator_path, resolve_checkpoint_path
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import Params


def find_discriminator(params: Params) -> Path | None:
    """The file in `generator.discriminator`, or else the one beside a checkpoint that `params` trains further."""
    generator = params.generator
    if generator.discriminator:
        return Path(generator.discriminator).expanduser()
    if not (generator.checkpoint and generator.training.total_kimg):
        return None
    path = get_discriminator_path(resolve_checkpoint_path(generator.checkpoint, "generator"))
    return path if path.is_file() else None


def find_model_files(params: Params) -> dict[str, list[Path]]:
    """The local files of each model slot in `params`. A slot that holds a hub name has none."""
    models = params.models
    locations = models.model_dump() | {
        "text_backbone": models.text_backbone.model,
        "generator": params.generator.checkpoint and resolve_checkpoint_path(params.generator.checkpoint, "generator"),
        "text": params.train_text.checkpoint and resolve_checkpoint_path(params.train_text.checkpoint, "text"),
        "drawn": DEMO_DIRECTORY if params.data.synthetic else None,
        "concepts": models.concepts and models.concepts.model,
        "concept_file": models.concepts and models.concepts.file,
        "probe": params.judges.probe,
        "prompts": params.evaluate.test_prompts,
    }
    files = {slot: _list_model_files(location) if location else [] for slot, location in locations.items()}
    if discriminator := find_discriminator(params):
        files["generator"].append(discriminator.absolute())
    for slot in ("generator", "text"):
        files[slot] += filter(Path.is_file, map(paths.get_provenance_path, files[slot][:1]))
    return files


def _list_model_files(location: str | Path) -> list[Path]:
    path = Path(location).expanduser().absolute()
    candidates = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in candidates if file.is_file() and file.suffix != ".md"]
