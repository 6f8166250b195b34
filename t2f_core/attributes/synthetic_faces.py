"""The demo profile's data set: faces from the demo generator, labelled by its probe in W."""

import pandas as pd
import torch

from t2f_core.attributes.linear import Probe
from t2f_core.locations import DEMO_DIRECTORY
from t2f_core.pixels import Pixels, to_pixels
from t2f_core.stylegan.storage import load_generator


def sample_synthetic_faces(face_count: int, device: torch.device) -> tuple[list[Pixels], pd.DataFrame]:
    """Synthesise `face_count` faces [H, W, 3] on `device`, and return them with their labels by image id."""
    generator = load_generator(DEMO_DIRECTORY / "generator.safetensors")
    probe = Probe.load(DEMO_DIRECTORY / "probe.safetensors")
    w = generator.mapping(torch.randn(face_count, generator.config.z_dim))
    synthesis = generator.synthesis.to(device)
    batches = (to_pixels(synthesis(batch.to(device))) for batch in w.split(generator.inference_batch_size))
    image_ids = [f"synthetic-{index:06d}" for index in range(face_count)]
    labels = pd.DataFrame((probe(w) > 0).numpy(), index=image_ids, columns=list(probe.attributes))
    return [face for batch in batches for face in batch], labels
