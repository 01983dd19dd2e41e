"""A column's cells as texts, categories, numbers or dates, however they are stored."""

import datetime
import re
import warnings
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

# What people type, and programs export, in place of a number or a date.
_GAP_MARKS = {"", "-", "--", "?", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat"}
_GAP_MARKS |= {"none", "null", "missing", "unknown"}
_TRUTH = {"true": "True", "yes": "True", "false": "False", "no": "False"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_SYMBOL = re.compile(r"(?<![^-+(])[$€£¥]\s*|\s*[$€£¥%](?=\)?$)")
# Any word may follow a number, but most words before one make a code, as in "INV 7".
_UNIT = re.compile(
    r"\(?[-+\u2212]?(?:"
    r"(?P<before>USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|BRL|[A-Z]{1,2}\$|[₹₩₽₺₪])"
    r"\s*[-+\u2212(]?[\d.,'\s]*\d\)?"
    r"|[$€£¥]?[\d.,'\s]*\d\)?\s*(?P<after>(?:[^\W\d_]|[°‰₹₩₽₺₪])[\w/°]{0,11}\.?)"
    r")\)?"
)
_TIME = re.compile(
    r"([01]?\d|2[0-3]|\d+(?=:\d\d:)):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?",
    re.IGNORECASE,
)
_NUMBER = {
    decimal: re.compile(
        rf"[-+]?(?=[{decimal}]?\d)([1-9]\d{{0,2}}([{group}'\s]\d{{3}})+|\d*)"
        rf"([{decimal}]\d*)?([eE][-+]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](?:\d{4}|\d\d)(?![\d.])")
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|{_DAY_AND_MONTH.pattern}"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )\d{{2,4}})"
    r"(?:,?[ t]\d\d?:[\d:.]+ ?(?:[ap]m)? ?(?:z|utc|gmt|[-+][\d:]+)?)?",
    re.IGNORECASE,
)
_SECONDS_A_DAY = 86_400


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position among the distinct cells, -1 for a gap, and those."""
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
        cells = map(_plain_cell, column.to_numpy(dtype=object))
        column = pd.Series(list(cells), dtype=object)
    codes, distinct = pd.factorize(column)
    return codes, list(distinct)


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    elif isinstance(cell, list | tuple | set | dict | np.ndarray):
        items = cell.values() if isinstance(cell, dict) else cell
        cell = ", ".join(map(str, items))
    return (cell.strip() or None) if isinstance(cell, str) else cell


def read_texts(column: pd.Series) -> list[str]:
    """Return a string for each row, which is empty for a gap."""
    cells = column.to_numpy(dtype=object)
    return [
        "" if is_gap else cell if type(cell) is str else str(_plain_cell(cell) or "")
        for cell, is_gap in zip(cells, pd.isna(cells), strict=True)
    ]


def read_categories(column: pd.Series, *, boolean: bool) -> np.ndarray:
    """Return each row's category as a string, or None for a gap."""
    codes, cells = distinct_cells(column)
    names = [category_name(cell) for cell in cells]
    if boolean:
        truth = {**_TRUTH, "1": "True", "0": "False"}
        names = [truth.get(name.lower(), name) for name in names]
    return np.array([*(name or None for name in names), None], dtype=object)[codes]


def category_name(cell: Any) -> str:
    """Spell 3, 3.0 and "3" alike: one gap turns a column of integers into floats."""
    name = str(cell).strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(name)) else name


def is_gap_mark(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _GAP_MARKS


def is_truth_value(cell: Any) -> bool:
    return str(cell).lower() in _TRUTH


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return _DATE.fullmatch(cell) is not None
    return isinstance(cell, datetime.date | np.datetime64 | pd.Period)


def as_number(cell: Any, decimal: str = ".") -> float:
    """Return the number in a cell, or NaN. Durations and times are in seconds."""
    if isinstance(cell, str):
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


def sample_positions(cells: list[Any]) -> list[int]:
    """Return a bounded sample of the distinct cells, without marks of a gap."""
    spread = range(0, len(cells), len(cells) // 1000 + 1)
    return [i for i in spread if not is_gap_mark(cells[i])]


def unit_of(cell: Any) -> str:
    """Return the "kg" of "12.5kg" or the "EUR" of "EUR 3", and otherwise ""."""
    match = _UNIT.fullmatch(cell) if isinstance(cell, str) else None
    # "1e5" and "1:30pm" have none.
    if match is None or not np.isnan(as_number(cell)):
        return ""
    return match["before"] or match["after"]


def shared_unit(cells: list[Any]) -> str:
    """Return the unit that all but stray ones of the distinct cells have, or ""."""
    units = Counter(unit_of(cells[i]) for i in sample_positions(cells))
    return next((unit for unit, n in units.items() if n >= 0.9 * units.total()), "")


def without_unit(cells: list[Any], unit: str) -> list[Any]:
    """Take off this unit alone, so that "3lb" among kilograms stays no number."""
    if not unit:
        return cells
    pattern = re.compile(rf"\s*{re.escape(unit)}\s*")
    return [pattern.sub("", cell) if unit_of(cell) == unit else cell for cell in cells]


def decimal_mark(cells: list[Any]) -> str:
    """Return the decimal mark with which more of the cells are numbers."""
    strings = [cell for cell in cells if isinstance(cell, str) and "," in cell]
    return min(
        ".,", key=lambda mark: sum(np.isnan(as_number(s, mark)) for s in strings)
    )


def is_day_first(cells: list[Any], name: Any) -> bool:
    """Tell 1/2/2024 in February from 1/2/2024 in January, by the other cells."""
    matches = (_DAY_AND_MONTH.match(cell) for cell in cells if isinstance(cell, str))
    found = [match for match in matches if match and int(match[1]) != int(match[2])]
    day_first, month_first = (any(int(m[i]) > 12 for m in found) for i in (1, 2))
    if found and day_first == month_first:
        warnings.warn(
            f"The dates in column {name!r}, such as {found[0][0]!r}, do not show "
            "whether the day or the month comes first, and are read month first where "
            "they can be. Convert the column with pandas.to_datetime(format=...).",
            stacklevel=2,
        )
    return day_first and not month_first


def read_numbers(column: pd.Series, name: Any, decimal: str, unit: str) -> np.ndarray:
    """Return each row's number, or NaN."""

    def convert(cells: list[Any]) -> Any:
        return [as_number(cell, decimal) for cell in without_unit(cells, unit)]

    return _read(column, convert, name, "numbers")


def read_days(column: pd.Series, name: Any, day_first: bool) -> np.ndarray:
    """Return each row's days since 1970, or NaN. A time with no zone counts as UTC."""
    if column.dtype.kind == "M":
        return _days(pd.to_datetime(column, utc=True))

    def convert(cells: list[Any]) -> np.ndarray:
        dates = [_unambiguous_date(cell, day_first) for cell in cells]
        series = pd.Series(dates, dtype=object)
        return _days(pd.to_datetime(series, format="mixed", utc=True, errors="coerce"))

    return _read(column, convert, name, "dates")


def _unambiguous_date(cell: Any, day_first: bool) -> Any:
    if isinstance(cell, pd.Period):
        return cell.to_timestamp()
    # pandas' own dayfirst would also turn 2024-02-01 round.
    if isinstance(cell, str) and (match := _DAY_AND_MONTH.match(cell)):
        month, day = (match[2], match[1]) if day_first else (match[1], match[2])
        return f"{month}/{day}/{cell[match.end(2) + 1 :]}"
    return cell if is_date(cell) else None


def _days(dates: pd.Series) -> np.ndarray:
    seconds = dates.dt.tz_localize(None).to_numpy().astype("datetime64[s]")
    return np.where(np.isnat(seconds), np.nan, seconds.astype(float) / _SECONDS_A_DAY)


def _read(
    column: pd.Series, convert: Callable[[list[Any]], Any], name: Any, what: str
) -> np.ndarray:
    codes, cells = distinct_cells(column)
    values = np.asarray(convert(cells), dtype=float)
    unread = (cells[i] for i in np.flatnonzero(np.isnan(values)))
    if strays := [cell for cell in unread if not is_gap_mark(cell)]:
        warnings.warn(
            f"Column {name!r} is read as {what}, so cells such as {strays[:3]} count "
            "as gaps. Correct them, or give the column a categorical dtype.",
            stacklevel=2,
        )
    return np.append(values, np.nan)[codes]
