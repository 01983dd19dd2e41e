"""The rows below the column names: merged cells, and rows that are no data."""

import math
import re
from contextlib import suppress
from pathlib import Path

from skhet._exceptions import warn
from skhet.app._sheet._cells import as_text, count_filled, folded, is_filled
from skhet.app._sheet._grid import Sheet
from skhet.app._sheet._header import NUMBER

_TOTAL = re.compile(
    "((grand)?total[es]?|totaal|(gesamt)?summe|gesamt|sum|suma|somme):?"
)
# Fewer numbers than this may add up to the next one by chance.
_MIN_TERMS = 5
_MAX_NOTES = 3


def fill_merged_cells(sheet: Sheet) -> None:
    """Give the value of a merged cell to each row that it spans, but for empty ones."""
    for area in sheet.merged:
        rows = sheet.grid[area.top : area.bottom + 1]
        if area.bottom < sheet.header or not rows or area.left >= len(rows[0]):
            continue
        for row in filter(count_filled, rows[1:]):
            row[area.left] = rows[0][area.left]


def find_skipped_lines(sheet: Sheet, path: Path) -> frozenset[int]:
    """Return the lines of repeated column names, and of a last total and notes."""
    lines = sheet.data_lines()
    names = sheet.grid[sheet.header]
    skipped = {line for line in lines if _repeats(sheet.grid[line], names)}
    lines = [line for line in lines if line not in skipped]

    notes = _notes(sheet, lines, path)
    skipped.update(notes)
    lines = lines[: len(lines) - len(notes)]

    rows = [sheet.grid[line] for line in lines]
    if len(rows) > 1 and _says_total(rows[-1]):
        skipped.add(lines[-1])
    elif len(rows) > 1 and _adds_up(rows[-1], rows[:-1]):
        warn(
            f"Row {lines[-1] + 1} of {path} holds the sum of the rows above, and gets "
            "no label. If it is data, move it up."
        )
        skipped.add(lines[-1])
    return frozenset(skipped)


def _repeats(row: list[object], names: list[object]) -> bool:
    """Tell whether a row holds only column names, as where two files were joined."""
    pairs = zip(row, names, strict=False)
    is_same = all(cell == name for cell, name in pairs if is_filled(cell))
    return is_same and count_filled(row) > 1


def _notes(sheet: Sheet, lines: list[int], path: Path) -> list[int]:
    """Return the last lines, if they are a few lone cells after an empty row."""
    gaps = [i for i in range(1, len(lines)) if _follows_gap(sheet, lines[i])]
    if not gaps:
        return []
    above = lines[: gaps[-1]]
    below = lines[gaps[-1] :]
    are_few = len(below) <= _MAX_NOTES < len(above)
    if not are_few or any(count_filled(sheet.grid[line]) > 1 for line in below):
        return []
    # The table's last row may be a lone total.
    if all(count_filled(sheet.grid[line]) > 1 for line in above[:-1]):
        for line in below:
            warn(
                f"Row {line + 1} of {path} counts as a note under the table, and gets "
                "no label. If it is data, delete the empty row above it."
            )
        return below
    # Rows of data have lone cells too, so only the one empty row sets these apart.
    if len(gaps) == 1:
        warn(
            f"Row {below[0] + 1} of {path} stands apart from the table, but counts as "
            "data. If it is a note, move it above the column names or delete it."
        )
    return []


def _follows_gap(sheet: Sheet, line: int) -> bool:
    return not any(map(is_filled, sheet.grid[line - 1]))


def _says_total(row: list[object]) -> bool:
    first, *others = [text for text in map(folded, row) if text] or [""]
    has_sums = others and all(map(NUMBER.fullmatch, others))
    return bool(has_sums and _TOTAL.fullmatch(first))


def _adds_up(last: list[object], above: list[list[object]]) -> bool:
    """Tell whether a cell of the last row is the sum of the numbers above it."""
    for column, total in enumerate(map(_amount, last)):
        if not total:
            continue
        amounts = (_amount(row[column]) for row in above if column < len(row))
        terms = list(filter(None, amounts))
        is_largest = all(abs(term) < abs(total) for term in terms)
        if is_largest and len(terms) >= _MIN_TERMS and math.isclose(sum(terms), total):
            return True
    return False


def _amount(cell: object) -> float:
    """Return a cell's number, or 0 if it has none."""
    with suppress(ValueError):
        amount = float(as_text(cell).replace(",", "."))
        if math.isfinite(amount):
            return amount
    return 0.0
