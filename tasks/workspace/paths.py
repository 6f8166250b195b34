"""A workspace's files, relative to its root. `dvc.yaml` names the same paths."""

from importlib import import_module
from pathlib import Path

# The installation's directories, which are absolute.
PACKAGES = {name: Path(import_module(name).__file__ or "").parent for name in ("t2f_core", "t2f_tasks")}
TEMPLATES = PACKAGES["t2f_tasks"] / "templates"

ARTIFACTS = Path("artifacts")
CODE = ARTIFACTS / "code"
LOGS = ARTIFACTS / "logs"
INGEST = ARTIFACTS / "ingest"
PHOTOS = INGEST / "photos.parquet"
LANDMARKS = INGEST / "landmarks.parquet"
LABELS = INGEST / "labels.parquet"
SOURCE_CAPTIONS = INGEST / "captions.parquet"
COUNTS = INGEST / "counts.json"
SPLIT = ARTIFACTS / "split/photos.parquet"
CONCEPT_LABELS = ARTIFACTS / "concepts/labels.parquet"
CONCEPT_MANIFEST = ARTIFACTS / "concepts/manifest.json"
CAPTION = ARTIFACTS / "caption"
CAPTIONS = CAPTION / "all.parquet"
TEXT_MANIFEST = ARTIFACTS / "encode_text/manifest.json"
IMAGE_FEATURES = ARTIFACTS / "encode_images/features.safetensors"
LABELLER = ARTIFACTS / "encode_images/labeller.safetensors"
TEXT_ENCODER = ARTIFACTS / "train_text/text.safetensors"
TEXT_SCORES = ARTIFACTS / "train_text/scores.json"
GENERATOR = ARTIFACTS / "generator/generator.safetensors"
GENERATOR_SCORES = ARTIFACTS / "evaluate_generator/scores.json"
PAIRS = ARTIFACTS / "pair_latents/pairs.safetensors"
MODELS = ARTIFACTS / "train_mapper"
JUDGES = ARTIFACTS / "judges"
EVALUATIONS = ARTIFACTS / "evaluate"
REALISM = ARTIFACTS / "realism/realism.json"
REGISTRY = ARTIFACTS / "register/registry.json"
REPORTS = Path("reports")
STUDIES = Path("studies")
STUDY_OUTPUTS = ARTIFACTS / "studies"

# Not tracked by DVC. All of it can be recomputed.
LOCAL = Path(".t2f")
INSTALLED = LOCAL / "installed"
CACHE = LOCAL / "cache"
CHECKPOINTS = LOCAL / "checkpoints"


def get_provenance_path(weights_path: Path) -> Path:
    """The path of the record of the photos that the network at `weights_path` trained on."""
    return weights_path.with_suffix(".provenance.safetensors")


def get_held_out_path(mapper: str) -> Path:
    """The path of the protocol, and the counts of scored and excluded photos, of `mapper`'s evaluation."""
    return EVALUATIONS / mapper / "held_out.json"
