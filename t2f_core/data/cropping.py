"""Crops photos to the generator's framing, which is a 140 px box on aligned CelebA."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from t2f_core.data.formats.dataset import Framing
from t2f_core.data.transforms import crop_and_resize
from t2f_core.pixels import Pixels
from t2f_core.pretrained.mtcnn import FaceDetector, Landmarks

CELEBA_SHAPE = (218, 178)
CELEBA_BOX = (19, 45, 159, 185)
# CelebA-HQ's frame is four eye distances wide, about 155 of CelebA's pixels, and has nearly the box's centre.
HQ_MARGIN = 0.05


class CroppedPhoto(NamedTuple):
    pixels: Pixels
    points: Landmarks | None = None  # as fractions of the crop
    without_face: bool = False
    face_count: int = 0  # faces detected, if the photo was aligned by detection


class FaceCropper:
    def __init__(self, resolution: int, device: torch.device) -> None:
        self.resolution = resolution
        self.device = device

    @cached_property
    def detector(self) -> FaceDetector:
        return FaceDetector(self.device)

    def __call__(self, image: Pixels, framing: Framing, points: Landmarks | None = None) -> CroppedPhoto:
        """Crop `image` and its `points` by `framing`. If it lacks that framing's shape, align its detected face."""
        height, width = image.shape[:2]
        if framing == "celeba" and (height, width) == CELEBA_SHAPE:
            box_size = np.subtract(CELEBA_BOX[2:], CELEBA_BOX[:2])
            crop_points = None if points is None else (points - CELEBA_BOX[:2]) / box_size
            return CroppedPhoto(crop_and_resize(image, CELEBA_BOX, self.resolution), crop_points)
        if framing == "celeba-hq" and height == width:
            return CroppedPhoto(self._crop_center(image, width - 2 * round(width * HQ_MARGIN)))
        if framing != "scene" and (aligned := self.detector.align_face(image, self.resolution)):
            return CroppedPhoto(aligned.pixels, aligned.points, face_count=aligned.face_count)
        return CroppedPhoto(self._crop_center(image, min(height, width)), without_face=framing != "scene")

    def _crop_center(self, image: Pixels, edge_length: int) -> Pixels:
        top, left = ((length - edge_length) // 2 for length in image.shape[:2])
        return crop_and_resize(image, (left, top, left + edge_length, top + edge_length), self.resolution)
