"""Provenance records: their hashes, and their use in evaluation, in the protocol digest and in the gate."""

import hashlib
import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from t2f_core.attributes.linear import Probe, Projection
from t2f_core.data.duplicates import compute_fingerprint
from t2f_core.data.parquet import write_table
from t2f_core.data.provenance import Provenance, hash_identity, hash_photos
from t2f_core.errors import InputError
from t2f_core.io.weights import save_weights
from t2f_core.locations import DEMO_DIRECTORY
from t2f_core.metrics.measurement import SampleFeatures
from t2f_core.metrics.scorer import TextImageScorer
from t2f_core.pixels import resize_image
from t2f_core.stylegan.networks.generator import Generator
from t2f_core.stylegan.storage import load_generator, save_generator
from t2f_tasks.common import evaluation
from t2f_tasks.common.provenance import (
    compute_training_provenance,
    load_generator_provenance,
    save_provenance,
)
from t2f_tasks.registry import promotion
from t2f_tasks.stages.evaluate import build_protocol_tag
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.context import Context
from t2f_tasks.workspace.params import load_params
from tests.support.paths import ROOT

PHOTO_COUNT = 100
TRAINING_COUNT = 20


def create_photo(number, size):
    noise = np.random.default_rng(number).integers(256, size=(12, 12, 3), dtype=np.uint8)
    return resize_image(resize_image(noise, 140), size)


def hash_numbered_photos(numbers, size):
    return hash_photos([compute_fingerprint(create_photo(number, size)) for number in numbers])


def build_provenance(numbers):
    return Provenance(frozenset(hash_numbered_photos(numbers, 128)))


@pytest.fixture
def context(tmp_path, monkeypatch):
    """Photos 20 to 99 are the validation split at 32 px, two per person. Odd ones are captioned as smiling."""
    monkeypatch.chdir(tmp_path)
    numbers = np.arange(PHOTO_COUNT)
    table = pd.DataFrame({"source": "own", "image_id": [f"{number}.png" for number in numbers], "photo": numbers})
    table["identity"] = [f"Person {number // 2}" for number in numbers]
    table["split"] = np.where(numbers < TRAINING_COUNT, "train", "validation")
    write_table(table.assign(digest=table["image_id"]), paths.SPLIT)
    fingerprints = [compute_fingerprint(create_photo(number, 32)) for number in numbers]
    write_table(table.assign(crop_fingerprint=fingerprints, photo_fingerprint=fingerprints), paths.PHOTOS)
    says = [f'{{"Smiling": {"true" if number % 2 else "false"}}}' for number in numbers]
    write_table(table.assign(caption="人", says=says)[TRAINING_COUNT:], paths.JUDGES / "validation.parquet")
    rows = torch.arange(TRAINING_COUNT, PHOTO_COUNT)[:, None].float()
    features = {"inception": rows, "detail": rows[:50], "training_inception": rows, "training_detail": rows[:50]}
    save_weights(paths.JUDGES / "validation.safetensors", "features", features | {"labels": rows})
    Probe(torch.ones(1, 1), torch.zeros(1), ("Smiling",)).save(evaluation.PROBE_PATH)
    TextImageScorer(*[Projection(torch.zeros(1), torch.ones(1, 1))] * 2).save(evaluation.SCORER_PATH)
    return Context("evaluate", load_params(ROOT / "params.yaml"))


@pytest.mark.parametrize("size", [32, 64, 256])
def test_photo_hash_matches_at_any_resolution(size):
    is_match = build_provenance(range(30)).match_photos(hash_numbered_photos(range(60), size))
    assert is_match.tolist() == [True] * 30 + [False] * 30


def test_numeric_identities_are_scoped_by_dataset_and_names_are_global():
    assert hash_identity("2880", "000001.jpg") == hash_identity("2880", "17.jpg") != hash_identity("2880", "me.jpg")
    assert hash_identity("Li Lei", "1.jpg") == hash_identity("li  lei.", "me.png") != hash_identity("Li", "1.jpg")
    assert hash_identity("1.jpg", "1.jpg") is None


def test_saved_provenance_contains_no_names_and_detects_corruption(context):
    provenance = compute_training_provenance(context)
    path = Path("record.safetensors")
    provenance.save(path)
    assert Provenance.load(path) == provenance
    assert (len(provenance.photos), len(provenance.identities)) == (20, 10)
    assert b"erson" not in path.read_bytes()
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(InputError, match=r"record\.safetensors: damaged"):
        Provenance.load(path)


def test_training_identities_are_excluded_from_all_features(context):
    by_name = Provenance(identities=frozenset([hash_identity("person 45", "other.jpg")]))
    reference = evaluation.load_held_out(context, "validation", build_provenance([0, 20, 23, 500]) | by_name)
    expected = [number for number in range(24, 100) if number not in (90, 91)]
    assert reference.excluded_count == 6
    assert reference.captions["photo"].tolist() == reference.features["inception"][:, 0].tolist() == expected
    assert reference.labels[:, 0].tolist() == expected
    assert reference.features["detail"][:, 0].tolist() == list(range(24, 70))
    assert {name: len(rows) for name, rows in reference.training_features.items()} == {"inception": 74, "detail": 46}


def test_too_few_held_out_photos_raise_an_error(context):
    with pytest.raises(InputError, match=r"^72 of 80 validation photos show people that the model trained on"):
        evaluation.load_held_out(context, "validation", build_provenance(range(92)))


def test_the_protocol_changes_with_the_prompts_and_with_the_excluded_photos(context):
    def compute_protocol(prompt, numbers=()):
        Path("prompts.jsonl").write_text(f'{{"text": "{prompt}", "expect": {{"Male": true}}}}', encoding="utf-8")
        reference = evaluation.load_held_out(context, "validation", build_provenance(numbers))
        return build_protocol_tag(context, {"validation": reference, "test": reference})

    evaluate = context.params.evaluate.model_copy(update={"test_prompts": "prompts.jsonl"})
    context.params = context.params.model_copy(update={"evaluate": evaluate})
    assert compute_protocol("a man") == compute_protocol("a man", [0])
    assert len({compute_protocol("a man"), compute_protocol("a boy"), compute_protocol("a man", [20])}) == 3


def test_protocol_digest_is_stable_and_independent_of_computed_features(context):
    """Published protocol tags contain this digest, so its inputs and their JSON encoding must not change."""
    models = {"fid": "a", "judge": "b", "face_embedder": "c"}
    judges = {"training_photos": 10, "validation_photos": 4, "test_photos": 6, "probe": None}
    sections = {
        "models": context.params.models.model_copy(update=models),
        "judges": context.params.judges.model_copy(update=judges),
    }
    context.params = context.params.model_copy(update=sections | {"seed": 7})
    training = [f"{number}.png" for number in range(TRAINING_COUNT)]
    encoded = json.dumps([[["20.png", "人"], ["21.png", "人"]], training, [models, judges], 7, True], sort_keys=True)
    expected = hashlib.sha256(encoded.encode()).hexdigest()[:8]
    reference = evaluation.load_reference("validation").take_first(2)
    assert evaluation.compute_protocol_digest(context, reference, True) == expected
    Probe(torch.zeros(1, 1), torch.zeros(1), ("Smiling",)).save(evaluation.PROBE_PATH)
    assert evaluation.compute_protocol_digest(context, reference, True) == expected


@pytest.mark.parametrize(
    ("overlap_end", "expected"),
    [
        (70, r"^adherence 1.000 against 0.500 .* on 30 photos; 50 more are left out"),
        (96, r"^cannot be compared with the champion: 76 of 80 .* `t2f rollback VERSION`"),
    ],
)
def test_gate_excludes_training_photos_of_the_champion(context, monkeypatch, overlap_end, expected):
    def generate_samples(context, directory, reference):
        photos = torch.tensor(reference.captions["photo"].to_numpy())
        follows_text = photos < (overlap_end if directory.name == "champion" else PHOTO_COUNT)
        logits = torch.where(follows_text, photos % 2 - 0.5, 1.0)
        return SampleFeatures(photos, photos[:, None] + 1.0, logits[:, None])

    for name, numbers in (("candidate", ()), ("champion", range(overlap_end))):
        for part in ("text", "generator", "mapper"):
            save_provenance(build_provenance(numbers if part == "generator" else ()), Path(name, f"{part}.safetensors"))
    monkeypatch.setattr(promotion, "generate_samples", generate_samples)
    monkeypatch.setattr(promotion.versions, "download_model", lambda uri, directory: Path("champion"))
    candidate = SimpleNamespace(
        verify_judges=lambda: None, params=context.params, model_directory=Path("candidate"), weights="unscored"
    )
    decision = promotion.check_candidate(candidate, 1)
    assert decision.promoted == (overlap_end == 70)
    assert re.search(expected, decision.reason), decision.reason


def test_finetuned_demo_generator_is_detected_without_a_record(tmp_path):
    generator = load_generator(DEMO_DIRECTORY / "generator.safetensors")
    generator.synthesis.const.add_(0.1 * torch.randn_like(generator.synthesis.const))
    save_generator(generator, tmp_path / "tuned.safetensors")
    save_generator(Generator(generator.config), tmp_path / "new.safetensors")
    assert len(load_generator_provenance(tmp_path / "tuned.safetensors").identities) == 4757
    assert load_generator_provenance(tmp_path / "new.safetensors") == Provenance(is_complete=False)
