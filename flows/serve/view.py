"""The page's HTML. Faces and downloads travel inside it as data URIs, so the server stores nothing."""

import base64
import io
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2

from t2f_core.data.traits import build_trait_catalog, list_display_names
from t2f_core.gallery import INDEX_NAME, FaceRecord, encode_index_row, encode_png, resolve_guidance
from t2f_core.io.files import compute_digest
from t2f_core.pixels import resize_image
from t2f_flows.serve.form import SEED_COUNT, Form

if TYPE_CHECKING:
    from t2f_core.model import TextToFace

ASSETS = Path(__file__).parent / "assets"
_PREVIEW_PX = 256
_NAME_DIGEST_LENGTH = 8

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters["base64"] = lambda data: base64.b64encode(data).decode()


class Face(NamedTuple):
    record: FaceRecord
    file_name: str
    png: bytes
    preview: bytes  # upscaled here, since browsers interpolate poorly


def render_header() -> str:
    """The page's title."""
    return _render_template("header")


def render_output() -> str:
    """The empty elements that page.js fills with faces and messages."""
    return _render_template("output", seed_count=SEED_COUNT)


def render_limits(model: TextToFace) -> str:
    """The list of the traits that `model` can draw."""
    return _render_template("limits", groups=build_trait_catalog(model.encoder.config.attributes))


def render_result(model: TextToFace, form: Form, before_face: Callable[[], None] = lambda: None) -> str:
    """Draw the faces that `form` asks for with `model`. `before_face` may raise an exception to cancel the rest.

    Each face is computed alone, as `t2f generate` does, for the same pixels.
    """
    prompt = model.interpret(form.text)
    guidance = resolve_guidance(model, form.guidance)
    faces = []
    for seed in form.seeds:
        before_face()
        record = FaceRecord(form.text, seed, guidance, model.digest, prompt.traits, prompt.unsupported)
        pixels = model.draw(prompt.sentence, [seed], guidance)[0]
        file_name = f"face-seed-{seed}-{_compute_name_suffix(form.text, guidance, model.digest)}.png"
        preview = encode_png(resize_image(pixels, _PREVIEW_PX), record)
        faces.append(Face(record, file_name, encode_png(pixels, record), preview))
    return _render_template(
        "result",
        form=form,
        faces=faces,
        archive=_build_archive(faces),
        archive_name=f"faces-{_compute_name_suffix(*(face.file_name for face in faces))}.zip",
        problem=prompt.problem,
        traits=list_display_names(prompt.traits),
        unsupported=prompt.unsupported,
        resolution=model.generator.config.resolution,
    )


def _compute_name_suffix(*values: object) -> str:
    """A digest of the values that determine a download, so that different downloads have different names."""
    return compute_digest(*values)[:_NAME_DIGEST_LENGTH]


def _build_archive(faces: Sequence[Face]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for face in faces:
            archive.writestr(face.file_name, face.png)
        archive.writestr(INDEX_NAME, b"".join(encode_index_row(face.file_name, face.record) for face in faces))
    return buffer.getvalue()


def _render_template(name: str, **values: object) -> str:
    return _templates.get_template(f"{name}.html.jinja").render(values)
