"""Reading a sheet of an .xlsx, .xlsm, .xls or .ods file."""

import datetime
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from skhet._exceptions import warn
from skhet.app._sheet._cells import as_text, count_filled, folded
from skhet.app._sheet._grid import Area, Grid, Place, Sheet, cell_name
from skhet.app._sheet._header import N_TOP_ROWS, rows_naming
from skhet.app._sheet._limits import check_size, reading_as
from skhet.app._sheet._ods_outline import outline_ods
from skhet.app._sheet._outline import Outline
from skhet.app._sheet._xlsx_cells import MAX_COLUMNS
from skhet.app._sheet._xlsx_outline import XlsxOutliner
from skhet.app._sheet._xlsx_package import Package

_DECIMAL = re.compile(r"-?\d+\.\d*[1-9]0*")
# From here on, a float does not hold every digit of a whole number.
_MAX_WHOLE_NUMBER = 1e15


def read_workbook(path: Path, title: str | None, column: str | None) -> Sheet:
    """Read the named sheet, or the only one that has the column, or that has rows."""
    suffix = path.suffix.lower()
    kind = "an OpenDocument spreadsheet" if suffix == ".ods" else "an Excel workbook"
    data = path.read_bytes()
    with reading_as(path, kind):
        outline_of = cache(_outliner(path, data))
        book = CalamineWorkbook.from_path(path)

    def read_grid(name: str, n_lines: int | None = None) -> Grid:
        with reading_as(path, kind):
            outline = outline_of(name)
            return _values(_load(book, outline), outline, n_lines)

    with book:
        title = _choose_sheet(book, read_grid, path, title, column)
        grid = read_grid(title)
    outline = outline_of(title)
    _restore_numbers(grid, outline)
    if outline.uncomputed:
        warn(
            f"{len(outline.uncomputed):,} formula(s) in {path} have no stored result "
            f"and count as empty, as in cell {cell_name(*outline.uncomputed[0])}. To "
            "use their results, save the file in a spreadsheet program."
        )
    sheet = Sheet(grid, title=title, titles=book.sheet_names, merged=outline.merged)
    if suffix in (".xlsx", ".xlsm"):
        sheet.workbook = data
    return sheet


def _outliner(path: Path, data: bytes) -> Callable[[str], Outline]:
    """Return the function that checks a sheet's size before calamine loads it."""
    if path.suffix.lower() == ".xls":
        return partial(Outline, path)  # the format itself ends at row 65,536
    if path.suffix.lower() == ".ods":
        return outline_ods(path).__getitem__
    package = Package(data)
    check_size(path, n_bytes=package.unpacked_size())
    for xml in map(package.read, package.xml_parts()):
        if b"<!ENTITY" in xml:
            raise ValueError("it defines XML entities, which can grow without bound")
        # Counting tags is a hundred times as quick as parsing them.
        n_rows = xml.count(b"</row>") - N_TOP_ROWS
        check_size(path, n_rows=n_rows, n_cells=xml.count(b"</c>") - MAX_COLUMNS)
    return XlsxOutliner(package, path).outline


def _choose_sheet(
    book: CalamineWorkbook,
    read_grid: Callable[[str, int], Grid],
    path: Path,
    title: str | None,
    column: str | None,
) -> str:
    names = [
        page.name
        for page in book.sheets_metadata
        if page.typ == SheetTypeEnum.WorkSheet
        and (title or page.visible == SheetVisibleEnum.Visible)
    ]
    if title:
        found = [name for name in names if folded(name) == folded(title)]
    elif len(names) == 1:
        found = names
    else:
        tops = {name: read_grid(name, N_TOP_ROWS) for name in names}
        with_column = [name for name in names if rows_naming(tops[name], column)]
        with_rows = [name for name in names if any(map(count_filled, tops[name]))]
        found = with_column or with_rows or names[:1]
    if len(found) != 1:
        raise ValueError(
            f"Choose one of the sheets of {path} with --sheet: {', '.join(names)}."
        )
    return found[0]


def _load(book: CalamineWorkbook, outline: Outline) -> CalamineSheet:
    """Load a sheet, and complete its outline with what only calamine can read."""
    is_xls = outline.path.suffix.lower() == ".xls"
    page = book.get_sheet_by_name(outline.title, load_merged_cells=is_xls)
    if is_xls:
        outline.merged = [
            Area(*first, *last) for first, last in page.merged_cell_ranges
        ]
    if page.end is not None:
        last_line, last_column = page.end
        outline.reach(last_line + 1, last_column + 1)
    return page


def _values(page: CalamineSheet, outline: Outline, n_lines: int | None) -> Grid:
    rows = page.to_python(skip_empty_area=False, nrows=n_lines, preserve_errors=True)
    # A last column of formulas with no results is not free for the added columns.
    return [
        list(map(_value, row)) + [None] * (outline.n_columns - len(row)) for row in rows
    ]


def _value(cell: object) -> object:
    """Give a cell the type by which journals know it."""
    if isinstance(cell, str):
        return cell or None
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _MAX_WHOLE_NUMBER:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    if isinstance(cell, CellError):
        return cell.value
    return cell


def _restore_numbers(grid: Grid, outline: Outline) -> None:
    for (line, column), value in outline.exact.items():
        grid[line][column] = value
    for column in {column for _, column in outline.padded}:
        _keep_codes_apart(grid, column, outline.padded)


def _keep_codes_apart(grid: Grid, column: int, padded: dict[Place, str]) -> None:
    """If a column shows one number in two ways, read its numbers as it shows them.

    So 4.1 and 4.10 are two codes, as they are in a CSV file.
    """
    shown = {
        line: padded.get((line, column), as_text(row[column]))
        for line, row in enumerate(grid)
        if type(row[column]) in (int, float, str)
    }
    decimals = set(filter(_DECIMAL.fullmatch, shown.values()))
    if len(set(map(float, decimals))) < len(decimals):
        for line, text in shown.items():
            grid[line][column] = text
