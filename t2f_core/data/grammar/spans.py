"""Span markup in training text: `[phrase:Concept]`, `[phrase:-Concept]` if negated, and `[phrase]` for no concept."""

import re
from typing import NamedTuple

OTHER = "Other"  # the concept of a span that names none
_MARKUP = re.compile(r"\[([^\[\]]+?)(?::(-?)([A-Z]\w+))?\]")


class Span(NamedTuple):
    """A phrase that requests something visible which CelebA's attributes do not express."""

    start: int
    end: int
    concept: str
    is_negated: bool


def parse_spans(markup: str) -> tuple[str, tuple[Span, ...]]:
    """The plain text of `markup`, and its spans as character offsets into that text."""
    text = ""
    spans = []
    position = 0
    for match in _MARKUP.finditer(markup):
        phrase, negation, concept = match.groups()
        text += markup[position : match.start()]
        spans.append(Span(len(text), len(text) + len(phrase), concept or OTHER, bool(negation)))
        text += phrase
        position = match.end()
    return text + markup[position:], tuple(spans)
