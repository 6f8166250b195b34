"""A key-point regressor for scoring only. The mapper learns its points from MTCNN, so MTCNN cannot score them."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from t2f_core.pixels import Pixels, to_float

_IMAGE_PX = 64
_FACE_REGION = (slice(22, 58), slice(14, 50))  # rows and columns around the five points of an aligned face
_CELL_PX = 3
_ORIENTATION_COUNT = 6
_RIDGE = 1.0  # times the mean eigenvalue of the features' Gram matrix


def extract_gradient_features(images: Pixels) -> Tensor:
    """Unit vectors [B, F] of local gradient orientations in the aligned faces `images` [B, H, W, 3]."""
    grey = to_float(images, torch.device("cpu")).mean(dim=1, keepdim=True)
    grey = F.interpolate(grey, _IMAGE_PX, mode="bilinear", antialias=True)
    vertical, horizontal = torch.gradient(grey, dim=(2, 3))
    angles = torch.arange(_ORIENTATION_COUNT)[:, None, None] * 2 * math.pi / _ORIENTATION_COUNT
    responses = (horizontal * angles.cos() + vertical * angles.sin()).relu()
    cells = F.avg_pool2d(responses[:, :, *_FACE_REGION], _CELL_PX)
    return F.normalize(cells.sqrt().flatten(1), dim=1)


@dataclass(frozen=True)
class LandmarkRegressor:
    """Ridge regression from `extract_gradient_features` to the five points, fitted on real photos."""

    weight: Tensor  # [F, 10]
    bias: Tensor  # [10]

    @classmethod
    def fit(cls, features: Tensor, points: Tensor) -> LandmarkRegressor | None:
        """Fit `points` [N, 10] from `features` [N, F], skipping rows with NaN. None if under two rows remain."""
        is_known = ~points.isnan().any(dim=1)
        if is_known.sum() < 2:
            return None
        feature_mean = features[is_known].mean(dim=0)
        point_mean = points[is_known].mean(dim=0)
        centred = features[is_known] - feature_mean
        gram = centred.T @ centred
        penalty = _RIDGE * gram.trace() / min(centred.shape) + 1e-6
        gram += penalty * torch.eye(len(gram))
        weight = torch.linalg.solve(gram, centred.T @ (points[is_known] - point_mean))
        return cls(weight, point_mean - feature_mean @ weight)

    def __call__(self, features: Tensor) -> Tensor:
        """The points [B, 10] for `features` [B, F], as fractions of the image's edge length."""
        return features @ self.weight + self.bias
