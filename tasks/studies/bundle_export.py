"""Writing a finished table of the current workspace as a bundle."""

import json
import logging
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path

from t2f_core.data.readers.text import read_text
from t2f_core.errors import InputError
from t2f_core.io.files import write_text
from t2f_core.report.paper_tables import TableRow, build_table
from t2f_core.report.tables import format_csv
from t2f_tasks.studies.bundle import FORMAT_VERSION, Bundle, Manifest
from t2f_tasks.studies.rows import read_workspace_rows
from t2f_tasks.tracking.table_rows import list_table_systems
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.data_files import compute_data_digests, open_source_files
from t2f_tasks.workspace.model_files import find_model_files
from t2f_tasks.workspace.params import Params

log = logging.getLogger(__name__)


def export_bundle(table: str, stage_names: Collection[str], params: Params, output_directory: Path) -> None:
    """Write `table`, which the up-to-date stages `stage_names` produced with `params`, to `output_directory`."""
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError(f"{output_directory}: exists and is not an empty directory")
    rows = read_workspace_rows(table, stage_names)
    with open_source_files(params.data.sources.values()) as files:
        digests = compute_data_digests(files)
    notes = tuple(_describe_local_models(params))
    manifest = Manifest(format=FORMAT_VERSION, table=table, version=version("t2f"), data=digests, notes=notes)
    bundle = Bundle(output_directory, manifest)
    for path in [*bundle.list_workspace_files("params.yaml"), *bundle.list_workspace_files("dvc.lock")]:
        write_text(output_directory / path, read_text(path))
    frame = build_table(table, map(TableRow.from_log, rows), list_table_systems(table))
    write_text(bundle.table_path, format_csv(frame))
    write_text(bundle.rows_path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    bundle.write_file_list(files)
    bundle.write_manifest()  # last, so that an interrupted export is not a bundle
    for note in notes:
        log.warning("%s", note)


def _describe_local_models(params: Params) -> list[str]:
    """A note that names the model slots of `params` whose files neither the hub nor t2f's package supplies."""
    slots = [
        slot
        for slot, files in find_model_files(params).items()
        if any(not file.is_relative_to(paths.PACKAGES["t2f_core"]) for file in files)
    ]
    return [f"params.yaml names local files that are not in the bundle, for: {', '.join(slots)}."] if slots else []
