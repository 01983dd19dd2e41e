"""Reading and writing a sheet in the format that a file's name gives."""

from pathlib import Path

from skhet.app._sheet._body import fill_merged_cells, find_skipped_lines
from skhet.app._sheet._cells import count_filled
from skhet.app._sheet._delimited import (
    check_lengths,
    check_stray_quotes,
    read_delimited,
    write_delimited,
)
from skhet.app._sheet._grid import Changes, Grid, Place, Sheet
from skhet.app._sheet._header import check_header, find_header
from skhet.app._sheet._limits import check_size
from skhet.app._sheet._parquet import read_parquet, write_parquet
from skhet.app._sheet._workbook import read_workbook
from skhet.app._sheet._xlsx_editing import edit_workbook
from skhet.app._sheet._xlsx_new import new_workbook

_XLSX = (".xlsx", ".xlsm")
_ONLY_READ = (".xls", ".ods")
_WORKBOOKS = (*_XLSX, *_ONLY_READ)
_DELIMITED = (".csv", ".tsv")
_WRITTEN = (*_XLSX, *_DELIMITED, ".parquet")


def file_format(path: Path) -> str:
    """Return the suffix of a file that can be read."""
    suffix = path.suffix.lower()
    if suffix not in _WRITTEN + _ONLY_READ:
        raise ValueError(
            f"The name {path} must end in one of {', '.join(_WRITTEN + _ONLY_READ)}. "
            "Save the sheet in one of these formats, as renaming does not convert it."
        )
    return suffix


def output_format(path: Path) -> str:
    """Return the suffix of a file that can be written."""
    suffix = path.suffix.lower()
    if suffix not in _WRITTEN:
        raise ValueError(f"The name {path} must end in one of {', '.join(_WRITTEN)}.")
    return suffix


def result_format(suffix: str) -> str:
    """Return the suffix of the result for a sheet that has this suffix."""
    suffix = suffix.lower()
    return ".xlsx" if suffix in _ONLY_READ else suffix


def read_sheet(
    path: Path,
    *,
    title: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    column: str | None = None,
) -> Sheet:
    """Read a file. The name of a `column` helps to find the sheet and its header."""
    suffix = file_format(path)
    check_size(path, n_bytes=path.stat().st_size)
    if suffix in _WORKBOOKS:
        sheet = read_workbook(path, title, column)
    elif title:
        raise ValueError(f"{path} has no sheets, so leave out --sheet.")
    elif suffix in _DELIMITED:
        sheet = read_delimited(path, encoding or "utf-8", header_row)
    else:
        sheet = read_parquet(path)

    n_rows = sum(count_filled(row) > 0 for row in sheet.grid) - 1
    check_size(path, n_rows=n_rows, n_cells=n_rows * sheet.width)
    if header_row:
        sheet.header = header_row - 1
    elif n_rows > 0 and suffix != ".parquet":
        sheet.header = find_header(sheet.grid, column)
    if n_rows < 1 or not sheet.data_lines():
        raise ValueError(f"{path} has no rows below its column names.")
    if suffix in _DELIMITED:
        check_lengths(sheet, path)
        check_stray_quotes(sheet, path)
    fill_merged_cells(sheet)
    check_header(sheet, path)
    sheet.skipped = find_skipped_lines(sheet, path)
    return sheet


def render(sheet: Sheet, changes: Changes, suffix: str) -> tuple[bytes, int]:
    """Return the file, and how many of its cells got an apostrophe to stay text.

    A column that the sheet lacks comes after its last.
    """
    if suffix not in _WRITTEN:
        raise ValueError(f"A result cannot be a {suffix} file, so write an .xlsx file.")
    names = list(dict.fromkeys([*sheet.names(), *changes]))
    cells: dict[Place, object] = {}
    for name, values in changes.items():
        column = names.index(name)
        cells |= {(line, column): value for line, value in values.items()}
    for column in range(sheet.width, len(names)):
        cells[sheet.header, column] = names[column]

    if suffix in _XLSX and sheet.workbook:
        return edit_workbook(sheet, sheet.workbook, cells, names, suffix), 0
    grid = _changed_grid(sheet.grid, cells, len(names))
    if suffix in _XLSX:
        return new_workbook(grid, sheet.title, suffix), 0
    if suffix in _DELIMITED:
        return write_delimited(sheet, grid, suffix)
    return write_parquet(sheet, grid, names, changes), 0


def _changed_grid(original: Grid, cells: dict[Place, object], width: int) -> Grid:
    grid = [list(row) for row in original]
    for (line, column), value in cells.items():
        grid[line] += [None] * (width - len(grid[line]))
        grid[line][column] = value
    return grid
