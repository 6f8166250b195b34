import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from t2f_core.data.grammar import ATTRIBUTES, LabeledCaption, generate_caption, load_free_form_captions
from t2f_core.data.grammar.labels import parse_labels

LABELS = st.dictionaries(st.sampled_from((*ATTRIBUTES, "Attractive", "Blurry")), st.booleans())


def sample_captions(english: bool) -> list[LabeledCaption]:
    rng = random.Random(0)
    return [generate_caption({name: rng.random() < 0.4 for name in ATTRIBUTES}, rng, english) for _ in range(5000)]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(LABELS, st.integers(0, 2**32), st.booleans())
def test_caption_agrees_with_labels_in_any_order(labels: dict[str, bool], seed: int, english: bool) -> None:
    caption = generate_caption(labels, random.Random(seed), english)
    assert caption.text.strip()
    assert caption.labels.items() <= labels.items()
    assert caption == generate_caption(dict(reversed(labels.items())), random.Random(seed), english)


@pytest.mark.parametrize("english", [False, True])
def test_every_attribute_is_stated_with_both_values_and_no_template_syntax_remains(english: bool) -> None:
    captions = sample_captions(english)
    stated_labels = {label for caption in captions for label in caption.labels.items()}
    assert stated_labels == {(name, value) for name in ATTRIBUTES for value in (False, True)}
    assert [caption.text for caption in captions if re.search(r'[{}|$_"]', caption.text)] == []


def test_no_labels_give_a_neutral_text() -> None:
    for seed in range(200):
        caption = generate_caption({"Blurry": True}, random.Random(seed))
        assert caption.text
        assert caption.labels == {}


def test_notation_keeps_celeba_polarity() -> None:
    assert dict(parse_labels("F O beard -hat")) == dict.fromkeys(("Male", "Young", "No_Beard", "Wearing_Hat"), False)
    assert parse_labels("-beard") == (("No_Beard", True),)


@pytest.mark.parametrize("notation", ["monocle", "M F"])
def test_invalid_notation_is_rejected(notation: str) -> None:
    with pytest.raises(ValueError, match=notation):
        parse_labels(notation)


def test_corpus_is_valid_and_has_no_duplicates() -> None:
    corpus = load_free_form_captions()
    assert len(corpus) >= 900
    assert len({caption.text for caption in corpus}) == len(corpus)
    assert all(caption.text and set(caption.labels) <= set(ATTRIBUTES) for caption in corpus)
