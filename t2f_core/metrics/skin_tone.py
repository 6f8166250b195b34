"""Skin tone as the individual typology angle (Chardon et al., 1991).

Pairing holds the luma of fixed cheek pixels constant. This measure shares neither that formula nor that region.
"""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from t2f_core.pixels import Pixels
from t2f_core.pretrained.mtcnn import FaceDetector, Landmarks

# The Y and Z rows of the sRGB to XYZ matrix, each divided by the D65 white point.
_RGB_TO_YZ = np.array([[0.212673, 0.715152, 0.072175], [0.017757, 0.109477, 0.872766]])


def compute_typology_angles(colours: Pixels) -> np.ndarray:
    """The angle atan((L* - 50) / b*) in degrees for each of the sRGB `colours` [N, 3]. Lighter skin is higher."""
    encoded = colours / 255
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    relative = linear @ _RGB_TO_YZ.T
    y, z = np.where(relative > 0.008856, np.cbrt(relative), 7.787 * relative + 16 / 116).T
    lightness = 116 * y - 16
    yellowness = 200 * (y - z)
    return np.asarray(np.degrees(np.arctan2(lightness - 50, yellowness.clip(min=0))))


def _select_skin_pixels(image: Pixels, points: Landmarks) -> Pixels:
    """The pixels [N, 3] of `image` between the eyes and the mouth in `points`, without the rows near either."""
    eyes = points[:2]
    offsets = points[3:] - eyes
    top = eyes + 0.3 * offsets
    bottom = eyes + 0.6 * offsets
    mask = Image.new("1", (image.shape[1], image.shape[0]))
    ImageDraw.Draw(mask).polygon([tuple(corner) for corner in (*top, *bottom[::-1])], fill=1)
    return np.asarray(image[np.asarray(mask)])


def measure_skin_tones(detector: FaceDetector, images: Pixels) -> Tensor:
    """The median angle [B] of each face in `images`, scaled to [0, 1]; NaN where `detector` finds no face."""
    tones = torch.full([len(images)], torch.nan)
    for index, image in enumerate(images):
        (face,) = detector.detect_faces(image[None])
        if face is None:
            continue
        skin = _select_skin_pixels(image, face.points)
        if len(skin):
            tones[index] = float(np.median(compute_typology_angles(skin))) / 180 + 0.5
    return tones
