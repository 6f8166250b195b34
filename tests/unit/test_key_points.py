"""The key point error, and the regressor that locates points for it."""

import numpy as np
import pytest
import torch

from t2f_core.metrics.landmarks import LandmarkRegressor, extract_gradient_features
from t2f_core.metrics.realism import compute_key_point_error
from t2f_core.pretrained.mtcnn import LANDMARK_TEMPLATE


def test_error_is_in_eye_distances_and_ignores_offset_and_missing_faces():
    expected = torch.tensor([0.3, 0.5, 0.7, 0.5, 0.5, 0.6, 0.4, 0.8, 0.6, 0.8]).repeat(3, 1)
    detected = expected + 0.07
    detected[:2, 4] = torch.tensor([0.67, 0.47])
    detected[2] = torch.nan
    assert compute_key_point_error(detected, expected) == pytest.approx(0.1 / 5 / 0.4)
    assert compute_key_point_error(detected[1:], expected[1:]) is None


def test_regressor_locates_points_without_face_detector():
    points = LANDMARK_TEMPLATE + np.random.default_rng(0).normal(0, 0.015, (300, 5, 2))
    pixel_centres = (np.stack(np.meshgrid(range(64), range(64)), axis=2) + 0.5) / 64
    distances = np.linalg.norm(pixel_centres - points[:, :, None, None], axis=4).min(axis=1)
    images = (255 * (1 - np.exp(-((distances / 0.04) ** 2)))).astype(np.uint8)[..., None].repeat(3, axis=3)
    features = extract_gradient_features(images)
    expected = torch.tensor(points).flatten(1).float()
    predicted = LandmarkRegressor.fit(features[:200], expected[:200])(features[200:])
    assert compute_key_point_error(predicted, expected[200:]) < compute_key_point_error(predicted, expected[:100]) / 4
    assert LandmarkRegressor.fit(features, expected * torch.nan) is None
