"""The starter's phrase tagger, through each interface."""

import json

import pytest

from t2f_core import TextToFace
from t2f_core.data.grammar.spans import parse_spans
from t2f_core.gallery import write_faces
from t2f_core.pretrained.transformers_models import HuggingFaceBackbone
from t2f_core.text.tagger import list_supported_concepts
from tests.support.paths import FIXTURES


@pytest.fixture(scope="module")
def model():
    return TextToFace.load()


def is_reported(phrase, text, reported_phrases):
    """Whether the reported phrases cover at least half of `phrase`."""
    for reported in reported_phrases:
        masked = text.replace(reported, "\0" * len(reported))
        if 2 * masked[text.index(phrase) :][: len(phrase)].count("\0") >= len(phrase):
            return True
    return False


def test_held_out_descriptions_have_their_unsupported_requests_reported(model):
    supported = list_supported_concepts(model.encoder.config.attributes)
    unsupported_results = []
    drawable_results = []
    for line in (FIXTURES / "requests.jsonl").read_text("utf-8").splitlines():
        row = json.loads(line)
        text, spans = parse_spans(row["text"])
        reported = model.interpret(text).unsupported
        drawable_results += [is_reported(phrase, text, reported) for phrase in row["drawable"]]
        for span in spans:
            if not span.is_negated:
                results = drawable_results if span.concept in supported else unsupported_results
                results.append(is_reported(text[span.start : span.end], text, reported))
    print(f"\nUnsupported requests reported: {sum(unsupported_results)} of {len(unsupported_results)}")
    print(f"Drawable requests reported: {sum(drawable_results)} of {len(drawable_results)}")
    assert sum(unsupported_results) >= 0.8 * len(unsupported_results)
    assert sum(drawable_results) <= 0.05 * len(drawable_results)


def test_the_index_and_the_log_give_phrases_as_typed_beside_known_traits(model, tmp_path, caplog):
    write_faces(model, ["戴眼鏡的男人，  左臉有一道傷疤", "戴眼镜的男人"], tmp_path, n=1, seed=0)
    first, second = map(json.loads, (tmp_path / "faces.jsonl").read_text("utf-8").splitlines())
    assert first["understood"]["Eyeglasses"]
    [phrase] = first["unsupported"]
    assert "傷疤" in phrase
    assert f"cannot draw: {phrase!r}" in caplog.text
    assert second["unsupported"] == []


def test_a_phrase_at_the_end_of_a_long_description_is_found(model):
    text = "那天下午我们在车站外面等了很久，后来他才慢慢说起这件事。" * 12 + "来的是个男人，戴着口罩。"
    assert "口罩" in model.interpret(text).unsupported[-1]


def test_both_backbone_implementations_give_one_offset_per_token(model):
    text = "a man with a scar 左脸有疤，" * 30
    reference = HuggingFaceBackbone(model.encoder.config.backbone, model.runtime)
    offsets = model.backbone.compute_token_offsets(text)
    assert offsets == reference.compute_token_offsets(text)
    assert len(offsets) == len(model.backbone.encode([text], batch_size=1)[0].tokens) > 128


def test_the_page_lists_phrases_as_escaped_text(model, monkeypatch):
    pytest.importorskip("gradio")
    from t2f_flows.serve.form import Form
    from t2f_flows.serve.view import render_result

    prompt = model.interpret("男人")._replace(unsupported=["<b>疤</b>"])
    monkeypatch.setattr(model, "interpret", lambda text: prompt)
    assert "<li>&lt;b&gt;疤&lt;/b&gt;</li>" in render_result(model, Form("男人", seed=0, guidance=2, n=1))
