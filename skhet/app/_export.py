"""Writing a sheet with new cells in it, and everything else as it was."""

import csv
import datetime
import io
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from skhet._persistence import replacing
from skhet.app._sheet import Grid, Sheet, as_text, formula_results

# For each column's name, the new values by their rows' positions in the grid.
Changes = Mapping[str, Mapping[int, Any]]

_FORMULA = re.compile(r"\s*(=|[-+@]\s*\S)")
_SIGNED_NUMBER = re.compile(r"\s*[-+][$€£¥]?[\d.,'\s]+([eE][-+]?\d+)?\s?[%$€£¥]?\s*")
# What XML cannot hold or keep, and an underscore that would pass for its escape.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_MAX_CELL_LENGTH = 32_767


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
        return _edited_workbook(sheet.workbook, sheet.title, cells), 0
    grid = [list(row) for row in sheet.grid]
    for (line, column), value in cells.items():
        grid[line] += [None] * (len(names) - len(grid[line]))
        grid[line][column] = value
    if suffix == ".xlsx":
        return _new_workbook(grid), 0
    if suffix == ".parquet":
        return _parquet(sheet, grid[sheet.header + 1 :], names, changes), 0
    return _text(sheet, grid, suffix)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def unguarded(text: str) -> str:
    """Remove the apostrophe that kept a text from running as a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _text(sheet: Sheet, grid: Grid, suffix: str) -> tuple[bytes, int]:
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


def _parquet(sheet: Sheet, rows: Grid, names: list[str], changes: Changes) -> bytes:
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


def _edited_workbook(data: bytes, title: str, cells: dict[Any, Any]) -> bytes:
    book = openpyxl.load_workbook(io.BytesIO(data), rich_text=True)
    # openpyxl would drop the results of formulas, and a float's last digit.
    stream = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    result = formula_results(data, title)
    for page in stream.worksheets:
        page.reset_dimensions()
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
    book.save(file := io.BytesIO())
    return file.getvalue()


def _for_excel(value: Any) -> Any:
    """Return the value itself if a cell can hold it exactly, and else its text."""
    if isinstance(value, int | float):
        is_exact = math.isfinite(value) and (type(value) is float or abs(value) < 1e15)
    else:
        is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
        is_exact = (
            is_time and not getattr(value, "tzinfo", None) and value is not pd.NaT
        )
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
