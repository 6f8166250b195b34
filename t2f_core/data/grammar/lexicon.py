"""Loads a language's templates from its YAML files.

A value is a list of templates, split at white space in Chinese and at semicolons in English, where `{a|b|}` is an
alternation. In `people` and `traits*` files an entry's key has the labels that its templates state; labels after `if`
are preconditions, which the photo must not contradict. An entry has some of these kinds of template:

    noun    a word for the person
    mod     fits both before the noun and as a clause of its own
    clause  fits only as a clause
    tag     a field of a form
    thing   a bare noun, which frames can also negate or contrast with another (list the generic ones first)
    worn    a thing that is put on and taken off
"""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from t2f_core.data.grammar.labels import AttributeLabel, parse_labels

Templates = tuple[tuple[str, ...], ...]

_ALTERNATION = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class LexiconEntry:
    labels: tuple[AttributeLabel, ...]
    preconditions: tuple[AttributeLabel, ...]
    templates_by_kind: dict[str, Templates]
    template_count: int

    def matches_labels(self, labels: Mapping[str, bool]) -> bool:
        """Whether the photo's `labels` include this entry's, and contradict none of its preconditions."""
        if any(labels.get(name) != value for name, value in self.labels):
            return False
        return all(labels.get(name, value) == value for name, value in self.preconditions)


@dataclass(frozen=True)
class Lexicon:
    people: dict[tuple[bool | None, bool | None], LexiconEntry]  # by the noun's Male and Young labels
    traits: dict[AttributeLabel, list[LexiconEntry]]  # by first label
    frames: dict[str, Templates]


def sample_template(templates: Templates, rng: random.Random) -> str:
    """Sample one of `templates` with `rng`, then a variant, so that its variant count does not weight a template."""
    variants = templates[int(rng.random() * len(templates))]
    return variants[int(rng.random() * len(variants))]


def _expand_template(template: str) -> list[str]:
    match = _ALTERNATION.search(template)
    if match is None:
        return [template]
    before, after = template[: match.start()], template[match.end() :]
    variants = (variant for option in match[1].split("|") for variant in _expand_template(before + option + after))
    return list(dict.fromkeys(variants))


def parse_templates(value: str, english: bool) -> Templates:
    """Expand each template in `value`, which is split at semicolons if `english`, or else at white space."""
    parts = (part.strip() for part in value.split(";" if english else None))
    return tuple(tuple(_expand_template(part)) for part in parts if part)


def _load_entries(pattern: str, english: bool) -> list[LexiconEntry]:
    entries = []
    for path in sorted(Path(__file__).parent.glob(pattern)):
        for key, values in yaml.load(path.read_text(encoding="utf-8"), yaml.CSafeLoader).items():
            stated, _, preconditions = key.partition(" if ")
            kinds = {kind: parse_templates(value, english) for kind, value in values.items()}
            labels = () if key == "anyone" else parse_labels(stated)
            entries.append(LexiconEntry(labels, parse_labels(preconditions), kinds, sum(map(len, kinds.values()))))
    return entries


@cache
def load_lexicon(english: bool) -> Lexicon:
    """Load the English lexicon if `english`, or else the Chinese one."""
    language = "en" if english else "zh"
    people = {}
    for entry in _load_entries(f"{language}_people.yaml", english):
        labels = dict(entry.labels)
        people[labels.get("Male"), labels.get("Young")] = entry
    traits: dict[AttributeLabel, list[LexiconEntry]] = {}
    for entry in _load_entries(f"{language}_traits*.yaml", english):
        traits.setdefault(entry.labels[0], []).append(entry)
    frames = yaml.load(Path(__file__).with_name(f"{language}_frames.yaml").read_text("utf-8"), yaml.CSafeLoader)
    return Lexicon(people, traits, {name: parse_templates(value, english) for name, value in frames.items()})
