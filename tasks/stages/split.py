"""Assign each photo to training, validation or test, by identity."""

import logging

from t2f_core.data.duplicates import find_near_duplicates
from t2f_core.data.parquet import read_table, write_table
from t2f_core.data.photos import read_fingerprints
from t2f_core.data.split import assign_splits, summarize_splits
from t2f_core.errors import InputError
from t2f_core.io.files import write_json
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

SIZES_PATH = paths.SPLIT.with_name("sizes.json")

log = logging.getLogger(__name__)


def run_stage(context: Context) -> None:
    params = context.params
    main = params.data.main
    photos = read_table(paths.PHOTOS, ["source", "image_id", "identity", "digest", "published"])
    if not (photos["source"] == main).any():
        raise InputError(f"data.sources.{main}: has no photos, and the main source must have some")
    pairs = find_near_duplicates(*read_fingerprints(paths.PHOTOS))
    if len(pairs):
        log.info("pairs of near-duplicate photos, each kept in one split: %d", len(pairs))
    photos["split"] = assign_splits(photos, params.split.test_share, params.split.validation_share, params.seed, pairs)
    sizes = summarize_splits(photos)
    for split, count in sizes[main].items():
        if count < 2:
            raise InputError(f"{main}: too few photos or people: {split} gets {count} of {sum(sizes[main].values())}")
    write_table(photos.drop(columns="published"), paths.SPLIT)
    write_json(SIZES_PATH, sizes)
