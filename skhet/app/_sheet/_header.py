"""Finding the row of the column names."""

import re
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

from skhet.app._sheet._cells import count_filled, folded, tidy
from skhet.app._sheet._grid import Grid, Sheet, cell_name

# The header and the separator are found among this many first rows.
N_TOP_ROWS = 50
NUMBER = re.compile(r"[-\d., $€£]+")
_JSON_OBJECT = re.compile(r'\{".*\}')
# Survey programs put the question and its identifier below each column's name.
_N_FURTHER_HEADINGS = 2


def rows_naming(top: Grid, column: str | None) -> list[int]:
    name = folded(column)
    return [i for i, row in enumerate(top) if name and name in map(folded, row)]


def find_header(grid: Grid, column: str | None) -> int:
    """Return the position of the first row that is no title or note."""
    top = list(
        islice((i for i, row in enumerate(grid) if count_filled(row)), N_TOP_ROWS)
    )
    fills = {i: count_filled(grid[i]) for i in top}
    width = max(fills.values())
    # Notes end at an empty row, after which comes a row that is wider than them all.
    after_gap = next((i for i in top[1:] if i - 1 not in fills), 0)
    notes = [i for i in top if i < after_gap]
    if notes and max(fills[i] for i in notes) < fills[after_gap]:
        is_data = any(NUMBER.fullmatch(tidy(cell)) for cell in grid[after_gap])
        top = top if is_data else top[len(notes) :]
    # pandas leaves the name of its index empty, so ",text" is a header of two columns.
    wide = [
        i
        for i in top
        if 2 * fills[i] > width or (width == 2 and not count_filled(grid[i][:1]))
    ]
    named = [i for i in rows_naming(grid[: top[-1] + 1], column) if i in wide]
    if not named and width == 1 and len(notes) == 1 and after_gap + 1 in fills:
        raise ValueError(
            f"Row {top[0] + 1} may be a title or the column's name, so give the row of "
            "the name with --header-row."
        )
    return (named or wide or top)[0]


def check_header(sheet: Sheet, path: Path) -> None:
    """Refuse repeated column names, and headings that take several rows."""
    _check_merged_headings(sheet, path)
    _check_survey_headings(sheet, path)
    name, count = Counter(sheet.names()).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"Row {sheet.header + 1} of {path} names several columns {name!r}: rename "
            "them, or give the row of the column names with --header-row."
        )


def _check_merged_headings(sheet: Sheet, path: Path) -> None:
    for area in sheet.merged:
        if area.top <= sheet.header < area.bottom:
            rows_beside = sheet.grid[sheet.header + 1 : area.bottom + 1]
            if any(map(count_filled, rows_beside)):
                raise ValueError(
                    f"The heading in cell {cell_name(area.top, area.left)} of {path} "
                    "is merged over several rows. If the last of them has the column "
                    f"names, give --header-row {area.bottom + 1}."
                )


def _check_survey_headings(sheet: Sheet, path: Path) -> None:
    """Refuse a row of JSON objects that stands between the names and plain rows."""
    first = sheet.header + 1
    rows = sheet.grid[first : first + _N_FURTHER_HEADINGS + 1]
    for line, (row, following) in enumerate(pairwise(rows), first):
        is_markup = 1 < count_filled(row) == _count_objects(row)
        if is_markup and not _count_objects(following):
            raise ValueError(
                f"The headings of {path} go on to row {line + 1}, as in the export of "
                f"a survey. Keep one row of column names, and delete the others."
            )


def _count_objects(row: list[object]) -> int:
    return sum(bool(_JSON_OBJECT.fullmatch(tidy(cell))) for cell in row)
