"""Near-duplicate detection, on faces from the starter generator."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from t2f_core.data import duplicates
from t2f_core.data.config import SourceConfig
from t2f_core.data.duplicates import compute_fingerprint, find_near_duplicates
from t2f_core.data.ingest import ingest_sources
from t2f_core.data.parquet import read_table
from t2f_core.locations import STARTER_DIRECTORY
from t2f_core.pixels import to_pixels
from t2f_core.stylegan.storage import load_generator
from tests.support.datasets import (
    encode_jpeg,
    write_files,
)


@pytest.fixture(scope="module")
def faces():
    generator = load_generator(STARTER_DIRECTORY / "generator.safetensors")
    latents = torch.randn(8, generator.config.z_dim, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return [Image.fromarray(face) for face in to_pixels(generator.synthesis(generator.mapping(latents)))]


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: Image.open(io.BytesIO(encode_jpeg(image, 30))),
        lambda image: image.resize((48, 48)),
        lambda image: ImageEnhance.Brightness(image).enhance(0.7),
        ImageOps.mirror,
    ],
    ids=["recompressed", "resized", "darkened", "mirrored"],
)
def test_copies_are_paired_and_other_images_are_not(faces, edit, monkeypatch):
    monkeypatch.setattr(duplicates, "_BLOCK_ROWS", 5)
    images = [*faces, *map(edit, faces), Image.new("RGB", (9, 9), "red"), Image.new("RGB", (9, 9), "blue")]
    pairs = find_near_duplicates([compute_fingerprint(np.asarray(image)) for image in images], [None] * len(images))
    assert sorted(pairs.tolist()) == [[index, index + len(faces)] for index in range(len(faces))]


def test_detected_faces_are_paired_and_several_faces_are_counted(tmp_path, faces):
    canvases = [Image.new("RGB", (320, 200), "grey") for _ in range(3)]
    for canvas, face in zip(canvases, faces, strict=False):
        canvas.paste(face.resize((150, 150)), (10, 20))
    canvases[2].paste(faces[3].resize((110, 110)), (190, 40))
    files = {f"{index}.jpg": encode_jpeg(canvas, 95) for index, canvas in enumerate(canvases)}
    write_files(tmp_path / "set", files | {"3.jpg": encode_jpeg(canvases[0], 40), "0.txt": "one"})
    counts = ingest_sources(
        {"set": SourceConfig(path=str(tmp_path / "set"))}, 64, tmp_path / "out", torch.device("cpu")
    )
    photos = read_table(tmp_path / "out/photos.parquet")
    assert find_near_duplicates(photos["crop_fingerprint"], photos["photo_fingerprint"]).tolist() == [[0, 3]]
    assert (counts["set"]["several_faces"], counts["set"]["without_face"]) == (1, 0)


def test_copies_whose_crops_differ_are_paired_by_the_whole_photo(faces):
    fingerprints = [compute_fingerprint(np.asarray(face)) for face in faces[:4]]
    photo_fingerprints = [None, fingerprints[0], fingerprints[1], fingerprints[0]]
    assert find_near_duplicates(fingerprints, photo_fingerprints).tolist() == [[1, 3]]
