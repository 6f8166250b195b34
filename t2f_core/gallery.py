"""Generated faces as files: their metadata, their index and their grid."""

import io
import json
import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from t2f_core.data.traits import list_display_names
from t2f_core.io.files import write_atomically
from t2f_core.labelled_grid import Tile, draw_labelled_grid
from t2f_core.pixels import Pixels, resize_image
from t2f_core.request import validate_request
from t2f_core.runtime.progress import create_progress_bar

if TYPE_CHECKING:
    from t2f_core.model import PromptEncoding, TextToFace

log = logging.getLogger(__name__)

INDEX_NAME = "faces.jsonl"
_SOFTWARE = "t2f"
_GRID_KEY = "Grid"
_GRID_FACES = 256
_GRID_COLUMNS = 16
_TILE_PX = (128, 256)
_PNG_KEYS = {
    "text": "Description",
    "seed": "Seed",
    "guidance": "Guidance",
    "model": "Model",
    "to": "Towards",
    "share": "Share",
    "steps": "Steps",
}


@dataclass(frozen=True)
class FaceRecord:
    """The inputs that reproduce a face, and the attributes and unsupported phrases that the model found in its text."""

    text: str
    seed: int
    guidance: float | None  # None for a mapper without guidance
    model: str  # `TextToFace.digest`
    understood: dict[str, bool]
    unsupported: list[str]


@dataclass(frozen=True)
class StripRecord(FaceRecord):
    """One of `steps` faces between `text` and `to`, at `share` of the distance."""

    to: str
    share: float
    steps: int


def resolve_guidance(model: TextToFace, guidance: float | None) -> float | None:
    """The guidance that `model` applies when it is asked for `guidance`; None if its mapper has no guidance."""
    if model.default_guidance is None:
        return None
    return float(model.default_guidance if guidance is None else guidance)


def build_png_metadata(**chunks: str) -> PngInfo:
    """PNG metadata which says that the image is synthetic, with the additional text `chunks`."""
    info = PngInfo()
    for key, value in {"Software": _SOFTWARE, "Comment": "Synthetic image: it shows no real person.", **chunks}.items():
        info.add_text(key, value.encode(errors="replace").decode())
    return info


synthetic_note = build_png_metadata  # imported by the served_model.py stored in models that t2f 0.6 registered


def encode_png(pixels: Pixels, record: FaceRecord) -> bytes:
    """A PNG file of `pixels` [H, W, 3], with `record` in its metadata."""
    fields = asdict(record)
    chunks = {key: str(fields[field]) for field, key in _PNG_KEYS.items() if fields.get(field) is not None}
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", pnginfo=build_png_metadata(**chunks))
    return buffer.getvalue()


def encode_index_row(file_name: str, record: FaceRecord) -> bytes:
    """The line of faces.jsonl that gives `record` for the face in `file_name`."""
    row = json.dumps({"file": file_name, **asdict(record)}, ensure_ascii=False)
    return f"{row}\n".encode(errors="backslashreplace")


def is_grid(path: Path) -> bool:
    """Whether the image at `path` is a grid of faces that t2f wrote. Version 0.6.0 marked its grids by name alone."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            metadata = image.info
    except OSError, ValueError, Image.DecompressionBombError:  # the image reader reports a damaged file
        return False
    has_grid_name = re.fullmatch(r"grid(-\d+)?\.png", path.name) is not None
    return metadata.get("Software") == _SOFTWARE and (_GRID_KEY in metadata or has_grid_name)


def write_faces(
    model: TextToFace, texts: Sequence[str], output_directory: Path, n: int, seed: int, guidance: float | None = None
) -> Path:
    """Draw `n` faces for each of `texts` with `model`, save them in `output_directory`, and return their grid's path.

    Face k of each text uses `seed + k`. `guidance` defaults to the model's.
    """
    validate_request(texts, n, seed, guidance)
    guidance = resolve_guidance(model, guidance)

    def generate_faces() -> Iterator[tuple[FaceRecord, Pixels]]:
        for text in texts:
            prompt = _encode_and_report(model, text)
            for face_seed in range(seed, seed + n):
                record = FaceRecord(text, face_seed, guidance, model.digest, prompt.traits, prompt.unsupported)
                yield record, model.draw(prompt.sentence, [face_seed], guidance)[0]

    column_count = n if 1 < n <= _GRID_COLUMNS else None
    return _write_gallery(generate_faces(), len(texts) * n, column_count, output_directory)


def write_strips(
    model: TextToFace,
    texts: Sequence[str],
    output_directory: Path,
    steps: int,
    n: int,
    seed: int,
    guidance: float | None = None,
) -> Path:
    """Draw `n` strips of `steps` faces between the two `texts`, and return the path of a grid with a row for each.

    `model`, `output_directory`, `seed` and `guidance` are as for `write_faces`.
    """
    validate_request(texts, n, seed, guidance, steps)
    guidance = resolve_guidance(model, guidance)
    first, last = texts
    prompts = [_encode_and_report(model, text) for text in texts]

    def generate_faces() -> Iterator[tuple[FaceRecord, Pixels]]:
        for strip_seed in range(seed, seed + n):
            for step, pixels in enumerate(model.interpolate_prompts(prompts, steps, strip_seed, guidance)):
                share = round(step / (steps - 1), 4)
                face_fields = (first, strip_seed, guidance, model.digest, prompts[0].traits, prompts[0].unsupported)
                yield StripRecord(*face_fields, last, share, steps), pixels

    return _write_gallery(generate_faces(), n * steps, steps, output_directory)


def _encode_and_report(model: TextToFace, text: str) -> PromptEncoding:
    prompt = model.encode_prompt(text)
    if prompt.traits:
        names = ", ".join(f"{name.zh} ({name.en})" for name in list_display_names(prompt.traits))
        log.info("In %r, this model understood: %s", text[:40], names)
    return prompt


def _write_gallery(
    faces: Iterator[tuple[FaceRecord, Pixels]], face_count: int, column_count: int | None, directory: Path
) -> Path:
    """Save the faces and their grid, and append their records to the index."""
    first_face = next(faces)  # a model that cannot generate fails here, before the directory is created
    directory.mkdir(parents=True, exist_ok=True)
    tiles: list[Tile] = []
    with FileLock(directory / ".lock"), create_progress_bar("faces", face_count) as bar:
        used_names = chain(_list_names(directory), _read_indexed_names(directory / INDEX_NAME))
        first_number = _find_next_number(used_names, "face")
        for number, (record, pixels) in enumerate(chain([first_face], faces), first_number):
            file_name = f"face-{number:05d}.png"
            with write_atomically(directory / file_name) as temporary:
                temporary.write_bytes(encode_png(pixels, record))
            _append_line(directory / INDEX_NAME, encode_index_row(file_name, record))
            if len(tiles) < _GRID_FACES:
                label = f"{record.text} → {record.to}" if isinstance(record, StripRecord) else record.text
                tiles.append(Tile(resize_image(pixels, int(np.clip(len(pixels), *_TILE_PX))), label, record.seed))
            bar.update()
        if face_count > len(tiles):
            log.info("The grid shows the first %d of %d faces.", len(tiles), face_count)
        return _write_grid(tiles, column_count or math.isqrt(len(tiles) - 1) + 1, directory)


def _write_grid(tiles: Sequence[Tile], column_count: int, directory: Path) -> Path:
    """Save grid.png. An earlier one is renamed to grid-1.png, and so on."""
    path = directory / "grid.png"
    if path.exists():
        path.rename(directory / f"grid-{_find_next_number(_list_names(directory), 'grid')}.png")
    metadata = build_png_metadata(**{_GRID_KEY: f"{len(tiles)} faces"})
    with write_atomically(path) as temporary:
        draw_labelled_grid(tiles, column_count).save(temporary, "PNG", pnginfo=metadata)
    return path


def _append_line(path: Path, line: bytes) -> None:
    """Append `line`, after a newline if an editor or an interrupted write left the last line without one."""
    with path.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        separator = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(separator + line)


def _list_names(directory: Path) -> Iterator[str]:
    return (path.name for path in directory.iterdir())


def _read_indexed_names(index_path: Path) -> Iterator[str]:
    """The file names in the index, deleted files included. A regular expression also finds them in truncated rows."""
    if not index_path.exists():
        return
    with index_path.open(encoding="utf-8", errors="replace") as index:
        for line in index:
            yield from re.findall(r'"file"\s*:\s*"([^"]*)"', line)


def _find_next_number(names: Iterable[str], stem: str) -> int:
    matches = (re.fullmatch(rf"{stem}-(\d+)\.png", name, re.IGNORECASE) for name in names)
    return 1 + max((int(match[1]) for match in matches if match), default=0)
