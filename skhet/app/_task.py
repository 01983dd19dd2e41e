"""A labelling task: a learner, and the sheet that its rows come from and go back to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skhet.app._labels import AddedNames, SheetLabel, added_names
from skhet.app._protocol import ServedLearner
from skhet.app._sheet import Sheet, as_text, render, tidy
from skhet.data._table import Table
from skhet.reading._picture_columns import picture_columns


@dataclass(frozen=True)
class ReadFile:
    """A file or a folder, and when it had last been changed as it was read."""

    path: Path
    changed_at: int

    @classmethod
    def of(cls, path: Path) -> "ReadFile":
        return cls(path, path.stat().st_mtime_ns)

    @property
    def has_changed(self) -> bool:
        return self.path.exists() and self != ReadFile.of(self.path)


@dataclass
class SheetTask:
    """A sheet, and a learner that holds the rows of ``sheet.table()`` in that order.

    A row's *position* counts among the learner's rows, its *line* in the sheet's grid,
    and its *number* is the one that people see.
    """

    learner: ServedLearner
    sheet: Sheet
    lines: Sequence[int]  # each row's position in the grid
    numbers: Sequence[int]  # each row's number, as its owner knows it
    column: str
    name: str = "rows.xlsx"
    hidden: Sequence[str] = ()  # the columns that the page does not show
    given: Mapping[int, SheetLabel] = field(default_factory=dict)  # labels, by line
    # For each column of pictures, each row's path, bytes or PIL image, or a blank.
    pictures: Mapping[str, Sequence[object]] = field(default_factory=dict)
    marked: Sequence[int] = ()  # the lines that an earlier export marked for review
    file: ReadFile | None = None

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
        # A label that someone typed stays in its cell until its dispute is settled.
        disputed = results.index[results["review"]].intersection(list(self.given))
        labels = self._label_cells(values["label"])
        labels = {line: labels[line] for line in labels.keys() - set(disputed)}
        kept_marks = self._kept_marks(results)
        values["review"] |= dict.fromkeys(kept_marks, True)
        values["predicted"] = dict.fromkeys(self.lines)
        for line in results.index[results["labelled_by"] == "model"]:
            values["confidence"][line] = round(values["confidence"][line], 4)
            values["predicted"][line] = labels.get(line)
        added = zip(
            added_names(self.sheet, self.column), AddedNames._fields, strict=True
        )
        changes = {self.column: labels} | {name: values[key] for name, key in added}
        data, n_guarded = render(self.sheet, changes, suffix)

        summary = results.attrs["summary"]
        n_more = results.attrs.get("n_more_audit")
        if n_more:
            summary += f" An audit of about {n_more:,} more rows may lower that."
        if kept_marks:
            summary += f" Another {len(kept_marks):,} keep their mark from the sheet."
        if self.file and self.file.has_changed:
            summary += (
                f" {self.file.path.name} has changed since it was read, and this "
                "result lacks those changes. Run the command again to take them up."
            )
        if n_guarded:
            summary += (
                f" An apostrophe now keeps {n_guarded:,} cell(s) from running as "
                "formulas; an .xlsx file needs none."
            )
        return data, summary

    def _kept_marks(self, results: pd.DataFrame) -> list[int]:
        """Return the marked lines that nobody has checked, but the model now passes.

        Otherwise the list of rows to check would change with each row that is done.
        """
        if self.learner.in_review_:
            return []
        passed = results.index[(results["labelled_by"] == "model") & ~results["review"]]
        return passed.intersection(self.marked).tolist()

    def _label_cells(self, labels: dict[int, object]) -> dict[int, object]:
        """Return the new value of each label cell that must change, by line."""
        before = self.sheet.table()[self.column].to_dict() if self.given else {}
        # A class that the sheet has as a number is written as that number.
        stored: dict[object, object] = {
            label: before[line]
            for line, label in self.given.items()
            if not isinstance(before[line], str | list)
        }
        cells: dict[int, object] = {}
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
    whole = Table.of(rows).unflattened()
    table = whole.cells
    names = [tidy(name) for name in table.columns]
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    column = "label"
    while column in names:
        column = f"new {column}"
    pictures = {
        names[whole.columns.index(name)]: whole.objects(name).tolist()
        for name in picture_columns(whole)
    }
    return SheetTask(
        learner,
        Sheet([[*names], *cells]),
        lines=range(1, len(table) + 1),
        numbers=range(len(table)),
        column=column,
        pictures=pictures,
    )
