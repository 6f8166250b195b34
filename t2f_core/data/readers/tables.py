"""Tables with named columns: CSV, TSV, JSON Lines, Parquet and workbooks."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from t2f_core.data.readers import spreadsheets
from t2f_core.data.readers.records import parse_records
from t2f_core.data.readers.text import decode_file
from t2f_core.errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", *spreadsheets.SUFFIXES, ".json")
_SEPARATORS = ",;\t|，"
_HEADER_LINES = 20

Row = dict[str, str]


class MissingColumnsError(InputError):
    """The table lacks the columns that the schema requires."""


@dataclass(frozen=True)
class Schema:
    """The columns to read. Headers match in any letter case, and with or without spaces, `_` and `-`."""

    aliases: Mapping[str, Sequence[str]]  # each column's accepted headers, best first
    required: Sequence[Sequence[str]] = ()  # a table has at least one column of each group
    text_column: str | None = None  # free text, which may hold the separator, or a list of texts
    description: str = ""  # describes the required columns in error messages

    @cached_property
    def _ranks(self) -> dict[str, tuple[str, int]]:
        return {
            _normalize_header(alias): (column, rank)
            for column, aliases in self.aliases.items()
            for rank, alias in enumerate(aliases)
        }

    def resolve_columns(self, headers: Sequence[str], path: Path) -> dict[str, int] | None:
        """Return each column's index in `headers`, or None if a required one is absent. Errors name `path`."""
        keys = [_normalize_header(header) for header in headers]
        matches = sorted((*self._ranks[key], index) for index, key in enumerate(keys) if key in self._ranks)
        indexes = {column: index for column, _, index in reversed(matches)}
        if not all(indexes.keys() & set(group) for group in self.required):
            return None
        for index in indexes.values():
            if keys.count(keys[index]) > 1:
                raise InputError(f"{path}: two columns are named {headers[index].strip()}")
        return dict(sorted(indexes.items(), key=lambda item: item[1]))


@dataclass
class Table:
    """The rows that are not empty, as text, each with those of the schema's columns that the file has."""

    rows: list[Row] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)  # each column's header in the file
    unused_headers: list[str] = field(default_factory=list)
    unused_sheets: list[str] = field(default_factory=list)
    encoding: str | None = None


def read_rows(path: Path, columns: Sequence[str]) -> list[Row]:
    """Return the `columns` of each non-empty row at `path`; a missing value is ""."""
    return [{column: row[column] for column in columns} for row in load_table(path, build_schema(columns)).rows]


def build_schema(columns: Sequence[str]) -> Schema:
    """Return the schema that requires each of `columns`, with that name as its only header."""
    aliases = {column: (column,) for column in columns}
    return Schema(aliases, list(aliases.values()), description=", ".join(columns))


def load_table(path: Path, schema: Schema, encoding: str | None = None, quoted: bool = True) -> Table:
    """Read the columns of `schema` from the file at `path`, whose suffix gives its format.

    `encoding` is that of a text format; None detects it. Without `quoted`, quotation marks are plain text.
    """
    builder = _TableBuilder(path, schema)
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        _read_parquet(builder)
    elif suffix in spreadsheets.SUFFIXES:
        _read_workbook(builder)
    else:
        text, builder.table.encoding = decode_file(path, encoding)
        if suffix in (".jsonl", ".json"):
            _read_json(builder, text)
        else:
            _read_separated(builder, text, quoted)
    return builder.table


def _normalize_header(header: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", header)).lower()


class _TableBuilder:
    """Turns each format's headers and cells into a Table."""

    def __init__(self, path: Path, schema: Schema) -> None:
        self.path = path
        self.schema = schema
        self.table = Table()
        self.headers: Sequence[str] = ()
        self.indexes: dict[str, int] = {}

    def try_headers(self, headers: Sequence[str]) -> bool:
        indexes = self.schema.resolve_columns(headers, self.path)
        if indexes is None:
            return False
        self.headers = headers
        self.indexes = indexes
        self.table.headers |= {column: headers[index].strip() for column, index in indexes.items()}
        unused = (header.strip() for index, header in enumerate(headers) if index not in indexes.values())
        self.table.unused_headers += [header for header in unused if header]
        return True

    def build_header_error(self) -> MissingColumnsError:
        return MissingColumnsError(f"{self.path}: no header row with the columns {self.schema.description}")

    def add_cells(self, cells: Sequence[Any], location: str) -> None:
        values = {column: cells[index] if index < len(cells) else None for column, index in self.indexes.items()}
        text_column = self.schema.text_column
        if text_column and isinstance(values.get(text_column), list):
            for text in values[text_column] or [None]:
                self._add_row(values | {text_column: text}, location)
        else:
            self._add_row(values, location)

    def _add_row(self, values: Mapping[str, Any], location: str) -> None:
        row = {column: _format_cell(value, self.path, column, location) for column, value in values.items()}
        is_header = bool(self.schema.required) and all(
            _normalize_header(text) == _normalize_header(self.table.headers[column]) for column, text in row.items()
        )
        if any(row.values()) and not is_header:  # files that were concatenated repeat their header
            self.table.rows.append(row)


def _format_cell(value: Any, path: Path, column: str, location: str) -> str:
    if isinstance(value, list | dict | bytes):
        raise InputError(f"{path}: {column} in {location} has several values or binary data; give one text")
    # pandas stores whole numbers as floats, and gaps as NaN, in a column that has gaps.
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _read_json(builder: _TableBuilder, text: str) -> None:
    records = parse_records(text, builder.path)
    keys = dict.fromkeys(key for record in records for key in record)
    headers = {_normalize_header(key): key for key in keys}
    if records and not builder.try_headers(list(headers.values())):
        absent = [group[0] for group in builder.schema.required if not headers.keys() & set(group)]
        raise MissingColumnsError(f"{builder.path}: no column named {' or '.join(absent)}")
    normalized_keys = {key: _normalize_header(key) for key in keys}
    for number, record in enumerate(records, 1):
        values = {normalized_keys[key]: value for key, value in record.items()}
        builder.add_cells([values.get(key) for key in headers], f"row {number}")


def _read_parquet(builder: _TableBuilder) -> None:
    try:
        with pq.ParquetFile(builder.path) as file:
            if not builder.try_headers(file.schema_arrow.names):
                raise builder.build_header_error()
            batches = file.iter_batches(1024, columns=list(builder.table.headers.values()))
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                builder.add_cells([record.get(header) for header in builder.headers], f"row {number}")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{builder.path}: not a readable Parquet file ({str(error).splitlines()[0]})") from error


def _read_workbook(builder: _TableBuilder) -> None:
    for name, sheet in spreadsheets.read_sheets(builder.path):
        rows = enumerate(sheet, 1)
        if any(builder.try_headers([str(cell) for cell in cells]) for _, cells in islice(rows, _HEADER_LINES)):
            for number, cells in rows:
                builder.add_cells(cells, f"row {number} of {name}")
        elif sheet:
            builder.table.unused_sheets.append(name)
    if not builder.headers:
        raise builder.build_header_error()


def _read_separated(builder: _TableBuilder, text: str, quoted: bool) -> None:
    path = builder.path
    lines = io.StringIO(text)
    header_line, separator, is_spaced = _find_header(builder, lines)
    record_lines: list[str] = []
    quote = '"' if quoted else None
    recorded = _tee_lines(lines, record_lines)
    reader = csv.reader(recorded, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    text_index = builder.indexes.get(builder.schema.text_column or "")
    line = header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(builder.headers) :]):
                raise InputError(f"{path}: line {line} has more cells than the header; quote text with {separator!r}")
            if text_index is not None and not is_spaced and _is_text_split(record_lines[0], separator, text_index):
                raise InputError(
                    f"{path}: on line {line}, {cells[text_index + 1][:40]!r} could be part of the text or a cell of "
                    f"its own; quote text with {separator!r}, or remove the space after it"
                )
            builder.add_cells(cells, f"line {line}")
            record_lines.clear()
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: line {line} has a stray or unclosed quotation mark ({error})") from error


def _tee_lines(lines: Iterable[str], consumed_lines: list[str]) -> Iterator[str]:
    for line in lines:
        consumed_lines.append(line)
        yield line


def _is_text_split(line: str, separator: str, text_index: int) -> bool:
    """In `a.jpg,a woman, smiling`, only the separator inside the sentence is followed by a space."""
    cells = line.split(separator)
    if separator not in ",;" or '"' in line or len(cells) <= text_index + 1:
        return False
    next_cell = cells[text_index + 1]
    return next_cell.startswith(" ") and bool(next_cell.strip()) and not cells[text_index].startswith(" ")


def _find_header(builder: _TableBuilder, lines: Iterator[str]) -> tuple[int, str, bool]:
    """Return the number of the first line with the required columns, its separator, and whether spaces follow that."""
    for number, line in enumerate(islice(lines, _HEADER_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            while cells and not cells[-1].strip():
                cells.pop()
            if builder.try_headers(cells):
                return number, separator, f"{separator} " in line
    raise builder.build_header_error()
