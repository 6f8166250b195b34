"""Files of t2f 0.6.0 are upgraded on load, and files of a newer format are rejected."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from t2f_core.data import provenance
from t2f_core.data.duplicates import compute_fingerprint
from t2f_core.data.parquet import read_table, write_table
from t2f_core.data.photos import encode_png, read_fingerprints
from t2f_core.errors import InputError
from t2f_core.io.integrity import compute_sha256
from t2f_core.io.migrations import upgrade_backbone_digest, upgrade_candidate
from t2f_core.io.weights import load_weights, save_weights

MINILM_DIGEST = "eaa086f0ffee582a-e994526d50f05793-72b98040f4276604"
FLOW_SETTINGS = {"kind": "flow", "spread": 0.0, "kept_attributes": []}


@pytest.mark.parametrize(
    ("kind", "stored", "changes"),
    [
        ("text encoder", {"backbone_revision": MINILM_DIGEST[:16]}, {"backbone_revision": MINILM_DIGEST}),
        ("text encoder", {"backbone_revision": "0123456789abcdef"}, {}),
        ("mapper", {"settings": {"kind": "paper"}}, {"requires_probe": False}),
        ("mapper", {"settings": FLOW_SETTINGS, "requires_probe": True}, {}),
        (
            "mapper",
            {"settings": {"kind": "flow"}},
            {"settings": {"kind": "flow", "spread": 0.3, "kept_attributes": ["Male"]}, "requires_probe": False},
        ),
    ],
)
def test_a_weights_config_gets_only_its_missing_values(tmp_path, kind, stored, changes):
    save_weights(tmp_path / "weights.safetensors", kind, {}, stored)
    assert load_weights(tmp_path / "weights.safetensors", kind)[1] == stored | changes


def test_a_xet_digest_is_upgraded_only_for_its_own_file(tmp_path):
    from hf_xet import hash_files

    path = tmp_path / "model.safetensors"
    path.write_bytes(b"weights")
    xet_digest = hash_files([str(path)])[0].hash[:16]
    assert upgrade_backbone_digest(xet_digest, path) == compute_sha256(path)[:16]
    path.write_bytes(b"other weights")
    assert upgrade_backbone_digest(xet_digest, path) == xet_digest


def test_fingerprints_are_computed_only_for_a_photo_table_without_them(tmp_path):
    path = tmp_path / "photos.parquet"
    images = np.random.default_rng(0).integers(256, size=(70, 16, 16, 3), dtype=np.uint8)
    table = pd.DataFrame({"png": map(encode_png, images)})
    write_table(table, path)
    assert read_fingerprints(path) == (list(map(compute_fingerprint, images)), [None] * 70)
    write_table(table.assign(crop_fingerprint=b"crop", photo_fingerprint=b"photo"), path)
    assert read_fingerprints(path) == ([b"crop"] * 70, [b"photo"] * 70)


def test_a_candidate_gets_only_its_missing_values():
    expected = {"tags": {"protocol": "a", "judges": "a"}, "held_out": None}
    assert upgrade_candidate({"tags": {"protocol": "a"}}) == expected
    current = {"tags": {"protocol": "a", "judges": "b"}, "held_out": {"test": 3}}
    assert upgrade_candidate(current) == current


def test_a_newer_table_is_rejected(tmp_path):
    pq.write_table(pa.table({"png": [b""]}, metadata={"t2f_format": "2"}), tmp_path / "photos.parquet")
    for read in (read_table, read_fingerprints):
        with pytest.raises(InputError, match=r"photos\.parquet: written by a newer t2f \(table format 2\)"):
            read(tmp_path / "photos.parquet")


def test_a_newer_provenance_record_is_rejected(tmp_path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(provenance, "FORMAT_VERSION", 2)
        provenance.Provenance().save(tmp_path / "record.safetensors")
    with pytest.raises(InputError, match=r"newer t2f \(provenance format 2\)"):
        provenance.Provenance.load(tmp_path / "record.safetensors")
