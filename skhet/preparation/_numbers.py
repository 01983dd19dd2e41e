"""Numbers as people write them: with marks, currencies and units, or as times."""

import datetime
import re
from collections import Counter
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skhet.preparation._cells import TRUTH, sample_positions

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
# Groups have three digits, or in India two and then three.
_NUMBER = {
    decimal: re.compile(
        rf"[-+]?(?=[{decimal}]?\d)"
        rf"([1-9]\d{{0,2}}([{group}'\u2019\s]\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d*)"
        rf"([{decimal}]\d*)?([eE][-+]?\d+)?"
    )
    for decimal, group in ((".", ","), (",", r"\."))
}


def as_number(cell: Any, decimal: str = ".") -> float:
    """Return the number in a cell, or NaN. Durations and times are in seconds."""
    if isinstance(cell, str):
        if truth := TRUTH.get(cell.lower()):
            return float(truth == "True")
        if time := _TIME.fullmatch(cell):
            return _seconds(*time.groups(""))
        digits = _SYMBOL.sub("", cell.replace("\u2212", "-"))
        if digits[:1] + digits[-1:] == "()":  # an accountant's minus
            digits = "-" + digits[1:-1].removeprefix("-")
        if not _NUMBER[decimal].fullmatch(digits):
            return np.nan
        return float(re.sub(rf"[^-+\deE{decimal}]", "", digits).replace(",", "."))
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(cell).total_seconds()
    if isinstance(cell, datetime.time):
        return 3600.0 * cell.hour + 60 * cell.minute + cell.second
    return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else np.nan


def _seconds(hours: str, minutes: str, seconds: str, half: str) -> float:
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    return 3600.0 * hour + 60 * int(minutes) + float(seconds or 0)


def unit_of(cell: Any) -> str:
    """Return the "kg" of "12.5kg" or the "EUR" of "EUR 3", and otherwise ""."""
    match = _UNIT.fullmatch(cell) if isinstance(cell, str) else None
    # "1e5" and "1:30pm" have none.
    if match is None or not np.isnan(as_number(cell)):
        return ""
    return match["before"] or match["after"]


def _factor(unit: str, wanted: str) -> float:
    """Return how many of the `wanted` unit make one `unit`, or NaN."""
    if unit in (wanted, "") or (not wanted and re.fullmatch(_CURRENCY, unit)):
        return 1.0
    if unit in _MULTIPLES and wanted in _MULTIPLES:
        return _MULTIPLES[unit] / _MULTIPLES[wanted]
    # "M" is a million, and "m" a metre.
    ours, theirs = (
        name if name == "M" else re.sub(r"(?<=\w\w)s$", "", name.lower().rstrip("."))
        for name in (unit, wanted)
    )
    for sizes in _MEASURES:
        if ours in sizes and theirs in sizes:
            return sizes[ours] / sizes[theirs]
    return 1.0 if ours == theirs else np.nan


def shared_unit(cells: list[Any]) -> str:
    """Return the unit in which all but stray ones of the distinct cells can be read."""
    sample = [cells[i] for i in sample_positions(cells)]
    units = Counter(unit_of(cell) for cell in sample if re.search(r"\d", str(cell)))
    if not units or (len(units) > 1 and units.keys() <= _MULTIPLES.keys()):
        return ""
    usual = min(units, key=lambda unit: (not unit, -units[unit], unit))
    n_fitting = sum(n for u, n in units.items() if not np.isnan(_factor(u, usual)))
    # Bare numbers beside a few with a letter, as "12" and "12b", have no unit.
    is_shared = n_fitting >= 0.9 * units.total() and 2 * units[""] <= units.total()
    return usual if is_shared else ""


def both_readings(cells: list[Any], unit: str) -> np.ndarray:
    """Return the cells in this unit, read with a decimal point and with a comma."""
    readings = np.empty((2, len(cells)))
    for i, cell in enumerate(cells):
        if isinstance(cell, str) and _PLAIN.fullmatch(cell):
            readings[:, i] = float(cell), np.nan if "." in cell else float(cell)
            continue
        if own := unit_of(cell):
            cell = re.sub(rf"\s*{re.escape(own)}\s*", "", cell)
        point = as_number(cell)
        has_mark = isinstance(cell, str) and ("," in cell or "." in cell)
        comma = as_number(cell, ",") if has_mark else point
        readings[:, i] = np.array([point, comma]) * _factor(own, unit)
    return readings


def decimal_mark(cells: list[Any], unit: str) -> str | None:
    """Return the column's decimal mark, or None if no cell has a point or a comma."""
    point, comma = both_readings(cells, unit)
    is_point, is_comma = ~np.isnan(point), ~np.isnan(comma)
    if (is_point != is_comma).any():
        return "." if is_point.sum() >= is_comma.sum() else ","
    # Only cells such as "1.200" and "1,200" are left to go by.
    is_doubtful = is_point & (point != comma)
    doubtful = [cells[i] for i in np.flatnonzero(is_doubtful)]
    if not doubtful or not all("." in cell for cell in doubtful):
        return "." if doubtful else None
    plain = np.abs(point[is_point & ~is_doubtful & (point != 0)])
    if not plain.size:
        return "," if unit == "EUR" or "€" in doubtful[0] else "."
    # Whoever writes 1.2 as "1.200" writes 950 as "950.000".
    has_zeros = any(re.search(r"\.\d\d0", cell) for cell in doubtful)
    are_small = np.median(plain) > 30 * np.median(np.abs(point[is_doubtful]))
    return "," if has_zeros or are_small else "."


def as_numbers(
    cells: list[Any], unit: str, decimal: str | None, typical: float = 0.0
) -> np.ndarray:
    """Return the number in each cell, or NaN.

    A cell such as "1.200" is read by the column's `decimal` mark, and if that is not
    known, as the number whose size is nearer to the `typical` one.
    """
    readings = both_readings(cells, unit)
    uses_comma: Any = decimal == ","
    if decimal is None and typical:
        with np.errstate(divide="ignore"):
            distances = np.abs(np.log(np.abs(readings / typical)))
        uses_comma = distances[1] < distances[0]
    first, second = np.where(uses_comma, readings[::-1], readings)
    return np.where(np.isnan(first), second, first)
