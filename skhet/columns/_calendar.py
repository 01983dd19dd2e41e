"""Dates as people write them: day or month first, with short years, in any zone."""

import datetime
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np
import pandas as pd

from skhet._exceptions import InputError
from skhet._records import saved_as
from skhet.columns._cells import Cell, distinct_cells, read_values, without_outliers
from skhet.data._table import ColumnName

DAYS_A_YEAR = 365.2425
SECONDS_A_DAY = 86_400

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IN_DIGITS = r"(\d\d?)([-/.])(\d\d?)[-/.]"
_IN_WORDS = rf"(?:[a-z]{{3,9}},? )?(?:\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )"
_DAY_AND_MONTH = re.compile(rf"{_IN_DIGITS}(?=(?:\d{{4}}|\d\d)(?![\d.]))")
_SHORT_YEAR = re.compile(rf"(?:{_IN_DIGITS}|{_IN_WORDS})(?P<year>\d\d)(?![\d.:])", re.I)
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|(?:{_IN_DIGITS}|{_IN_WORDS})\d\d(?:\d\d)?)"
    r"(?:,?[ t]\d\d?:[\d:.]+ ?(?:[ap]m)? ?(?:z|utc|gmt|[-+][\d:]+)?)?",
    re.IGNORECASE,
)
_ZONE = re.compile(r"(:\d\d(?:\.\d+)? ?(?:[ap]m)?) ?(z|utc|gmt|[-+][\d:]+)$", re.I)
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")


@saved_as("date format", "day_first", "zone", "first_year")
@dataclass(frozen=True)
class DateFormat:
    """How to read a column's ambiguous dates."""

    day_first: dict[str, bool]  # for each separator with which the order was seen
    zone: str | None  # whose clock is read; None takes every time as it is written
    first_year: int | None  # the earliest year that two digits may stand for


def is_date(cell: Cell) -> bool:
    """Tell whether a cell is a date, or a string that is written like one."""
    if isinstance(cell, str):
        return _DATE.fullmatch(cell) is not None
    return isinstance(cell, datetime.date | np.datetime64 | pd.Period)


def fit_dates(cells: pd.Series) -> tuple[DateFormat, np.ndarray]:
    """Return a column's format, and its days as `read_days` gives them."""
    if cells.dtype.kind == "M":
        distinct = cells.dropna()[:1].tolist()  # one shows the zone of all
    else:
        distinct = distinct_cells(cells)[1]
    strings = [cell for cell in distinct if isinstance(cell, str)]
    short_years = [int(m["year"]) for m in map(_SHORT_YEAR.match, strings) if m]
    written = DateFormat(
        _day_orders(strings, cells.name, {}),
        _usual_zone(distinct),
        _first_year(short_years, cells.name) if short_years else None,
    )
    days = read_days(cells, written)
    if short_years or np.isnan(days).all():
        return written, days
    years = 1970 + without_outliers(days[:, None]) / DAYS_A_YEAR
    middle = int((np.nanmin(years) + np.nanmax(years)) / 2)
    # Rounded, so that a saved model reveals no row's year.
    return replace(written, first_year=5 * round(middle / 5) - 50), days


def _day_orders(
    strings: list[str], name: ColumnName, known: dict[str, bool]
) -> dict[str, bool]:
    """Return, for each separator, whether the day comes first in a date like 1/2/2024.

    Cells with a number above 12 decide. Failing those, the order `known` from `fit`
    holds.
    """
    by_separator = defaultdict(list)
    for match in filter(None, map(_DAY_AND_MONTH.match, strings)):
        if int(match[1]) != int(match[3]):
            by_separator[match[2]].append(match)
    day_first = dict(known)
    for separator, matches in by_separator.items():
        firsts = np.array([int(match[1]) for match in matches])
        seconds = np.array([int(match[3]) for match in matches])
        n_day_first = np.sum(firsts > 12)
        n_month_first = np.sum(seconds > 12)
        # Allow for a few mistyped dates.
        if max(n_day_first, n_month_first) > 10 * min(n_day_first, n_month_first):
            day_first[separator] = bool(n_day_first > n_month_first)
        elif separator in known or n_day_first + n_month_first == len(matches):
            continue
        elif separator == "." and not n_month_first:
            day_first[separator] = True
        elif _are_months(firsts, seconds) or _are_months(seconds, firsts):
            day_first[separator] = _are_months(firsts, seconds)
        else:
            example = matches[np.argmax(np.maximum(firsts, seconds) <= 12)].string
            raise InputError(
                f"The dates in column {name!r}, such as {example!r}, do not show "
                "whether the day or the month comes first. Write them as 2024-01-31.",
                in_python="Or convert the column with pandas.to_datetime(format=...).",
            )
    return day_first


def _are_months(days: np.ndarray, months: np.ndarray) -> bool:
    """Tell whether the dates are a monthly series: one day, in months that recur."""
    n_months = len(set(months))
    return bool(np.ptp(days) == 0 and months.max() <= 12 and 2 < n_months < len(months))


def _first_year(short_years: list[int], name: ColumnName) -> int:
    """Return the start of the century in which to read two-digit years.

    It keeps them close together, with their middle at most ten years from now. Births,
    and years that fill the century, lie in the past.
    """
    now = datetime.date.today().year
    years = np.unique(short_years)
    gaps = np.diff(years, append=years[0] + 100)
    if _BIRTH.search(str(name)) or gaps.max() < 5:
        return now - 99
    middle = years[gaps.argmax()] + gaps.max() // 2 + 50
    return int(now + 10 - (now + 10 - middle) % 100 - 50)


def _usual_zone(cells: list[Cell]) -> str | None:
    """Return the name, or else the offset, of the commonest time zone."""
    zones = Counter(filter(None, map(_zone_of, cells[:: len(cells) // 200 + 1])))
    return max(zones, key=zones.__getitem__, default=None)


def _zone_of(cell: Cell) -> str | None:
    match = _ZONE.search(cell) if isinstance(cell, str) else None
    if match:
        with suppress(ValueError):
            cell = pd.Timestamp(f"2000-01-01 00:00 {match[2].upper()}")
    if not isinstance(cell, datetime.datetime) or not cell.tzinfo:
        return None
    offset = cell.strftime("%z")
    name = getattr(cell.tzinfo, "key", None) or getattr(cell.tzinfo, "zone", None)
    return name or f"{offset[:3]}:{offset[3:5]}"


def read_days(cells: pd.Series, written: DateFormat) -> np.ndarray:
    """Return each row's days since 1970 on the clock of the format's zone, or NaN."""
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind == "M":
        cells = cells.astype(object)
    if cells.dtype.kind == "M":
        return _days_since_1970(cells, written.zone)
    return read_values(cells, partial(_parse_days, cells.name, written), "dates")


def _parse_days(name: ColumnName, written: DateFormat, cells: list[Cell]) -> np.ndarray:
    strings = [cell for cell in cells if isinstance(cell, str)]
    written = replace(written, day_first=_day_orders(strings, name, written.day_first))
    dates = pd.Series(
        [_unambiguous_date(cell, written) for cell in cells], dtype=object
    )
    times = pd.to_datetime(dates, format="mixed", utc=True, errors="coerce")
    return np.where(
        np.array([_has_zone(date) for date in dates], dtype=bool),
        _days_since_1970(times, written.zone),
        _days_since_1970(times, None),
    )


def _has_zone(date: Cell) -> bool:
    if isinstance(date, str):
        return _ZONE.search(date) is not None
    return getattr(date, "tzinfo", None) is not None


def _unambiguous_date(cell: Cell, written: DateFormat) -> Cell:
    """Return the cell in a form that pandas cannot misread; None if it is no date."""
    if isinstance(cell, pd.Period):
        return cell.to_timestamp()
    if isinstance(cell, datetime.datetime) and written.zone is None:
        return cell.replace(tzinfo=None)
    if isinstance(cell, Real) and np.isfinite(float(cell)):
        if 10_000 < float(cell) < 80_000:  # a spreadsheet's count of days
            return _SPREADSHEET_EPOCH + pd.Timedelta(float(cell), "D")
        cell = str(int(float(cell)))
    if isinstance(cell, str):
        return _unambiguous_string(cell, written)
    return cell if is_date(cell) else None


def _unambiguous_string(text: str, written: DateFormat) -> str | None:
    """Return a date with its full year and with the month first, or None."""
    if not (is_date(text) or re.search(r"(?<!\d)(19|20)\d\d", text)):
        return None
    if written.zone is None:
        text = _ZONE.sub(r"\1", text)
    short = _SHORT_YEAR.match(text)
    if short and written.first_year is not None:
        year = written.first_year + (int(short["year"]) - written.first_year) % 100
        text = f"{text[: short.start('year')]}{year}{text[short.end() :]}"
    # pandas' own dayfirst would also turn 2024-02-01 round.
    match = _DAY_AND_MONTH.match(text)
    if not match:
        return text
    first, separator, second = match.groups()
    if written.day_first.get(separator):
        return f"{second}/{first}/{text[match.end() :]}"
    return f"{first}/{second}/{text[match.end() :]}"


def _days_since_1970(dates: pd.Series, zone: str | None) -> np.ndarray:
    if zone is not None and dates.dt.tz is not None:
        dates = dates.dt.tz_convert(zone)
    seconds = dates.dt.tz_localize(None).to_numpy().astype("datetime64[s]")
    return np.where(np.isnat(seconds), np.nan, seconds.astype(float) / SECONDS_A_DAY)
