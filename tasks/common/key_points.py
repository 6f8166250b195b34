"""Key points for Table 4: those of the photos, and a copy of the flow mapper that is conditioned on them."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from t2f_core.data.parquet import read_table
from t2f_core.mapper.flow.network import FlowMapper
from t2f_core.metrics.realism import detect_key_points
from t2f_core.model import TextToFace
from t2f_core.pairing.pairs import LatentEdits, load_latent_pairs
from t2f_core.pixels import resize_batch, to_pixels
from t2f_core.pretrained.mtcnn import FaceDetector
from t2f_core.runtime.progress import iterate_batch_slices
from t2f_tasks.common.mapper_trainers import build_mapper_trainer
from t2f_tasks.common.training import train_in_stage
from t2f_tasks.tracking.runs import TrackedRun
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context

log = logging.getLogger(__name__)

_BUDGET_FRACTION = 0.3  # of the flow mapper's `total_kimg`, since fine-tuning starts from its weights


def load_photo_key_points(context: Context, captions: pd.DataFrame, detector: FaceDetector) -> Tensor:
    """Key points [N, 10] of the photos of `captions`: the data set's landmarks, or else from `detector`."""
    keys = ["source", "image_id"]
    landmarks = captions[keys].merge(read_table(paths.LANDMARKS), how="left", on=keys)["points"]
    points = torch.full((len(captions), 10), torch.nan)
    annotated_rows = np.flatnonzero(landmarks.notna())
    if len(annotated_rows):
        points[annotated_rows.tolist()] = torch.tensor(
            np.stack(landmarks.iloc[annotated_rows].tolist()), dtype=torch.float32
        )
    rows = np.flatnonzero(landmarks.isna())
    photos = context.photos.select_rows(captions["photo"].iloc[rows])
    for batch in iterate_batch_slices("photos' key points", len(rows), 64):
        points[rows[batch]] = detect_key_points(detector, photos[batch])
    return points


def finetune_with_key_points(
    context: Context, run: TrackedRun, model: TextToFace, detector: FaceDetector
) -> TextToFace | None:
    """A copy of `model` fine-tuned in `run` on the key points that `detector` finds; None if it finds under 2 faces."""
    pairs = load_latent_pairs(paths.PAIRS)
    generator = model.generator
    runtime = context.runtime
    count = context.params.realism.key_point_samples
    if isinstance(pairs, LatentEdits):  # each latent has one caption, so keep only those that will get key points
        column_count = max(1, count // len(pairs.caption_rows))
        pairs = replace(pairs, caption_rows=pairs.caption_rows[:count], matches=pairs.matches[:count, :column_count])
    match_counts = pairs.matches.flatten().bincount(minlength=len(pairs.latents))
    rows = match_counts.argsort(descending=True, stable=True)[: min(count, int(match_counts.count_nonzero()))]
    points = torch.full((len(pairs.latents), 10), torch.nan)
    for batch in iterate_batch_slices("generated faces' key points", len(rows), generator.inference_batch_size):
        images = generator.synthesis(pairs.latents[rows[batch]].to(runtime.device), runtime.dtype)
        pixels = to_pixels(resize_batch(images, context.params.data.resolution))
        points[rows[batch]] = detect_key_points(detector, pixels)
    detected_points = points[~points[:, 0].isnan()]
    if len(detected_points) < 2:
        log.warning("MTCNN detects fewer than 2 generated faces, so Table 4 is generated without key points.")
        return None

    assert isinstance(model.mapper, FlowMapper)
    config = model.mapper.config.model_copy(update={"total_kimg": model.mapper.config.total_kimg * _BUDGET_FRACTION})
    mapper = model.mapper.copy_with_key_points(detected_points, config)
    trainer = build_mapper_trainer(context, "flow", model.encoder, generator, replace(pairs, key_points=points), mapper)
    train_in_stage(context, run, trainer, config)
    return TextToFace(model.encoder, mapper, generator, runtime)
