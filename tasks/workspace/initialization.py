"""Creating a workspace: a git and DVC repository with the pipeline, a profile and the user's data."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from t2f_core.data.config import SourceConfig
from t2f_core.errors import InputError
from t2f_core.io.files import write_text
from t2f_core.runtime.progress import create_progress_bar
from t2f_tasks.workspace.commands import get_git_author_options
from t2f_tasks.workspace.paths import TEMPLATES
from t2f_tasks.workspace.profiles import render_profile

_GITIGNORE_FILES = {
    Path(".gitignore"): "/.t2f/\n/artifacts/\n/reports/\n/faces/\n/dvc_plots/\n/models/\n/mlflow.db*\n/mlruns/\n",
    Path(".dvc/.gitignore"): "/config.local\n/tmp\n/cache\n",
    Path("data/.gitignore"): "",
}
_SOURCES_PATTERN = re.compile(r"^  main:.*\n  sources:.*\n(?:    .*\n)+", re.MULTILINE)

type DataTracker = Callable[[Path, str], None]  # takes the workspace root and a path relative to it
type Copies = dict[str, tuple[Path, str]]  # each data set, then the photos, by name: source path and workspace path


def create_workspace(
    workspace_root: Path,
    profile: str,
    data_paths: Sequence[Path],
    photos_path: Path | None = None,
    encoding: str | None = None,
    show_line: Callable[[str], None] = print,
    track_data: DataTracker | None = None,
) -> None:
    """Create a workspace in `workspace_root` from `profile`, with a validated copy of each data set in `data_paths`.

    `photos_path` holds the first set's images if they are elsewhere, and `encoding` is that of the sets' text files.
    `show_line` receives each line of the report on what was found and skipped.
    `track_data(workspace_root, relative_path)` adds a copy to DVC; without it, the copy is committed to git.
    """
    copies = _plan_copies(data_paths, photos_path, workspace_root)
    params_text = render_profile(profile)
    if data_paths:
        sources_text = _format_sources(copies, bool(photos_path), encoding)
        params_text = _SOURCES_PATTERN.sub(lambda _: sources_text, params_text)
    with build_workspace(workspace_root, {Path("params.yaml"): params_text}, track_data):
        for index, (name, data_path) in enumerate(zip(copies, data_paths, strict=False)):
            for line in _inspect_data(name, data_path, None if index else photos_path, encoding, workspace_root):
                show_line(line)
        for source_path, target in copies.values():
            _copy_contents(source_path, workspace_root / target)


@contextmanager
def build_workspace(workspace_root: Path, texts: Mapping[Path, str], track_data: DataTracker | None) -> Iterator[None]:
    """Create a workspace whose `data/` the body fills, with the files `texts`, by relative path, and commit it.

    `track_data` adds each entry of `data/` to DVC. After any error, `workspace_root` is left as it was.
    """
    existed = workspace_root.exists()
    if existed and (not workspace_root.is_dir() or any(workspace_root.iterdir())):
        raise InputError(f"{workspace_root}: exists and is not an empty directory")
    if not shutil.which("git"):
        raise InputError("git: not found, and a workspace is a git repository")
    try:
        (workspace_root / "data").mkdir(parents=True)
        yield
        data_names = sorted(path.name for path in (workspace_root / "data").iterdir())
        for path, text in {**texts, **_GITIGNORE_FILES}.items():
            write_text(workspace_root / path, text)
        for template, target in {"pipeline.yaml": "dvc.yaml", "config": ".dvc/config", "ignore": ".dvcignore"}.items():
            shutil.copyfile(TEMPLATES / template, workspace_root / target)
        _run_git(workspace_root, "init", "-q")
        if track_data:
            for data_name in data_names:
                track_data(workspace_root, f"data/{data_name}")
        _run_git(workspace_root, "add", "-A")
        _run_git(workspace_root, *get_git_author_options(workspace_root), "commit", "-qm", "Create a t2f workspace")
    except BaseException:
        shutil.rmtree(workspace_root, ignore_errors=True)  # it was empty or absent, so no file of the user's is lost
        if existed:
            workspace_root.mkdir(exist_ok=True)
        raise


def check_outside_data(workspace_root: Path, data_path: Path) -> None:
    """Raise InputError if `workspace_root` is inside the data set at `data_path`."""
    if workspace_root.resolve().is_relative_to(data_path.resolve()):
        raise InputError(f"{workspace_root}: is inside the data set {data_path}; choose a directory outside it")


def copy_files(sources_by_target: Mapping[Path, Path], description: str) -> None:
    """Copy without permissions: a source may be read-only, and DVC must be able to replace these files."""
    with create_progress_bar(f"copying {description}", len(sources_by_target)) as bar:
        for target, source in sources_by_target.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            bar.update()


def _plan_copies(data_paths: Sequence[Path], photos_path: Path | None, workspace_root: Path) -> Copies:
    from t2f_core.data.readers.archives import get_archive_stem

    if photos_path:
        is_container = photos_path.is_dir() or (photos_path.is_file() and get_archive_stem(photos_path))
        if not (data_paths and is_container):
            raise InputError(f"{photos_path}: --photos takes a directory or an archive, and requires --data")
    copies = {}
    for path in (Path(os.path.abspath(each)) for each in [*data_paths, photos_path] if each):
        check_outside_data(workspace_root, path)
        stem = (get_archive_stem(path) or path.stem) if path.is_file() else path.name
        name = re.sub(r"[^\w-]+", "_", stem).strip("-_") or "source"
        if name in copies:
            raise InputError(f"{path}: another data set has the name {name}")
        copies[name] = (path, f"data/{name}/{path.name}" if path.is_file() else f"data/{name}")
    return copies


def _format_sources(copies: Copies, has_photos: bool, encoding: str | None) -> str:
    """The lines of `data.main` and `data.sources`. JSON is valid YAML, and a text edit keeps the profile's comments."""
    sources = {name: {"path": target, "captions": "both"} for name, (_, target) in copies.items()}
    main = next(iter(sources))
    if has_photos:
        sources[main]["photos"] = sources.popitem()[1]["path"]
    if encoding:
        sources = {name: source | {"encoding": encoding} for name, source in sources.items()}
    entries = "".join(f"    {_format_json(name)}: {_format_json(source)}\n" for name, source in sources.items())
    return f"  main: {_format_json(main)}\n  sources:  # see docs/data.md\n{entries}"


def _inspect_data(name: str, path: Path, photos: Path | None, encoding: str | None, scratch_root: Path) -> list[str]:
    """Read a data set as the ingest stage does, so that invalid data is rejected before it is copied."""
    from t2f_core.data.readers.archives import get_archive_stem
    from t2f_core.data.sources import inspect_source, open_source

    config = SourceConfig(path=str(path), photos=str(photos) if photos else None, encoding=encoding)
    with open_source(name, config, scratch_root) as source:
        if path.is_file() and not get_archive_stem(path) and not photos and source.dataset.photos:
            raise InputError(f"{path}: its photos are separate files, so pass their directory: --data {path.parent}")
        return inspect_source(source)


def _format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _copy_contents(source: Path, target: Path) -> None:
    from t2f_core.data.readers.directories import list_files

    # Broken symlinks are skipped: `inspect_source` has reported them.
    files = [file for file in list_files(source) if file.is_file()] if source.is_dir() else [source]
    copy_files({target / file.relative_to(source): file for file in files}, source.name)


def _run_git(directory: Path, *arguments: str) -> None:
    result = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True, check=False)
    if result.returncode:
        raise InputError(f"{directory}: `git {' '.join(arguments)}` failed: {result.stderr or result.stdout}")
