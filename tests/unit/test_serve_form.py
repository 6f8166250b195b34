"""The page's form validation, seeds and trait names."""

import pytest

from t2f_core.data.grammar.labels import ATTRIBUTES
from t2f_core.data.traits import build_trait_catalog, get_display_name, list_display_names
from t2f_core.errors import InputError
from t2f_flows.serve.form import Form
from tests.support.serve import VALID_FIELDS


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("text", None, "Type a description"),
        ("text", "\u200b", "Type a description"),
        pytest.param("text", "长" * 2001, "2,001 characters", id="long"),
        ("seed", None, "The seed"),
        ("seed", 1.5, "The seed"),
        ("seed", 1e21, "The seed"),
        ("guidance", float("nan"), "Guidance"),
        ("guidance", 21, "Guidance"),
        ("n", 0, "number of faces"),
        ("n", 17, "number of faces"),
        ("kept", "3", "Only seeds"),
        ("kept", [3, -4], "A kept seed"),
    ],
)
def test_a_bad_field_is_named(field, value, message):
    with pytest.raises(InputError, match=message):
        Form.parse(VALID_FIELDS | {field: value})


def test_seeds_skip_kept_ones_and_wrap_around():
    assert Form("男人", 0, 2, 4, frozenset({1, 4})).seeds == [0, 1, 2, 4]
    assert Form("男人", 10**15 - 1, 2, 2).seeds == [0, 10**15 - 1]


def test_every_label_has_a_chinese_name_and_a_custom_label_keeps_its_spelling():
    assert not any(get_display_name(label).zh.isascii() for label in ATTRIBUTES)
    assert build_trait_catalog(["Face_Mask"]) == {("其他", "Other"): [("Face_Mask", "face mask")]}
    traits = {"Eyeglasses": False, "No_Beard": False, "Male": True}
    assert [name.en for name in list_display_names(traits)] == ["male", "beard", "no glasses"]
