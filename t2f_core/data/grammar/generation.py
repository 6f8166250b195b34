"""Generates a caption as prose, a request, a witness statement or a form."""

import random
from collections.abc import Mapping

from t2f_core.data.grammar.label_sampling import sample_labels
from t2f_core.data.grammar.labels import LabeledCaption
from t2f_core.data.grammar.lexicon import load_lexicon
from t2f_core.data.grammar.phrases import Phrase, PhraseBuilder

_MAX_WITNESS_CHARACTERS = 190
_COMMAS = ("，",) * 9 + (" ", "、", "")


def generate_caption(labels: Mapping[str, bool], rng: random.Random, english: bool = False) -> LabeledCaption:
    """Generate with `rng` a caption that agrees with the CelebA `labels`; in Chinese unless `english`."""
    builder = PhraseBuilder(labels, load_lexicon(english), rng)
    style_sample = rng.random()
    terse = style_sample < 0.15
    with_sex = rng.random() < 0.86
    with_age = rng.random() < (0.45 if labels.get("Young") else 0.7)
    omits_person = rng.random() < (0.6 if terse else 0.1)
    person = ""
    if not omits_person:
        person = builder.sample_person_noun(with_sex and rng.random() < 0.95, with_age and rng.random() < 0.6)
    mentions = {"Male": with_sex, "Young": with_age}
    demographic_labels = [(name, bool(labels[name])) for name in mentions if mentions[name] and name in labels]
    traits = sample_labels(labels, rng)
    ordered_labels = demographic_labels + traits if rng.random() < 0.75 else traits + demographic_labels
    phrases = builder.build_phrases(ordered_labels, terse)
    if rng.random() < 0.35:
        for _ in range(rng.choice((1, 1, 2))):
            phrases.insert(rng.randint(0, len(phrases)), _sample_filler(builder))
    if not person and not phrases:
        person = builder.sample_person_noun(with_sex, with_age)
    if terse:
        text = _render_form(builder, person, phrases)
    elif style_sample < 0.27:
        text = _render_witness_statement(builder, person, phrases, english)
    else:
        text = _render_prose(builder, person, phrases, english)
    if english and rng.random() < 0.5:
        text = text[:1].upper() + text[1:]
    return LabeledCaption(text, builder.stated_labels)


def _sample_filler(builder: PhraseBuilder) -> Phrase:
    uniform = builder.rng.random()
    if uniform < 0.15 and not builder.photo_labels.get("Bald"):
        return Phrase(builder.render_frame("filler_hair"), "mod")
    kind = "mod" if uniform < 0.6 else "clause"
    return Phrase(builder.render_frame(f"filler_{kind}"), kind)


def _render_form(builder: PhraseBuilder, person: str, phrases: list[Phrase]) -> str:
    fields = [phrase.text for phrase in phrases]
    if builder.rng.random() < 0.25:
        fields.insert(builder.rng.randint(0, len(fields)), builder.render_frame("filler_field"))
    if person:
        fields.insert(builder.rng.choice((0, 0, len(fields))), person)
    return builder.render_frame("form", builder.render_frame("separator").replace("_", " ").join(fields))


def _join_clauses(builder: PhraseBuilder, head: str, clauses: list[Phrase], english: bool) -> str:
    comma = ", " if english else builder.rng.choice(_COMMAS if len(clauses) < 5 else _COMMAS[:-2])
    period = ". " if english else "。"
    text = head
    for clause, kind in clauses:
        uniform = builder.rng.random()
        if not text:
            text = clause
        elif uniform < 0.12:
            pronoun = builder.sample_pronoun() if kind == "mod" and not english else ""
            text += period + pronoun + clause
        elif uniform < 0.22 and kind != "aside":
            text += comma + builder.render_frame("link", clause)
        else:
            text += comma + clause
    return text


def _render_noun_phrase(builder: PhraseBuilder, person: str, modifiers: list[str], english: bool) -> str:
    if english:
        article = "an" if person[0] in "aeiou" else "a"
        return f"{article} {person} {' and '.join(modifiers)}".strip()
    if not modifiers:
        return builder.render_frame("counted", person)
    separator = builder.rng.choice(("、", "、", "", "，"))
    is_short = len(modifiers) == 1 and len(modifiers[0]) <= 3 and len(person) > 1
    linker = "" if is_short and builder.rng.random() < 0.5 else "的"
    return builder.render_frame("counted", separator.join(modifiers).removesuffix("的") + linker + person)


def _render_prose(builder: PhraseBuilder, person: str, phrases: list[Phrase], english: bool) -> str:
    rng = builder.rng
    max_modifiers = rng.choice((0, 1, 2, 2, 3, 4)) if person else 0
    modifiers: list[str] = []
    clauses: list[Phrase] = []
    for phrase in phrases:
        if phrase.kind == "mod" and len(modifiers) < max_modifiers:
            modifiers.append(phrase.text)
        else:
            clauses.append(phrase)
    head = _render_noun_phrase(builder, person, modifiers, english) if person else ""
    if head and clauses and rng.random() < 0.1:
        clauses.append(Phrase(builder.render_frame("reveal", head), "aside"))
        head = ""
    elif head and rng.random() < 0.35:
        head = builder.render_frame("request", head)
    text = _join_clauses(builder, head, clauses, english)
    return builder.render_frame("ending", text) if rng.random() < 0.35 else text


def _render_witness_statement(builder: PhraseBuilder, person: str, phrases: list[Phrase], english: bool) -> str:
    rng = builder.rng
    person = person or builder.sample_person_noun(with_sex=False, with_age=False)
    head = builder.render_frame("scene", _render_noun_phrase(builder, person, [], english))
    clauses = list(phrases)
    final_clauses = []
    if clauses and rng.random() < 0.7:
        final_clauses.append(Phrase(builder.render_frame("afterthought", clauses.pop().text), "aside"))
    length = len(head) + sum(len(clause.text) + 3 for clause in clauses + final_clauses)
    for _ in range(rng.randint(2, 18)):
        is_story = rng.random() < 0.55
        filler = Phrase(builder.render_frame("filler_story"), "aside") if is_story else _sample_filler(builder)
        length += len(filler.text) + 3
        if length > _MAX_WITNESS_CHARACTERS:
            break
        if filler not in clauses:
            clauses.insert(rng.randint(0, len(clauses)), filler)
    return _join_clauses(builder, head, clauses + final_clauses, english) + ("." if english else "。")
