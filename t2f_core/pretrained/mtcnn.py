"""Face detection and alignment. Only this module imports facenet-pytorch's MTCNN."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from t2f_core.io.containers import load_checkpoint
from t2f_core.pixels import Pixels, resize_image

Landmarks = NDArray[np.float64]  # [5, 2], x and y: the eyes, the nose, the mouth's corners; the image's left first

# Mean MTCNN landmarks over 300 aligned CelebA photos, normalised to the 140 px crop.
LANDMARK_TEMPLATE = np.array([[0.364, 0.481], [0.643, 0.481], [0.498, 0.652], [0.379, 0.775], [0.628, 0.775]])
# (longer edge in px, minimum probability) of each search. The next runs only if no face was found. The threshold
# rises with the size, because MTCNN reports more false positives, in foliage and cloth, in a larger image.
SEARCH_STEPS = ((320, 0.9), (800, 0.9), (2000, 0.99))


@dataclass(frozen=True)
class Face:
    box: tuple[float, ...]  # left, top, right, bottom
    points: Landmarks
    probability: float


class Alignment(NamedTuple):
    pixels: Pixels
    points: Landmarks  # as fractions of the crop
    face_count: int  # faces detected in the uncropped photo


class FaceDetector:
    def __init__(self, device: torch.device, min_face_px: int = 20) -> None:
        """Load MTCNN on `device`, for faces of `min_face_px` and up. PyTorch cannot safely read its pre-1.6 weights."""
        from facenet_pytorch.models import mtcnn

        self.min_face_px = min_face_px
        stage_names = ("PNet", "RNet", "ONet")
        untrained: dict[str, Any] = {name: partial(getattr(mtcnn, name), pretrained=False) for name in stage_names}
        with torch.random.fork_rng(devices=[]), patch.multiple(mtcnn, **untrained):
            self.network = mtcnn.MTCNN(min_face_size=min_face_px, select_largest=True, device=device).eval()
        for name, stage in self.network.named_children():
            stage.load_state_dict(load_checkpoint(Path(mtcnn.__file__).parents[1] / f"data/{name}.pt"))

    def detect_faces(self, images: Pixels) -> list[Face | None]:
        """Return the largest face in each of `images` [B, H, W, 3], or None."""
        return [faces[0] if faces else None for faces in self._detect_all(images, min_probability=0)]

    def _detect_all(self, images: Pixels, min_probability: float) -> list[list[Face]]:
        """Each image's faces, largest first."""
        if len(images) == 0 or min(images.shape[1:3]) <= self.min_face_px:
            return [[] for _ in images]
        faces_by_image: list[list[Face]] = []
        for boxes, probabilities, points in zip(*self.network.detect(images, landmarks=True), strict=True):
            candidates = () if boxes is None else zip(boxes, points, probabilities, strict=True)
            found = ((tuple(map(float, box)), xy, score) for box, xy, score in candidates if score >= min_probability)
            faces_by_image.append([Face(box, xy.astype(float), float(score)) for box, xy, score in found])
        return faces_by_image

    def align_face(self, image: Pixels, size: int) -> Alignment | None:
        """Crop the largest face of `image` [H, W, 3] to the generator's framing at `size` px; None if it has none."""
        photo = Image.fromarray(image)
        for search_px, min_probability in SEARCH_STEPS:
            scale = min(1, search_px / max(photo.size))
            width, height = (max(1, round(length * scale)) for length in photo.size)
            resized = photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
            if faces := self._detect_all(np.asarray(resized)[None], min_probability)[0]:
                points = faces[0].points * (photo.width / width, photo.height / height)
                return Alignment(*crop_to_template(image, points, size), len(faces))
            if scale == 1:
                break
        return None


def crop_to_template(image: Pixels, points: Landmarks, size: int) -> tuple[Pixels, Landmarks]:
    """Crop `image` to `size` px by the similarity transform that best maps `points` to the template."""
    # As complex numbers, the similarity from crop to photo is z -> scale * z + offset.
    photo_points = points @ (1, 1j)
    template = LANDMARK_TEMPLATE @ (1, 1j)
    scale, offset = np.linalg.lstsq(np.stack([template, np.ones(5)], axis=1), photo_points, rcond=None)[0]
    crop_points = (photo_points - offset) / scale

    # A warp does not antialias, so it runs at no less than the photo's own scale, after whole-pixel averaging.
    factor = max(1, int(abs(scale) / (3 * size)))
    photo = np.asarray(Image.fromarray(image).reduce(factor))
    scale, offset = scale / factor, offset / factor
    # Pad with edge pixels, as CelebA's aligned photos are.
    margin = math.ceil(abs(scale)) + 2
    padded = Image.fromarray(np.pad(photo, ((margin, margin), (margin, margin), (0, 0)), mode="edge"))
    warp_px = max(size, math.ceil(abs(scale)))
    step = scale / warp_px
    matrix = (step.real, -step.imag, offset.real + margin, step.imag, step.real, offset.imag + margin)
    warped = padded.transform((warp_px, warp_px), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
    return resize_image(np.asarray(warped), size), np.stack([crop_points.real, crop_points.imag], axis=1)
