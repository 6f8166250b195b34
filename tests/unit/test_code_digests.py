"""Which stages an edit to the installed code makes stale."""

import json
import shutil
import sys

import pytest

from t2f_tasks.studies import STUDIES
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.code_digests import compute_code_digests
from tests.support.workspaces import run_command

SCRIPT = """
import json
from t2f_tasks.workspace.code_digests import compute_code_digests
print(json.dumps(compute_code_digests(["paper", "flow"])))
"""
# The studies' lists, and the lists over all mappers, which only the dvc.yaml of earlier versions depends on.
IGNORED_LISTS = {*STUDIES, "train_mapper", "evaluate"}


@pytest.fixture(scope="module")
def digests():
    return compute_code_digests(["paper", "flow"])


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """A copy of the packages, without weights."""
    directory = tmp_path_factory.mktemp("installation")
    for name, package_directory in paths.PACKAGES.items():
        shutil.copytree(package_directory, directory / name, ignore=shutil.ignore_patterns("*.safetensors"))
    return directory


@pytest.fixture
def find_stale_stages(installation, digests):
    def find_stale_stages(pattern, old_text="", new_text="# edited\n"):
        """Replace the first `old_text` in the files that match `pattern`, and name the code lists that change."""
        originals = {path: path.read_text(encoding="utf-8") for path in installation.glob(pattern)}
        assert originals
        try:
            for path, text in originals.items():
                assert old_text in text
                path.write_text(text.replace(old_text, new_text, 1), encoding="utf-8")
            edited = json.loads(run_command(sys.executable, "-c", SCRIPT, cwd=installation).stdout)
        finally:
            for path, text in originals.items():
                path.write_text(text, encoding="utf-8")
        return {name for name in digests if edited[name] != digests[name]} - IGNORED_LISTS

    return find_stale_stages


@pytest.mark.parametrize(("package", "expected"), [("tracking", {"register"}), ("registry", {"register", "report"})])
def test_editing_mlflow_code_affects_no_training_or_scoring(find_stale_stages, package, expected):
    assert find_stale_stages(f"t2f_tasks/{package}/*.py") == expected


def test_editing_the_labeller_affects_only_the_stages_that_run_it(find_stale_stages):
    assert find_stale_stages("t2f_core/attributes/labeller.py") == {"encode_images", "pair_latents"}


def test_editing_a_config_class_of_the_tasks_affects_only_its_stage(find_stale_stages):
    declaration = "class CaptionParams(BaseConfig):\n"
    stale = find_stale_stages("t2f_tasks/workspace/params.py", declaration, f"{declaration}    added: int = 0\n")
    assert stale == {"caption"}


def test_editing_a_mappers_config_does_not_retrain_other_networks(find_stale_stages):
    stale = find_stale_stages("t2f_core/mapper/paper/config.py")
    assert {"train_mapper@paper", "evaluate@paper"} <= stale
    assert stale <= {"train_mapper@paper", "evaluate@paper", "judges", "evaluate_generator", "realism", "register"}


def test_only_the_stages_that_read_training_text_depend_on_the_grammar(digests):
    stages = {stage for stage, names in digests.items() if any("grammar/" in name for name in names)}
    assert stages - IGNORED_LISTS == {"caption", "train_text"}


def test_lists_include_imports_inside_functions_and_inherited_config_classes(digests):
    assert "t2f_core/stylegan/importers/ada.py" in digests["generator"]
    assert "t2f_core.training.config:TrainingConfig" in digests["generator"]
    assert "t2f_tasks/registry/served_model.py" in digests["register"]


def test_every_packaged_data_file_is_in_a_list(digests):
    listed = {name for names in digests.values() for name in names}
    package_directory = paths.PACKAGES["t2f_core"]
    files = [path for suffix in ("yaml", "txt", "jsonl", "jinja") for path in package_directory.rglob(f"*.{suffix}")]
    names = {f"t2f_core/{path.relative_to(package_directory).as_posix()}" for path in files}
    assert {name for name in names - listed if not name.startswith("t2f_core/starter/")} == set()
