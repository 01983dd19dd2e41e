"""Dates as people write them: in either order, with short years, in any time zone."""

import datetime
import re
from collections import Counter, defaultdict
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skhet.preparation._cells import distinct_cells, read_values, without_outliers

DAYS_A_YEAR = 365.2425
_SECONDS_A_DAY = 86_400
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


class DateFormat(NamedTuple):
    """What a column's dates leave unsaid."""

    day_first: dict[str, bool]  # for each separator with which the order was seen
    zone: str | None  # whose clock is read; None takes every time as it is written
    first_year: int | None  # of the hundred that two digits may mean


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return _DATE.fullmatch(cell) is not None
    return isinstance(cell, datetime.date | np.datetime64 | pd.Period)


def fit_dates(column: pd.Series, name: Any) -> tuple[DateFormat, np.ndarray]:
    """Return a column's format, and its days as `read_days` gives them."""
    is_typed = column.dtype.kind == "M"
    cells = column.dropna()[:1].tolist() if is_typed else distinct_cells(column)[1]
    strings = [cell for cell in cells if isinstance(cell, str)]
    short = [int(m["year"]) for m in map(_SHORT_YEAR.match, strings) if m]
    first_year = _first_year(short, name) if short else None
    form = DateFormat(_day_orders(strings, name, {}), _usual_zone(cells), first_year)
    days = read_days(column, name, form)
    if first_year is None and not np.isnan(days).all():
        years = 1970 + without_outliers(days[:, None]) / DAYS_A_YEAR
        middle = int((np.nanmin(years) + np.nanmax(years)) / 2)
        # Rounded, so that it gives no row's year away.
        form = form._replace(first_year=5 * round(middle / 5) - 50)
    return form, days


def _day_orders(
    strings: list[str], name: Any, known: dict[str, bool]
) -> dict[str, bool]:
    """Tell 1/2/2024 in February from 1/2/2024 in January, by the other cells."""
    found = defaultdict(list)
    for match in filter(None, map(_DAY_AND_MONTH.match, strings)):
        if int(match[1]) != int(match[3]):
            found[match[2]].append(match)
    orders = dict(known)
    for separator, matches in found.items():
        firsts, seconds = (np.array([int(m[i]) for m in matches]) for i in (1, 3))
        n_day_first, n_month_first = np.sum(firsts > 12), np.sum(seconds > 12)
        # A few slips do not outvote the rest.
        if max(n_day_first, n_month_first) > 10 * min(n_day_first, n_month_first):
            orders[separator] = bool(n_day_first > n_month_first)
        elif separator in known or n_day_first + n_month_first == len(matches):
            continue
        elif separator == "." and not n_month_first:
            orders[separator] = True
        elif _are_months(firsts, seconds) or _are_months(seconds, firsts):
            orders[separator] = _are_months(firsts, seconds)
        else:
            example = matches[np.argmax(np.maximum(firsts, seconds) <= 12)].string
            raise ValueError(
                f"The dates in column {name!r}, such as {example!r}, do not show "
                "whether the day or the month comes first. Convert the column with "
                "pandas.to_datetime(format=...), or write the dates as 2024-01-31."
            )
    return orders


def _are_months(days: np.ndarray, months: np.ndarray) -> bool:
    """Tell a monthly series: one day, in the same months of more than one year."""
    n_months = len(set(months))
    return bool(np.ptp(days) == 0 and months.max() <= 12 and 2 < n_months < len(months))


def _first_year(short_years: list[int], name: Any) -> int:
    """Keep the years together, with their middle at most ten years from now."""
    now = datetime.date.today().year
    years = np.unique(short_years)
    gaps = np.diff(years, append=years[0] + 100)
    if _BIRTH.search(str(name)) or gaps.max() < 5:
        return now - 99
    middle = years[gaps.argmax()] + gaps.max() // 2 + 50
    return int(now + 10 - (now + 10 - middle) % 100 - 50)


def _usual_zone(cells: list[Any]) -> str | None:
    """Return the name, or else the offset, of the commonest time zone."""
    zones: Counter[str] = Counter()
    for cell in cells[:: len(cells) // 200 + 1]:
        if isinstance(cell, str) and (match := _ZONE.search(cell)):
            with suppress(ValueError):
                cell = pd.Timestamp(f"2000-01-01 00:00 {match[2].upper()}")
        if isinstance(cell, datetime.datetime) and (zone := cell.tzinfo):
            offset = cell.strftime("%z")
            name = getattr(zone, "key", None) or getattr(zone, "zone", None)
            zones[name or f"{offset[:3]}:{offset[3:5]}"] += 1
    return max(zones, key=zones.__getitem__, default=None)


def read_days(column: pd.Series, name: Any, form: DateFormat) -> np.ndarray:
    """Return each row's days since 1970 on the clock of the format's zone, or NaN."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        column = column.astype(object)
    if column.dtype.kind == "M":
        return _days(column, form.zone)

    def convert(cells: list[Any]) -> np.ndarray:
        strings = [cell for cell in cells if isinstance(cell, str)]
        own = form._replace(day_first=_day_orders(strings, name, form.day_first))
        dates = [_unambiguous_date(cell, own) for cell in cells]
        has_zone = np.array([_has_zone(date) for date in dates], dtype=bool)
        series = pd.Series(dates, dtype=object)
        times = pd.to_datetime(series, format="mixed", utc=True, errors="coerce")
        return np.where(has_zone, _days(times, form.zone), _days(times, None))

    return read_values(column, convert, name, "dates")


def _has_zone(date: Any) -> bool:
    return bool(
        _ZONE.search(date) if isinstance(date, str) else getattr(date, "tzinfo", None)
    )


def _unambiguous_date(cell: Any, form: DateFormat) -> Any:
    """Return what pandas reads rightly, or None."""
    if isinstance(cell, pd.Period):
        return cell.to_timestamp()
    if isinstance(cell, datetime.datetime) and form.zone is None:
        return cell.replace(tzinfo=None)
    if isinstance(cell, Real) and np.isfinite(number := float(cell)):
        if 10_000 < number < 80_000:  # a spreadsheet's count of days
            return pd.Timestamp("1899-12-30") + pd.Timedelta(number, "D")
        cell = str(int(number))
    if not isinstance(cell, str):
        return cell if is_date(cell) else None
    if not (is_date(cell) or re.search(r"(?<!\d)(19|20)\d\d", cell)):
        return None
    if form.zone is None:
        cell = _ZONE.sub(r"\1", cell)
    if form.first_year is not None and (match := _SHORT_YEAR.match(cell)):
        year = form.first_year + (int(match["year"]) - form.first_year) % 100
        cell = f"{cell[: match.start('year')]}{year}{cell[match.end() :]}"
    # pandas' own dayfirst would also turn 2024-02-01 round.
    if match := _DAY_AND_MONTH.match(cell):
        month, day = match[1], match[3]
        if form.day_first.get(match[2]):
            month, day = day, month
        return f"{month}/{day}/{cell[match.end() :]}"
    return cell


def _days(dates: pd.Series, zone: str | None) -> np.ndarray:
    if zone is not None and dates.dt.tz is not None:
        dates = dates.dt.tz_convert(zone)
    seconds = dates.dt.tz_localize(None).to_numpy().astype("datetime64[s]")
    return np.where(np.isnat(seconds), np.nan, seconds.astype(float) / _SECONDS_A_DAY)
