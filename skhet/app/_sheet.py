"""Spreadsheets: finding the table in one, and writing it back with new cells."""

import codecs
import csv
import datetime
import io
import math
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import TableColumn
from openpyxl.worksheet.worksheet import Worksheet

from skhet.data._spelling import spelling

FORMATS = (".xlsx", ".csv", ".tsv", ".parquet")
MAX_BYTES, MAX_ROWS, MAX_CELLS = 200_000_000, 200_000, 10_000_000
# The header and the separator are found among this many first rows.
_N_TOP_ROWS = 50
_NUMBER = re.compile(r"[-\d., $€£]+")
_DECIMAL = re.compile(r"-?\d+\.\d*[1-9]0*")
_FIXED_DECIMALS = re.compile(r"[#,0]*0\.(0+)")
_FORMULA = re.compile(r"\s*(=|[-+@]\s*\S)")
_SIGNED_NUMBER = re.compile(r"\s*[-+][$€£¥]?[\d.,'\s]+([eE][-+]?\d+)?\s?[%$€£¥]?\s*")
# What XML cannot hold or keep, and an underscore that would pass for its escape.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_MAX_CELL_LENGTH = 32_767
_PARQUET_BATCH_ROWS = 256

Grid = list[list[Any]]
# For each column's name, the new values by their rows' positions in the grid.
Changes = Mapping[str, Mapping[int, Any]]
# For each column's position, the texts of some numbers by their rows' positions.
Padded = dict[int, dict[int, str]]


@dataclass
class Sheet:
    """Every cell of a sheet, with what is needed to write it back as it was."""

    grid: Grid
    header: int = 0  # the position in `grid` of the column names
    separator: str = ","
    preamble: str = "\ufeff"  # a text file's byte-order mark and "sep=" line
    newline: str = "\r\n"
    workbook: bytes | None = None
    title: str = ""  # the sheet's name in `workbook`
    titles: Sequence[str] = ()  # those of all its sheets
    arrow: Any = None  # a Parquet file's table

    @property
    def width(self) -> int:
        return max(map(len, self.grid), default=0)

    def table(self) -> pd.DataFrame:
        """Return the rows of data, indexed by their positions in `grid`."""
        lines = [
            i
            for i, row in enumerate(self.grid)
            if i > self.header and _count_filled(row)
        ]
        if len(lines) > 1 and _is_total(self.grid[lines[-1]]):
            lines.pop()
        names = self.names()
        padding = [None] * len(names)
        rows = [(self.grid[i] + padding)[: len(names)] for i in lines]
        cells = pd.DataFrame(rows, lines, names, dtype=object)
        return cells.where(cells.notna() & (cells != ""), None)

    def names(self) -> list[str]:
        names = [tidy(cell) for cell in self.grid[self.header]]
        names += [""] * (self.width - len(names))
        return [name or f"Unnamed: {i}" for i, name in enumerate(names)]


def as_text(cell: object) -> str:
    """Spell a cell as a spreadsheet shows it."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)


def tidy(cell: object) -> str:
    """Return a name or a label with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", as_text(cell)).split())


def folded(cell: object) -> str:
    """Return what all spellings of a name have in common."""
    return spelling(as_text(cell))


def file_format(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"The name {path} must end in one of {', '.join(FORMATS)}.")
    return path.suffix.lower()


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
    _check_size(path, n_bytes=path.stat().st_size)
    if title and suffix != ".xlsx":
        raise ValueError(f"{path} has no sheets, so leave out --sheet.")
    if suffix == ".xlsx":
        sheet = _read_workbook(path, title, column)
    elif suffix == ".parquet":
        sheet = _read_parquet(path)
    else:
        sheet = _read_delimited(path, encoding or "utf-8", header_row)
    n_rows = sum(_count_filled(row) > 0 for row in sheet.grid) - 1
    _check_size(path, n_rows=n_rows, n_cells=n_rows * sheet.width)
    if header_row:
        sheet.header = header_row - 1
    elif n_rows > 0 and suffix != ".parquet":
        sheet.header = _find_header(sheet.grid, column)
    if n_rows < 1 or not any(map(_count_filled, sheet.grid[sheet.header + 1 :])):
        raise ValueError(f"{path} has no rows below its column names.")
    if suffix in (".csv", ".tsv"):
        _check_lengths(sheet, path)
    name, count = Counter(sheet.names()).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"Row {sheet.header + 1} of {path} names several columns {name!r}: rename "
            "them, or give the row of the column names with --header-row."
        )
    return sheet


def _check_size(
    path: Path, n_bytes: int = 0, n_rows: int = 0, n_cells: int = 0
) -> None:
    if n_bytes > MAX_BYTES or n_rows > MAX_ROWS or n_cells > MAX_CELLS:
        raise ValueError(
            f"{path} is over the limit of {MAX_ROWS:,} rows, {MAX_CELLS:,} cells or "
            f"{MAX_BYTES // 10**6} MB unpacked, so label a part of it."
        )


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    # The libraries raise many types of error for a damaged file.
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, has a password or is not {kind} ({error})."
        ) from error


def _read_parquet(path: Path) -> Sheet:
    with _reading(path, "a Parquet file"):
        about = pq.read_metadata(path)
    sizes = [about.row_group(i).total_byte_size for i in range(about.num_row_groups)]
    _check_size(path, sum(sizes), about.num_rows, about.num_rows * about.num_columns)
    # The stated sizes count a repeated text once.
    n_bytes = 0
    with _reading(path, "a Parquet file"), pq.ParquetFile(path) as file:
        for batch in file.iter_batches(_PARQUET_BATCH_ROWS):
            n_bytes += sum(map(_unpacked_size, batch.columns))
            if n_bytes > MAX_BYTES:
                break
    _check_size(path, n_bytes)
    with _reading(path, "a Parquet file"):
        arrow: pa.Table = pq.read_table(path)
    rows = zip(*(column.to_pylist() for column in arrow.columns), strict=True)
    return Sheet([arrow.column_names, *map(list, rows)], arrow=arrow)


def _unpacked_size(column: pa.Array) -> int:
    is_packed = pa.types.is_dictionary(column.type)
    return (column.dictionary_decode() if is_packed else column).nbytes


def _read_workbook(path: Path, title: str | None, column: str | None) -> Sheet:
    data = path.read_bytes()
    with _reading(path, "an Excel workbook"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    _check_size(path, n_bytes=sum(part.file_size for part in archive.infolist()))
    # Counting rows in the XML is a hundred times as quick as parsing them.
    with _reading(path, "an Excel workbook"):
        counts = [archive.read(part).count(b"</row>") for part in archive.infolist()]
    _check_size(path, n_rows=max(counts, default=0) - _N_TOP_ROWS)
    with _reading(path, "an Excel workbook"), closing(_open_workbook(data)) as book:
        tops = {
            page.title: [list(row) for row in islice(page.values, _N_TOP_ROWS)]
            for page in book.worksheets
            if page.sheet_state == "visible" or title
        }
    title = _choose_sheet(tops, path, title, column)
    with _reading(path, "an Excel workbook"), closing(_open_workbook(data)) as book:
        results, titles = _formula_results(data, title), book.sheetnames
        grid, padded = _read_cells(book[title].rows, results)
    _keep_codes_apart(grid, padded)
    for row in grid:
        while row and row[-1] is None:
            row.pop()
    return Sheet(grid, workbook=data, title=title, titles=titles)


def _open_workbook(data: bytes, *, data_only: bool = False) -> Any:
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)
    for page in book.worksheets:
        # Some programs state a wrong size, which would cut off rows.
        page.reset_dimensions()
    return book


def _formula_results(data: bytes, title: str) -> Any:
    """Return a function from a formula's cell to its stored result, or its text."""
    stored: list[Any] = []

    def result(cell: Any) -> Any:
        if not stored:
            with closing(_open_workbook(data, data_only=True)) as book:
                stored.extend(book[title].rows)
        found = stored[cell.row - 1][cell.column - 1]
        was_computed = found.value is not None or found.data_type != "n"
        return found.value if was_computed else getattr(cell.value, "text", cell.value)

    return result


def _value(cell: Any, results: Any) -> Any:
    value = results(cell) if cell.data_type == "f" else cell.value
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return unescape(value) if isinstance(value, str) else value


def _read_cells(
    rows: Iterable[Sequence[ReadOnlyCell]], results: Callable[[ReadOnlyCell], object]
) -> tuple[Grid, Padded]:
    """Return the values, and the decimals that their formats show with final zeros."""
    grid: Grid = []
    padded: Padded = defaultdict(dict)
    for line, row in enumerate(rows):
        values = [_value(cell, results) for cell in row]
        grid.append(values)
        for column, value in enumerate(values):
            if type(value) is float and not value.is_integer():
                shown = _with_final_zeros(value, row[column].number_format)
                if shown is not None:
                    padded[column][line] = shown
    return grid, padded


def _with_final_zeros(value: float, number_format: str) -> str | None:
    """Return "4.10" for 4.1 in the format 0.00, and None if the format adds no zero."""
    decimals = _FIXED_DECIMALS.fullmatch(number_format)
    if decimals is None:
        return None
    shown = f"{value:.{len(decimals[1])}f}"
    return shown if shown.endswith("0") and float(shown) == value else None


def _keep_codes_apart(grid: Grid, padded: Padded) -> None:
    """Where a column shows one number in two ways, read its numbers as it shows them.

    So 4.1 and 4.10 are two codes, as they are in a CSV file.
    """
    for column, with_zeros in padded.items():
        shown = {
            line: with_zeros.get(line, as_text(row[column]))
            for line, row in enumerate(grid)
            if column < len(row) and type(row[column]) in (int, float, str)
        }
        decimals = set(filter(_DECIMAL.fullmatch, shown.values()))
        if len(set(map(float, decimals))) < len(decimals):
            for line, text in shown.items():
                grid[line][column] = text


def _choose_sheet(
    tops: dict[str, Grid], path: Path, title: str | None, column: str | None
) -> str:
    """Take the named sheet, or the only one that has the column, or that has rows."""
    if title:
        found = [name for name in tops if folded(name) == folded(title)]
    else:
        found = [name for name, top in tops.items() if _rows_naming(top, column)]
        found = found or [n for n, top in tops.items() if any(map(_count_filled, top))]
        found = found or list(tops)[:1]
    if len(found) != 1:
        raise ValueError(
            f"Choose one of the sheets of {path} with --sheet: {', '.join(tops)}."
        )
    return found[0]


def _read_delimited(path: Path, encoding: str, header_row: int | None) -> Sheet:
    data = path.read_bytes()
    if data.startswith(codecs.BOM_UTF8):
        encoding = "utf-8"  # the file was saved anew since --encoding was remembered
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding named {encoding!r}.") from None
    except UnicodeError:
        raise ValueError(
            f'{path} is not {encoding} text: save it as "CSV UTF-8", or name its '
            "encoding, as with --encoding cp1252 (Windows) or --encoding utf-16."
        ) from None
    start = re.match(r"\ufeff?(?:sep=(.)(?:\r\n|\r|\n))?", text)
    assert start is not None
    text = text[start.end() :]
    # The output is UTF-8, which Excel knows only by the mark.
    preamble = start[0] if encoding == "utf-8" else "\ufeff" + start[0].lstrip("\ufeff")
    csv.field_size_limit(MAX_BYTES)
    separator = start[1] or _find_separator(text, path, header_row)
    reader = csv.reader(_lines(text), delimiter=separator, strict=True)
    grid: Grid = []
    try:
        for row in reader:
            grid.append(row)
            if len(grid) > 2 * MAX_ROWS + _N_TOP_ROWS:
                _check_size(path, n_rows=len(grid))
    except csv.Error:
        raise ValueError(
            f"Row {len(grid) + 1} of {path} has a quotation mark that is not closed at "
            "the end of its cell, so correct it or save the file as .xlsx."
        ) from None
    newline = "\r\n" if "\r" in text.partition("\n")[0] else "\n"
    return Sheet(grid, separator=separator, preamble=preamble, newline=newline)


def _lines(text: str) -> Iterator[str]:
    """Yield the lines with their ends. StringIO would first copy the whole text."""
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def _find_separator(text: str, path: Path, header_row: int | None) -> str:
    """Take the separator under which most rows are as long as the header."""
    ranks = {}
    for separator in "\t" if path.suffix.lower() == ".tsv" else ",;\t|":
        reader = csv.reader(_lines(text), delimiter=separator)
        top = list(islice(reader, _N_TOP_ROWS + (header_row or 0)))
        header = (header_row or 1) - 1
        with suppress(ValueError):
            header = header if header_row else _find_header(top, None)
        lengths = [len(row) for row in top[header:] if _count_filled(row)] or [1]
        n_even = lengths.count(lengths[0])
        is_even = n_even >= max(0.8 * len(lengths), 2)
        # A single column of texts with commas would give uneven rows, and its name
        # would be taken for a title above them.
        splits = lengths[0] > 1 and (
            is_even or not any(map(_count_filled, top[:header]))
        )
        ranks[separator] = (splits, n_even, -header, lengths[0])
    return max(ranks, key=ranks.__getitem__)


def _check_lengths(sheet: Sheet, path: Path) -> None:
    n_names = len(sheet.grid[sheet.header])
    for i in range(sheet.header + 1, len(sheet.grid)):
        if _count_filled(sheet.grid[i][n_names:]):
            raise ValueError(
                f"Row {i + 1} of {path} has more cells than the {n_names} column names "
                f"in row {sheet.header + 1}: put quotation marks around a text with "
                f"{sheet.separator!r} in it, or give the right row with --header-row."
            )


def _count_filled(row: Sequence[Any]) -> int:
    """Count the cells that are not blank."""
    return sum(bool(c.strip()) if isinstance(c, str) else c is not None for c in row)


def _is_total(row: Sequence[Any]) -> bool:
    first, *others = [text for text in map(folded, row) if text] or [""]
    has_sums = others and all(map(_NUMBER.fullmatch, others))
    return bool(has_sums and re.fullmatch("(grand)?(totals?|sum):?", first))


def _rows_naming(top: Grid, column: str | None) -> list[int]:
    name = folded(column)
    return [i for i, row in enumerate(top) if name and name in map(folded, row)]


def _find_header(grid: Grid, column: str | None) -> int:
    """Return the position of the first row that is no title or note."""
    top = list(
        islice((i for i, row in enumerate(grid) if _count_filled(row)), _N_TOP_ROWS)
    )
    fills = {i: _count_filled(grid[i]) for i in top}
    width = max(fills.values())
    # Notes end at an empty row, after which comes a row that is wider than them all.
    after_gap = next((i for i in top[1:] if i - 1 not in fills), 0)
    notes = [i for i in top if i < after_gap]
    if notes and max(fills[i] for i in notes) < fills[after_gap]:
        is_data = any(_NUMBER.fullmatch(tidy(cell)) for cell in grid[after_gap])
        top = top if is_data else top[len(notes) :]
    # pandas leaves the name of its index empty, so ",text" is a header of two columns.
    wide = [
        i
        for i in top
        if 2 * fills[i] > width or (width == 2 and not _count_filled(grid[i][:1]))
    ]
    named = [i for i in _rows_naming(grid[: top[-1] + 1], column) if i in wide]
    if not named and width == 1 and len(notes) == 1 and after_gap + 1 in fills:
        raise ValueError(
            f"Row {top[0] + 1} may be a title or the column's name, so give the row of "
            "the name with --header-row."
        )
    return (named or wide or top)[0]


def render(sheet: Sheet, changes: Changes, suffix: str) -> tuple[bytes, int]:
    """Return the file, and how many of its cells got an apostrophe to stay text.

    A column that the sheet lacks comes after its last.
    """
    names = list(dict.fromkeys([*sheet.names(), *changes]))
    cells = {
        (line, names.index(name)): value
        for name, values in changes.items()
        for line, value in values.items()
    }
    cells |= {(sheet.header, i): names[i] for i in range(sheet.width, len(names))}
    if suffix == ".xlsx" and sheet.workbook:
        return _edited_workbook(sheet, sheet.workbook, cells, names), 0
    grid = [list(row) for row in sheet.grid]
    for (line, column), value in cells.items():
        grid[line] += [None] * (len(names) - len(grid[line]))
        grid[line][column] = value
    if suffix == ".xlsx":
        return _new_workbook(grid), 0
    if suffix == ".parquet":
        return _as_parquet(sheet, grid[sheet.header + 1 :], names, changes), 0
    return _as_csv(sheet, grid, suffix)


def unguarded(text: str) -> str:
    """Remove the apostrophe that kept a text from running as a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _as_csv(sheet: Sheet, grid: Grid, suffix: str) -> tuple[bytes, int]:
    separator = "\t" if suffix == ".tsv" else sheet.separator
    if suffix == ".csv" and separator == "\t":
        separator = ","
    preamble = re.sub("sep=.", f"sep={separator}", sheet.preamble)
    lines, n_guarded = [preamble], 0
    for row in grid:
        texts = [as_text(cell) for cell in row]
        for i, text in enumerate(texts):
            if isinstance(row[i], float) and separator == ";":
                texts[i] = text.replace(".", ",")
            elif _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
                texts[i], n_guarded = f"'{text}", n_guarded + 1
        # csv quotes only those line breaks that are in its own line ending.
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(texts)
        lines.append(line.getvalue().removesuffix("\r\n") + sheet.newline)
    return "".join(lines).encode(), n_guarded


def _as_parquet(sheet: Sheet, rows: Grid, names: list[str], changes: Changes) -> bytes:
    columns = []
    for i, name in enumerate(names):
        if sheet.arrow is not None and name not in changes:
            columns.append(sheet.arrow.column(i))
            continue
        values = [row[i] if i < len(row) else None for row in rows]
        if len({type(value) for value in values if value is not None}) > 1:
            are_numbers = {type(v) for v in values} <= {int, float, type(None)}
            values = values if are_numbers else [as_text(v) or None for v in values]
        columns.append(pa.array(values))
    if sheet.arrow is None:
        table = pa.table(columns, names)
    else:
        table = pa.table(columns, [*sheet.arrow.column_names, *names[sheet.width :]])
        # pandas keeps its index there, and the types of the columns that it knows.
        if all(table.field(i).type == f.type for i, f in enumerate(sheet.arrow.schema)):
            table = table.replace_schema_metadata(sheet.arrow.schema.metadata)
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def _new_workbook(grid: Grid) -> bytes:
    book = openpyxl.Workbook()
    for line, row in enumerate(grid):
        for column, value in enumerate(row):
            _put(book.active.cell(line + 1, column + 1), _for_excel(value))
    book.save(file := io.BytesIO())
    return file.getvalue()


def _edited_workbook(
    sheet: Sheet, data: bytes, cells: dict[Any, Any], names: list[str]
) -> bytes:
    title = sheet.title
    book = openpyxl.load_workbook(io.BytesIO(data), rich_text=True)
    # openpyxl would drop the results of formulas, and a float's last digit.
    result = _formula_results(data, title)
    for page in _open_workbook(data).worksheets:
        for cell in (cell for row in page.rows for cell in row):
            if cell.data_type == "f" and page.title == title:
                _put(book[title][cell.coordinate], result(cell))
            elif isinstance(cell.value, float):
                _put(book[page.title][cell.coordinate], cell.value)
    for (line, column), value in cells.items():
        cell = book[title].cell(line + 1, column + 1)
        if isinstance(cell, openpyxl.cell.MergedCell):
            raise ValueError(
                f"Cell {cell.coordinate} is merged with another and cannot take a "
                "label, so unmerge it or write a .csv file."
            )
        _put(cell, _for_excel(value))
    _widen_filters(book[title], sheet.header + 1, names)
    book.save(file := io.BytesIO())
    return file.getvalue()


def _widen_filters(page: Worksheet, header_row: int, names: list[str]) -> None:
    """Have the filter or table of the rows cover every column.

    It sorts only its own range, which would part the labels from their `labelled_by`.
    """

    def widened(area: str) -> str:
        # A filter on whole columns, as in "A:C", names no rows.
        left, top, right, bottom = range_boundaries(area)
        if top not in (None, header_row):
            return area
        right = max(right, len(names))
        return CellRange(None, left, header_row, right, bottom or page.max_row).coord

    if page.auto_filter.ref:
        page.auto_filter.ref = widened(page.auto_filter.ref)
    # Tables may not overlap, so only the last of those side by side can grow.
    tables = [t for t in page.tables.values() if CellRange(t.ref).min_row == header_row]
    for table in sorted(tables, key=lambda table: CellRange(table.ref).max_col)[-1:]:
        for column in range(CellRange(table.ref).max_col, len(names)):
            number = 1 + max(each.id for each in table.tableColumns)
            _put(page.cell(header_row, column + 1), names[column])
            table.tableColumns.append(TableColumn(id=number, name=names[column]))
        table.ref = widened(table.ref)
        if table.autoFilter:
            table.autoFilter.ref = widened(table.autoFilter.ref)


def _for_excel(value: Any) -> Any:
    """Return the value itself if a cell can hold it exactly, and else its text."""
    if isinstance(value, int | float):
        is_exact = math.isfinite(value) and (type(value) is float or abs(value) < 1e15)
    else:
        is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
        is_exact = is_time and pd.notna(value) and not getattr(value, "tzinfo", None)
    if is_exact:
        return value
    return _NOT_XML.sub(lambda m: f"_x{ord(m[0]):04X}_", as_text(value)) or None


def _put(cell: Any, value: Any) -> None:
    if isinstance(value, str) and len(value) > _MAX_CELL_LENGTH:
        raise ValueError(
            f"Cell {cell.coordinate} has over {_MAX_CELL_LENGTH:,} characters, which a "
            "workbook cannot hold, so write a .csv or .parquet file."
        )
    cell.value = str(value) if isinstance(value, float) else value
    if isinstance(value, str | float):
        # Without this, a text that starts with "=" is a formula.
        cell.data_type = "s" if isinstance(value, str) else "n"
