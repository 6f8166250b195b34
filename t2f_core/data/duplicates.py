"""Finding copies of one photo that were recompressed, resized, brightened or mirrored."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn

_THUMBNAIL_PX = 32
_FREQUENCY_COUNT = 12
FINGERPRINT_BYTES = _FREQUENCY_COUNT**2
# Among 18,154 aligned CelebA photos, no two of different people reach 0.93.
MIN_CROP_SIMILARITY = 0.95
# The face detector can crop two copies differently, or miss one, so whole photos are compared too.
MIN_PHOTO_SIMILARITY = 0.995
_BLOCK_ROWS = 2048


def compute_fingerprint(image: NDArray[np.uint8]) -> bytes:
    """Return the low spatial frequencies of `image` [H, W, 3] as int8.

    A perceptual hash keeps only their signs, which aligned faces share too often. Each is weighted by its frequency,
    so that the outline common to all faces does not dominate.
    """
    thumbnail = Image.fromarray(image).convert("L").resize((_THUMBNAIL_PX, _THUMBNAIL_PX), Image.Resampling.BOX)
    spectrum = dctn(np.asarray(thumbnail, np.float64), norm="ortho")[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT]
    weighted = spectrum * np.hypot(*np.indices(spectrum.shape))
    peak = max(np.abs(weighted).max(), 1.0)  # a flat image gives zeros, and is similar to nothing
    return bytes(np.round(weighted * 127 / peak).astype(np.int8).tobytes())


def find_near_duplicates(
    crop_fingerprints: Sequence[bytes], photo_fingerprints: Sequence[bytes | None]
) -> NDArray[np.int64]:
    """Return the index pairs [K, 2] of rows that show one photo.

    `crop_fingerprints` are those of the ingested crops. `photo_fingerprints` are those of the whole photos, or None
    where the crop did not depend on the face detector.
    """
    pairs = set(_find_similar_pairs(_normalize_fingerprints(crop_fingerprints), MIN_CROP_SIMILARITY))
    rows = [row for row, fingerprint in enumerate(photo_fingerprints) if fingerprint is not None]
    photos = _normalize_fingerprints([fingerprint for fingerprint in photo_fingerprints if fingerprint is not None])
    pairs.update((rows[first], rows[second]) for first, second in _find_similar_pairs(photos, MIN_PHOTO_SIMILARITY))
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


def _normalize_fingerprints(fingerprints: Sequence[bytes]) -> NDArray[np.float32]:
    """Unit vectors [N, D], with the even horizontal frequencies in the first half and the odd ones in the second."""
    values = np.frombuffer(b"".join(fingerprints), np.int8).reshape(-1, FINGERPRINT_BYTES)
    vectors = np.concatenate([values[:, 0::2], values[:, 1::2]], axis=1).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1)
    return vectors


def _compute_similarity(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float32]:
    """Cosines [L, R] with each image or its mirror image, whichever is higher. Mirroring negates odd frequencies."""
    half = FINGERPRINT_BYTES // 2
    similarity = np.abs(left[:, half:] @ right[:, half:].T)
    similarity += left[:, :half] @ right[:, :half].T
    return np.asarray(similarity)


def _find_similar_pairs(vectors: NDArray[np.float32], min_similarity: float) -> Iterator[tuple[int, int]]:
    for row_start in range(0, len(vectors), _BLOCK_ROWS):
        block = vectors[row_start : row_start + _BLOCK_ROWS]
        for column_start in range(row_start, len(vectors), _BLOCK_ROWS):
            similarity = _compute_similarity(block, vectors[column_start : column_start + _BLOCK_ROWS])
            for row in np.flatnonzero(similarity.max(axis=1) >= min_similarity):
                columns = np.flatnonzero(similarity[row] >= min_similarity) + column_start
                yield from ((int(row_start + row), int(column)) for column in columns if column > row_start + row)
