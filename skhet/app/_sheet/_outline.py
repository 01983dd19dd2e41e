"""What a workbook's XML says about a sheet, beyond the values that calamine reads."""

from dataclasses import dataclass, field
from pathlib import Path

from skhet.app._sheet._grid import Area, Place
from skhet.app._sheet._limits import LIMITS, MAX_CELLS, MAX_LINES, TooLargeError


@dataclass
class Outline:
    """A sheet's size, its merged cells, and the cells that need more than a value."""

    path: Path
    title: str
    n_lines: int = 0
    n_columns: int = 0
    merged: list[Area] = field(default_factory=list)
    # Values that calamine gives in another form, such as 7.0 for a cell that shows 007.
    exact: dict[Place, object] = field(default_factory=dict)
    # The texts of decimals that their formats show with final zeros, such as 4.10.
    padded: dict[Place, str] = field(default_factory=dict)
    uncomputed: list[Place] = field(default_factory=list)  # formulas with no result

    def reach(self, n_lines: int, n_columns: int) -> None:
        """Grow to this size, if that is within the limits.

        calamine takes memory for every cell up to the last row and column.
        """
        self.n_lines = max(self.n_lines, n_lines)
        self.n_columns = max(self.n_columns, n_columns)
        if self.n_lines > MAX_LINES or (self.n_lines - 1) * self.n_columns > MAX_CELLS:
            raise TooLargeError(
                f"Sheet {self.title!r} of {self.path} reaches row {self.n_lines:,} and "
                f"column {self.n_columns:,}, which is over {LIMITS}. Delete any cells "
                "far from the table, or label a part of it."
            )
