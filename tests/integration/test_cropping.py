import numpy as np
import pytest
import torch
from PIL import Image

from t2f_core.data.cropping import FaceCropper
from t2f_core.data.readers.images import read_image
from t2f_core.pretrained.mtcnn import LANDMARK_TEMPLATE, FaceDetector, crop_to_template

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def cropper():
    return FaceCropper(64, CPU)


@pytest.fixture(scope="module")
def photos(shared):
    return [read_image(shared / f"data/celeba/img_align_celeba/00000{number}.jpg") for number in (1, 2, 5)]


@pytest.mark.parametrize("shape", [(0, 64, 64), (1, 64, 64), (3, 64, 64), (2, 8, 300)])
def test_a_batch_without_faces_gives_none_for_each_image(shape):
    assert FaceDetector(CPU).detect_faces(np.zeros((*shape, 3), np.uint8)) == [None] * shape[0]


def test_a_faceless_image_does_not_change_other_detections(cropper, photos):
    faces = np.stack([cropper(photo, "celeba").pixels for photo in photos])
    detections = cropper.detector.detect_faces(np.insert(faces, 1, 0, axis=0))
    assert detections.pop(1) is None
    for face, image in zip(detections, faces, strict=True):
        assert face.box == pytest.approx(cropper.detector.detect_faces(image[None])[0].box, abs=0.01)
        assert face.probability > 0.9 and np.abs(face.points / 64 - LANDMARK_TEMPLATE).max() < 0.12


def test_the_largest_face_of_a_large_tilted_photo_gets_celebas_framing(cropper, photos):
    canvas = Image.new("RGB", (4000, 3000), "grey")
    canvas.paste(Image.fromarray(photos[2]).resize((534, 654)), (200, 200))
    canvas.paste(Image.fromarray(photos[1]).resize((1424, 1744)).rotate(15), (2200, 900))
    aligned = cropper(np.asarray(canvas), "face")
    expected = cropper(photos[1], "celeba").pixels
    assert np.corrcoef(aligned.pixels.ravel(), expected.ravel())[0, 1] > 0.85
    assert np.abs(aligned.points - LANDMARK_TEMPLATE).max() < 0.05


def test_the_crop_is_aligned_exactly_and_antialiased():
    image = np.zeros((1500, 1500, 3), np.uint8)
    image[::2, :, 0] = 255
    image[:, 700:, 1] = 255
    pixels, points = crop_to_template(image, LANDMARK_TEMPLATE * 1000 + (200, 300), 32)
    assert np.allclose(points, LANDMARK_TEMPLATE)
    assert np.abs(pixels[..., 0] - 127.5).max() < 3
    assert np.abs(pixels[:, 15, 1].astype(int) + pixels[:, 16, 1] - 255).max() < 6


def test_a_photo_without_a_face_is_centre_cropped(cropper):
    image = np.zeros((60, 100, 3), np.uint8)
    image[:, 20:80] = 200
    cropped = cropper(image, "face")
    assert cropped.without_face and cropped.points is None and (cropped.pixels == 200).all()
