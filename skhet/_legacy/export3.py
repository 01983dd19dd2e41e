"""Exports of skhet 0.3, whose confidences end in check digits of the model's label."""

import zlib

import pandas as pd

_MIN_RENAMED_ROWS = 3


def stored_digits(confidences: pd.Series) -> pd.Series:
    """Return the check digits in a column of texts, or NaN where it has none."""
    # A sheet's decimal sign may be a comma.
    numbers = pd.to_numeric(confidences.str.replace(",", "."), errors="coerce")
    digits = (numbers * 1e8).round() % 10_000
    # The last is never 0, so that rounding is not taken for a correction.
    return digits.where(digits % 10 > 0)


def digits_of(names: frozenset[str]) -> int:
    """Return the check digits of a label, given the folded names of its classes."""
    first, last = divmod(zlib.crc32("\n".join(sorted(names)).encode()) % 9000, 9)
    return 10 * first + last + 1


def corrected_rows(
    labels: pd.Series, confidences: pd.Series, is_predicted: pd.Series
) -> tuple[pd.Series, bool]:
    """Return the mask of the model's labels that were changed, and if it is certain."""
    given = stored_digits(confidences).where(is_predicted)
    found = labels.map(digits_of)
    # Where all the rows of a class changed alike, it was respelt or renamed.
    groups = found.groupby(given)
    is_renamed = (groups.transform("nunique") == 1) & (
        groups.transform("size") >= _MIN_RENAMED_ROWS
    )
    is_changed = given.notna() & (given != found)
    is_unknown = (is_predicted & given.isna()) | (is_changed & is_renamed)
    return is_changed & ~is_renamed, not is_unknown.any()
