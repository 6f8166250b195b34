"""Label every photo with the concepts, zero-shot. Without `models.concepts` the table is empty."""

import logging
from functools import partial
from pathlib import Path

import pandas as pd

from t2f_core.attributes.concepts import (
    PACKAGED_CONCEPTS,
    ConceptFile,
    check_requirements,
    compute_directions,
    label_concepts,
)
from t2f_core.data.parquet import write_table
from t2f_core.io.files import write_json
from t2f_core.pretrained.siglip import embed_prompts, load_siglip_extractor
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import read_config

log = logging.getLogger(__name__)

_DTYPES = {"source": "str", "image_id": "str", "concept": "str", "present": bool, "labelled_by": "str", "score": float}


def run_stage(context: Context) -> None:
    params = context.params.models.concepts
    table = pd.DataFrame(columns=list(_DTYPES))
    manifest = {}
    if params:
        concepts = read_config(PACKAGED_CONCEPTS, ConceptFile).concepts
        if params.file:
            concepts |= read_config(Path(params.file).expanduser(), ConceptFile).concepts
        check_requirements(concepts, list(context.label_table))
        directions = compute_directions(concepts, partial(embed_prompts, params.model))
        extractor = load_siglip_extractor(params.model, context.runtime)
        scores = extractor.extract_cached(context.photos, paths.CACHE / "features") @ directions
        table = label_concepts(concepts, scores, context.label_table).join(context.split, on="photo")
        manifest = {"model": params.model, "revision": extractor.revision}
        for name, rows in table.groupby("concept", sort=False):
            origins = " and ".join(sorted(set(rows["labelled_by"])))
            log.info("%s: %.1f%% of photos (labelled by: %s)", name, 100 * rows["present"].mean(), origins)
    write_table(table[list(_DTYPES)].astype(_DTYPES), paths.CONCEPT_LABELS)
    write_json(paths.CONCEPT_MANIFEST, {"format": 1, **manifest})
