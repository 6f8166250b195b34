"""The provenance file beside each trained part, and which of a workspace's photos it covers."""

import logging
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch.nn.functional as F
from numpy.typing import NDArray

from t2f_core.data.photos import read_fingerprints
from t2f_core.data.provenance import Provenance, hash_identity, hash_photos
from t2f_core.io.weights import has_t2f_header, load_weights
from t2f_core.locations import resolve_checkpoint_path
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)

_PARTS = ("text", "generator", "mapper")
_PERSON_COLUMNS = ["source", "identity"]
_MIN_ANCESTOR_COSINE = 0.5  # independent random constants have a cosine within 0.1 of zero


def load_provenance(weights_path: Path) -> Provenance:
    """The record beside the file `weights_path`. Without one, an empty record that is marked as incomplete."""
    path = paths.get_provenance_path(weights_path)
    return Provenance.load(path) if path.exists() else Provenance(is_complete=False)


def load_generator_provenance(weights_path: Path) -> Provenance:
    """As `load_provenance(weights_path)`, but a fine-tuned demo generator without a record gets the demo's.

    That generator was the starter of t2f 0.6, which wrote no records. Fine-tuning barely changes the constant input.
    """
    provenance = load_provenance(weights_path)
    if paths.get_provenance_path(weights_path).exists() or not has_t2f_header(weights_path):
        return provenance
    demo_path = resolve_checkpoint_path("demo", "generator")
    constant, demo_constant = (
        load_weights(path, "generator")[0]["synthesis.const"].flatten() for path in (weights_path, demo_path)
    )
    if constant.shape != demo_constant.shape:
        return provenance
    is_descendant = F.cosine_similarity(constant, demo_constant, dim=0) > _MIN_ANCESTOR_COSINE
    return provenance | load_provenance(demo_path) if is_descendant else provenance


def load_checkpoint_provenance(checkpoint: str | None, part: Literal["generator", "text"]) -> Provenance:
    """The record of the `checkpoint` that params.yaml names for `part`; an empty one for None."""
    if not checkpoint:
        return Provenance()
    load = load_generator_provenance if part == "generator" else load_provenance
    provenance = load(resolve_checkpoint_path(checkpoint, part))
    if not provenance.is_complete:
        log.warning("%s has no full record of its training photos, so scores may include some of them.", checkpoint)
    return provenance


def load_model_provenance(directory: Path) -> Provenance:
    """The union of the records of the parts in the model `directory`."""
    text = load_provenance(directory / "text.safetensors")
    mapper = load_provenance(directory / "mapper.safetensors")
    return text | mapper | load_generator_provenance(directory / "generator.safetensors")


def save_provenance(provenance: Provenance, weights_path: Path) -> None:
    """Write `provenance` beside the file `weights_path`."""
    provenance.save(paths.get_provenance_path(weights_path))


def save_model_provenance(context: Context, directory: Path, text_path: Path, generator_path: Path) -> None:
    """Write the records of the model in `directory`, trained in `context` on `text_path` and `generator_path`."""
    text = load_provenance(text_path)
    generator = load_generator_provenance(generator_path)
    save_provenance(text, directory / "text.safetensors")
    save_provenance(generator, directory / "generator.safetensors")
    save_provenance(text | generator | compute_training_provenance(context), directory / "mapper.safetensors")


def copy_model_provenance(source: Path, destination: Path) -> None:
    """Copy the records of the model directory `source` to the model directory `destination`."""
    for part in _PARTS:
        load = load_generator_provenance if part == "generator" else load_provenance
        save_provenance(load(source / f"{part}.safetensors"), destination / f"{part}.safetensors")


def compute_training_provenance(context: Context) -> Provenance:
    """The record of the photos in `context`'s `train` split."""
    rows = np.flatnonzero(context.split["split"] == "train")
    return Provenance(frozenset(_hash_photo_rows(rows))) | compute_identity_provenance(context.split.iloc[rows])


def compute_identity_provenance(table: pd.DataFrame) -> Provenance:
    """The record of the people in `table`, which has the columns `identity` and `image_id`."""
    return Provenance(identities=frozenset(filter(None, _hash_identities(table))))


def find_training_overlap(context: Context, provenance: Provenance, table: pd.DataFrame) -> NDArray[np.bool_]:
    """Whether `provenance` covers the person in each row of the held-out `table`, by identity or by any photo.

    `table` has the columns `source`, `identity` and `image_id`.
    """
    # The split has already separated this workspace's training photos, by a finer comparison than these hashes allow.
    inherited = provenance - compute_training_provenance(context)
    people = pd.MultiIndex.from_frame(table[_PERSON_COLUMNS])
    photo_people = pd.MultiIndex.from_frame(context.split[_PERSON_COLUMNS])
    rows = np.flatnonzero(photo_people.isin(people))
    matched_people = photo_people[rows[inherited.match_photos(_hash_photo_rows(rows))]]
    is_identity_match = np.array([identity in inherited.identities for identity in _hash_identities(table)], bool)
    return np.asarray(is_identity_match | people.isin(matched_people))


def _hash_identities(table: pd.DataFrame) -> list[bytes | None]:
    return list(map(hash_identity, table["identity"], table["image_id"], strict=True))


def _hash_photo_rows(rows: NDArray[np.int64]) -> list[bytes]:
    crop_fingerprints, _ = read_fingerprints(paths.PHOTOS)
    return hash_photos([crop_fingerprints[row] for row in rows])
