"""Asking a person at the terminal for labels."""

import difflib
import sys
import textwrap
import unicodedata
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

import numpy as np

from skhet._exceptions import AmbiguousLabelError
from skhet.active._classes import as_class_type, find_classes, typeable_classes
from skhet.active._effort import Effort
from skhet.active._query import Strategy
from skhet.active._rounds import next_batch
from skhet.active._rows import row_text
from skhet.active._search import Search
from skhet.active._types import RowLabel

_N_SUGGESTIONS = 5
# The advice to stop is renewed when the labels have grown by this factor.
_STOP_GROWTH = 1.2
_COMMANDS = "/skip, /undo, /add NAME, /classes or /quit"
_WIDTH = 86
# Unicode direction controls, which could reverse the text printed after a row.
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


class Dialogue:
    """One call of `annotate`. An answer is recorded at once; a refit ends a round."""

    def __init__(
        self, effort: Effort, strategy: Strategy, annotator: str | None
    ) -> None:
        self.effort = effort
        self.strategy = strategy
        self.store = effort.store
        self.who = self.store.person(annotator)
        self.queue: deque[int] = deque()
        self.batch = ""
        self.unknown: str | None = None  # the last answer, if it named no class
        self.undone_row: int | None = None  # the row of the step that was last undone
        self.by_digit: dict[str, RowLabel] = {}  # the suggestions for the present row
        self.on_enter: list[RowLabel] = []
        self.advice = False  # of the last `should_stop`
        self.n_at_advice = 0

    def run(self) -> None:
        self.store.record([])
        what = "a class or a part of its name"
        if self.store.log.has_tags:
            what = "tags or parts of their names, with commas between, or /none"
        _say(f"Type {what}; or {_COMMANDS}.")
        with suppress(EOFError, KeyboardInterrupt):
            while self.queue or self._next_round():
                if self._needs_answer(self.queue[0]):
                    self._ask(self.queue[0])
                else:
                    self.queue.popleft()
        self.store.release(self.who)
        self.effort.current_model()
        _say(f"{len(self.store.log.answered)} answers so far.")

    def _next_round(self) -> bool:
        """Fill the queue with the next rows to ask for, and tell if there are any."""
        self.batch = uuid4().hex
        with self.store.synced() as log:
            n_rows = self.effort.settings.batch_size
            rows = self.store.deal(self.who, log.open_checks, n_rows)
            self.queue.extend(rows.tolist())
        if not self.queue and log.review is None:
            self.queue.extend(next_batch(self.effort, self.strategy, self.who).tolist())
            if self.queue and self._may_stop():
                print("\nYou could stop here: more labels are unlikely to pay.")
        return bool(self.queue)

    def _may_stop(self) -> bool:
        """Return the advice of `should_stop`, which may be some rounds old.

        Outside a search it costs a fit, so it is renewed only as the labels grow.
        """
        n_labels = len(self.store.log.training)
        is_due = n_labels >= _STOP_GROWTH * self.n_at_advice
        if is_due or isinstance(self.strategy, Search):
            self.advice = self.effort.should_stop(self.strategy)
            self.n_at_advice = n_labels
        return self.advice

    def _needs_answer(self, row: int) -> bool:
        """Tell whether a queued row is still wanted.

        Someone else may have answered it, or spent the budget.
        """
        is_allowed = self.effort.answers_left() > 0
        log = self.store.log
        is_open = (is_allowed and row in log.pool) or row in log.open_audit
        return is_open or row in log.open_review or row == self.undone_row

    def _ask(self, row: int) -> None:
        log = self.store.log
        self.unknown = None
        self.undone_row = None
        self.by_digit = {}
        self.on_enter = []
        n_done = len(log.answered)
        n_left = self.effort.answers_left()
        is_audited = row in log.audit
        if is_audited:
            n_done = len(log.audit_answers)
            n_left = len(log.open_audit)
        progress = f"{'Audit ' if is_audited else ''}{n_done + 1}/{n_done + n_left}"
        if log.review is not None and not is_audited:
            progress = f"Review: {len(log.open_review)} to go"
        print(f"\n[{progress}] Row {row}")
        for line in row_text(log.rows, row).splitlines():
            # The indent keeps a line of the row from passing for a prompt.
            wrapped = textwrap.fill(_printable(line.expandtabs()), _WIDTH)
            print(textwrap.indent(wrapped, "  "))
        if not is_audited:  # a suggestion would bias an answer that tests the model
            self._suggest(row)
        while True:
            try:
                if self._handle_line(row, input("> ").strip()):
                    return
            except AmbiguousLabelError as error:
                _say(f"{error.message} Type /add {error.value} first, or /skip.")
            except ValueError as error:
                _say(str(error))

    def _suggest(self, row: int) -> None:
        """Print the likeliest classes, by the model from the start of the round."""
        chances = self.effort.suggestions([row]).iloc[0]
        best = chances.sort_values(ascending=False, kind="stable")[:_N_SUGGESTIONS]
        best = best[best >= 0.005]
        if best.empty:
            return
        shown = [f"{label} {chance:.0%}" for label, chance in best.items()]
        # Where a class is itself a number, a digit must mean that class.
        if not any(str(label).lstrip("-")[:1].isdigit() for label in chances.index):
            self.by_digit = {str(i + 1): label for i, label in enumerate(best.index)}
            shown = [f"[{i + 1}] {text}" for i, text in enumerate(shown)]
        self.on_enter = best.index[:1].tolist()
        if self.store.log.has_tags:
            is_given = chances > self.effort.model.threshold
            self.on_enter = chances.index[is_given].tolist() or self.on_enter
        accepted = ", ".join(map(str, self.on_enter))
        _say(f"Likeliest: {', '.join(shown)}. Enter accepts {accepted}.")

    def _handle_line(self, row: int, text: str) -> bool:
        """Act on one line, and tell whether it settled the question."""
        settings = self.effort.settings
        known = find_classes(settings, self.store.log)
        classes = typeable_classes(settings, known)
        names = list(map(str, classes.tolist()))
        has_tags = self.store.log.has_tags
        if not text and self.on_enter:
            return self._label(row, self.on_enter)
        if not text or (has_tags and not text.replace(",", "").strip()):
            raise ValueError(f"Type an answer, or {_COMMANDS}.")
        if text in names or not text.startswith("/"):
            parts = text.split(",") if has_tags and text not in names else [text]
            # Without `classes`, an unknown name becomes a class if it is typed twice.
            takes_new = settings.classes is None
            may_add = takes_new and (text == self.unknown or not names)
            self.unknown = text
            labels = [
                self.by_digit[part]
                if part in self.by_digit and part not in names
                else _match_class(part, classes, may_add=may_add, takes_new=takes_new)
                for part in filter(None, map(str.strip, parts))
            ]
            return self._label(row, labels)
        command, _, argument = text[1:].partition(" ")
        commands = ["skip", "undo", "add", "classes", "quit"]
        if has_tags:
            commands.append("none")
        match [name for name in commands if name.startswith(command.casefold())]:
            case ["skip"]:
                self.store.skip([row], self.who)
                return True
            case ["undo"]:
                return self._undo()
            case ["none"]:
                return self._label(row, [])
            case ["add"]:
                self._add_class(argument.strip(), known.tolist())
            case ["classes"]:
                _say(", ".join(names) or "There is no class yet.")
            case ["quit"]:
                raise EOFError
            case _:
                raise ValueError(f"The commands are {_COMMANDS}.")
        return False

    def _label(self, row: int, labels: list[RowLabel]) -> bool:
        y = [set(labels)] if self.store.log.has_tags else labels
        if not self.store.answer([row], y, self.who, batch=self.batch):
            raise ValueError(f"{labels[0]!r} means 'no label'. Type a class, or /skip.")
        _say(f"Recorded: {', '.join(map(str, sorted(labels))) or 'no tag'}")
        return True

    def _add_class(self, name: str, known: list[RowLabel]) -> None:
        if not name:
            raise ValueError("Write the name after it, as in /add refund.")
        self.store.add_class(name, None, self.who.name)
        self.effort.current_model()
        if set(known).issuperset(self.effort.classes.tolist()):
            raise ValueError(f"{name!r} is a class already.")
        _say(f"Added {name}. Now answer for this row.")

    def _undo(self) -> bool:
        rows = self.store.undo(self.who).tolist()
        self.batch = uuid4().hex
        if len(rows) == 1:
            self.queue.appendleft(rows[0])
            self.undone_row = rows[0]
        elif rows:
            _say(f"Took back the last step, which changed {len(rows)} rows.")
        return True


def _match_class(
    text: str, classes: np.ndarray, *, may_add: bool, takes_new: bool
) -> RowLabel:
    """Return the class that `text` equals, else begins, else is part of, in any case.

    With `may_add`, a text that matches none is a new class. `takes_new` only chooses
    the cure that the error names.
    """
    known = classes.tolist()
    typed = as_class_type(text, classes)
    if typed in known:
        return known[known.index(typed)]
    part = _as_compared(text)
    names = [_as_compared(str(label)) for label in known]
    tests: list[Callable[[str, str], bool]] = [str.__eq__]
    if classes.dtype.kind not in "iuf":  # "1" must not match the class 12
        tests += [str.startswith, str.__contains__]
    for test in tests:
        found = [c for c, name in zip(known, names, strict=True) if test(name, part)]
        if len(found) == 1:
            return found[0]
        if found:
            shown = ", ".join(map(str, found))
            raise ValueError(f"{text!r} could be {shown}. Which one?")
    if may_add:
        return typed
    close = [known[names.index(n)] for n in difflib.get_close_matches(part, names)]
    hint = f" Did you mean {' or '.join(map(str, close))}?" if close else ""
    cure = "type it again" if takes_new else f"type /add {text}"
    raise ValueError(f"{text!r} is no class.{hint} To make it one, {cure}.")


def _as_compared(name: str) -> str:
    spaced = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    return " ".join(spaced.split())


def _say(line: str) -> None:
    print(_printable(line), flush=True)


def _printable(text: str) -> str:
    """Escape control characters, and those that the terminal cannot encode."""
    spelled = "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in ("Cc", "Cs")
        or unicodedata.bidirectional(character) in _DIRECTION_CONTROLS
        else character
        for character in text
    )
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return spelled.encode(encoding, "backslashreplace").decode(encoding)
