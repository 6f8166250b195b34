"""Text normalisation, which is applied to every input of a text network."""

import unicodedata
from bisect import bisect_left, bisect_right
from functools import cache

from opencc import OpenCC

_INVISIBLE_CATEGORIES = ("Cc", "Cf", "Cs")


@cache
def _load_converter() -> OpenCC:
    return OpenCC("t2s")


def normalise_text(text: str) -> str:
    """`text` in half-width, simplified, lower-case characters, with single spaces and no invisible characters."""
    text = unicodedata.normalize("NFKC", text)
    text = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in _INVISIBLE_CATEGORIES)
    # 著 is a simplified character too, so OpenCC keeps it; in a description it is nearly always the particle 着.
    return str(_load_converter().convert(" ".join(text.split()))).replace("著", "着").lower()


def slice_original_text(text: str, start: int, end: int) -> str:
    """The part of `text` that becomes `normalise_text(text)[start:end]`."""

    def compute_normalised_length(prefix_length: int) -> int:
        return len(normalise_text(text[:prefix_length]))

    prefix_lengths = range(len(text) + 1)
    first = bisect_right(prefix_lengths, start, key=compute_normalised_length) - 1
    return text[first : bisect_left(prefix_lengths, end, key=compute_normalised_length)]


def is_chinese(text: str) -> bool:
    """Whether `text` contains a CJK ideograph."""
    return any("\u4e00" <= character <= "\u9fff" for character in text)
