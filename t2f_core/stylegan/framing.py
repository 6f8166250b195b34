"""Detecting whether a generator outputs faces in the photos' crop or in FFHQ's wider one."""

import numpy as np
import torch

from t2f_core.pixels import resize_batch, to_pixels
from t2f_core.pretrained.mtcnn import LANDMARK_TEMPLATE, FaceDetector
from t2f_core.stylegan.config import FFHQ_MARGIN, Framing
from t2f_core.stylegan.networks.generator import Generator

_SAMPLE_COUNT = 32
_DETECTION_PX = 128


@torch.no_grad()
def detect_framing(generator: Generator, device: torch.device) -> Framing:
    """The framing whose eye distance is nearer to that of `generator`'s faces, generated on `device`.

    It is `ffhq`, the crop of the published face checkpoints, if under half of the samples show a face.
    """
    latents = torch.randn(_SAMPLE_COUNT, generator.config.z_dim, generator=torch.Generator().manual_seed(0))
    generator.to(device)
    batches = latents.to(device).split(generator.inference_batch_size)
    images = torch.cat([resize_batch(generator(batch), _DETECTION_PX) for batch in batches])
    faces = FaceDetector(device, min_face_px=_DETECTION_PX // 3).detect_faces(to_pixels(images))
    distances = [np.linalg.norm(face.points[0] - face.points[1]) / _DETECTION_PX for face in faces if face is not None]
    if len(distances) < _SAMPLE_COUNT / 2:
        return "ffhq"
    midpoint = np.linalg.norm(LANDMARK_TEMPLATE[0] - LANDMARK_TEMPLATE[1]) * (1 - FFHQ_MARGIN)
    return "ffhq" if np.median(distances) < midpoint else "photos"
