"""The paths of the packaged models, of the user's cache, and of checkpoints that params.yaml names."""

import os
from pathlib import Path
from typing import Literal

STARTER_DIRECTORY = Path(__file__).parent / "starter"
DEMO_DIRECTORY = Path(__file__).parent / "demo"  # a small generator, and its probe in W


def get_user_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "t2f"


def resolve_checkpoint_path(checkpoint: str, part: Literal["generator", "text"]) -> Path:
    """Return the path of `checkpoint`: the `part` file of `starter` or `demo`, or else a literal path."""
    directory = {"starter": STARTER_DIRECTORY, "demo": DEMO_DIRECTORY}.get(checkpoint)
    return directory / f"{part}.safetensors" if directory else Path(checkpoint).expanduser()


def get_discriminator_path(generator_path: Path) -> Path:
    """The path of the discriminator that belongs to the generator at `generator_path`."""
    return generator_path.with_suffix(".discriminator.safetensors")


def resolve_moved_path(recorded_path: str, reference_path: Path) -> str:
    """Find a model whose absolute `recorded_path` moved with the workspace that contains `reference_path`."""
    old_path = Path(recorded_path)
    if not old_path.is_absolute() or old_path.exists():
        return recorded_path
    roots = [*reference_path.absolute().parents, Path.cwd()]
    candidates = (root.joinpath(*old_path.parts[start:]) for start in range(1, len(old_path.parts)) for root in roots)
    return str(next(filter(Path.exists, candidates), old_path))
