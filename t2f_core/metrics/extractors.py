"""The frozen networks that score systems. None of them is used in training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from t2f_core.pixels import ImageSequence, resize_image
from t2f_core.pretrained import hub
from t2f_core.pretrained.extractor import FeatureExtractor
from t2f_core.pretrained.facenet import load_facenet
from t2f_core.pretrained.inception import load_inception
from t2f_core.pretrained.mtcnn import FaceDetector
from t2f_core.pretrained.transformers_models import load_dino
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.progress import iterate_batch_slices

DETAIL_SAMPLES = 1000  # the maximum number of images that get `detail` features
LOW_RESOLUTION = 64  # FID is computed at this size too, where the photos are larger


def build_aligned_face_detector(resolution: int, runtime: Runtime) -> FaceDetector:
    """A detector on `runtime` for aligned images of `resolution` px. It skips small scales, which hold no face."""
    return FaceDetector(runtime.device, min_face_px=max(12, resolution * 5 // 16))


@dataclass(frozen=True)
class FeatureExtractors:
    inception: FeatureExtractor
    dino: FeatureExtractor
    detail: FeatureExtractor  # the same DINOv2, without resampling
    embedder: FeatureExtractor
    detector: FaceDetector

    @classmethod
    def load(cls, fid: str, judge: str, face_embedder: str, resolution: int, runtime: Runtime) -> FeatureExtractors:
        """Load the models `fid`, `judge` and `face_embedder` on `runtime`, for images of `resolution` px."""
        dino = load_dino(judge, runtime)
        detector = build_aligned_face_detector(resolution, runtime)
        if hub.is_single_file(face_embedder):
            embedder = load_facenet(face_embedder, detector, runtime)
        else:
            embedder = dino if face_embedder == judge else load_dino(face_embedder, runtime)
        return cls(load_inception(fid, runtime), dino, load_dino(judge, runtime, detail=True), embedder, detector)

    def extract_distribution_features(self, images: ImageSequence, cache: Path | None = None) -> dict[str, Tensor]:
        """The features of `images` for Fréchet distances. They are cached in the directory `cache`, if given."""
        detail_images = images[:DETAIL_SAMPLES]
        features = {
            "inception": _extract_features(self.inception, images, cache),
            "detail": _extract_features(self.detail, detail_images, cache),
        }
        if detail_images.shape[1] > LOW_RESOLUTION:
            resized = [resize_image(images[index : index + 1][0], LOW_RESOLUTION) for index in range(len(images))]
            features["inception_low"] = _extract_features(self.inception, np.stack(resized), cache)
        return features

    def extract_all_features(self, images: ImageSequence, cache: Path | None = None) -> dict[str, Tensor]:
        """Every network's features of `images`. They are cached in the directory `cache`, if given."""
        dino = _extract_features(self.dino, images, cache)
        slices = iterate_batch_slices("face detection", len(images), 64)
        detected = [face is not None for rows in slices for face in self.detector.detect_faces(images[rows])]
        return self.extract_distribution_features(images, cache) | {
            "dino": dino,
            "face": dino if self.embedder is self.dino else _extract_features(self.embedder, images, cache),
            "detected": torch.tensor(detected),
        }


def _extract_features(extractor: FeatureExtractor, images: ImageSequence, cache: Path | None) -> Tensor:
    return extractor(images) if cache is None else extractor.extract_cached(images, cache)
