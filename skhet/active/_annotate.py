"""Asking a person for labels, at the terminal or in a notebook."""

import difflib
import unicodedata
from collections import deque
from contextlib import suppress
from typing import Any
from uuid import uuid4

import numpy as np

from skhet.active._answers import as_class_type
from skhet.active._display import printable, quoted, row_text
from skhet.active._estimators import setting
from skhet.active._model import find_classes, typeable_classes
from skhet.active._rounds import answers_left, next_batch
from skhet.active._rows import Selection
from skhet.active._store import Event, class_events, new_events

_N_SUGGESTIONS = 5
_COMMANDS = "/skip, /undo, /add NAME, /classes or /quit"
_OPPOSITES = {"label": "unlabel", "skip": "unskip", "add_class": "remove_class"}


class Dialogue:
    """One call of `annotate`. An answer is recorded at once; a refit ends a round."""

    def __init__(self, learner: Any) -> None:
        self.learner, self.session = learner, learner._session
        self.queue: deque[int] = deque()
        self.done: list[Event] = []  # what /undo can take back
        self.batch = uuid4().hex
        self.unknown: str | None = None  # the last answer, if it named no class

    def run(self) -> None:
        self.session.sync(self.learner)
        what = "Type a class or its first letters"
        if self.session.store.has_tags:
            what = "Type tags or their first letters, with commas between, or /none"
        _say(f"{what}; or {_COMMANDS}.")
        with suppress(EOFError, KeyboardInterrupt):
            while self.queue or self._next_round():
                if self._needs_answer(self.queue[0]):
                    self._ask(self.queue[0])
                else:
                    self.queue.popleft()
        self.session.current_model(self.learner)
        _say(f"{len(self.session.store.status.answered)} answers so far.")

    def _next_round(self) -> bool:
        self.batch = uuid4().hex
        if (audit := self.session.store.open_audit).size:
            self.queue.extend(audit.tolist())
            return True
        self.queue.extend(next_batch(self.learner).tolist())
        if self.queue and self.learner.should_stop():
            print()
            _say("You could stop here: more labels are unlikely to pay.")
        return bool(self.queue)

    def _needs_answer(self, row: int) -> bool:
        """Another process may have answered the row, or spent the budget."""
        self.session.sync(self.learner)
        store = self.session.store
        in_pool = row in store.pool and answers_left(self.learner) > 0
        return in_pool or row in store.open_audit

    def _ask(self, row: int) -> None:
        store, self.unknown = self.session.store, None
        if row in store.status.audit:
            # A suggestion would sway the very answer that tests the model.
            progress = f"Audit {len(store.audit_answers) + 1}/{len(store.status.audit)}"
            suggestions = ""
        else:
            n_done = len(store.status.answered)
            progress = f"{n_done + 1}/{n_done + answers_left(self.learner)}"
            suggestions = self._suggestions(row)
        print(f"\n[{progress}] Row {row}\n{quoted(row_text(store.rows, row))}")
        if suggestions:
            _say(f"Likeliest: {suggestions}")
        while True:
            try:
                if self._obey(row, input("> ").strip()):
                    return
            except ValueError as error:
                _say(str(error))

    def _suggestions(self, row: int) -> str:
        """Use the model as it was when the round began."""
        model = self.session.model
        if not model.is_informed:
            return ""
        chances = model.probabilities(Selection(model.space.rows, np.array([row])))[0]
        best = np.argsort(-chances, kind="stable")[:_N_SUGGESTIONS]
        likely = [i for i in best if chances[i] >= 0.005]
        return ", ".join(f"{model.classes[i]} {chances[i]:.0%}" for i in likely)

    def _obey(self, row: int, text: str) -> bool:
        """Act on one line, and tell whether it settled the question."""
        known, _ = find_classes(self.learner, self.session.store)
        classes = typeable_classes(self.learner, known)
        names = list(map(str, classes.tolist()))
        has_tags = self.session.store.has_tags
        if not text or (has_tags and not text.replace(",", "").strip()):
            raise ValueError(f"Type an answer, or {_COMMANDS}.")
        if text in names or not text.startswith("/"):
            parts = text.split(",") if has_tags and text not in names else [text]
            # Without `classes`, a name may be new. Typed twice, it is no slip.
            takes_new = setting(self.learner, "classes") is None
            may_add = takes_new and (text == self.unknown or not names)
            self.unknown = text
            labels = [
                match_class(part.strip(), classes, may_add=may_add, takes_new=takes_new)
                for part in parts
                if part.strip()
            ]
            return self._label(row, set(labels) if has_tags else labels[0])
        command, _, argument = text[1:].partition(" ")
        commands = ["skip", "undo", "add", "classes", "quit", *["none"] * has_tags]
        match [name for name in commands if name.startswith(command.casefold())]:
            case ["skip"]:
                return self._record(new_events("skip", [row]))
            case ["undo"]:
                return self._undo()
            case ["none"]:
                return self._label(row, set())
            case ["add"]:
                self._add_class(argument.strip(), len(known))
            case ["classes"]:
                _say(", ".join(names) or "There is no class yet.")
            case ["quit"]:
                raise EOFError
            case _:
                raise ValueError(f"The commands are {_COMMANDS}.")
        return False

    def _label(self, row: int, label: Any) -> bool:
        events = self.session.read(self.learner, np.array([row]), [label])
        if not events:
            raise ValueError(f"{label!r} means 'no label'. Type a class, or /skip.")
        shown = sorted(label) if isinstance(label, set) else [label]
        self._record(events)
        _say(f"Recorded: {', '.join(map(str, shown)) or 'no tag'}")
        return True

    def _record(self, events: list[Event]) -> bool:
        self.done += events
        self.session.record(self.learner, events, self.batch)
        return True

    def _add_class(self, name: str, n_classes: int) -> None:
        if not name:
            raise ValueError("Write the name after it, as in /add refund.")
        if len(self.learner.add_class(name).classes_) == n_classes:
            raise ValueError(f"{name!r} is a class already.")
        self.done += class_events("add_class", self.session.store.added_classes[-1:])
        _say(f"Added {name}. Now answer for this row.")

    def _undo(self) -> bool:
        if not self.done:
            raise ValueError("There is nothing to undo here. Use unlabel or unskip.")
        last, self.batch = self.done.pop(), uuid4().hex
        label = last.label if last.position is None else None
        undo = Event(_OPPOSITES[last.action], last.position, label, uuid4().hex, 0)
        self.session.record(self.learner, [undo])
        if last.position is not None:
            self.queue.appendleft(last.position)
        return True


def match_class(
    text: str, classes: np.ndarray, *, may_add: bool, takes_new: bool
) -> Any:
    """Return the class that `text` spells: exactly, in any case, or by a prefix."""
    known, typed = classes.tolist(), as_class_type(text, classes)
    if typed in known:
        return known[known.index(typed)]
    names = {_folded(str(label)): label for label in known}
    found = [label for label in known if _folded(str(label)) == _folded(text)]
    # The first digit of a number does not stand for it.
    if not found and classes.dtype.kind not in "iuf":
        found = [c for c in known if _folded(str(c)).startswith(_folded(text))]
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{text!r} could be {', '.join(map(str, found))}. Which one?")
    if may_add:
        return typed
    close = [c for name, c in names.items() if _folded(text) in name][:_N_SUGGESTIONS]
    close = close or [names[n] for n in difflib.get_close_matches(_folded(text), names)]
    hint = f" Did you mean {' or '.join(map(str, close))}?" if close else ""
    cure = "type it again" if takes_new else f"type /add {text}"
    raise ValueError(f"{text!r} is no class.{hint} To make it one, {cure}.")


def _folded(name: str) -> str:
    spaced = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    return " ".join(spaced.split())


def _say(line: str) -> None:
    print(printable(line), flush=True)
