"""Numbers as people write them: with marks, currencies and units, or as times."""

import datetime
import re
from collections import Counter
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhet.columns._cells import TRUTH, Cell, sample_positions

_SYMBOL = re.compile(r"(?<![^-+(])[$€£¥]\s*|\s*[$€£¥%](?=\)?$)")
_CURRENCY = r"USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|BRL|[A-Z]{1,2}\$|[₹₩₽₺₪]"
# Any word may follow a number, but most words before one make a code, as in "INV 7".
_UNIT = re.compile(
    rf"\(?[-+\u2212]?(?:(?P<before>{_CURRENCY})\s*[-+\u2212(]?[\d.,'\u2019\s]*\d\)?"
    r"|[$€£¥]?[\d.,'\u2019\s]*\d\)?\s*(?P<after>(?:[^\W\d_]|[°‰₹₩₽₺₪])[\w/°]{0,11}\.?)"
    r")\)?"
)
# Most cells: these can be read in one way only, and quickly.
_PLAIN = re.compile(r"-?(\d+|\d*\.(\d\d?|\d{4,})|0\.\d+)")
_MULTIPLES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9}
# The units in each of these convert into each other.
_MEASURES: list[dict[str, float]] = [
    {"mg": 1e-3, "g": 1, "kg": 1e3, "oz": 28.3495, "lb": 453.592},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1},
    {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}
    | {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
    | {"month": 2_629_746, "year": 31_556_952},
]
_TIME = re.compile(
    r"([01]?\d|2[0-3]|\d+(?=:\d\d:)):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?",
    re.IGNORECASE,
)
# By the decimal mark. Groups have three digits, or in India two and then three.
_NUMBER = {
    decimal: re.compile(
        rf"[-+]?(?=[{decimal}]?\d)"
        rf"([1-9]\d{{0,2}}([{group}'\u2019\s]\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d*)"
        rf"([{decimal}]\d*)?([eE][-+]?\d+)?"
    )
    for decimal, group in ((".", ","), (",", r"\."))
}


class NumberFormat(NamedTuple):
    """How a column writes its numbers."""

    unit: str = ""
    decimal: str | None = None  # "." or ",", or None if no cell shows it


def as_number(cell: Cell, decimal: str = ".") -> float:
    """Return the number in a cell, or NaN. Durations and times are in seconds."""
    if isinstance(cell, str):
        return _parse_number(cell, decimal)
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(cell).total_seconds()
    if isinstance(cell, datetime.time):
        return 3600.0 * cell.hour + 60 * cell.minute + cell.second
    if isinstance(cell, Real | Decimal | np.bool_):
        return float(cell)
    return np.nan


def _parse_number(text: str, decimal: str) -> float:
    if text.lower() in TRUTH:
        return float(TRUTH[text.lower()] == "True")
    time = _TIME.fullmatch(text)
    if time:
        hours, minutes, seconds, half = time.groups("")
        hour = int(hours)
        if half:
            hour = hour % 12 + 12 * (half.lower() == "pm")
        return 3600.0 * hour + 60 * int(minutes) + float(seconds or 0)
    digits = _SYMBOL.sub("", text.replace("\u2212", "-"))
    if digits.startswith("(") and digits.endswith(")"):  # an accountant's minus
        digits = "-" + digits[1:-1].removeprefix("-")
    if not _NUMBER[decimal].fullmatch(digits):
        return np.nan
    return float(re.sub(rf"[^-+\deE{decimal}]", "", digits).replace(",", "."))


def unit_of(cell: Cell) -> str:
    """Return the "kg" of "12.5kg" or the "EUR" of "EUR 3", and otherwise ""."""
    if not isinstance(cell, str):
        return ""
    match = _UNIT.fullmatch(cell)
    # "1e5" and "1:30pm" have none.
    if match is None or not np.isnan(as_number(cell)):
        return ""
    return match["before"] or match["after"]


def _conversion(unit: str, wanted: str) -> float:
    """Return how many of the `wanted` unit make one `unit`, or NaN."""
    if unit in (wanted, "") or (not wanted and re.fullmatch(_CURRENCY, unit)):
        return 1.0
    if unit in _MULTIPLES and wanted in _MULTIPLES:
        return _MULTIPLES[unit] / _MULTIPLES[wanted]
    unit = _singular(unit)
    wanted = _singular(wanted)
    for sizes in _MEASURES:
        if unit in sizes and wanted in sizes:
            return sizes[unit] / sizes[wanted]
    return 1.0 if unit == wanted else np.nan


def _singular(unit: str) -> str:
    if unit == "M":  # a million, where "m" is a metre
        return unit
    return re.sub(r"(?<=\w\w)s$", "", unit.lower().rstrip("."))


def shared_unit(cells: list[Cell]) -> str:
    """Return the unit in which all but stray ones of the distinct cells can be read."""
    sample = [cells[i] for i in sample_positions(cells)]
    units = Counter(unit_of(cell) for cell in sample if re.search(r"\d", str(cell)))
    if not units or (len(units) > 1 and units.keys() <= _MULTIPLES.keys()):
        return ""
    usual = min(units, key=lambda unit: (not unit, -units[unit], unit))
    n_convertible = sum(
        count for unit, count in units.items() if not np.isnan(_conversion(unit, usual))
    )
    # Bare numbers beside a few with a letter, as "12" and "12b", have no unit.
    if n_convertible < 0.9 * units.total() or 2 * units[""] > units.total():
        return ""
    return usual


def _both_readings(cells: list[Cell], unit: str) -> np.ndarray:
    """Return the cells in this unit, read with a decimal point and with a comma."""
    readings = np.empty((2, len(cells)))
    for i, cell in enumerate(cells):
        if isinstance(cell, str) and _PLAIN.fullmatch(cell):
            readings[:, i] = float(cell)
            if "." in cell:
                readings[1, i] = np.nan
            continue
        written_unit = unit_of(cell)
        if written_unit:
            cell = re.sub(rf"\s*{re.escape(written_unit)}\s*", "", cell)
        readings[:, i] = as_number(cell)
        if isinstance(cell, str) and ("," in cell or "." in cell):
            readings[1, i] = as_number(cell, ",")
        readings[:, i] *= _conversion(written_unit, unit)
    return readings


def number_format(cells: list[Cell]) -> NumberFormat:
    """Return the format that a column's distinct cells show."""
    unit = shared_unit(cells)
    return NumberFormat(unit, _decimal_mark(cells, unit))


def _decimal_mark(cells: list[Cell], unit: str) -> str | None:
    """Return the decimal mark that the cells use, or None if none of them shows it."""
    with_point, with_comma = _both_readings(cells, unit)
    fits_point = ~np.isnan(with_point)
    fits_comma = ~np.isnan(with_comma)
    if (fits_point != fits_comma).any():
        return "." if fits_point.sum() >= fits_comma.sum() else ","
    # Only cells such as "1.200" and "1,200" are left to go by.
    is_doubtful = fits_point & (with_point != with_comma)
    doubtful = [cells[i] for i in np.flatnonzero(is_doubtful)]
    if not doubtful:
        return None
    if not all("." in cell for cell in doubtful):
        return "."
    plain = np.abs(with_point[fits_point & ~is_doubtful & (with_point != 0)])
    if plain.size:
        # Whoever writes 1.2 as "1.200" writes 950 as "950.000".
        has_zeros = any(re.search(r"\.\d\d0", cell) for cell in doubtful)
        are_small = np.median(plain) > 30 * np.median(np.abs(with_point[is_doubtful]))
        are_thousands = has_zeros or are_small
    else:
        are_thousands = unit == "EUR" or "€" in doubtful[0]
    return "," if are_thousands else "."


def as_numbers(
    cells: list[Cell], written: NumberFormat, typical: float = 0.0
) -> np.ndarray:
    """Return the number in each cell, or NaN.

    A cell such as "1.200" is read by the column's decimal mark, and if that is not
    known, as the number whose size is nearer to the `typical` one.
    """
    readings = _both_readings(cells, written.unit)
    uses_comma = np.full(len(cells), written.decimal == ",")
    if written.decimal is None and typical:
        with np.errstate(divide="ignore"):
            distances = np.abs(np.log(np.abs(readings / typical)))
        uses_comma = distances[1] < distances[0]
    preferred, other = np.where(uses_comma, readings[::-1], readings)
    return np.where(np.isnan(preferred), other, preferred)
