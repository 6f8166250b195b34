"""The phrase tagger's training text: the free-form corpus, and its descriptions with further requests inserted.

In the `*_requests.yaml` files, a capitalised key is the concept that its templates request, and a lower-case key groups
templates that no concept covers. Brackets mark the request in a template; without them it is the whole template.
"""

import random
import re
from pathlib import Path

import yaml

from t2f_core.data.grammar.corpus import read_corpus_lines
from t2f_core.data.grammar.lexicon import Templates, load_lexicon, parse_templates, sample_template
from t2f_core.data.grammar.spans import OTHER, parse_spans

_MAX_CARRIER_CHARACTERS = 35
_CLAUSE_END = re.compile(r"[，。；！,;.!]\s*")
_CHINESE = re.compile(r"[\u4e00-\u9fff]")
_SEPARATORS = ("，",) * 6 + (" ", "、", "")


def _load_request_templates(english: bool) -> Templates:
    """Every template's variants, in span markup."""
    path = Path(__file__).with_name(f"{'en' if english else 'zh'}_requests.yaml")
    templates = []
    for key, value in yaml.load(path.read_text("utf-8"), yaml.CSafeLoader).items():
        concept = key if key[0].isupper() else OTHER
        for variants in parse_templates(value, english):
            bracketed = (text if "[" in text else f"[{text}]" for text in variants)
            marked = tuple(text.replace("]", f":{concept}]") for text in bracketed)
            templates += [marked] * round(len(marked) ** 0.5)  # a template with many variants needs more samples
    return tuple(templates)


def _load_attribute_templates(english: bool, request_templates: Templates) -> Templates:
    """The caption grammar's clauses, without those that also contain a request in `request_templates`."""
    markups = (markup for variants in request_templates for markup in variants)
    requests = {text[span.start : span.end] for text, spans in map(parse_spans, markups) for span in spans}
    request_pattern = re.compile("|".join(map(re.escape, requests)))
    templates = (
        tuple(text for text in variants if not request_pattern.search(text))
        for entries in load_lexicon(english).traits.values()
        for entry in entries
        for kind in ("mod", "clause")
        for variants in entry.templates_by_kind.get(kind, ())
    )
    return tuple(filter(None, templates))


def _insert_clause(markup: str, clause: str, separator: str, rng: random.Random) -> str:
    position = rng.choice([0, len(markup), *(match.end() for match in _CLAUSE_END.finditer(markup))])
    if position == len(markup):
        return markup.rstrip("。.") + separator + clause
    return markup[:position] + clause + separator + markup[position:]


def generate_tagger_texts(composed_count: int, rng: random.Random) -> list[str]:
    """The corpus and `composed_count` further descriptions, sampled with `rng`, all in span markup."""
    corpus = [markup for markup, _ in read_corpus_lines()]
    carriers = [markup for markup in corpus if len(markup) <= _MAX_CARRIER_CHARACTERS]
    templates = {english: _load_request_templates(english) for english in (False, True)}
    attribute_templates = {english: _load_attribute_templates(english, templates[english]) for english in templates}
    people = list(load_lexicon(english=False).people.values())
    composed = []
    for markup in rng.choices(carriers, k=composed_count):
        english = not _CHINESE.search(markup)
        separator = ", " if english else rng.choice(_SEPARATORS)
        if not english and rng.random() < 0.3:
            noun = sample_template(rng.choice(people).templates_by_kind["noun"], rng)
            modifier = sample_template(templates[english], rng)
            markup = rng.choice([modifier, f"{modifier.removesuffix('的')}的{noun}", f"{noun}{separator}{modifier}"])
            request_count = rng.randint(0, 2)
        else:
            request_count = rng.randint(1, 2)
        for _ in range(request_count):
            markup = _insert_clause(markup, sample_template(templates[english], rng), separator, rng)
        # Without unmarked clauses, the tagger would learn that any inserted clause is a request.
        for _ in range(rng.randint(0, 3)):
            markup = _insert_clause(markup, sample_template(attribute_templates[english], rng), separator, rng)
        composed.append(markup)
    return corpus + composed
