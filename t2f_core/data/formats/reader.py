"""Reading one source's files in its encoding, with a record of which were read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from t2f_core.data.readers.records import parse_records
from t2f_core.data.readers.tables import Schema, Table, load_table
from t2f_core.data.readers.text import decode_file, split_lines
from t2f_core.data.report import SourceReport


@dataclass
class SourceReader:
    encoding: str | None = None  # None: detect the encoding per file
    report: SourceReport = field(default_factory=SourceReport)
    handled_paths: set[str] = field(default_factory=set)  # files that were read, or reported with a cause

    def read_text(self, path: Path) -> str:
        """Return the text of the file at `path`."""
        text, encoding = decode_file(path, self.encoding)
        self.mark_handled(path, encoding)
        return text

    def read_lines(self, path: Path) -> list[str]:
        """Return the non-empty, stripped lines of the file at `path`."""
        return split_lines(self.read_text(path))

    def read_records(self, path: Path) -> list[dict[str, Any]]:
        """Return the JSON objects of the file at `path`."""
        return parse_records(self.read_text(path), path)

    def read_table(self, path: Path, schema: Schema, quoted: bool = True) -> Table:
        """Return the columns of `schema` at `path`. Without `quoted`, quotation marks are plain text."""
        table = load_table(path, schema, self.encoding, quoted)
        self.mark_handled(path, table.encoding)
        return table

    def mark_handled(self, path: Path, encoding: str | None = None) -> None:
        """Keep `path` out of the list of unused files, and count its `encoding` if it is text."""
        if encoding and str(path) not in self.handled_paths:
            self.report.encodings[encoding] += 1
        self.handled_paths.add(str(path))
