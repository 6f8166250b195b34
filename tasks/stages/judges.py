"""Prepare what only evaluation may read: real photos' features, an attribute probe and a text-image scorer."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from t2f_core.attributes.linear import Probe
from t2f_core.errors import InputError
from t2f_core.io.weights import save_weights
from t2f_core.metrics.evaluation import EvaluationSplit, ReferenceSet
from t2f_core.metrics.scorer import TextImageScorer
from t2f_tasks.common.evaluation import PROBE_PATH, SCORER_PATH, TRAINING_FEATURES_PATH, load_extractors
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

_CACHE = paths.CACHE / "features"


def run_stage(context: Context) -> None:
    params = context.params.judges
    extractors = load_extractors(context)
    rows = np.random.default_rng(context.seed).permutation(context.training_rows)
    fit_rows = rows[: params.training_photos]
    dino = extractors.dino.extract_cached(context.photos.select_rows(fit_rows), _CACHE)
    save_weights(TRAINING_FEATURES_PATH, "features", {"dino": dino, "rows": torch.tensor(fit_rows)}, half=True)
    TextImageScorer.fit(context.training_captions, fit_rows, dino).save(SCORER_PATH)
    probe = _build_probe(context, fit_rows, dino)
    if probe:
        probe.save(PROBE_PATH)

    counts: dict[EvaluationSplit, int] = {"validation": params.validation_photos, "test": params.test_photos}
    captions = {split: context.select_caption_per_photo(split).head(min(counts[split], len(rows))) for split in counts}
    training_photos = context.photos.select_rows(rows[: max(map(len, captions.values()))])
    training_features = extractors.extract_distribution_features(training_photos, _CACHE)
    for split, table in captions.items():
        photo_rows = table["photo"].to_numpy()
        features = extractors.extract_all_features(context.photos.select_rows(photo_rows), _CACHE)
        labels = context.get_labels(photo_rows, probe.attributes if probe else ())
        training = {name: values[: len(table)] for name, values in training_features.items()}
        ReferenceSet(table, features, labels, training).save(paths.JUDGES, split)


def _build_probe(context: Context, rows: np.ndarray, dino: Tensor) -> Probe | None:
    """Load `judges.probe`, or fit a probe on the features `dino` of the photos `rows`. None if there are no labels."""
    if path := context.params.judges.probe:
        probe = Probe.load(Path(path).expanduser())
        if len(probe.weight) != dino.shape[1]:
            raise InputError(f"{path}: not a probe on the features of {context.params.models.judge}")
        return probe
    attributes = tuple(context.label_table)
    return Probe.fit(dino, context.get_labels(rows, attributes), attributes, balanced=True) if attributes else None
