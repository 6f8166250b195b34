"""Parquet tables with a format version in their schema metadata."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from t2f_core.io.files import write_atomically
from t2f_core.io.versions import check_format_version

FORMAT_VERSION = 1
FORMAT_METADATA = {b"t2f_format": str(FORMAT_VERSION).encode()}


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` to `path` atomically, without its index."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with write_atomically(path) as temporary:
        pq.write_table(table.replace_schema_metadata(table.schema.metadata | FORMAT_METADATA), temporary)


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Read `columns` (by default all) of the table at `path`."""
    return read_arrow_table(path, columns).to_pandas()


def read_arrow_table(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Read `columns` (by default all) of the table at `path` as Arrow arrays, and check its format version."""
    table = pq.read_table(path, columns=columns)
    version = int((table.schema.metadata or {}).get(b"t2f_format", FORMAT_VERSION))
    check_format_version(path, "table", version, FORMAT_VERSION)
    return table
