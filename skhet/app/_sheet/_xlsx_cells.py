"""Cells and their references, as the XML of a workbook spells them."""

import datetime
import math
import re
from decimal import Decimal
from string import digits
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import to_excel

from skhet.app._sheet._cells import as_text
from skhet.app._sheet._grid import Area, Place, cell_name
from skhet.app._sheet._markup import Node

MAX_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767
N_EXACT_DIGITS = 15
# What XML cannot hold or keep, and an underscore that would pass for its escape.
_NOT_XML = re.compile(
    r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
)


def column_of(reference: str | None, previous: int) -> int:
    """Return a cell's column. With no reference, it follows the previous cell."""
    if reference is None:
        return previous + 1
    return column_index_from_string(reference.rstrip(digits)) - 1


def area_of(reference: str) -> Area:
    left, top, right, bottom = range_boundaries(reference)
    return Area(top - 1, left - 1, bottom - 1, right - 1)


def excel_text(text: str) -> str:
    """Escape the characters that XML has no way to hold."""
    return _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def serial_number(value: object, epoch: datetime.datetime) -> float | None:
    """Return the number that stands for a date or a time, if a workbook has one."""
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if not is_time or pd.isna(value) or getattr(value, "tzinfo", None):
        return None
    if isinstance(value, datetime.date) and value.year < max(epoch.year, 1900):
        return None
    return to_excel(value, epoch)


def cell_node(place: Place, value: object, style: str | None, prefix: str = "") -> Node:
    """Return a cell with the value if it can hold that exactly, and else with its text.

    A text is stored as such, so it never runs as a formula.
    """
    cell = Node(prefix, "c", {"r": cell_name(*place)})
    if style is not None:
        cell.attributes["s"] = style
    if isinstance(value, bool | np.bool_):
        cell.attributes["t"] = "b"
        cell.content = f"<{prefix}v>{int(value)}</{prefix}v>"
    elif _is_exact_number(value):
        cell.content = f"<{prefix}v>{value}</{prefix}v>"
    elif text := as_text(value):
        _check_length(text, place)
        cell.attributes["t"] = "inlineStr"
        spaces = {"xml:space": "preserve"}
        node = Node(prefix, "t", spaces, escape(excel_text(text)))
        cell.content = f"<{prefix}is>{node}</{prefix}is>"
    return cell


def _is_exact_number(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    if isinstance(value, int | np.integer):
        return abs(int(value)) < 10**N_EXACT_DIGITS
    if isinstance(value, Decimal):
        return value.is_finite() and Decimal(f"{value:.{N_EXACT_DIGITS}g}") == value
    return False


def _check_length(text: str, place: Place) -> None:
    # Excel counts in units of UTF-16, so an emoji is two characters.
    if len(text.encode("utf-16-le", "surrogatepass")) // 2 > _MAX_CELL_LENGTH:
        raise ValueError(
            f"Cell {cell_name(*place)} has over {_MAX_CELL_LENGTH:,} characters, which "
            "a workbook cannot hold, so write a .csv or .parquet file."
        )
