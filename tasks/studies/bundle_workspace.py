"""Creating the workspace of a bundle from another copy of its data."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from t2f_core.data.readers.text import read_text
from t2f_core.errors import InputError
from t2f_tasks.studies import STUDIES
from t2f_tasks.studies.bundle import MANIFEST_NAME, PUBLISHED_DIRECTORY, Bundle
from t2f_tasks.studies.files import render_study_files
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.data_files import compute_data_digests, locate_files
from t2f_tasks.workspace.initialization import DataTracker, build_workspace, check_outside_data, copy_files
from t2f_tasks.workspace.params import Params, read_config


def create_bundle_workspace(
    workspace_root: Path,
    bundle: Bundle,
    data_paths: Sequence[Path],
    show_line: Callable[[str], None] = print,
    track_data: DataTracker | None = None,
) -> None:
    """Create a workspace in `workspace_root` from `bundle`, with exactly its listed files out of `data_paths`.

    `show_line` receives the bundle's notes, differences and missing files. `track_data` is as in `create_workspace`.
    """
    texts = _read_workspace_texts(bundle)
    listed_paths = bundle.read_file_list()
    if listed_paths and not data_paths:
        names = ", ".join(Path(name).name for name in bundle.manifest.data)
        raise InputError(f"{bundle.directory}: needs your copy of {names}; pass each with --data")
    for data_path in data_paths:
        check_outside_data(workspace_root, data_path)
    with build_workspace(workspace_root, texts, track_data), locate_files(listed_paths, data_paths) as files:
        if missing_paths := [path for path in listed_paths if path not in files]:
            for path in missing_paths:
                show_line(f"missing: {path.relative_to('data')}")
            counts = f"{len(missing_paths):,} of the {len(listed_paths):,} listed files"
            raise InputError(f"--data: lacks {counts}, such as {missing_paths[0].relative_to('data')}")
        copy_files({workspace_root / path: source for path, source in files.items()}, "the listed files")
        digests = compute_data_digests(files)
    for name, digest in digests.items():
        outcome = "identical to" if digest == bundle.manifest.data.get(name) else "DIFFERENT in content from"
        show_line(f"{name}: {sum(path.is_relative_to(name) for path in files):,} files, {outcome} the published ones")
    if bundle.manifest.version != version("t2f"):
        show_line(f"The table is from t2f {bundle.manifest.version}, and this is {version('t2f')}: scores may differ.")
    for note in bundle.manifest.notes:
        show_line(note)


def _read_workspace_texts(bundle: Bundle) -> dict[Path, str]:
    """The validated text files of `bundle`'s workspace, by relative path."""
    table = bundle.manifest.table
    params_paths = bundle.list_workspace_files("params.yaml")
    published_paths = [bundle.directory / MANIFEST_NAME, bundle.table_path, bundle.rows_path]
    for path in [*(bundle.directory / path for path in params_paths), *published_paths]:
        if not path.is_file():
            raise InputError(f"{path}: missing from the bundle")
    params = read_config(bundle.directory / "params.yaml", Params)
    texts = {PUBLISHED_DIRECTORY / path.name: read_text(path) for path in published_paths}
    if table in STUDIES:
        # DVC interpolates the study's keys into stage commands, so they are validated before it reads them.
        params_class = getattr(import_module(f"t2f_tasks.studies.{table}"), f"{table.capitalize()}Params")
        read_config(bundle.directory / params_paths[-1], params_class, root_key=table)
        texts[paths.STUDIES / table / "dvc.yaml"] = render_study_files(table, params.profile)["dvc.yaml"]
    lock_paths = [path for path in bundle.list_workspace_files("dvc.lock") if (bundle.directory / path).is_file()]
    return texts | {path: read_text(bundle.directory / path) for path in [*params_paths, *lock_paths]}
