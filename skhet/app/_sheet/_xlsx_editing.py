"""Writing new values into a workbook, and leaving all else in it as it is."""

import datetime
from collections import defaultdict
from itertools import product

from openpyxl.utils import range_boundaries

from skhet.app._sheet._grid import Place, Sheet, cell_name
from skhet.app._sheet._markup import Node, change_nodes, find_nodes
from skhet.app._sheet._xlsx_cells import (
    MAX_COLUMNS,
    cell_node,
    column_of,
    serial_number,
)
from skhet.app._sheet._xlsx_filters import Widener
from skhet.app._sheet._xlsx_formulas import Formulas
from skhet.app._sheet._xlsx_package import Package


def edit_workbook(
    sheet: Sheet, data: bytes, cells: dict[Place, object], names: list[str], suffix: str
) -> bytes:
    """Return the workbook `data`, in which the sheet has these cells and columns."""
    package = Package(data)
    part = package.sheet_part(sheet.title)
    widener = Widener(package, sheet, names)
    # A table's headings must be texts that equal its own names for the columns.
    headings = {(sheet.header, i): names[i] for i in widener.widen_table(part)}
    cells = cells | headings
    _check_merged_cells(sheet, cells)

    formulas = Formulas(cells)
    xml = package.markup(part)
    editor = _RowEditor(sheet, cells, formulas, package.epoch(), _column_styles(xml))
    xml = change_nodes(xml, "sheetData", editor.edit)
    xml = widener.widen_filter(xml)
    package.write(part, _with_dimension(xml, len(sheet.grid), len(names)))
    widener.widen_filter_name()
    formulas.update_workbook(package)
    return package.save(suffix)


def _check_merged_cells(sheet: Sheet, cells: dict[Place, object]) -> None:
    """Refuse a value that a merged cell would hide, or give to other rows too."""
    columns = {column for _, column in cells}
    with_data = set(sheet.data_lines())
    for area in sheet.merged:
        lines = range(area.top, min(area.bottom + 1, len(sheet.grid)))
        is_shared = len(with_data.intersection(lines)) > 1
        touched = sorted(columns.intersection(range(area.left, area.right + 1)))
        for place in product(lines, touched):
            is_hidden = place != (area.top, area.left)
            if cells.get(place) is not None and (is_hidden or is_shared):
                raise ValueError(
                    f"Cell {cell_name(*place)} is merged with another and cannot take "
                    "a label, so unmerge it or write a .csv file."
                )


def _column_styles(xml: str) -> dict[int, str]:
    """Return the styles of whole columns, which apply where a cell is not stored."""
    styles: dict[int, str] = {}
    for group in find_nodes(xml, "col"):
        if "style" in group.attributes:
            first = int(group.attributes["min"]) - 1
            columns = range(first, min(int(group.attributes["max"]), MAX_COLUMNS))
            styles |= dict.fromkeys(columns, group.attributes["style"])
    return styles


def _with_dimension(xml: str, n_lines: int, n_columns: int) -> str:
    """Update the stated size, beyond which some programs read nothing."""

    def grow(dimension: Node) -> None:
        _, _, right, bottom = range_boundaries(dimension.attributes["ref"])
        last_line = max(bottom or 0, n_lines) - 1
        last_column = max(right or 0, n_columns) - 1
        dimension.attributes["ref"] = f"A1:{cell_name(last_line, last_column)}"

    return change_nodes(xml, "dimension", grow)


class _RowEditor:
    """Puts the new cells into the rows of a sheet's XML."""

    def __init__(
        self,
        sheet: Sheet,
        cells: dict[Place, object],
        formulas: Formulas,
        epoch: datetime.datetime,
        column_styles: dict[int, str],
    ) -> None:
        self._sheet = sheet
        self._width = sheet.width
        self._formulas = formulas
        self._epoch = epoch
        self._column_styles = column_styles
        self._values: dict[int, dict[int, object]] = defaultdict(dict)
        for (line, column), value in cells.items():
            self._values[line][column] = value

    def edit(self, data: Node) -> None:
        rows = _by_line(data)
        for line in self._values.keys() - rows.keys():
            rows[line] = Node(data.prefix, "row", {"r": str(line + 1)})
        date_styles = self._date_styles(rows)
        for line in sorted(rows):
            self._edit_row(rows[line], line, date_styles)
        data.content = "".join(str(rows[line]) for line in sorted(rows))

    def _date_styles(self, rows: dict[int, Node]) -> dict[int, str | None]:
        """Return the style of the first date of each column that gets new values.

        A date is stored as a number, so a class that is a date needs such a style.
        """
        edited = {column for values in self._values.values() for column in values}
        styles = {}
        for column in edited.intersection(range(self._width)):
            for line, row in enumerate(self._sheet.grid):
                if serial_number(row[column], self._epoch) is not None:
                    cell = _by_column(rows[line], line)[column]
                    styles[column] = cell.attributes.get("s")
                    break
        return styles

    def _edit_row(
        self, row: Node, line: int, date_styles: dict[int, str | None]
    ) -> None:
        cells = _by_column(row, line)
        for column, cell in cells.items():
            self._formulas.visit(cell, (line, column))
        for column, value in sorted(self._values.get(line, {}).items()):
            style = self._style(cells, line, column)
            serial = serial_number(value, self._epoch)
            if serial is not None and column in date_styles:
                value = serial
                style = date_styles[column]
            if value is not None or column in cells:
                cells[column] = cell_node((line, column), value, style, row.prefix)
            row.attributes.pop("spans", None)  # an optional list of the row's columns
        row.content = "".join(str(cells[column]) for column in sorted(cells))

    def _style(self, cells: dict[int, Node], line: int, column: int) -> str | None:
        is_added = column >= self._width
        if is_added and line == self._sheet.header and column - 1 in cells:
            return cells[column - 1].attributes.get("s")
        if column in cells:
            return cells[column].attributes.get("s")
        if is_added:
            return None
        return self._column_styles.get(column)


def _by_line(data: Node) -> dict[int, Node]:
    rows = {}
    line = -1
    for row in find_nodes(data.content, "row"):
        line = int(row.attributes.setdefault("r", str(line + 2))) - 1
        rows[line] = row
    return rows


def _by_column(row: Node, line: int) -> dict[int, Node]:
    cells = {}
    column = -1
    for cell in find_nodes(row.content, "c"):
        column = column_of(cell.attributes.get("r"), previous=column)
        if "r" not in cell.attributes:
            cell.attributes["r"] = cell_name(line, column)
        cells[column] = cell
    return cells
