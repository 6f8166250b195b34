"""Text normalisation, token windows and the pair task's scores."""

from itertools import chain

import pytest
import torch

from t2f_core.pretrained.text_backbone import TextBackbone
from t2f_core.text.normalise import normalise_text
from t2f_core.text.pairs import compute_pair_scores


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("戴著眼鏡的長頭髮女孩", "戴着眼镜的长头发女孩"),
        ("３０岁，ＢＡＬＤ！", "30岁,bald!"),
        ("\ufeff 黑\u200b发\u3000\t男人\x00\n", "黑发 男人"),
        ("\u200b \n", ""),
    ],
)
def test_normalisation_is_correct_and_idempotent(text, expected):
    assert normalise_text(text) == expected
    assert normalise_text(expected) == expected


@pytest.mark.parametrize("length", [0, 1, 8, 9, 16, 17, 100])
def test_windows_contain_every_token_once(length):
    windows = TextBackbone.split_windows([-1], list(range(length)), [-2], 10)
    assert list(chain.from_iterable(window[1:-1] for window in windows)) == list(range(length))
    assert all(len(window) <= 10 and (window[0], window[-1]) == (-1, -2) for window in windows)


def test_pair_accuracy_and_f1():
    positives = torch.tensor([0.9, 0.8, 0.7, 0.1])
    negatives = torch.tensor([0.6, 0.6, 0.2, 0.0])
    assert compute_pair_scores(positives, negatives, 0.5) == pytest.approx({"acc": 5 / 8, "f1": 2 / (5 / 3 + 4 / 3)})
