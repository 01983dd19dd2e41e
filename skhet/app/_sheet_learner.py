"""The command's learner, which is kept in step with a sheet and with `--classes`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skhet import ProactiveLearner
from skhet.active._log import LabelLog
from skhet.active._types import RowLabel, RowLabels
from skhet.app._sheet import folded

# The annotator of a label in the sheet that the journal did not give.
THE_SHEET = "(the sheet)"


class SheetLearner(ProactiveLearner):
    """A learner whose `y` is a sheet's column, which people edit between two runs.

    Below the sheet's rows it may hold rows that are borrowed from `--source`. Its
    reports leave those out.
    """

    def keep_to_first(self, n_rows: int) -> None:
        """Declare that the rows after these are borrowed."""
        with self._store.synced() as log:
            log.seeds = log.seeds._replace(borrowed=range(n_rows, len(log)))

    def take_up_typed_labels(self) -> None:
        """Record the labels that were typed into rows which the journal has answered.

        Each becomes one more answer, so that a contradiction is a disagreement.
        """
        with self._store.synced() as log:
            typed = _typed_labels(log)
        if typed:
            self.label(
                list(typed), list(map(_as_answer, typed.values())), annotator=THE_SHEET
            )

    def follow_classes(self, names: Sequence[str]) -> None:
        """Add the classes that are newly listed, and remove unused ones that are not.

        What people did on the page stands. The command's own steps have no annotator.
        """
        with self._store.synced() as log:
            last_steps = {
                folded(event.label): event
                for event in log.events
                if event.action in ("add_class", "remove_class")
            }
        present = set(map(folded, self.classes_))
        for name in names:
            step = last_steps.pop(folded(name), None)
            was_removed = step and step.action == "remove_class" and step.annotator
            if not (folded(name) in present or was_removed):
                self.add_class(name, refit=False)
        for step in last_steps.values():
            was_listed = step.action == "add_class" and step.annotator is None
            if was_listed and not log.count(step.label) and not self.in_review_:
                self.remove_class(step.label)

    @property
    def labels_(self) -> np.ndarray:
        return super().labels_[self._store.log.is_own]

    @property
    def audit_labels_(self) -> np.ndarray:
        return super().audit_labels_[self._store.log.is_own]

    def answers(self) -> pd.DataFrame:
        # Renaming a class records an answer for each of its rows.
        answers = super().answers()
        is_own = self._store.log.is_own[answers["row"]]
        return answers[is_own].reset_index(drop=True)

    def undo(self, *, annotator: str | None = None) -> np.ndarray:
        rows = super().undo(annotator=annotator)
        return rows[self._store.log.is_own[rows]]


def _typed_labels(log: LabelLog) -> RowLabels:
    """Return the sheet's labels that the journal has never held for their rows.

    Only rows with an answer count. A label that the journal has held is no news: an
    export wrote it into the sheet, or an earlier run has recorded it.
    """
    held: dict[int, set[RowLabel]] = defaultdict(set)
    for event in log.events:
        if event.action in ("label", "replace_seed") and event.position is not None:
            held[event.position].add(log.present_label(event.label))
    labels = {
        row: log.present_label(log.seeds.labels[row])
        for row in held.keys() & log.seeds.labels.keys()
        if row not in log.seeds.borrowed
    }
    return {row: label for row, label in labels.items() if label not in held[row]}


def _as_answer(label: RowLabel) -> RowLabel:
    return list(label) if isinstance(label, tuple) else label
