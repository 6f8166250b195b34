"""Bundles: listing a workspace's data files, selecting them from a larger copy, and the bundles in docs/results/."""

import lzma
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from t2f_core.data.config import SourceConfig
from t2f_core.errors import InputError
from t2f_flows.cli.studies import export_table, rerun_row, write_study_files
from t2f_flows.dvc.graph import read_graph
from t2f_flows.dvc.repository import track_data
from t2f_tasks.studies.bundle import Bundle
from t2f_tasks.studies.bundle_export import export_bundle
from t2f_tasks.studies.bundle_workspace import create_bundle_workspace
from t2f_tasks.workspace.data_files import open_source_files
from t2f_tasks.workspace.initialization import create_workspace
from t2f_tasks.workspace.params import load_params
from tests.support.datasets import encode_image, encode_zip, write_files
from tests.support.paths import ROOT
from tests.support.workspaces import run_command, set_params

RESULTS = ROOT / "docs/results"
PHOTOS = {f"{number:06d}.jpg": encode_image(color=(20 * number, 0, 0)) for number in range(1, 9)}
SELECTED_NAMES = ["000002.jpg", "000003.jpg", "000007.jpg"]
ANNOTATIONS = {
    "list_attr_celeba.txt": "8\nMale\n" + "".join(f"{name} 1\n" for name in PHOTOS),
    "identity_CelebA.txt": "".join(f"{name} {index}\n" for index, name in enumerate(PHOTOS)),
}
SUBSET_FILES = ANNOTATIONS | {f"img_align_celeba/{name}": PHOTOS[name] for name in SELECTED_NAMES}
# The publisher's layout, with unaligned photos of the same names, and a landmark file that the subset lacks.
FULL_FILES = {
    **{f"Anno/{name}": text for name, text in ANNOTATIONS.items()},
    **{f"Img/img_align_celeba/{name}": content for name, content in PHOTOS.items()},
    **{f"Img/img_celeba/{name}": encode_image(color="blue") for name in PHOTOS},
    "Anno/list_landmarks_align_celeba.txt": "unused",
}


@pytest.fixture(scope="module")
def author_root(tmp_path_factory):
    """Holds a workspace on a subset of CelebA, and its bundle. No stage has run, so the table has no rows."""
    root = tmp_path_factory.mktemp("author")
    write_files(root / "celeba", SUBSET_FILES)
    create_workspace(root / "workspace", "small", [root / "celeba"], track_data=track_data)
    with chdir(root / "workspace"):
        write_study_files(["table2"])
        write_files(Path(), dict.fromkeys(["dvc.lock", "studies/table2/dvc.lock"], "schema: '2.0'\nstages: {}\n"))
        write_files(Path(), {"data/celeba/notes.md": "no source reads this"})
        export_bundle("table2", [], load_params(), root / "bundle")
    return root


@pytest.fixture
def bundle(author_root, tmp_path):
    write_files(tmp_path / "CelebA", FULL_FILES)
    return Bundle.load(shutil.copytree(author_root / "bundle", tmp_path / "bundle"))


def create_reviewer_workspace(bundle, lines, tracker=None):
    root = bundle.directory.with_name("review")
    create_bundle_workspace(root, bundle, [root.with_name("CelebA")], lines.append, tracker)
    return root


@pytest.mark.parametrize("is_archived", [False, True], ids=["directory", "zip"])
def test_workspace_has_exactly_the_listed_files_and_the_authors_data_hash(author_root, bundle, tmp_path, is_archived):
    if is_archived:
        shutil.rmtree(tmp_path / "CelebA/Img")
        photos = {f"img_align_celeba/{name}": content for name, content in PHOTOS.items()}
        write_files(tmp_path / "CelebA", {"Img/img_align_celeba.zip": encode_zip(photos)})
    lines = []
    root = create_reviewer_workspace(bundle, lines, track_data)
    assert lines == ["data/celeba: 5 files, identical to the published ones"]
    assert bundle.read_file_list() == sorted(Path("data/celeba", name) for name in SUBSET_FILES)
    for name in ("data/celeba.dvc", "params.yaml", "dvc.lock", "studies/table2/params.yaml", "studies/table2/dvc.lock"):
        assert (root / name).read_bytes() == (author_root / "workspace" / name).read_bytes()
    assert run_command("git", "status", "--porcelain", cwd=root).stdout == ""


def test_every_missing_file_is_named_and_no_workspace_is_left(bundle, tmp_path):
    shutil.rmtree(tmp_path / "CelebA/Img/img_celeba")
    for name in ("000001.jpg", "000002.jpg", "000007.jpg"):
        (tmp_path / "CelebA/Img/img_align_celeba" / name).unlink()
    lines = []
    with pytest.raises(InputError, match="lacks 2 of the 5 listed files"):
        create_reviewer_workspace(bundle, lines)
    assert lines == [f"missing: celeba/img_align_celeba/{name}" for name in ("000002.jpg", "000007.jpg")]
    assert not (tmp_path / "review").exists()


def test_other_content_is_reported(bundle, tmp_path):
    write_files(tmp_path / "CelebA", {"Img/img_align_celeba/000003.jpg": PHOTOS["000001.jpg"]})
    lines = []
    create_reviewer_workspace(bundle, lines)
    assert lines == ["data/celeba: 5 files, DIFFERENT in content from the published ones"]


def test_ambiguous_name_is_rejected(bundle, tmp_path):
    (tmp_path / "CelebA/Img/img_align_celeba").rename(tmp_path / "CelebA/Img/aligned")
    with pytest.raises(InputError, match=r"000002\.jpg: matches both .*aligned.* and .*img_celeba"):
        create_reviewer_workspace(bundle, [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"files.txt.xz": lzma.compress(b"data/../000002.jpg\n")}, "is outside data/"),
        ({"files.txt.xz": lzma.compress(b"000002.jpg\n")}, "is outside data/"),
        ({"files.txt.xz": "plain text"}, "not a list of file names"),
        ({"manifest.yaml": "{format: 2, table: table2, version: '9', data: {}}"}, "written by a newer t2f"),
        ({"manifest.yaml": "{format: 1, table: table9, version: '9', data: {}}"}, "table9: no such table"),
        ({"params.yaml": "sead: 0"}, "sead: unknown key"),
    ],
)
def test_invalid_bundle_is_rejected(bundle, tmp_path, files, message):
    write_files(bundle.directory, files)
    with pytest.raises(InputError, match=message):
        create_reviewer_workspace(Bundle.load(bundle.directory), [])
    assert not (tmp_path / "review").exists()


def test_unknown_baseline_is_rejected_before_it_becomes_a_stage_command(bundle):
    set_params(bundle.directory, {"table2.gans.other gan": {}}, "studies/table2/params.yaml")
    with pytest.raises(InputError, match="unknown baseline"):
        create_reviewer_workspace(bundle, [])


def test_archived_source_is_listed_by_its_members(tmp_path, monkeypatch):
    write_files(tmp_path, {"data/celeba/all.zip": encode_zip(SUBSET_FILES)})
    monkeypatch.chdir(tmp_path)
    with open_source_files([SourceConfig(path="data/celeba/all.zip")]) as files:
        assert list(files) == sorted(Path("data/celeba/all.zip", name) for name in SUBSET_FILES)


def test_commands_reject_an_unfinished_table_and_unknown_names(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(create_reviewer_workspace(bundle, []))
    with pytest.raises(InputError, match=r"table2: its stage link is not up to date"):
        export_table("table2", tmp_path / "output")
    with pytest.raises(InputError, match="table3: has not run"):
        export_table("table3", tmp_path / "output")
    with pytest.raises(InputError, match="AtnGAN: no such row in table2"):
        rerun_row("AtnGAN")
    with pytest.raises(InputError, match="table9: no such study"):
        write_study_files(["table3", "table9"])
    assert not (tmp_path / "output").exists()
    assert not Path("studies/table3").exists()


@pytest.mark.parametrize("name", sorted(path.parent.name for path in RESULTS.glob("*/manifest.yaml")))
def test_published_bundle_is_valid_and_has_a_stage_for_every_row(name, tmp_path, monkeypatch):
    bundle = Bundle.load(shutil.copytree(RESULTS / name, tmp_path / "bundle"))
    assert {"/".join(path.parts[:2]) for path in bundle.read_file_list()} == bundle.manifest.data.keys()
    bundle.write_file_list([])
    create_bundle_workspace(tmp_path / "review", bundle, [])
    monkeypatch.chdir(tmp_path / "review")
    commands = {stage.command for stage in read_graph([bundle.manifest.table]).values()}
    assert {f"t2f stage {row['stage']}" for row in bundle.read_rows()} <= commands
