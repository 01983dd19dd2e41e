"""Spreadsheets: finding the table in one, and writing it back with new cells.

Nothing here is public. Start at `_formats.read_sheet` and `_formats.render`.
"""

from skhet.app._sheet._cells import as_text, folded, tidy
from skhet.app._sheet._formats import (
    output_format,
    read_sheet,
    render,
    result_format,
)
from skhet.app._sheet._grid import Sheet
from skhet.app._sheet._limits import MAX_ROWS

__all__ = [
    "MAX_ROWS",
    "Sheet",
    "as_text",
    "folded",
    "output_format",
    "read_sheet",
    "render",
    "result_format",
    "tidy",
]
