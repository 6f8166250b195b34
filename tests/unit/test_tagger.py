import random

import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from t2f_core.attributes.concepts import PACKAGED_CONCEPTS
from t2f_core.data.grammar import ATTRIBUTES
from t2f_core.data.grammar.requests import generate_tagger_texts
from t2f_core.data.grammar.spans import OTHER, Span, parse_spans
from t2f_core.text.normalise import normalise_text, slice_original_text
from t2f_core.text.tagger import PhraseTagger, list_supported_concepts
from t2f_core.text.tagger_trainer import label_tokens, normalise_markup


def test_markup_gives_the_plain_text_and_offsets():
    assert parse_spans("黑色[短发:Short_Hair]，[有疤]，不是[圆脸:-Round_Face]") == (
        "黑色短发，有疤，不是圆脸",
        (Span(2, 4, "Short_Hair", False), Span(5, 7, OTHER, False), Span(10, 12, "Round_Face", True)),
    )


def test_spans_follow_their_phrase_through_normalisation():
    text, spans = normalise_markup("  ㍿…一個  [長髮:Long_Hair]的 [ＢＩＧ  Scar]")
    assert [text[span.start : span.end] for span in spans] == ["长发", "big scar"]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(*[st.text("臉有Ａb…㍿ 　\u200b\n", max_size=8)] * 2, st.sampled_from(["長髮", "Ｓｃａｒ", "red  hair"]))
def test_a_normalised_span_maps_to_the_original_phrase(before, after, phrase):
    text = before + phrase + after
    start = normalise_text(text).index(normalise_text(phrase))
    assert slice_original_text(text, start, start + len(normalise_text(phrase))) == phrase


def test_a_token_takes_the_class_of_a_span_that_covers_half_of_it():
    offsets = [(0, 0), (0, 3), (3, 5), (5, 7), (7, 9), (0, 0)]
    spans = [Span(2, 6, "B", False), Span(7, 9, "A", True)]
    assert label_tokens(offsets, spans, ["A", "B"]).tolist() == [0, 0, 2, 2, 0, 0]


def test_training_texts_are_reproducible_and_name_only_packaged_concepts():
    markups = generate_tagger_texts(2000, random.Random(0))
    assert markups == generate_tagger_texts(2000, random.Random(0))
    texts, span_lists = zip(*map(parse_spans, markups), strict=True)
    assert not [text for text in texts if set(text) & set("[]")]
    concepts = set(yaml.safe_load(PACKAGED_CONCEPTS.read_text("utf-8"))["concepts"])
    assert {span.concept for spans in span_lists for span in spans} - concepts == {OTHER, "Short_Hair"}
    assert list_supported_concepts(ATTRIBUTES) <= concepts | set(ATTRIBUTES)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ([], [(0, 4), (5, 9)]),
        (["Young"], [(0, 4), (7, 9)]),
        (["Young", "Red_Hair"], [(7, 9)]),
    ],
)
def test_unsupported_spans_depend_on_the_attributes_and_cross_windows(monkeypatch, attributes, expected):
    tagger = PhraseTagger(4, ["Red_Hair", "Twenties", OTHER])
    monkeypatch.setattr(tagger, "forward", lambda tokens: 10 * tokens[0])
    offsets = [(0, 0), (0, 2), (0, 0), (0, 0), (2, 4), (4, 5), (5, 7), (7, 9), (0, 0)]
    tokens = torch.eye(4)[[3, 1, 0, 0, 1, 0, 2, 3, 0]]
    assert tagger.find_unsupported_spans(tokens, offsets, attributes) == expected


def test_logits_do_not_depend_on_the_other_texts_in_a_batch():
    torch.manual_seed(0)
    tagger = PhraseTagger(6, [OTHER]).eval()
    texts = [torch.randn(length, 6) for length in (3, 9, 5)]
    torch.testing.assert_close(tagger(texts), torch.cat([tagger([text]) for text in texts]), atol=1e-5, rtol=0)
