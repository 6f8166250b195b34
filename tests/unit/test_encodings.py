"""Decoding gives the text that was saved, or an error that names the file and the encoding setting."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from t2f_core.data.readers.text import decode_bytes, read_lines
from t2f_core.errors import InputError

SIMPLIFIED = ["女士", "微笑", "男人", "戴眼镜", "短发", "金色长发的年轻女性", "，", "平头", "帅", "老奶奶", "。"]
TRADITIONAL = ["女士", "微笑", "男人", "戴眼鏡", "短髮", "金色長髮的年輕女性", "，", "平頭", "帥", "老奶奶", "。"]
WESTERN = ["she’s smiling ", "a man’s face ", "café owner ", "a “young” woman ", "très élégante ", "30° ", "– "]
CASES = [
    ("gbk", SIMPLIFIED),
    ("big5", TRADITIONAL),
    ("cp1252", WESTERN),
    ("utf-8", SIMPLIFIED + WESTERN),
    ("utf-16", SIMPLIFIED + WESTERN),
]


@pytest.mark.parametrize(("encoding", "phrases"), CASES, ids=[encoding for encoding, _ in CASES])
@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(data=st.data())
def test_short_text_is_decoded_or_rejected(encoding, phrases, data):
    words = st.sampled_from(phrases)
    text = data.draw(words.filter(lambda word: word[0].isalnum())) + "".join(data.draw(st.lists(words, max_size=3)))
    content = text.encode(encoding)
    assert decode_bytes(content, "a.txt", encoding).text == text
    try:
        assert decode_bytes(content, "a.txt").text == text
    except InputError as error:
        assert str(error).startswith("a.txt: ") and "--encoding" in str(error)


@pytest.mark.parametrize(
    ("text", "encoding", "expected"),
    [
        ("001.jpg,戴眼鏡的中年男人\n002.jpg,金色長髮的年輕女性", "big5", "cp950"),
        ("001.jpg,a man’s face with grey hair\n002.jpg,she’s smiling", "cp1252", "cp1252"),
        ("001.jpg,戴眼镜的中年男人\n002.jpg,金色长发的年轻女性", "gbk", "gb18030"),
        ("café, José, 30°", "utf-8", "utf-8"),
        ("женщина в шляпе", "utf-8", "utf-8"),
    ],
)
def test_the_encoding_is_detected(text, encoding, expected):
    assert decode_bytes(text.encode(encoding), "a.csv") == (text, expected)


def test_gbk_that_is_valid_utf8_needs_the_encoding(tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_bytes("女士\r\n".encode("gbk"))
    with pytest.raises(InputError, match=r"prompts\.txt: could be in the encoding utf-8 or gb18030"):
        read_lines(path)
    assert read_lines(path, "gbk") == ["女士"]


def test_the_encoding_does_not_garble_a_utf8_file():
    assert decode_bytes("男人".encode(), "a.txt", "gbk").text == "男人"


@pytest.mark.parametrize("encoding", [None, "gb18030"])
@pytest.mark.parametrize("first_line", ["男人", "戴眼镜的中年男人"])
def test_a_file_in_two_encodings_is_rejected(first_line, encoding):
    content = f"{first_line}\n".encode() + "金发的女人\n".encode("gbk") * 5
    with pytest.raises(InputError, match=r"a\.txt: .*encoding"):
        decode_bytes(content, "a.txt", encoding)


@pytest.mark.parametrize(("encoding", "cause"), [("klingon", "unknown encoding"), ("ascii", "not text in")])
def test_a_wrong_encoding_is_named(encoding, cause):
    with pytest.raises(InputError, match=f"a.txt: {cause}"):
        decode_bytes("戴眼镜".encode("gbk"), "a.txt", encoding)
