"""Hashes of the photos and identities that a network was trained on, so that evaluation can exclude them."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from numpy.typing import NDArray

from t2f_core.io.versions import check_format_version
from t2f_core.io.weights import load_weights, save_weights

FORMAT_VERSION = 1  # increment it when either hash function changes
_FINGERPRINT_SHAPE = (12, 12)
_FREQUENCY_COUNT = 11
_PHOTO_HASH_BYTES = 15
_IDENTITY_HASH_BYTES = 8
# Of 120 bits. Measured on aligned CelebA: one photo at 16 to 256 px differs in at most 9, and of 5,083 photos, all but
# one differ in 15 or more from each of 13,071 others.
_MAX_HAMMING_DISTANCE = 10
_BLOCK_ROWS = 4096


def hash_photos(fingerprints: Sequence[bytes]) -> list[bytes]:
    """A perceptual hash for each of `fingerprints`, from `compute_fingerprint`: its coefficients' signs."""
    spectra = np.frombuffer(b"".join(fingerprints), np.int8).reshape(-1, *_FINGERPRINT_SHAPE)
    coefficients = spectra[:, :_FREQUENCY_COUNT, :_FREQUENCY_COUNT].reshape(-1, _FREQUENCY_COUNT**2)
    return [row.tobytes() for row in np.packbits(coefficients[:, 1:] > 0, axis=1)]


def hash_identity(identity: str, image_id: str) -> bytes | None:
    """A digest of the person `identity` in the photo `image_id`; None if they are equal, which means unknown.

    A number identifies a person within one data set only. With a numbered file, it is assumed to be CelebA's.
    """
    if identity == image_id:
        return None
    label = re.sub(r"[\s.,;。]", "", unicodedata.normalize("NFKC", identity).casefold())
    is_celeba = label.isdecimal() and PurePosixPath(image_id).stem.isdecimal()
    key = f"celeba:{label}" if is_celeba else f"label:{label}"
    return hashlib.sha256(key.encode()).digest()[:_IDENTITY_HASH_BYTES]


@dataclass(frozen=True)
class Provenance:
    """The training photos and identities of a network, and of every checkpoint that it was initialised from."""

    photos: frozenset[bytes] = frozenset()
    identities: frozenset[bytes] = frozenset()
    is_complete: bool = True  # False if one of those checkpoints had no record

    def __or__(self, other: Provenance) -> Provenance:
        is_complete = self.is_complete and other.is_complete
        return Provenance(self.photos | other.photos, self.identities | other.identities, is_complete)

    def __sub__(self, other: Provenance) -> Provenance:
        return Provenance(self.photos - other.photos, self.identities - other.identities, self.is_complete)

    def match_photos(self, hashes: Sequence[bytes]) -> NDArray[np.bool_]:
        """Whether each of `hashes`, from `hash_photos`, is that of a recorded photo, at any resolution."""
        queries = _unpack_signs(hashes)
        recorded = _unpack_signs(list(self.photos))
        min_product = queries.shape[1] - 2 * _MAX_HAMMING_DISTANCE
        is_match = np.zeros(len(queries), bool)
        for query_start in range(0, len(queries), _BLOCK_ROWS):
            rows = slice(query_start, query_start + _BLOCK_ROWS)
            for recorded_start in range(0, len(recorded), _BLOCK_ROWS):
                products = queries[rows] @ recorded[recorded_start : recorded_start + _BLOCK_ROWS].T
                is_match[rows] |= products.max(axis=1) >= min_product
        return is_match

    def save(self, path: Path) -> None:
        """Write safetensors to `path`. Equal records give equal bytes."""
        tensors = {
            "photos": torch.tensor(_stack_bytes(sorted(self.photos), _PHOTO_HASH_BYTES)),
            "identities": torch.tensor(_stack_bytes(sorted(self.identities), _IDENTITY_HASH_BYTES)),
        }
        save_weights(path, "provenance", tensors, {"format": FORMAT_VERSION, "complete": self.is_complete})

    @classmethod
    def load(cls, path: Path) -> Provenance:
        """The record that `save` wrote to `path`."""
        tensors, config = load_weights(path, "provenance")
        check_format_version(path, "provenance", config["format"], FORMAT_VERSION)
        photos = frozenset(row.tobytes() for row in tensors["photos"].numpy())
        identities = frozenset(row.tobytes() for row in tensors["identities"].numpy())
        return cls(photos, identities, config["complete"])


def _stack_bytes(hashes: Sequence[bytes], byte_count: int) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, byte_count)


def _unpack_signs(hashes: Sequence[bytes]) -> NDArray[np.float32]:
    return np.unpackbits(_stack_bytes(hashes, _PHOTO_HASH_BYTES), axis=1).astype(np.float32) * 2 - 1
