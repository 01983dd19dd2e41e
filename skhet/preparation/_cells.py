"""A column's cells as texts, categories, vectors, numbers or dates.

They are read as people write them: with marks, currencies and units, with the day or
the month first, with short years, and in any time zone.
"""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skhet._exceptions import warn
from skhet.data._spelling import is_gap_mark, is_gap_word, spelling, whole_characters

TRUTH = {"true": "True", "yes": "True", "false": "False", "no": "False"}
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_PADDING = re.compile(r"^0+(?=\d+$)")
_BRACKETS = re.compile(r"\s*[\[({]([-+\d\seE.,;naN]+)[\])}]\s*")


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position among the distinct cells, -1 for a gap, and those."""
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
        cells = map(_plain_cell, column.to_numpy(dtype=object))
        column = np.fromiter(cells, dtype=object)
    codes, distinct = pd.factorize(column)
    return codes, list(distinct)


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    elif isinstance(cell, list | tuple | set | dict | np.ndarray):
        items = cell.values() if isinstance(cell, dict) else cell
        cell = ", ".join(map(str, items))
    return (whole_characters(cell).strip() or None) if isinstance(cell, str) else cell


def is_gap(cell: Any) -> bool:
    """Tell whether a string among numbers or dates only says that there is none."""
    if not isinstance(cell, str) or len(cell) > 30 or cell[-1:].isdigit():
        return False
    return is_gap_mark(cell) or is_gap_word(cell)


def sample_positions(cells: list[Any]) -> list[int]:
    """Return a bounded sample of the distinct cells, without marks of a gap."""
    spread = range(0, len(cells), len(cells) // 1000 + 1)
    return [i for i in spread if not is_gap(cells[i])]


def read_texts(column: Any) -> list[str]:
    """Return a string for each row of a Series or an array; a gap is empty."""
    cells = np.asarray(column, dtype=object)
    return [
        whole_characters(cell) if type(cell) is str else str(_plain_cell(cell) or "")
        for cell in np.where(pd.isna(cells), "", cells)
    ]


def read_categories(column: pd.Series, boolean: bool) -> tuple[np.ndarray, list[str]]:
    """As `distinct_cells`, with the cells as strings, some of which may be equal."""
    codes, cells = distinct_cells(column)
    names = [category_name(cell) for cell in cells]
    if boolean:
        truth = {**TRUTH, "1": "True", "0": "False"}
        names = [truth.get(name.lower(), name) for name in names]
    return codes, names


def category_name(cell: Any) -> str:
    """Spell 3, 3.0 and "3" alike: one gap turns a column of integers into floats."""
    name = str(cell).strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(name)) else name


def category_key(name: str) -> str:
    """Return what a category's spellings share. A CSV file turns "01067" into 1067."""
    return _PADDING.sub("", spelling(name))


def as_vector(cell: Any) -> np.ndarray | None:
    """Return the numbers of a list, or of its print such as "[0.1, 0.7]", or None."""
    if isinstance(cell, str) and (match := _BRACKETS.fullmatch(cell)):
        with suppress(ValueError):
            return np.array(re.findall(r"[^\s,;]+", match[1]), dtype=float)
    elif isinstance(cell, list | tuple | np.ndarray) and len(cell):
        with suppress(TypeError, ValueError):
            if not any(isinstance(item, str) for item in cell[:3]):
                return np.asarray(cell, dtype=float).ravel()
    return None


def read_vectors(column: pd.Series, size: int | None = None) -> np.ndarray:
    """Return a row of numbers for each cell, with NaN throughout for a gap."""
    vectors = [as_vector(cell) for cell in column]
    size = size or next((len(vector) for vector in vectors if vector is not None), 1)
    values = np.full((len(vectors), size), np.nan)
    for row, (cell, vector) in enumerate(zip(column, vectors, strict=True)):
        if vector is not None and len(vector) == size and not np.isinf(vector).any():
            values[row] = vector
        elif not (pd.isna(text := _plain_cell(cell)) or is_gap(text) or text == "[]"):
            raise ValueError(
                f"Column {column.name!r} holds vectors of {size} finite numbers, but "
                f"row {row} is {str(cell)[:60]!r}. Correct it, or name another kind in "
                "column_kinds."
            )
    return values


def read_values(column: pd.Series, convert: Callable[..., Any], what: str) -> Any:
    """Return each row's float, from a function of the distinct cells, or NaN."""
    codes, cells = distinct_cells(column)
    values = np.asarray(convert(cells), dtype=float)
    unread = np.flatnonzero(np.isnan(values))
    if strays := [cells[i] for i in unread if not is_gap(cells[i])]:
        n_read = len(cells) - len(unread)
        fact = f"Column {column.name!r} is read as {what}"
        cure = "Correct them, or name another kind in column_kinds."
        if len(strays) > (max(3, n_read) if n_read else 1):
            raise ValueError(f"{fact}, but most are not, such as {strays[:3]}. {cure}")
        warn(f"{fact}, so cells such as {strays[:3]} count as gaps. {cure}")
    return np.append(values, np.nan)[codes]


def without_outliers(values: np.ndarray) -> np.ndarray:
    """Put NaN for cells such as 999999, which lie ten spreads outside their column."""
    ordered = np.sort(values, axis=0)  # gaps come last
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    skipped = np.where(n_known >= 10, np.maximum(n_known // 10, 1), 0)
    low, high = np.take_along_axis(
        ordered, np.array([skipped, np.maximum(n_known - 1 - skipped, 0)]), axis=0
    )
    reach = np.where(high > low, 10 * (high - low), np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)


# Numbers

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
            hours, minutes, seconds, half = time.groups("")
            hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
            return 3600.0 * hour + 60 * int(minutes) + float(seconds or 0)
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


def _both_readings(cells: list[Any], unit: str) -> np.ndarray:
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


def number_format(cells: list[Any]) -> tuple[str, str | None]:
    """Return the distinct cells' unit, and their decimal mark if they show one."""
    point, comma = _both_readings(cells, unit := shared_unit(cells))
    is_point, is_comma = ~np.isnan(point), ~np.isnan(comma)
    if (is_point != is_comma).any():
        return unit, "." if is_point.sum() >= is_comma.sum() else ","
    # Only cells such as "1.200" and "1,200" are left to go by.
    is_doubtful = is_point & (point != comma)
    doubtful = [cells[i] for i in np.flatnonzero(is_doubtful)]
    if not doubtful or not all("." in cell for cell in doubtful):
        return unit, "." if doubtful else None
    plain = np.abs(point[is_point & ~is_doubtful & (point != 0)])
    if not plain.size:
        return unit, "," if unit == "EUR" or "€" in doubtful[0] else "."
    # Whoever writes 1.2 as "1.200" writes 950 as "950.000".
    has_zeros = any(re.search(r"\.\d\d0", cell) for cell in doubtful)
    are_small = np.median(plain) > 30 * np.median(np.abs(point[is_doubtful]))
    return unit, "," if has_zeros or are_small else "."


def as_numbers(
    cells: list[Any], unit: str, decimal: str | None, typical: float = 0.0
) -> np.ndarray:
    """Return the number in each cell, or NaN.

    A cell such as "1.200" is read by the column's `decimal` mark, and if that is not
    known, as the number whose size is nearer to the `typical` one.
    """
    readings = _both_readings(cells, unit)
    uses_comma: Any = decimal == ","
    if decimal is None and typical:
        with np.errstate(divide="ignore"):
            distances = np.abs(np.log(np.abs(readings / typical)))
        uses_comma = distances[1] < distances[0]
    first, second = np.where(uses_comma, readings[::-1], readings)
    return np.where(np.isnan(first), second, first)


# Dates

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
    """How to read a column's ambiguous dates."""

    day_first: dict[str, bool]  # for each separator with which the order was seen
    zone: str | None  # whose clock is read; None takes every time as it is written
    first_year: int | None  # of the hundred that two digits may mean


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return _DATE.fullmatch(cell) is not None
    return isinstance(cell, datetime.date | np.datetime64 | pd.Period)


def fit_dates(column: pd.Series) -> tuple[DateFormat, np.ndarray]:
    """Return a column's format, and its days as `read_days` gives them."""
    name, is_typed = column.name, column.dtype.kind == "M"
    cells = column.dropna()[:1].tolist() if is_typed else distinct_cells(column)[1]
    strings = [cell for cell in cells if isinstance(cell, str)]
    short = [int(m["year"]) for m in map(_SHORT_YEAR.match, strings) if m]
    first_year = _first_year(short, name) if short else None
    form = DateFormat(_day_orders(strings, name, {}), _usual_zone(cells), first_year)
    days = read_days(column, form)
    if first_year is None and not np.isnan(days).all():
        years = 1970 + without_outliers(days[:, None]) / DAYS_A_YEAR
        middle = int((np.nanmin(years) + np.nanmax(years)) / 2)
        # Rounded, so that a saved model reveals no row's year.
        form = form._replace(first_year=5 * round(middle / 5) - 50)
    return form, days


def _day_orders(cells: list[str], name: Any, known: dict[str, bool]) -> dict[str, bool]:
    """Tell 1/2/2024 in February from 1/2/2024 in January, by the other cells."""
    found = defaultdict(list)
    for match in filter(None, map(_DAY_AND_MONTH.match, cells)):
        if int(match[1]) != int(match[3]):
            found[match[2]].append(match)
    orders = dict(known)
    for separator, matches in found.items():
        firsts, seconds = (np.array([int(m[i]) for m in matches]) for i in (1, 3))
        n_day_first, n_month_first = np.sum(firsts > 12), np.sum(seconds > 12)
        # Allow for a few mistyped dates.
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


def read_days(column: pd.Series, form: DateFormat) -> np.ndarray:
    """Return each row's days since 1970 on the clock of the format's zone, or NaN."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        column = column.astype(object)
    if column.dtype.kind == "M":
        return _days(column, form.zone)

    def convert(cells: list[Any]) -> np.ndarray:
        strings = [cell for cell in cells if isinstance(cell, str)]
        own = form._replace(day_first=_day_orders(strings, column.name, form.day_first))
        dates = [_unambiguous_date(cell, own) for cell in cells]
        has_zone = np.array([_has_zone(date) for date in dates], dtype=bool)
        series = pd.Series(dates, dtype=object)
        times = pd.to_datetime(series, format="mixed", utc=True, errors="coerce")
        return np.where(has_zone, _days(times, form.zone), _days(times, None))

    return read_values(column, convert, "dates")


def _has_zone(date: Any) -> bool:
    is_text = isinstance(date, str)
    return bool(_ZONE.search(date) if is_text else getattr(date, "tzinfo", None))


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
