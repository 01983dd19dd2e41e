"""A labelling task: a learner, and the sheet that its rows come from and go back to."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skhet._exceptions import warn
from skhet.app._export import render, unguarded
from skhet.app._sheet import Sheet, as_text, folded, tidy
from skhet.data._spelling import is_gap_mark, respell, usual_spellings

ADDED_COLUMNS = ("confidence", "labelled_by", "review")


@dataclass
class Task:
    """The learner holds the rows of ``sheet.table()``, in that order."""

    learner: Any
    sheet: Sheet
    column: str = "label"
    name: str = "rows.xlsx"
    hidden: Sequence[str] = ()  # the columns that the page does not show
    lines: Sequence[int] = ()  # each row's position in the grid
    numbers: Sequence[int] = ()  # each row's number, as its owner knows it
    given: Mapping[int, Any] = field(default_factory=dict)  # labels, by line

    @cached_property
    def shown(self) -> list[tuple[int, str]]:
        names = enumerate(self.sheet.names())
        return [(i, name) for i, name in names if name not in self.hidden]

    def cells(self, position: int) -> list[tuple[str, str]]:
        """Return the name and text of each cell that is to be shown."""
        row = self.sheet.grid[self.lines[position]]
        cells = [(name, as_text(row[i])) for i, name in self.shown if i < len(row)]
        return [(name, text.strip()) for name, text in cells if text.strip()]

    def result(self, suffix: str, accuracy: float | None) -> tuple[bytes, str]:
        """Return the labelled file, and a sentence about it."""
        too_few = "The model needs labels of at least two classes, so label more rows."
        if len(self.learner.classes_) < 2 and not self.learner.multilabel_:
            raise ValueError(too_few)
        try:
            results = self.learner.results(accuracy=accuracy).set_axis(self.lines)
        except NotFittedError:
            raise ValueError(too_few) from None
        results["confidence"] = results["confidence"].round(4)
        values = results.astype(object).where(results.notna(), None).to_dict()
        names = self.sheet.names()
        before = {}
        if self.column in names:
            before = self.sheet.table()[self.column].to_dict()
        # A class that the sheet has as a number is written as that number.
        stored = {
            label: before[line]
            for line, label in self.given.items()
            if not isinstance(before[line], str)
        }
        labels = {}
        for line, label in values["label"].items():
            if isinstance(label, list | tuple | set):
                label = tuple(sorted(label))
            if label is not None and label == self.given.get(line):
                continue
            spelled = ", ".join(map(str, label)) if type(label) is tuple else label
            labels[line] = stored.get(label, spelled)
        added = zip(added_names(self.sheet, self.column), ADDED_COLUMNS, strict=True)
        changes = {self.column: labels} | {name: values[key] for name, key in added}
        by = results["labelled_by"]
        summary = (
            f"People labelled {(by == 'person').sum():,} rows and the model "
            f"{(by == 'model').sum():,}; {results['review'].sum():,} are marked for "
            "review."
        )
        if n_more := results.attrs.get("n_more_audit"):
            summary += f" An audit of about {n_more:,} more rows may lower that."
        data, n_guarded = render(self.sheet, changes, suffix)
        if n_guarded:
            summary += (
                f" An apostrophe now keeps {n_guarded:,} cell(s) from running as "
                "formulas; an .xlsx file needs none."
            )
        return data, summary


def task_of_learner(learner: Any) -> Task:
    """Put the rows that a learner holds into a sheet."""
    rows = learner.rows_
    if sparse.issparse(rows):
        raise ValueError("Nobody can read sparse rows. Fit the learner on the texts.")
    if isinstance(rows, pd.DataFrame):
        table = rows
    elif hasattr(rows, "columns"):
        table = pd.DataFrame(nw.from_native(rows).to_dict(as_series=False))
    else:
        table = pd.DataFrame(rows if np.ndim(rows[:1]) > 1 else list(rows))
        table.columns = ["text"] if list(table) == [0] else table.columns
    names = [tidy(name) for name in table.columns]
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    column = "label"
    while column in names:
        column = f"new {column}"
    lines = range(1, len(table) + 1)
    sheet = Sheet([names, *cells])
    return Task(learner, sheet, column, lines=lines, numbers=range(len(table)))


def added_names(sheet: Sheet, column: str) -> list[str]:
    """Name the result's other columns: as an earlier export did, or else anew."""
    taken, prefix = sheet.names(), ""
    while True:
        names = [prefix + name for name in ADDED_COLUMNS]
        if set(names).isdisjoint([*taken, column]):
            return names
        if {*names, column} <= set(taken):
            # An export puts them after the labels, and before those of a later one.
            start, own = taken.index(names[0]), taken.index(column)
            makers = set(map(tidy, sheet.table()[names[1]])) - {""}
            if own < start and makers and makers <= {"person", "model"}:
                return names
        prefix = f"{column}_{prefix}"


def find_columns(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return the sheet's own spelling of each name."""
    found = []
    for name in wanted:
        alike = [n for n in names if n == name]
        alike = alike or [n for n in names if folded(n) == folded(name)]
        if len(alike) != 1:
            raise ValueError(
                f"There is no column {name!r}; the columns are {', '.join(names)}."
            )
        found += alike
    return found


def read_labels(cells: pd.Series, classes: Sequence[str], tags: bool) -> dict[Any, Any]:
    """Return the label or tags of each filled cell, with one spelling for a class."""
    texts = {line: unguarded(tidy(cell)) for line, cell in cells.items()}
    if tags:
        parts = {line: split_tags(text) for line, text in texts.items()}
    else:
        parts = {line: [text] if text else [] for line, text in texts.items()}
    counts = Counter(part for names in parts.values() for part in names)
    named = set(map(folded, classes))
    others = {name: n for name, n in counts.items() if folded(name) not in named}
    known = {*classes, *(n for n in usual_spellings(others) if not is_gap_mark(n))}
    spelled = dict(zip(counts, respell(counts, known), strict=True))
    if gaps := [name for name in counts if spelled[name] not in known]:
        warn(
            f"{gaps[0]!r} in column {cells.name!r} counts as no label; name it in "
            "--classes if it is a class."
        )
    labels = {}
    for line, names in parts.items():
        if found := sorted({spelled[name] for name in names if name not in gaps}):
            labels[line] = tuple(found) if tags else found[0]
    return labels


def split_tags(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,;]", text) if part.strip()]
