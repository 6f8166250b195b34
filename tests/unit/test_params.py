"""Profiles, the validation of params.yaml, the parameter reference and the stage table."""

import re

import pandas as pd
import pytest

from docs.generate_parameters import REFERENCE_PATH, list_parameters, render_reference
from t2f_core.errors import InputError
from t2f_core.report.tables import format_csv
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import load_params
from t2f_tasks.workspace.profiles import apply_overlay, load_profile, render_profile
from t2f_tasks.workspace.stage_table import get_stage_spec, list_stage_names, load_stage_table
from tests.support.workspaces import set_params


@pytest.fixture
def params_path(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text(render_profile("demo"), encoding="utf-8")
    return path


@pytest.mark.parametrize("profile", ["demo", "small", "gpu", "paper"])
def test_each_profile_is_complete_and_has_comments(profile):
    text = render_profile(profile)
    assert load_profile(profile).profile == profile
    assert text.startswith(f"# The {profile} profile")
    assert "  # per stage; null takes every core\n" in text


def test_overlay_replaces_inserts_and_deletes_keys_and_keeps_comments():
    base = "a: 1  # first\n\nb:  # second\n  c: 2\n  d: null  # scalar\n  e: 3\n  f:\n    - x\n    - y\n\ng: 4\n"
    overlay = "a: 5\nb:\n  c: 6  # new\n  z: 7\n  d:\n    h: 8\n  e: !delete\n  f:\n    - w\n"
    expected = "a: 5  # first\n\nb:  # second\n  c: 6  # new\n  z: 7\n  d:\n    h: 8\n  f:\n    - w\n\ng: 4\n"
    assert apply_overlay(base, overlay) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train_mapper.flow.guidence": 2}, "train_mapper.flow.guidence: unknown key"),
        ({"train_mapper.guidance": 2}, "train_mapper.guidance: Input should be a valid dictionary"),
        ({"train_text.batch": 0}, "train_text.batch: Input should be greater than 0"),
        ({"train_text.encoder.pool": 5}, "multiple of pool"),
        ({"data.main": "other"}, "main is other"),
        ({"data.sources.synthetic.path": "data/../../elsewhere"}, "outside data/"),
    ],
)
def test_error_names_the_invalid_parameter(params_path, change, message):
    set_params(params_path.parent, change)
    with pytest.raises(InputError, match=re.escape(message)):
        load_params(params_path)


def test_added_mapper_section_adds_stage_variants(params_path):
    set_params(params_path.parent, {"train_mapper.linear": {"width": 4}})
    names = list_stage_names(load_params(params_path).train_mapper.names)
    assert [name for name in names if name.endswith("@linear")] == ["train_mapper@linear", "evaluate@linear"]
    assert get_stage_spec("train_mapper@linear").splittable


def test_every_parameter_is_tracked_by_a_stage():
    tracked = {key.removesuffix(".${key}") for spec in load_stage_table().values() for key in spec.parameter_keys}
    sections = {name: value for name, value in load_profile("demo").model_dump().items() if isinstance(value, dict)}
    keys = [f"{name}.{key}" for name, section in sections.items() for key in section]
    assert [key for key in keys if not {key, key.partition(".")[0]} & tracked] == ["runtime.text_cache_gb"]


def test_stage_table_has_one_entry_per_stage_module():
    modules = {path.stem for path in (paths.PACKAGES["t2f_tasks"] / "stages").glob("[a-z]*.py")}
    assert {name for name in load_stage_table() if "/" not in name} == modules


def test_every_parameter_has_a_description():
    assert [parameter.key for parameter in list_parameters() if not parameter.description] == []


def test_parameter_reference_is_current():
    assert REFERENCE_PATH.read_text(encoding="utf-8") == render_reference(), "run `make docs`"


def test_csv_escapes_formulas():
    assert format_csv(pd.DataFrame({"name": ["=1+1"], "value": [-0.5]})) == "name,value\n'=1+1,-0.5\n"
