"""Excel and OpenDocument workbooks. Only this module imports python-calamine."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from t2f_core.data.readers.archives import check_zip_size
from t2f_core.errors import InputError

SUFFIXES = (".xlsx", ".xls", ".ods")


def read_sheets(path: Path) -> Iterator[tuple[str, list[list[Any]]]]:
    """Yield the name and rows of each visible sheet at `path`. Every cell of a merged range has the range's value."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    has_merged_cells = path.suffix.lower() != ".ods"  # python-calamine reads no merged cells from .ods
    try:
        check_zip_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            for metadata in workbook.sheets_metadata:
                if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
                    sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merged_cells)
                    rows = sheet.to_python(skip_empty_area=False)
                    _fill_merged_cells(rows, sheet.merged_cell_ranges if has_merged_cells else [])
                    yield metadata.name, rows
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path}: not a readable workbook ({' '.join(str(error).split())})") from error


def _fill_merged_cells(rows: list[list[Any]], ranges: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Fill downwards only: a cell that is merged sideways belongs to its first column."""
    for (top, left), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
