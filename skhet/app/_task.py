"""A labelling task: a learner, and the sheet that its rows come from and go back to."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skhet._exceptions import AmbiguousLabelError, InputError, warn
from skhet.app._protocol import ClassOrTags, ServedLearner
from skhet.app._sheet import Sheet, as_text, folded, render, tidy, unguarded
from skhet.data._table import Table
from skhet.target._marks import MissingLabel
from skhet.target._reading import read_later_target

_ADDED_COLUMNS = ("confidence", "labelled_by", "review")
_MIN_RENAMED_ROWS = 3


@dataclass
class SheetTask:
    """The learner holds the rows of ``sheet.table()``, in that order."""

    learner: ServedLearner
    sheet: Sheet
    lines: Sequence[int]  # each row's position in the grid
    numbers: Sequence[int]  # each row's number, as its owner knows it
    column: str
    name: str = "rows.xlsx"
    hidden: Sequence[str] = ()  # the columns that the page does not show
    given: Mapping[int, ClassOrTags] = field(default_factory=dict)  # labels, by line

    @cached_property
    def shown(self) -> list[tuple[int, str]]:
        names = enumerate(self.sheet.names())
        return [(i, name) for i, name in names if name not in self.hidden]

    def cells(self, position: int) -> list[tuple[str, str]]:
        """Return the name and text of each cell that is to be shown."""
        row = self.sheet.grid[self.lines[position]]
        cells = [(name, as_text(row[i])) for i, name in self.shown if i < len(row)]
        return [(name, text.strip()) for name, text in cells if text.strip()]

    def results(self, accuracy: float | None) -> pd.DataFrame:
        """Return the learner's results, by line."""
        too_few = "The model needs labels of at least two classes, so label more rows."
        if len(self.learner.classes_) < 2 and not self.learner.multilabel_:
            raise ValueError(too_few)
        try:
            return self.learner.results(accuracy=accuracy).set_axis(self.lines)
        except NotFittedError:
            raise ValueError(too_few) from None

    def result(self, suffix: str, accuracy: float | None) -> tuple[bytes, str]:
        """Return the labelled file, and a sentence about it."""
        results = self.results(accuracy)
        values = results.astype(object).where(results.notna(), None).to_dict()
        labels = self._label_cells(values["label"])
        for line in results.index[results["labelled_by"] == "model"]:
            confidence = min(round(values["confidence"][line], 4), 0.9999)
            digits = check_digits(labels.get(line), self.learner.multilabel_)
            values["confidence"][line] = round(confidence + digits / 1e8, 8)
        added = zip(added_names(self.sheet, self.column), _ADDED_COLUMNS, strict=True)
        changes = {self.column: labels} | {name: values[key] for name, key in added}
        data, n_guarded = render(self.sheet, changes, suffix)

        summary = results.attrs["summary"]
        n_more = results.attrs.get("n_more_audit")
        if n_more:
            summary += f" An audit of about {n_more:,} more rows may lower that."
        if n_guarded:
            summary += (
                f" An apostrophe now keeps {n_guarded:,} cell(s) from running as "
                "formulas; an .xlsx file needs none."
            )
        return data, summary

    def _label_cells(self, labels: dict[int, ClassOrTags]) -> dict[int, ClassOrTags]:
        """Return what to write for each label that the sheet does not have yet."""
        before = self.sheet.table()[self.column].to_dict() if self.given else {}
        # A class that the sheet has as a number is written as that number.
        stored = {
            label: before[line]
            for line, label in self.given.items()
            if not isinstance(before[line], str)
        }
        cells = {}
        for line, label in labels.items():
            if isinstance(label, list | tuple | set):
                label = tuple(sorted(label))
            if label is None or label != self.given.get(line):
                text = ", ".join(map(str, label)) if type(label) is tuple else label
                cells[line] = stored.get(label, text)
        return cells


def task_of_learner(learner: ServedLearner) -> SheetTask:
    """Put the rows that a learner holds into a sheet."""
    rows = learner.rows_
    if sparse.issparse(rows):
        raise ValueError("Nobody can read sparse rows. Fit the learner on the texts.")
    table = Table.of(rows).unflattened().cells
    names = [tidy(name) for name in table.columns]
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    column = "label"
    while column in names:
        column = f"new {column}"
    sheet = Sheet([names, *cells])
    return SheetTask(
        learner, sheet, range(1, len(table) + 1), range(len(table)), column
    )


def added_names(sheet: Sheet, column: str) -> list[str]:
    """Name the result's other columns: as an earlier export did, or else anew."""
    taken = sheet.names()
    prefix = ""
    while True:
        names = [prefix + name for name in _ADDED_COLUMNS]
        if set(names).isdisjoint([*taken, column]):
            return names
        if {names[1], column} <= set(taken):
            table = sheet.table()
            makers = set(map(folded, table[names[1]])) - {""}
            # Another column's export stands before this column, and has other digits.
            digits = _digits(table, names[0])
            cells = table[column]
            is_own = taken.index(column) < taken.index(names[1]) or any(
                (digits == cells.map(partial(check_digits, tags=tags))).any()
                for tags in (False, True)
            )
            if is_own and ("model" in makers or makers == {"person"}):
                return names
        prefix = f"{column}_{prefix}"


def check_digits(cell: object, tags: bool) -> int:
    """Return four digits that end a model's confidence, and change with its label.

    They show which labels people have corrected when a result is read again. The last
    is never 0, so that rounding is not taken for a correction.
    """
    names = sorted(set(map(folded, _names_in(cell, tags))))
    first, last = divmod(zlib.crc32("\n".join(names).encode()) % 9000, 9)
    return 10 * first + last + 1


def _digits(table: pd.DataFrame, column: str) -> pd.Series:
    """Return the check digits in a column of confidences, or NaN where it has none."""
    cells = table.get(column, pd.Series(None, table.index, object))
    # A sheet's decimal sign may be a comma.
    numbers = cells.map(lambda cell: as_text(cell).replace(",", "."))
    digits = (pd.to_numeric(numbers, errors="coerce") * 1e8).round() % 10_000
    return digits.where(digits % 10 > 0)


def labels_of_people(
    table: pd.DataFrame, column: str, added: list[str], classes: list[str], tags: bool
) -> dict[int, ClassOrTags]:
    """Return the labels in `column`, less those that are still as a model gave them."""
    cells = table.get(column, pd.Series(name=column, dtype=object))
    confidence, labelled_by, _ = added
    if labelled_by in table:
        is_predicted = table[labelled_by].map(folded) == "model"
        given = _digits(table, confidence).where(is_predicted)
        found = cells.map(partial(check_digits, tags=tags))
        # Where all the rows of a class changed alike, it was respelt or renamed.
        groups = found.groupby(given)
        is_renamed = (groups.transform("nunique") == 1) & (
            groups.transform("size") >= _MIN_RENAMED_ROWS
        )
        is_changed = given.notna() & (given != found)
        if (is_predicted & given.isna()).any() or (is_changed & is_renamed).any():
            warn(
                f"Column {confidence!r} was rounded or cleared, or a whole class was "
                f"changed. In those rows a corrected label counts only where "
                f"{labelled_by!r} says 'person'."
            )
        cells = cells[(is_changed & ~is_renamed) | ~is_predicted]
    try:
        # As in Python, a listed tag is never a mark for no label.
        return read_label_cells(cells, classes, tags, np.nan if tags else None)
    except AmbiguousLabelError as error:
        raise _class_or_empty(str(error.value), column) from None


def _class_or_empty(value: str, column: str) -> InputError:
    """Ask what a value such as -1 means, in the terms of the command."""
    # argparse drops a value that is just two hyphens.
    option = "--," if value == "--" else value
    return InputError(
        f"{value!r} in column {column!r} could be a class or a mark for no label. If "
        f'it is a class, add --classes="{option}". If it is a mark, empty those cells.'
    )


def read_label_cells(
    cells: pd.Series,
    classes: list[str],
    tags: bool,
    missing_label: MissingLabel = np.nan,
) -> dict[int, ClassOrTags]:
    """Return the label, or the sorted tags, of each cell that has any."""
    # An empty cell stays as a null, as the rule for marks counts those.
    names = cells.map(lambda cell: _names_in(cell, tags)).explode()
    y = names.to_numpy(dtype=object)
    target = read_later_target(y, classes, missing_label=missing_label)
    marks = names[~target.is_labelled].dropna()
    if len(marks):
        warn(
            f"{marks.iloc[0]!r} in column {cells.name!r} counts as no label; name it "
            "in --classes if it is a class."
        )
    by_line: dict[int, set[ClassOrTags]] = {}
    for position, label in target.labels_by_row().items():
        by_line.setdefault(int(names.index[position]), set()).add(label)
    if tags:
        return {line: tuple(sorted(labels)) for line, labels in by_line.items()}
    return {line: labels.pop() for line, labels in by_line.items()}


def _names_in(cell: object, tags: bool) -> list[str]:
    text = unguarded(tidy(cell))
    return split_tags(text) if tags or not text else [text]


def split_tags(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,;]", text) if part.strip()]
