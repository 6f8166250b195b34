"""`t2f --version`, and the options of `t2f import-generator`."""

from importlib.metadata import version

import pytest
import torch
from typer.testing import CliRunner

from t2f_core.errors import InputError
from t2f_core.stylegan.storage import load_generator
from t2f_flows.cli import app
from tests.support.checkpoint_builders import build_ada_state_dict, build_genforce_state


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_version_is_that_of_the_installed_package():
    assert invoke_cli("--version").output == f"t2f {version('t2f')}\n"


@pytest.mark.parametrize(("option", "expected_clamp"), [(0, None), (64, 64)])
def test_import_options_supply_what_the_file_omits(tmp_path, option, expected_clamp):
    source = tmp_path / "g.pth"
    output = tmp_path / "g.safetensors"
    torch.save(build_ada_state_dict(build_genforce_state(2)), source)
    invoke_cli("import-generator", source, "--out", output, "--mapping-rate", 0.02, "--conv-clamp", option)
    config = load_generator(output).config
    assert (config.mapping_rate, config.clamp) == (0.02, expected_clamp)


@pytest.mark.parametrize(("option", "value"), [("--mapping-rate", 0), ("--mapping-rate", "nan"), ("--conv-clamp", -1)])
def test_an_import_option_out_of_range_is_refused(tmp_path, option, value):
    with pytest.raises(InputError, match=f"^{option}: "):
        invoke_cli("import-generator", "g.pth", "--out", tmp_path / "g.safetensors", option, value)
