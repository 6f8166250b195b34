"""SQLite stores. MLflow records absolute artifact paths, which must be updated when a store is moved."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

_PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
_LOCAL_ARTIFACT_PATH = re.compile(r"/(?:.*/)?(mlruns/\d+(?:/.*)?)")


def get_database_path(uri: str) -> Path | None:
    """The SQLite file that the tracking `uri` names, if any."""
    match = re.fullmatch(r"sqlite:///(?!:memory:)([^?%]+)", uri)
    return Path(match[1]) if match else None


def repair_artifact_paths(file: Path) -> None:
    """Rewrite the artifact paths in `file` to the `mlruns` beside it, if the two were moved or copied together."""
    directory = file.resolve().parent
    is_workspace = (directory / "dvc.yaml").exists()
    with closing(sqlite3.connect(file, timeout=60)) as db, db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        for table in sorted(tables & _PATH_COLUMNS.keys()):
            column = _PATH_COLUMNS[table]
            for row, old in db.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
                match = _LOCAL_ARTIFACT_PATH.fullmatch(old or "")
                if not match or directory / match[1] == Path(old):
                    continue
                new = directory / match[1]
                # If neither path exists, no artifact was written yet. If only `old` does, it was not moved.
                if new.is_dir() or (is_workspace and not Path(old).exists()):
                    db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (str(new), row))
