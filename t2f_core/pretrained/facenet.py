"""FaceNet embeddings of the face that MTCNN finds in each image."""

import torch
from torch import Tensor

from t2f_core.pixels import resize_image, to_pixels
from t2f_core.pretrained import hub
from t2f_core.pretrained.extractor import FeatureExtractor, fold_batch_norm, freeze_network
from t2f_core.pretrained.mtcnn import FaceDetector
from t2f_core.runtime.device import Runtime

_CROP_PX = 160
_EMBEDDING_DIM = 512


def load_facenet(model: str, detector: FaceDetector, runtime: Runtime) -> FeatureExtractor:
    """Load `model` on `runtime`. Its features are unit vectors, or zeros where `detector` finds no face."""
    from facenet_pytorch import InceptionResnetV1

    weights_path = hub.resolve_weights_path(model)
    network = InceptionResnetV1()
    hub.load_checked_state_dict(network, hub.read_state_dict(weights_path), model, "FaceNet")
    freeze_network(fold_batch_norm(network), runtime)

    def embed_faces(images: Tensor) -> Tensor:
        pixels = to_pixels(images)
        with torch.autocast(runtime.device.type, enabled=False):
            faces = detector.detect_faces(pixels)
        crops = {}
        for row, face in enumerate(faces):
            if face is not None:
                left, top, right, bottom = (max(0, int(edge)) for edge in face.box)
                crops[row] = torch.tensor(resize_image(pixels[row, top:bottom, left:right], _CROP_PX))
        embeddings = images.new_zeros(len(images), _EMBEDDING_DIM)
        if crops:
            batch = torch.stack(list(crops.values())).to(images.device).permute(0, 3, 1, 2)
            embeddings[list(crops)] = network((batch - 127.5) / 128).float()
        return embeddings

    return FeatureExtractor("facenet", hub.compute_revision(weights_path), embed_faces, runtime, 16)
