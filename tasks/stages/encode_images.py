"""Extract the image encoder's features of the training photos. If the data has labels, also train the labeller."""

import numpy as np
import torch

from t2f_core.attributes.labeller import Labeller, LabellerTrainer, compute_accuracy
from t2f_core.io.weights import save_weights
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.pretrained.loaders import load_image_encoder
from t2f_tasks.common.training import train_in_stage
from t2f_tasks.tracking.runs import TrackedRun
from t2f_tasks.tracking.stage_runs import track_stage
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context


def run_stage(context: Context) -> None:
    sections = ["labeller", "models.image_encoder", "models.labeller"]
    with track_stage(context, sections, [paths.SPLIT, paths.LABELS]) as run:
        rows = np.flatnonzero(context.split["split"] == "train")
        photos = context.photos.select_rows(rows)
        encoder = load_image_encoder(context.params.models.image_encoder, context.runtime)
        outputs = {"features": encoder.extract_cached(photos, paths.CACHE / "features")}
        if len(context.label_table.columns):
            outputs["logits"] = _train_labeller(context, run)(photos)
        # One row per photo, so that a caption's `photo` column indexes it. The rows of held-out photos are zero.
        tensors = {
            name: output.new_zeros(len(context.split), output.shape[1]).index_copy_(0, torch.tensor(rows), output)
            for name, output in outputs.items()
        }
        save_weights(paths.IMAGE_FEATURES, "image features", tensors, half=True)


def _train_labeller(context: Context, run: TrackedRun) -> FeatureExtractor:
    """Train, save and validate the labeller, and return it frozen."""
    config = context.params.labeller
    attributes = tuple(context.label_table)
    is_labelled = context.label_table.notna().any(axis=1).to_numpy()
    rows = context.training_rows[is_labelled[context.training_rows]]
    context.reset_seed()
    labeller = Labeller(context.params.models.labeller, attributes)
    labels = context.get_labels(rows, attributes)
    trainer = LabellerTrainer(labeller, context.photos.select_rows(rows), labels, config, context.runtime)
    train_in_stage(context, run, trainer, config)
    labeller.save(paths.LABELLER)
    extractor = labeller.to_extractor(context.runtime)
    validation_rows = np.flatnonzero((context.split["split"] == "validation") & is_labelled)
    if len(validation_rows):
        logits = extractor(context.photos.select_rows(validation_rows))
        accuracy = compute_accuracy(logits, context.get_labels(validation_rows, attributes))
        run.log_metrics({"validation_accuracy": accuracy.item()})
    return extractor
