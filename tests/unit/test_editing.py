"""The measures of editing and of leakage, and the two traits that are measured from pixels."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from t2f_core.attributes.linear import Probe
from t2f_core.data.grammar import LabeledCaption, load_free_form_captions
from t2f_core.data.grammar.sunglasses import add_sunglasses_label
from t2f_core.metrics.editing import compute_identity_retention, compute_leakage, score_edits
from t2f_core.metrics.free_form import PROMPTS_DIRECTORY, read_prompts
from t2f_core.metrics.skin_tone import compute_typology_angles, measure_skin_tones
from t2f_core.pairing.pixel_attributes import compute_glare_penalty, measure_attribute_logits, measure_brightness
from t2f_core.pixels import to_float
from t2f_core.pretrained.mtcnn import LANDMARK_TEMPLATE
from t2f_core.text.normalise import normalise_text


class FixedDetector:
    def detect_faces(self, images):
        return [SimpleNamespace(points=LANDMARK_TEMPLATE * images.shape[1]) for _ in images]


def test_identity_retention_counts_only_strict_nearest_neighbours():
    before = torch.eye(4)[None]
    after = torch.tensor([[[2.0, 1, 0, 0], [2, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]]])  # hit, miss, tie, no face
    assert compute_identity_retention(before, after) == 0.25


def test_opposite_shifts_do_not_cancel_in_leakage():
    values = torch.tensor([[[0, 1, 0, 1], [1, 1, 1, 1]], [[1, 1, 1, 1], [0, 1, 1, 1]]])
    assert compute_leakage(values) == (0.5 + 0.25) / 2
    assert compute_leakage(torch.tensor([[[0, 0.0]], [[1, torch.nan]]])) == 1


def test_edit_scores_detect_leakage_from_hat_to_sex():
    def sample_faces(texts):
        """The red channel encodes the seed, green a hat and blue the male attribute."""
        colours = [(k % 2, "帽" in text, "帽" in text) for k, text in enumerate(texts)]
        return np.tile(np.array(colours, np.uint8)[:, None, None] * 255, (1, 32, 32, 1))

    def extract_colours(faces):
        return torch.tensor(faces[:, 0, 0]) / 127.5 - 1

    extract_colours.name = "colour"
    extractors = SimpleNamespace(dino=extract_colours, embedder=extract_colours, detector=FixedDetector())
    probe = Probe(torch.eye(3)[:, 1:], torch.zeros(2), ("Wearing_Hat", "Male"))
    scores = score_edits(sample_faces, extractors, probe, 2)
    assert (scores["edit_shown"]["value"], scores["edit_shown"]["floor"]) == (1, 0)
    assert scores["edit_identity_top1of2_colour"]["value"] == 1
    assert scores["edit_leak_sex"]["value"] == pytest.approx(2 / 12, abs=1e-4)
    # A hat turns black (0) or red (0.515, from L* 53.24 and b* 67.20) into a light colour with no yellow (1).
    assert scores["edit_leak_tone"]["value"] == pytest.approx(2 / 12 * (1 - 0.515 / 2), abs=1e-3)


def test_the_typology_angle_equals_opencv():
    colours = np.array([[[241, 194, 170], [198, 134, 66], [92, 56, 36]]], np.uint8)
    lightness, _, yellowness = cv2.cvtColor(colours.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0].T
    expected = np.degrees(np.arctan((lightness - 50) / yellowness))
    np.testing.assert_allclose(compute_typology_angles(colours[0]), expected, atol=0.6)


def test_skin_tone_metric_is_independent_of_the_training_objective():
    faces = np.full((2, 64, 64, 3), (220, 170, 140), np.uint8)
    faces[1, :, 26:38] = faces[1, :40] = (92, 56, 36)
    objective = measure_brightness(to_float(faces, torch.device("cpu")))[1]
    tones = measure_skin_tones(FixedDetector(), faces)
    assert objective[0] == objective[1]
    assert tones[0] - tones[1] > 0.4


@pytest.mark.parametrize("size", [64, 128])
def test_pixel_attributes_distinguish_sunglasses_from_dark_skin(size):
    faces = torch.tensor([0.5, 0.5, -0.5, -0.5]).view(4, 1, 1, 1).repeat(1, 3, size, size)
    faces[1::2, :, int(0.42 * size) : int(0.55 * size)] = -0.9
    assert (measure_attribute_logits(faces) > 0).tolist() == [
        [False, False],
        [True, False],
        [False, True],
        [True, True],
    ]


def test_glare_is_positive_only_for_overexposed_lenses():
    faces = torch.full((2, 3, 64, 64), 0.3)
    faces[:, :, 26:35] = torch.tensor([-0.1, 1]).view(2, 1, 1, 1)
    plain, overexposed = compute_glare_penalty(faces)[:, 0]
    assert plain == 0 and overexposed > 20


@pytest.mark.parametrize(
    ("text", "glasses", "tinted"),
    [("戴太陽眼鏡", True, True), ("in Shades", True, True), ("戴老花镜", True, False), ("摘了墨镜", False, None)],
)
def test_sunglasses_label_follows_the_caption_text(text, glasses, tinted):
    assert add_sunglasses_label(LabeledCaption(text, {"Eyeglasses": glasses})).labels.get("Sunglasses") is tinted


def test_no_held_out_prompt_is_a_training_text():
    held_out = [
        normalise_text(t)
        for split in ("validation", "test")
        for t in read_prompts(PROMPTS_DIRECTORY / f"{split}.jsonl")["caption"]
    ]
    assert len(set(held_out) - {normalise_text(caption.text) for caption in load_free_form_captions()}) == len(held_out)
