"""Builders of data set files and photo tables, and Hypothesis strategies for them."""

import io
import json
import tarfile
import zipfile

import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st
from PIL import Image


def write_files(directory, files):
    """Write `files`, a mapping of relative names to text, bytes or JSON values, under `directory`."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


property_settings = settings(derandomize=True, database=None, deadline=None, max_examples=20)


seeds = st.integers(0, 1000)


group_sizes = st.lists(st.integers(1, 9), min_size=3, max_size=40)


def build_photo_table(pairs, source="a", published=""):
    """Return the split's input table, with a row for each (identity, pixel digest) in `pairs`."""
    rows = [(source, f"{row:04d}.jpg", str(person), str(pixels)) for row, (person, pixels) in enumerate(pairs)]
    return pd.DataFrame(rows, columns=["source", "image_id", "identity", "digest"]).assign(published=published)


def build_identity_table(sizes, source="a", published=""):
    """Return a photo table with one identity for each photo count in `sizes`."""
    pairs = [(person, f"{source}{person}-{index}") for person, size in enumerate(sizes) for index in range(size)]
    return build_photo_table(pairs, source, published)


def encode_jpeg(image, quality):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def encode_image(image_format="JPEG", color="grey"):
    buffer = io.BytesIO()
    Image.new("RGB", (16, 16), color).save(buffer, image_format)
    return buffer.getvalue()


def encode_zip(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_tar(files, mode="w", **attributes):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            for key, value in attributes.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


JPEG = encode_image()


SAMPLE_FILES = {"a.jpg": JPEG, "a.txt": "微笑的女人".encode()}
