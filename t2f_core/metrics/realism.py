"""The paper's realism study, Table 4."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from t2f_core.data.photos import PhotoDataset
from t2f_core.metrics.evaluation import ImageSampler
from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.metrics.landmarks import LandmarkRegressor, extract_gradient_features
from t2f_core.metrics.scores import roll_rows
from t2f_core.pixels import Pixels
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.pretrained.mtcnn import FaceDetector
from t2f_core.runtime.progress import iterate_batch_slices

_BATCH_SIZE = 256
_KEY_POINT_SAMPLE_COUNT = 2048  # the maximum number of faces whose key points are scored


def detect_key_points(detector: FaceDetector, images: Pixels) -> Tensor:
    """[B, 10]: x and y of `detector`'s five points, as fractions of the edge length of `images`; NaN for no face."""
    points = [np.full(10, np.nan) if face is None else face.points.ravel() for face in detector.detect_faces(images)]
    return torch.tensor(np.stack(points), dtype=torch.float32) / images.shape[1]


def compute_key_point_error(predicted: Tensor, targets: Tensor) -> float | None:
    """The mean distance from `predicted` to `targets` [N, 10], in eye distances, over the rows without NaN.

    Each set is centred first, since a landmark file and a detector have a constant offset.
    """
    is_known = ~(predicted + targets).isnan().any(dim=1)
    if is_known.sum() < 2:
        return None
    predicted, targets = (points[is_known].unflatten(1, (5, 2)) for points in (predicted, targets))
    eye_distance = (targets[:, 0] - targets[:, 1]).norm(dim=1).mean()
    errors = (predicted - predicted.mean(dim=0)) - (targets - targets.mean(dim=0))
    return round((errors.norm(dim=2).mean() / eye_distance).item(), 4)


def generate_and_score(
    sampler: ImageSampler, inception: FeatureExtractor, texts: list[str], photos: PhotoDataset, points: Tensor | None
) -> tuple[Tensor, dict[str, float | None]]:
    """The `inception` features of a face from `sampler` for each of `texts`, and the faces' key-point errors.

    The faces are conditioned on the key `points` [N, 10] of `photos`. If `points` is None, there are no errors.
    """
    features = []
    gradients = []
    for rows in iterate_batch_slices("generated faces", len(texts), _BATCH_SIZE):
        faces = sampler(texts[rows], rows.start, None if points is None else points[rows])
        features.append(inception(faces))
        if points is not None and rows.start < _KEY_POINT_SAMPLE_COUNT:
            gradients.append(extract_gradient_features(faces))
    return torch.cat(features), {} if points is None else _score_key_points(torch.cat(gradients), photos, points)


def _score_key_points(gradients: Tensor, photos: PhotoDataset, points: Tensor) -> dict[str, float | None]:
    points = points[: len(gradients)]
    slices = iterate_batch_slices("photos' gradients", len(points), _BATCH_SIZE)
    regressor = LandmarkRegressor.fit(torch.cat([extract_gradient_features(photos[rows]) for rows in slices]), points)
    targets = {"key_point_error": points, "key_point_error_floor": roll_rows(points)}
    if regressor is None:
        return dict.fromkeys(targets)
    return {name: compute_key_point_error(regressor(gradients), target) for name, target in targets.items()}


def build_realism_rows(
    sizes: Sequence[int], real: Tensor, generated: Tensor, reference: Tensor
) -> list[dict[str, Any]]:
    """For each N in `sizes`, the FIDs of the first N `real` and `generated` features to `reference`, if N exist."""
    rows = []
    for size in sizes:
        row: dict[str, Any] = {"samples": size, "fid_truth": None, "fid_virtual": None, "matching_percent": None}
        if size <= len(real):
            truth, virtual = (compute_frechet_distance(features[:size], reference) for features in (real, generated))
            row.update(fid_truth=round(truth, 2), fid_virtual=round(virtual, 2))
            row.update(matching_percent=round(100 * truth / virtual, 2))
        rows.append(row | {"status": "measured" if size <= len(real) else "not run: too few training photos"})
    return rows
