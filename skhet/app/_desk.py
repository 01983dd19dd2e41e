"""What people do on the page. The learner keeps all state of the job."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import NamedTuple

from sklearn.exceptions import NotFittedError

import skhet.app._screens as screens
from skhet.app._background import Background
from skhet.app._checks import Checks
from skhet.app._labels import split_tags
from skhet.app._messages import without_python
from skhet.app._protocol import ServedLearner
from skhet.app._screens import Json, own_answer, read_entries
from skhet.app._sheet import folded, tidy
from skhet.app._task import SheetTask

_N_PLANNED = 30


class Notice(NamedTuple):
    """A line at the foot of the page, about work that goes on behind it."""

    text: str = ""
    is_busy: bool = False
    share: float | None = None  # of the work that is done, if that is known


class Visitor(NamedTuple):
    """Who sends a request, and from which tab of their browser."""

    name: str
    tab: str


class Outcome(NamedTuple):
    """What a step has recorded, in words, and what to show after it."""

    status: str
    row: int | None = None  # in place of the person's next
    ticked: list[str] | None = None  # tags to tick: new ones, or an undone answer's


class Desk:
    """The page's requests. `steps` change the job, and `views` only show it.

    The learner ranks the rows in the background, and deals them out itself.
    """

    def __init__(self, task: SheetTask) -> None:
        self.task = task
        self.notice = Notice()
        self.warnings: tuple[str, ...] = ()
        self.views: dict[str, Callable[..., Json]] = {
            "row": self._show_row,
            "answers": self._show_answers,
            "progress": self._show_progress,
        }
        self.steps: dict[str, Callable[..., Outcome]] = {
            "label": self._label,
            "skip": self._skip,
            "undo": self._undo,
            "add_classes": self._add_classes,
            "rename_class": self._rename_class,
            "remove_class": self._remove_class,
            "audit": self._audit,
            "review": self._review,
            "resume_labelling": self._resume_labelling,
        }
        self._warnings_lock = threading.Lock()  # a step may warn under `_lock`
        self._lock = threading.Lock()
        self._version = 0  # counts the changes
        self._outcomes: dict[str, Future[Outcome]] = {}  # by the step's id
        self._shown_chances: dict[int, list[tuple[str, float]]] = {}  # by row
        kinds = self.learner.column_kinds_
        self._text_columns = {str(name) for name in kinds if kinds[name] == "text"}
        self._checks = Checks(task)
        self._plan = Background(lambda: self.learner.rank(_N_PLANNED))
        self.learner.rank(_N_PLANNED)

    @property
    def learner(self) -> ServedLearner:
        return self.task.learner

    def warn(self, text: str) -> None:
        """Show a warning on everyone's page, once. Any thread may call it."""
        if self._checks.is_calling():
            return  # the page says these itself, for as long as they hold
        with self._warnings_lock:
            if text not in self.warnings:
                self.warnings += (text,)

    def take_up(self, learner: ServedLearner) -> None:
        """Go on with another learner, which has the same rows and the same journal."""
        with self._lock:
            learner.answers()  # it reads what was recorded since its fit
            self.task.learner = learner
            self._note_change()

    def act(
        self,
        action: str,
        name: str,
        tab: str = "",
        step_id: str | None = None,
        **arguments: object,
    ) -> Json:
        """Answer a request. A step that is sent again with its id is taken once."""
        who = Visitor(tidy(name), str(tab))
        if not who.name:
            raise ValueError("Give your name first.")
        if action in self.views:
            with self._lock:
                return self.views[action](who, **arguments)
        outcome = self._once(step_id, lambda: self._take(action, who, arguments))
        try:
            with self._lock:
                state = self._show_row(who, outcome.row)
        except (ValueError, TypeError) as error:
            # The page would take these for a refusal of the step.
            raise RuntimeError(without_python(error)) from error
        return state | {"status": outcome.status, "ticked": outcome.ticked}

    def _once(self, step_id: str | None, take: Callable[[], Outcome]) -> Outcome:
        """Take a step, or wait for the outcome of the request that first had its id."""
        if step_id is None:
            return take()
        own: Future[Outcome] = Future()
        first = self._outcomes.setdefault(str(step_id), own)
        if first is own:
            try:
                own.set_result(take())
            except Exception as error:
                own.set_exception(error)
        return first.result()

    def _take(self, action: str, who: Visitor, arguments: Json) -> Outcome:
        step = self.steps[action]
        if action == "review":
            outcome = step(who, **arguments)  # others need not wait for its fit
        else:
            with self._lock:
                outcome = step(who, **arguments)
        with self._lock:
            self._note_change()
        return outcome

    def _note_change(self) -> None:
        self._version += 1
        self._plan.update(self._version)

    def _show_row(self, who: Visitor, row: int | None = None) -> Json:
        """Return this row or the person's next, with all that is shown around it."""
        # Read before the row, so that an answer given in between counts as unseen.
        revision = self.learner.revision_
        is_dealt = row is None
        if row is None:
            row = self.learner.next_row(annotator=who.name, seat=who.tab)
        return self._counts() | {
            "title": self.task.name,
            "tags": bool(self.learner.multilabel_),
            "classes": screens.class_menu(self.task),
            "revision": revision,
            "row": None if row is None else self._describe(who, row, is_dealt),
            "error": self._plan.error,
        }

    def _describe(self, who: Visitor, row: int, is_dealt: bool) -> Json:
        """Only a row that `is_dealt`, and not one from a list, gets new suggestions."""
        self._check_row(row)
        entries = read_entries(self.task, [row])
        mine = own_answer(entries, who.name)
        # A suggestion would bias the audit, and a model repeats a label that it learnt.
        is_blind = bool(entries) or row in self.learner.audit_indices_
        if is_dealt and not is_blind:
            chances = self.learner.suggestions([row]).iloc[0]
            self._shown_chances[row] = [(str(c), float(p)) for c, p in chances.items()]
        return screens.row_content(self.task, row, self._text_columns) | {
            "is_dealt": is_dealt,
            "mine": None if mine is None else mine.labels,
            "said": [entry._asdict() for entry in entries],
            "is_audited": bool(row in self.learner.open_audit_indices_),
            "chances": [] if is_blind else self._shown_chances.get(row, []),
        }

    def _show_answers(
        self,
        who: Visitor,
        query: str = "",
        label: str | None = None,
        person: str | None = None,
        only_skips: bool = False,
        start: int = 0,
    ) -> Json:
        return screens.entry_list(self.task, query, label, person, only_skips, start)

    def _show_progress(self, who: Visitor) -> Json:
        disputed = self.learner.disagreements()["row"].tolist()
        return {
            **self._counts(),
            **screens.tallies(self.task, disputed),
            "accuracy": self._checks.accuracy(self._version),
            "suspects": self._checks.suspects(self._version, set(disputed)),
        }

    def _counts(self) -> Json:
        counts = screens.job_counts(self.task)
        return {
            **counts._asdict(),
            "may_stop": self._checks.may_stop(counts.n_labelled),
        }

    def _label(
        self, who: Visitor, row: int, labels: list[str], seen: int | None = None
    ) -> Outcome:
        """With `seen`, the answer settles the row as it was at that revision."""
        self._check_row(row)
        chosen = [self._class(label) for label in labels]
        answer: Hashable | set[Hashable]
        if self.learner.multilabel_:
            answer = set(chosen)
        elif len(chosen) == 1:
            answer = chosen[0]
        else:
            raise ValueError("Choose one class.")
        earlier = own_answer(read_entries(self.task, [row]), who.name)
        self.learner.label(
            [row],
            [answer],
            annotator=who.name,
            settle=seen is not None,
            seen=seen,
            refit=False,
        )
        names = screens.shown_names(answer)
        status = f"Saved row {self.task.numbers[row]}: {_spelt(names)}"
        if earlier is not None and earlier.labels != names:
            status += f", in place of {_spelt(earlier.labels)}"
        return Outcome(status)

    def _skip(self, who: Visitor, row: int) -> Outcome:
        self._check_row(row)
        number = self.task.numbers[row]
        for entry in read_entries(self.task, [row]):
            if entry.kind != "skip":
                label = _spelt(entry.labels)
                return Outcome(f"Row {number} was not skipped, as it is now {label}")
        self.learner.skip([row], annotator=who.name)
        return Outcome(f"Skipped row {number}")

    def _undo(self, who: Visitor) -> Outcome:
        before = read_entries(self.task)
        classes = set(self.learner.classes_.tolist())
        rows = self.learner.undo(annotator=who.name).tolist()
        if classes != set(self.learner.classes_.tolist()) and len(rows) != 1:
            return Outcome("Took back your last change to the classes")
        if len(rows) != 1:
            return Outcome("Took back your last step")
        [row] = rows
        status = f"Took back your last step, in row {self.task.numbers[row]}"
        undone = own_answer([entry for entry in before if entry.row == row], who.name)
        if undone is None:
            return Outcome(status, row)
        return Outcome(status, row, undone.labels)

    def _add_classes(
        self, who: Visitor, classes: list[dict[str, str]], row: int | None = None
    ) -> Outcome:
        descriptions = {
            self._class_called(each["name"]): tidy(each["description"])
            for each in classes
        }
        if not descriptions:
            raise ValueError("Give the class a name.")
        for label, description in descriptions.items():
            self.learner.add_class(
                label, description=description or None, annotator=who.name, refit=False
            )
        names = list(map(str, descriptions))
        return Outcome(f"Added {_spelt(names)}", row, names)

    def _rename_class(self, who: Visitor, label: str, new: str) -> Outcome:
        old = self._class(label)
        heir = self._class_called(new)
        if heir == old:
            raise ValueError("Give a name that differs in more than case or spacing.")
        is_merged = heir in self.learner.classes_.tolist()
        self.learner.rename_class(old, heir, annotator=who.name, refit=False)
        if is_merged:
            return Outcome(f"Merged {old} into {heir}")
        return Outcome(f"Renamed {old} to {heir}")

    def _remove_class(self, who: Visitor, label: str) -> Outcome:
        if any(label in entry.labels for entry in read_entries(self.task)):
            raise ValueError(
                f"Some rows are labelled {label}. Correct them first, or merge the "
                "class into another."
            )
        self.learner.remove_class(self._class(label), annotator=who.name, refit=False)
        return Outcome(f"Removed {label}")

    def _audit(self, who: Visitor, n: int) -> Outcome:
        if not self.learner.audit(n)[0].size:
            raise ValueError("No unlabelled row is left to audit.")
        return Outcome("The audit has begun")

    def _review(self, who: Visitor, accuracy: float | None) -> Outcome:
        try:
            self.learner.review(accuracy, strict=True)
        except NotFittedError:
            raise ValueError("There is no model yet, so label some rows.") from None
        return Outcome("The review has begun")

    def _resume_labelling(self, who: Visitor) -> Outcome:
        self.learner.resume_labelling(annotator=who.name)
        return Outcome("The review has ended")

    def _check_row(self, row: object) -> None:
        if type(row) is not int or not 0 <= row < len(self.task.lines):
            raise ValueError(f"There is no row at position {row}.")

    def _class(self, name: str) -> Hashable:
        """Return the class that the page shows under this name."""
        for label in self.learner.classes_.tolist():
            if str(label) == name:
                return label
        raise ValueError(f"There is no class {name} any more. Choose another.")

    def _class_called(self, typed: str) -> Hashable:
        """Return the class that a person means, or else the name of a new one."""
        name = tidy(typed)
        if not name:
            raise ValueError("Give the class a name.")
        if self.learner.multilabel_ and split_tags(name) != [name]:
            raise ValueError("A tag's name cannot hold a comma or a semicolon.")
        known = {folded(label): label for label in self.learner.classes_.tolist()}
        return known.get(folded(name), name)


def _spelt(labels: list[str]) -> str:
    return ", ".join(labels) or "no tag"
