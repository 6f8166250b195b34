"""Ingestion: converts data sets to Parquet tables of photos, labels, landmarks, captions and findings."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import batched, chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from t2f_core.data import photos
from t2f_core.data.config import SourceConfig
from t2f_core.data.cropping import FaceCropper
from t2f_core.data.duplicates import compute_fingerprint
from t2f_core.data.formats.dataset import DatasetListing
from t2f_core.data.parquet import FORMAT_METADATA, write_table
from t2f_core.data.readers.images import read_image
from t2f_core.data.report import Cause
from t2f_core.data.sources import OpenSource, open_source
from t2f_core.io.files import write_atomically
from t2f_core.pixels import Pixels, resize_image

_ROW_GROUP_PIXELS = 2**22

_Row = tuple[Any, ...]


def _build_schema(string_columns: str, **other_columns: pa.DataType) -> pa.Schema:
    return pa.schema(dict.fromkeys(string_columns.split(), pa.string()) | other_columns, metadata=FORMAT_METADATA)


_BINARY_COLUMNS = dict.fromkeys(("png", "crop_fingerprint", "photo_fingerprint"), pa.binary())
_PHOTO_SCHEMA = _build_schema("source image_id identity digest published", **_BINARY_COLUMNS)
_LANDMARK_SCHEMA = _build_schema("source image_id", points=pa.list_(pa.float32()))
_CAPTION_SCHEMA = _build_schema("source image_id identity published caption pair_id")
_FINDING_SCHEMA = _build_schema("source cause name")

log = logging.getLogger(__name__)


def ingest_sources(
    sources: Mapping[str, SourceConfig],
    resolution: int,
    output_directory: Path,
    device: torch.device,
    synthetic_sources: Mapping[str, tuple[Iterable[Pixels], pd.DataFrame]] | None = None,
    scratch_directory: Path | None = None,
) -> dict[str, dict[str, int]]:
    """Write the tables of `sources` to `output_directory`, with photos of `resolution` px, and return their counts.

    Faces are detected on `device`, and archives are unpacked under `scratch_directory`. A source named in
    `synthetic_sources` is not read: it has those images [H, W, 3], and those boolean labels, indexed by image id and in
    the images' order.
    """
    synthetic_sources = synthetic_sources or {}
    cropper = FaceCropper(resolution, device)
    landmarks: list[_Row] = []
    with ExitStack() as stack:
        # Every listing is read before any photo, so that an invalid last source fails early.
        open_sources = [
            OpenSource(name, DatasetListing(labels=synthetic_sources[name][1]))
            if name in synthetic_sources
            else stack.enter_context(open_source(name, source, scratch_directory))
            for name, source in sources.items()
        ]
        photo_rows = chain.from_iterable(
            _resize_synthetic_photos(source, synthetic_sources[source.name][0], resolution)
            if source.name in synthetic_sources
            else _crop_photos(source, cropper, landmarks)
            for source in open_sources
        )
        group_size = max(1, _ROW_GROUP_PIXELS // resolution**2)
        _write_rows(photo_rows, _PHOTO_SCHEMA, output_directory / "photos.parquet", group_size)
    counts = {source.name: source.finish_report() for source in open_sources}
    write_table(_join_labels(open_sources), output_directory / "labels.parquet")
    _write_rows(landmarks, _LANDMARK_SCHEMA, output_directory / "landmarks.parquet")
    _write_rows(_iterate_caption_rows(open_sources), _CAPTION_SCHEMA, output_directory / "captions.parquet")
    _write_rows(_iterate_finding_rows(open_sources), _FINDING_SCHEMA, output_directory / "findings.parquet")
    for source in open_sources:
        for line in source.report.format_notes():
            log.info("%s: %s", source.name, line)
        for line in source.report.format_findings():
            log.warning("%s: %s", source.name, line)
    return counts


def _crop_photos(source: OpenSource, cropper: FaceCropper, landmarks: list[_Row]) -> Iterator[_Row]:
    """Yield a row for each photo that decodes, and append its key points to `landmarks`."""
    known_points = source.dataset.landmarks
    for image_id, image in source.decode_photos(read_image, "ingest"):
        points = known_points.loc[image_id].to_numpy(float).reshape(5, 2) if image_id in known_points.index else None
        cropped = cropper(image, source.dataset.framing, points)
        if cropped.without_face:
            source.report.add_finding(Cause.NO_FACE, image_id)
        if cropped.face_count > 1:
            source.report.add_finding(Cause.SEVERAL_FACES, image_id)
        if cropped.points is not None:
            landmarks.append((source.name, image_id, np.ravel(cropped.points).tolist()))
        photo_fingerprint = compute_fingerprint(image) if cropped.face_count or cropped.without_face else None
        yield _build_photo_row(source, image_id, cropped.pixels, photo_fingerprint)


def _resize_synthetic_photos(source: OpenSource, images: Iterable[Pixels], resolution: int) -> Iterator[_Row]:
    for image_id, image in zip(source.dataset.labels.index, images, strict=True):
        source.decoded_ids.append(image_id)
        yield _build_photo_row(source, image_id, resize_image(image, resolution), None)


def _build_photo_row(source: OpenSource, image_id: str, pixels: Pixels, photo_fingerprint: bytes | None) -> _Row:
    digest = photos.compute_pixel_digest(pixels)
    strings = (source.name, image_id, source.get_identity(image_id), digest, source.published_splits.get(image_id, ""))
    return *strings, photos.encode_png(pixels), compute_fingerprint(pixels), photo_fingerprint


def _iterate_caption_rows(sources: list[OpenSource]) -> Iterator[_Row]:
    for source in sources:
        for image_id, text, pair_id in source.captions:
            split = source.published_splits.get(image_id, "")
            yield source.name, image_id, source.get_identity(image_id), split, text, pair_id


def _iterate_finding_rows(sources: list[OpenSource]) -> Iterator[_Row]:
    for source, cause in product(sources, Cause):
        yield from ((source.name, cause.name.lower(), name) for name in source.report.findings.get(cause, ()))


def _join_labels(sources: list[OpenSource]) -> pd.DataFrame:
    frames = []
    for source in sources:
        labels = source.dataset.labels
        labelled_ids = [image_id for image_id in source.decoded_ids if image_id in labels.index]
        frame = labels.loc[labelled_ids].astype("boolean").rename_axis("image_id").reset_index()
        frame.insert(0, "source", source.name)
        frames.append(frame)
    keys = pd.DataFrame({"source": [], "image_id": []}, dtype="str")
    return pd.concat([frame for frame in frames if len(frame)] or [keys], ignore_index=True)


def _write_rows(rows: Iterable[_Row], schema: pa.Schema, path: Path, group_size: int = 2**16) -> None:
    with write_atomically(path) as temporary, pq.ParquetWriter(temporary, schema) as writer:
        for chunk in batched(rows, group_size, strict=False):
            writer.write_table(pa.table([list(column) for column in zip(*chunk, strict=True)], schema=schema))
