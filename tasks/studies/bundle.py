"""A bundle: a directory with one table, and the parameters, lock files and data file names that produced it."""

import lzma
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from t2f_core.config import BaseConfig
from t2f_core.data.readers.text import read_lines
from t2f_core.errors import InputError
from t2f_core.io.files import write_atomically, write_text
from t2f_core.io.versions import check_format_version
from t2f_tasks.studies import STUDIES
from t2f_tasks.tracking.record import RunRecord, parse_record
from t2f_tasks.workspace import paths
from t2f_tasks.workspace.params import read_config

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.yaml"
FILE_LIST_NAME = "files.txt.xz"
TABLES = (*STUDIES, "table4")
PUBLISHED_DIRECTORY = Path("published")  # a workspace's copy of the bundle from which it was created
_MAX_FILE_LIST_BYTES = 2**28


class Manifest(BaseConfig, extra="ignore"):
    format: int
    table: str
    version: str  # the t2f version that produced the table
    data: dict[str, str]  # `compute_data_digests` of the listed files
    notes: tuple[str, ...] = ()  # shown to whoever creates a workspace from the bundle


@dataclass(frozen=True)
class Bundle:
    directory: Path
    manifest: Manifest

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the manifest in `directory`. Raises InputError."""
        path = directory / MANIFEST_NAME
        if not path.is_file():
            raise InputError(f"{directory}: has no {MANIFEST_NAME}; `t2f export TABLE --out DIR` writes a bundle")
        manifest = read_config(path, Manifest)
        check_format_version(path, "bundle", manifest.format, FORMAT_VERSION)
        check_table_name(manifest.table)
        return cls(directory, manifest)

    @property
    def table_path(self) -> Path:
        return self.directory / f"{self.manifest.table}.csv"

    @property
    def rows_path(self) -> Path:
        return self.directory / f"{self.manifest.table}.runs.jsonl"

    def list_workspace_files(self, name: str) -> list[Path]:
        """The workspace-relative paths of the pipeline's and the study's file `name`, such as `params.yaml`."""
        table = self.manifest.table
        return [Path(name), *([paths.STUDIES / table / name] if table in STUDIES else [])]

    def read_rows(self) -> list[RunRecord]:
        return [parse_record(line, self.rows_path) for line in read_lines(self.rows_path)]

    def read_file_list(self) -> list[Path]:
        """The workspace-relative paths of the data files. Raises InputError unless each is inside `data/`."""
        path = self.directory / FILE_LIST_NAME
        try:
            with lzma.open(path) as file:
                content = file.read(_MAX_FILE_LIST_BYTES + 1)
            if len(content) > _MAX_FILE_LIST_BYTES:
                raise InputError(f"{path}: unpacks to over {_MAX_FILE_LIST_BYTES // 2**20} MiB")
            listed_paths = [Path(line) for line in content.decode().split("\n") if line]
        except (OSError, EOFError, lzma.LZMAError, UnicodeDecodeError) as error:
            raise InputError(f"{path}: not a list of file names in xz format ({error})") from error
        for listed_path in listed_paths:
            if Path("data") not in listed_path.parents or ".." in listed_path.parts:
                raise InputError(f"{path}: {listed_path} is outside data/")
        return listed_paths

    def write_file_list(self, listed_paths: Iterable[Path]) -> None:
        with write_atomically(self.directory / FILE_LIST_NAME) as temporary_path:
            text = "".join(f"{path.as_posix()}\n" for path in listed_paths)
            temporary_path.write_bytes(lzma.compress(text.encode()))

    def write_manifest(self) -> None:
        content = self.manifest.model_dump(mode="json")
        text = yaml.safe_dump(content, allow_unicode=True, sort_keys=False, width=110)
        write_text(self.directory / MANIFEST_NAME, text)


def check_table_name(table: str) -> None:
    """Raise InputError unless a bundle can hold `table`."""
    if table not in TABLES:
        raise InputError(f"{table}: no such table; the tables are {', '.join(sorted(TABLES))}")
