"""Builds the phrases of one caption, and records the labels that they state."""

import random
from collections.abc import Mapping
from typing import NamedTuple

from t2f_core.data.grammar.labels import AttributeLabel
from t2f_core.data.grammar.lexicon import Lexicon, LexiconEntry, sample_template

_COLORS = ("Black_Hair", "Blond_Hair", "Brown_Hair", "Gray_Hair")
_TEXTURES = ("Straight_Hair", "Wavy_Hair")
_BEARDS = ("Goatee", "Mustache")
_CONTRAST_GROUPS = {name: group for group in (_COLORS, _TEXTURES, _BEARDS) for name in group}


class Phrase(NamedTuple):
    text: str
    kind: str


class PhraseBuilder:
    def __init__(self, labels: Mapping[str, bool], lexicon: Lexicon, rng: random.Random) -> None:
        self.photo_labels = labels
        self.lexicon = lexicon
        self.rng = rng
        self.stated_labels: dict[str, bool] = {}

    def render_frame(self, name: str, first: str = "", second: str = "") -> str:
        """Sample a template of the sentence frame `name`, and substitute `first` and `second` into it."""
        return sample_template(self.lexicon.frames[name], self.rng).replace("$1", first).replace("$2", second)

    def sample_person_noun(self, with_sex: bool, with_age: bool) -> str:
        """Sample a noun for the person, which states sex if `with_sex` and age if `with_age`, where labelled."""
        male = self.photo_labels.get("Male") if with_sex else None
        young = self.photo_labels.get("Young") if with_age else None
        entry = self.lexicon.people[male, young]
        self.stated_labels.update(entry.labels)
        return sample_template(entry.templates_by_kind["noun"], self.rng)

    def sample_pronoun(self) -> str:
        """Sample a pronoun, or return "" if the sex has not been stated."""
        if "Male" not in self.stated_labels:
            return ""
        return self.render_frame("he" if self.stated_labels["Male"] else "she")

    def build_phrases(self, labels: list[AttributeLabel], terse: bool) -> list[Phrase]:
        """Return a phrase for each of `labels` that is not yet stated; as form fields if `terse`."""
        phrases = []
        for index, label in enumerate(labels):
            if label[0] in self.stated_labels:
                continue
            uniform = self.rng.random()
            phrase = None
            if uniform < 0.08:
                phrase = self._build_contrast(label)
            elif uniform < 0.4 and not label[1]:
                phrase = self._build_double_negation(label[0], labels[index + 1 :])
            if phrase is None and self.rng.random() < 0.35:
                phrase = self._build_negation(label, terse)
            phrase = phrase or self._build_assertion(label, terse) or self._build_negation(label, terse)
            if phrase:
                phrases.append(phrase)
        return phrases

    def _list_matching_entries(self, label: AttributeLabel) -> list[LexiconEntry]:
        return [entry for entry in self.lexicon.traits.get(label, ()) if entry.matches_labels(self.photo_labels)]

    def _build_assertion(self, label: AttributeLabel, terse: bool) -> Phrase | None:
        entries = self._list_matching_entries(label)
        if not entries:
            return None
        entry = self.rng.choices(entries, [entry.template_count for entry in entries])[0]
        noun_weight = 6.0 if terse else 1.0
        weights = {"mod": 1.5, "clause": 1.0, "tag": 8.0 if terse else 0.01, "thing": noun_weight, "worn": noun_weight}
        kinds = list(entry.templates_by_kind)
        kind = self.rng.choices(kinds, [weights[kind] * len(entry.templates_by_kind[kind]) for kind in kinds])[0]
        self.stated_labels.update(entry.labels)
        text = sample_template(entry.templates_by_kind[kind], self.rng)
        if kind not in ("thing", "worn"):
            return Phrase(text, kind)
        if terse:
            return Phrase(self.render_frame("field_yes", text), "tag")
        if self.rng.random() < 0.2:
            return Phrase(self.render_frame("insist", text), "clause")
        return Phrase(self.render_frame(f"has_{kind}", text), "mod")

    def _sample_opposite_noun(self, name: str) -> Phrase | None:
        """Sample a bare noun for the opposite of the photo's label `name`. The caller records the stated label."""
        if name == "No_Beard" and any(self.photo_labels.get(beard) for beard in _BEARDS):
            return None
        for entry in self.lexicon.traits.get((name, not self.photo_labels[name]), ()):
            for kind in ("worn", "thing"):
                if kind in entry.templates_by_kind and len(entry.labels) == 1:
                    # Only the first two templates are generic: "no sunglasses" would not rule out glasses.
                    return Phrase(sample_template(entry.templates_by_kind[kind][:2], self.rng), kind)
        return None

    def _build_negation(self, label: AttributeLabel, terse: bool) -> Phrase | None:
        noun = self._sample_opposite_noun(label[0])
        if noun is None:
            return None
        self.stated_labels[label[0]] = label[1]
        if terse:
            return Phrase(self.render_frame("field_no", noun.text), "tag")
        if self.rng.random() < 0.45:
            return Phrase(self.render_frame("refuse", noun.text), "clause")
        return Phrase(self.render_frame(f"lacks_{noun.kind}", noun.text), "mod")

    def _build_double_negation(self, name: str, later_labels: list[AttributeLabel]) -> Phrase | None:
        others = [other for other, value in later_labels if value == (other == "No_Beard")]
        other = others[0] if others else self.rng.choice(("Eyeglasses", "Wearing_Hat", "No_Beard", "Bangs"))
        if other == name or other in self.stated_labels or self.photo_labels.get(other) != (other == "No_Beard"):
            return None
        first = self._sample_opposite_noun(name)
        second = self._sample_opposite_noun(other)
        if first is None or second is None:
            return None
        self.stated_labels.update({name: False, other: other == "No_Beard"})
        is_worn = first.kind == second.kind == "worn" and self.rng.random() < 0.6
        pair = self.rng.sample((first.text, second.text), 2)
        return Phrase(self.render_frame("neither_worn" if is_worn else "neither", *pair), "clause")

    def _build_contrast(self, label: AttributeLabel) -> Phrase | None:
        name, value = label
        unstated = [other for other in _CONTRAST_GROUPS.get(name, ()) if other not in self.stated_labels]
        alternatives = [other for other in unstated if not self.photo_labels.get(other, True)]
        entries = [entry for entry in self._list_matching_entries(label) if "thing" in entry.templates_by_kind]
        if not (value and alternatives and entries):
            return None
        alternative = self.rng.choice(alternatives)
        absent_noun = self._sample_opposite_noun(alternative)
        if absent_noun is None:
            return None
        self.stated_labels.update((*entries[0].labels, (alternative, False)))
        present_noun = sample_template(entries[0].templates_by_kind["thing"], self.rng)
        return Phrase(self.render_frame("contrast", absent_noun.text, present_noun), "clause")
