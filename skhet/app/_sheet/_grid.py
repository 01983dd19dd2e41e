"""A sheet in memory, whatever its file's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from openpyxl.utils import get_column_letter

from skhet.app._sheet._cells import is_filled, tidy, unguarded

# A cell of a Parquet file or of a learner's table can hold any type.
Grid = list[list[object]]
# A cell's line and column in the grid. Both count from 0.
Place = tuple[int, int]
# For each column's name, the new values by their lines.
Changes = Mapping[str, Mapping[int, object]]


class Area(NamedTuple):
    """A rectangle of cells, by its first and last line and column."""

    top: int
    left: int
    bottom: int
    right: int

    def places(self) -> list[Place]:
        lines = range(self.top, self.bottom + 1)
        columns = range(self.left, self.right + 1)
        return [(line, column) for line in lines for column in columns]


@dataclass
class Sheet:
    """Every cell of a sheet, with what is needed to write it back as it was."""

    grid: Grid
    header: int = 0  # the position in `grid` of the column names
    separator: str = ","
    preamble: str = "\ufeff"  # a text file's byte-order mark and "sep=" line
    newline: str = "\r\n"
    workbook: bytes | None = None  # an .xlsx or .xlsm file
    title: str = ""  # the sheet's name in its workbook
    titles: Sequence[str] = ()  # those of all the workbook's sheets
    arrow: pa.Table | None = None  # a Parquet file's table
    merged: Sequence[Area] = ()
    # The lines below the header that are no data: totals, notes and repeated names.
    skipped: frozenset[int] = frozenset()

    @property
    def width(self) -> int:
        return max(map(len, self.grid), default=0)

    def data_lines(self) -> list[int]:
        """Return the positions in `grid` of the rows of data."""
        return [
            line
            for line in range(self.header + 1, len(self.grid))
            if line not in self.skipped and any(map(is_filled, self.grid[line]))
        ]

    def table(self) -> pd.DataFrame:
        """Return the rows of data, indexed by their positions in `grid`.

        They are `unguarded`, so a result has the same rows as the sheet that it is of.
        """
        lines = self.data_lines()
        names = self.names()
        padding = [None] * len(names)
        rows = [[*map(unguarded, self.grid[i]), *padding][: len(names)] for i in lines]
        cells = pd.DataFrame(rows, lines, names, dtype=object)
        return cells.where(cells.notna() & (cells != ""), None)

    def names(self) -> list[str]:
        names = [tidy(unguarded(cell)) for cell in self.grid[self.header]]
        names += [""] * (self.width - len(names))
        return [name or f"Unnamed: {i}" for i, name in enumerate(names)]


def cell_name(line: int, column: int) -> str:
    """Return a name such as "B7"."""
    return f"{get_column_letter(column + 1)}{line + 1}"
