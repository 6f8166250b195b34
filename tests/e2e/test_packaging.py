"""Installing with plain pip outside the checkout. Each venv reuses this one's dependencies, but not its t2f."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.paths import ROOT
from tests.support.workspaces import TINY_PARAMS, parse_executed_stages, run_command, set_params

PACKAGES = {"t2f_core": "t2f_core", "tasks": "t2f_tasks", "flows": "t2f_flows"}
OFFLINE_OPTIONS = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
DEPENDENCY_DIRECTORIES = [path for path in sys.path if path.endswith("site-packages")]
USER_MODULE_SOURCE = "raise RuntimeError('a module of the user was imported')\n"


class Venv:
    def __init__(self, directory, *requirement):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
        (self.site,) = directory.glob("lib/*/site-packages")
        # A directory that a .pth file names is searched for modules, but its own .pth files are not run.
        (self.site / "dependencies.pth").write_text("\n".join(DEPENDENCY_DIRECTORIES))
        self.env = {"PATH": os.pathsep.join([str(directory / "bin"), os.environ["PATH"]]), "PYTHONPATH": None}
        self("python", "-m", "pip", "install", *OFFLINE_OPTIONS, "--ignore-installed", *requirement, cwd=directory)

    def __call__(self, *command, cwd):
        return run_command(*command, cwd=cwd, env=self.env).stdout

    def read_files(self):
        paths = [path for name in PACKAGES.values() for path in (self.site / name).rglob("*") if path.is_file()]
        return {path.relative_to(self.site): path.read_bytes() for path in paths if path.suffix != ".pyc"}


def add_user_modules(directory):
    (directory / "flows").mkdir()
    for name in ("tasks.py", "flows/__init__.py", "flows/cli.py"):
        (directory / name).write_text(USER_MODULE_SOURCE)


def get_linked_directories(workspace):
    return {(workspace / ".t2f/installed" / name).readlink().parent for name in ("t2f_core", "t2f_tasks")}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, without git-ignored files, committed to a new repository."""
    directory = tmp_path_factory.mktemp("repository")
    run_command("git", "init", "-q", cwd=directory)
    run_command("git", f"--git-dir={directory}/.git", f"--work-tree={ROOT}", "add", "-A", cwd=ROOT)
    run_command("git", "-c", "user.name=t2f", "-c", "user.email=t2f@localhost", "commit", "-qm", "All", cwd=directory)
    run_command("git", "checkout-index", "--all", cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command(sys.executable, "-m", "pip", "wheel", *OFFLINE_OPTIONS, repository, cwd=directory)
    return next(directory.glob("t2f-*.whl"))


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    return Venv(tmp_path_factory.mktemp("venv"), wheel)


@pytest.fixture(scope="module")
def workspace(venv, tmp_path_factory):
    directory = tmp_path_factory.mktemp("user")
    add_user_modules(directory)
    (directory / "photos").mkdir()
    for index in range(20):
        pixels = np.random.default_rng(index).integers(0, 256, (64, 64, 3), np.uint8)
        Image.fromarray(pixels).save(directory / f"photos/{index}.png")
        (directory / f"photos/{index}.txt").write_text(f"第{index}个人，短发", encoding="utf-8")
    venv("t2f", "init", "work", "--data", "photos", cwd=directory)
    add_user_modules(directory / "work")
    set_params(directory / "work", TINY_PARAMS)
    venv("t2f", "run", "encode_text", cwd=directory / "work")
    return directory / "work"


def test_wheel_contains_every_package_file(repository, wheel):
    sources = {
        f"{name}/{path.relative_to(repository / directory).as_posix()}": path
        for directory, name in PACKAGES.items()
        for path in (repository / directory).rglob("*")
        if path.is_file() and path.parent.name + path.suffix != "prompts.md"
    }
    sources["t2f-dvc.pth"] = sources["t2f_flows/dvc/t2f-dvc.pth"]
    assert {"t2f_core/starter/mapper.safetensors", "t2f_tasks/templates/pipeline.yaml"} < sources.keys()
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources.keys()
        assert [name for name, path in sources.items() if archive.read(name) != path.read_bytes()] == []


def test_installed_package_runs_beside_user_modules_named_tasks_and_flows(venv, workspace):
    assert get_linked_directories(workspace) == {venv.site}
    venv("t2f", "generate", "戴眼镜的男人", "--out", "faces", cwd=workspace)
    assert Image.open(workspace / "faces/face-00001.png").size == (128, 128)


def test_editing_one_caption_in_place_encodes_only_that_caption(venv, workspace):
    (workspace / "data/photos/3.txt").write_text("第3个人，长发", encoding="utf-8")
    result = run_command("python", "-m", "dvc", "repro", "encode_text", cwd=workspace, env=venv.env)
    assert parse_executed_stages(result.stdout) == {"ingest", "caption", "encode_text"}
    assert "Encoded 1 of 20 distinct captions" in result.stderr


def test_git_url_installs_the_same_files_as_the_wheel(repository, venv, tmp_path):
    git_venv = Venv(tmp_path / "venv", f"git+{repository.as_uri()}")
    assert git_venv.read_files() == venv.read_files()
    git_venv("t2f", "init", "work", cwd=tmp_path)
    plan = git_venv("python", "-m", "dvc", "repro", "--dry", cwd=tmp_path / "work")  # needs the installed .pth file
    assert {"link", "code", "report"} < parse_executed_stages(plan)
    git_venv("t2f", "stage", "link", cwd=tmp_path / "work")
    assert get_linked_directories(tmp_path / "work") == {git_venv.site}


def test_source_archive_runs_the_demos_first_stages(repository, tmp_path):
    run_command("git", "archive", "-o", tmp_path / "source.tar", "HEAD", cwd=repository)
    directory = tmp_path / "source"
    with tarfile.open(tmp_path / "source.tar") as archive:
        archive.extractall(directory, filter="data")
    set_params(directory, TINY_PARAMS)
    venv = Venv(directory / ".venv", "--editable", directory)
    (directory / ".venv/bin/dvc").symlink_to(Path(sysconfig.get_path("scripts"), "dvc"))
    # `make demo`, in this venv and with only the stages up to `ingest`.
    commands = venv("make", "--dry-run", "--silent", "--old-file=setup", "demo", cwd=directory)
    venv("sh", "-ec", commands.replace("t2f run", "dvc repro ingest"), cwd=directory)
    assert (directory / "artifacts/ingest/photos.parquet").is_file()
    assert get_linked_directories(directory) == {directory}
