"""The limits on one request for faces, checked before any model is loaded."""

from collections.abc import Sequence

from t2f_core.data.config import MAX_TEXT_CHARACTERS
from t2f_core.errors import InputError
from t2f_core.mapper.config import MAX_GUIDANCE as MAX_GUIDANCE
from t2f_core.text.normalise import normalise_text

MAX_FACES = 10_000
MAX_STEPS = 256


def validate_request(texts: Sequence[str], n: int, seed: int, guidance: float | None, steps: int | None = None) -> None:
    """Raise InputError if `texts`, `n`, `seed`, `guidance` or a strip's `steps` is outside its limits."""
    if not texts:
        raise InputError("no description was given")
    if steps is not None and len(texts) != 2:
        raise InputError(f"steps: a strip runs between two descriptions, and {len(texts)} were given")
    if steps is not None and not 2 <= steps <= MAX_STEPS:
        raise InputError(f"steps: {steps} is not between 2 and {MAX_STEPS}")
    face_count = n * (steps or len(texts))
    if not 1 <= face_count <= MAX_FACES:
        raise InputError(f"n: {face_count:,} faces were requested; one call generates 1 to {MAX_FACES:,}")
    if seed < 0:
        raise InputError(f"seed: {seed} is negative")
    if guidance is not None and not 0 <= guidance <= MAX_GUIDANCE:
        raise InputError(f"guidance: {guidance} is not between 0 and {MAX_GUIDANCE}")
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"description {number} is not text: {text!r}")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(f"description {number} has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}")
        if not normalise_text(text):
            raise InputError(f"description {number} is empty")
