"""Ingested photos: PNG bytes in Parquet, unpacked once into a memory-mapped array for random access."""

import hashlib
import io
import logging
import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from t2f_core.data.duplicates import compute_fingerprint
from t2f_core.data.parquet import read_arrow_table
from t2f_core.errors import InputError
from t2f_core.io.files import write_atomically, write_text
from t2f_core.io.integrity import compute_sha256
from t2f_core.io.migrations import upgrade_photo_columns
from t2f_core.pixels import Pixels

log = logging.getLogger(__name__)


def encode_png(image: Pixels) -> bytes:
    """Encode `image` [H, W, 3] losslessly."""
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def compute_pixel_digest(image: Pixels) -> str:
    """Return a hex digest of the pixel values of `image`."""
    return hashlib.sha256(image.tobytes()).hexdigest()[:24]


@dataclass(frozen=True)
class PhotoDataset:
    """The selected `rows` of a uint8 array [N, H, W, 3]. Only the rows that are indexed are read."""

    pixels: Pixels
    rows: NDArray[np.int64]

    @classmethod
    def open(cls, table_path: Path, cache_directory: Path) -> PhotoDataset:
        """Memory-map the photos at `table_path`, unpacking them unless `cache_directory` has an intact copy."""
        array_path = cache_directory / f"{compute_sha256(table_path)[:16]}.npy"
        checksum_path = array_path.with_suffix(".sha256")
        if not _is_intact(array_path, checksum_path):
            for outdated_path in [*cache_directory.glob("[0-9a-f]*.sha256"), *cache_directory.glob("[0-9a-f]*.npy")]:
                outdated_path.unlink(missing_ok=True)
            _unpack_photos(table_path, array_path)
            write_text(checksum_path, compute_sha256(array_path))
        pixels = np.load(array_path, mmap_mode="r")
        return cls(pixels, np.arange(len(pixels)))

    def select_rows(self, rows: ArrayLike) -> PhotoDataset:
        """Return the subset at the indexes `rows`, without reading pixels."""
        return PhotoDataset(self.pixels, self.rows[np.asarray(rows, dtype=np.int64)])

    @property
    def resolution(self) -> int:
        return int(self.pixels.shape[1])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> Pixels:
        images = np.asarray(self.pixels[self.rows[rows]])
        mapping = self.pixels.base
        if isinstance(mapping, mmap.mmap) and hasattr(mapping, "madvise"):
            mapping.madvise(mmap.MADV_DONTNEED)  # otherwise every page that was read stays resident
        return images


def read_fingerprints(table_path: Path) -> tuple[list[bytes], list[bytes | None]]:
    """Return the `crop_fingerprint` and `photo_fingerprint` columns of the photo table at `table_path`."""

    def compute_crop_fingerprints() -> list[bytes]:
        return [compute_fingerprint(image) for _, images in _decode_batches(table_path) for image in images]

    names = [name for name in pq.read_schema(table_path).names if name.endswith("_fingerprint")]
    columns = upgrade_photo_columns(read_arrow_table(table_path, names).to_pydict(), compute_crop_fingerprints)
    return columns["crop_fingerprint"], columns["photo_fingerprint"]


def _is_intact(path: Path, checksum_path: Path) -> bool:
    if not (path.exists() and checksum_path.exists()):
        return False
    if checksum_path.read_bytes() == compute_sha256(path).encode():
        return True
    log.warning("%s does not match its checksum; rebuilding it", path)
    return False


def _decode_batches(table_path: Path) -> Iterator[tuple[int, Pixels]]:
    """Each batch of the photos in `table_path`, with the table's row count."""
    try:
        table = pq.ParquetFile(table_path)
        for batch in table.iter_batches(64, columns=["png"]):
            yield table.metadata.num_rows, np.stack([_decode_png(png) for png in batch["png"].to_pylist()])
    except (OSError, SyntaxError, ValueError) as error:  # Pillow reports a wrong CRC as SyntaxError
        cause = type(error).__name__
        raise InputError(f"{table_path}: damaged ({cause}); delete it and run the ingest stage") from error


def _decode_png(png: bytes) -> Pixels:
    Image.open(io.BytesIO(png)).verify()  # decoding alone skips the CRC of the pixel data
    return np.asarray(Image.open(io.BytesIO(png)))


def _unpack_photos(table_path: Path, array_path: Path) -> None:
    with write_atomically(array_path) as temporary, temporary.open("wb") as array_file:
        for row_count, images in _decode_batches(table_path):
            if array_file.tell() == 0:
                header = {"descr": "|u1", "fortran_order": False, "shape": (row_count, *images.shape[1:])}
                np.lib.format.write_array_header_1_0(array_file, header)
            array_file.write(images.tobytes())
