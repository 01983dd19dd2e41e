"""The log: the rows, their first labels, the events since, and what these add up to."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from skhet.active._identity import RowIndex
from skhet.active._rows import Selection

# Positions to labels. A row's tags are one label: a sorted tuple.
Labels = dict[int, Any]
# The owner of the seeds, and of the answers in files that have no annotators.
NOBODY = ""


class Event(NamedTuple):
    """One step, for one row or class. `batch` and `step` identify it.

    `action` is label, unlabel, replace_seed, skip, unskip, audit, add_class,
    describe_class or remove_class. An audit's `label` is how many rows were held, and
    a description's the class and its text. `annotator` took the step, and `owner` is
    whose answer or skip it concerns.
    """

    action: str
    position: int | None
    label: Any = None
    batch: str = ""
    step: int = 0
    annotator: str | None = None
    owner: str = NOBODY


class Seeds(NamedTuple):
    """The labels that were given to `fit`."""

    labels: Labels
    classes: tuple[Any, ...] = ()  # known even without a label
    multilabel: bool = False  # the first answer can say so too
    guesses: Mapping[str, np.ndarray] = {}  # the weak labels, by guesser


class LabelLog:
    """Events are only appended, each at a cost that does not grow with their number.

    Attributes
    ----------
    answers, skips : dict
        For each row, its owners, and where in `events` their standing step is.
    training, audit_answers : dict
        Each row's label: the commonest of its answers, or else its seed.
    training_counts, audit_counts : Counter
        The number of rows of each class or tag in those two.
    disputed : dict
        For each row whose answers differ, the commonest ones, earliest first.
    agreement : dict
        For the same rows, the share of their answers that the commonest has.
    strays : dict
        The answers that `accepted`, if it is not None, lacks. They do not count.
    audit : dict
        For each row drawn, how many rows were held then.
    answered : dict
        Its keys are the rows of `training` that are no seeds, in order.
    added_classes : dict
        True for a class that was added, and False for one that was removed.
    version : int
        It rises with every change that a model should learn of.
    """

    def __init__(
        self,
        index: RowIndex,
        seeds: Seeds,
        events: Iterable[Event] = (),
        accepted: frozenset[Any] | None = None,
    ) -> None:
        self.index, self.seeds, self.accepted = index, seeds, accepted
        self.events: list[Event] = []
        self.answers: dict[int, dict[str, int]] = {}
        self.skips: dict[int, dict[str, int]] = {}
        self.standing_seeds, self.training = dict(seeds.labels), dict(seeds.labels)
        self.replaced_seeds: Labels = {}
        self.audit: dict[int, int] = {}
        self.audit_answers: Labels = {}
        self.disputed: dict[int, list[Any]] = {}
        self.agreement: dict[int, float] = {}
        self.strays: Labels = {}
        self.answered: dict[int, None] = {}
        self.added_classes: dict[Any, bool] = {}
        self.descriptions: dict[Any, str] = {}
        self.history: list[tuple[str, list[tuple[int, Any, bool, int]]]] = []
        self.training_counts = Counter(all_members(seeds.labels.values()))
        self.audit_counts: Counter[Any] = Counter()
        self.n_tagged = sum(isinstance(y, tuple) for y in seeds.labels.values())
        self.version = 0
        self.extend(list(events))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def rows(self) -> Any:
        return self.index.rows

    @property
    def has_tags(self) -> bool:
        return self.seeds.multilabel or self.n_tagged > 0

    @property
    def labelled(self) -> Selection:
        """The rows to train on."""
        return Selection(self.rows, np.sort(as_positions(self.training)))

    @property
    def taken(self) -> np.ndarray:
        """The rows that are labelled, skipped or in the audit."""
        return as_positions([*self.training, *self.audit, *self.skips])

    @property
    def pool(self) -> np.ndarray:
        """The rows on offer: all but the empty, the taken and their copies."""
        return np.flatnonzero(self.index.unlike(self.index.keys[self.taken]))

    @property
    def open_audit(self) -> np.ndarray:
        """The rows of the audit that wait for an answer, without their copies."""
        drawn, keys = as_positions(self.audit), self.index.keys
        settled = keys[as_positions([*self.audit_answers, *self.skips])]
        return self.index.distinct(drawn[~np.isin(keys[drawn], settled)])

    def count(self, label: Any) -> int:
        """Return the number of rows with this class or tag, the audit's included."""
        return self.training_counts[label] + self.audit_counts[label]

    def with_copies(self, labels: Labels) -> Labels:
        """Return the labels, also for copies that have content and only one label."""
        keys = self.index.keys
        by_key = {keys[row]: label for row, label in labels.items()}
        mixed = {keys[row] for row, y in labels.items() if y != by_key[keys[row]]}
        is_copy = np.isin(keys, list(by_key.keys() - mixed)) & ~self.index.is_empty
        rows = np.flatnonzero(is_copy).tolist()
        return {row: by_key[keys[row]] for row in rows} | labels

    def snapshot(self) -> "LabelLog":
        """Return a copy of the present labels, which later events leave as it is."""
        log = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict):
                setattr(log, name, value.copy())
        return log

    def replayed(self, events: list[Event], accepted: Any) -> "LabelLog":
        """Return the log of other events, whose version is new only if it differs."""
        log = LabelLog(self.index, self.seeds, events, accepted)
        learnt = ("training", "disputed", "added_classes", "descriptions")
        differs = any(getattr(log, name) != getattr(self, name) for name in learnt)
        log.version = self.version + 1 if differs else self.version
        return log

    def extend(self, events: list[Event]) -> None:
        """Append events."""
        for event in events:
            if event.action == "replace_seed" and event.position is not None:
                self.replaced_seeds[event.position] = event.label
        # If `fit` was given a label for a row that the journal had answered, the label
        # was exported from that answer. It must not return when the answer is undone.
        for row in relabelled_rows(events):
            if row in self.standing_seeds and row not in self.replaced_seeds:
                del self.standing_seeds[row]
                self._refresh(row)
        for event in events:
            self.events.append(event)
            if event.position is None:
                self._apply_to_class(event)
            else:
                self._apply_to_row(event, event.position)

    def _apply_to_class(self, event: Event) -> None:
        if event.action == "describe_class":
            self.descriptions[event.label[0]] = event.label[1]
        else:
            self.added_classes[event.label] = event.action == "add_class"
        if event.action == "remove_class":
            self.descriptions.pop(event.label, None)
        for row in list(self.strays):
            self._refresh(row)
        self.version += 1

    def _apply_to_row(self, event: Event, row: int) -> None:
        has_label = row in self.training or row in self.audit_answers
        number = len(self.events) - 1
        if event.action == "audit" and not has_label:
            self.audit[row] = event.label
        elif event.action == "skip" and not has_label:
            self.skips.setdefault(row, {})[event.owner] = number
        elif event.action == "unskip":
            _discard(self.skips, row, event.owner)
        elif event.action == "unlabel":
            _discard(self.answers, row, event.owner)
            if event.owner == NOBODY:
                self.standing_seeds.pop(row, None)
            self._refresh(row)
        elif event.action == "label":
            self.answers.setdefault(row, {})[event.owner] = number
            self.skips.pop(row, None)
            self._refresh(row)
            if row not in self.audit and row not in self.strays:
                if not self.history or self.history[-1][0] != event.batch:
                    self.history.append((event.batch, []))
                entry = row, event.label, has_label, len(self.training)
                self.history[-1][1].append(entry)

    def _refresh(self, row: int) -> None:
        """Derive a row's label from its answers."""
        self.strays.pop(row, None)
        self.disputed.pop(row, None)
        self.agreement.pop(row, None)
        votes: Counter[Any] = Counter()
        for number in sorted(self.answers.get(row, {}).values()):
            label = self.events[number].label
            if all(map(self._accepts, members(label))):
                votes[label] += 1
            else:
                self.strays[row] = label
        commonest = [label for label, n in votes.items() if n == max(votes.values())]
        if len(votes) > 1:
            self.disputed[row] = commonest
            self.agreement[row] = max(votes.values()) / votes.total()
        if row not in self.answers and row in self.standing_seeds:
            commonest = [self.standing_seeds[row]]

        self._set_label(row, commonest[0] if commonest else None)

    def _set_label(self, row: int, new: Any) -> None:
        """Replace a row's label, or remove it for None, and keep the counts in step."""
        is_audited = row in self.audit
        labels = self.audit_answers if is_audited else self.training
        counts = self.audit_counts if is_audited else self.training_counts
        if (old := labels.get(row)) is not None:
            counts.subtract(members(old))
            self.n_tagged -= int(isinstance(old, tuple))
        if new is None:
            labels.pop(row, None)
            self.answered.pop(row, None)
        else:
            labels[row] = new
            counts.update(members(new))
            self.n_tagged += int(isinstance(new, tuple))
            if old is None and not is_audited:
                self.answered[row] = None
        if not is_audited:
            self.version += 1

    def _accepts(self, label: Any) -> bool:
        if self.accepted is None:
            return True
        return label in self.accepted or self.added_classes.get(label, False)


def present(counts: Counter[Any]) -> list[Any]:
    """Return the classes or tags that at least one row has."""
    return [label for label, n_rows in counts.items() if n_rows > 0]


def _discard(steps: dict[int, dict[str, int]], row: int, owner: str) -> None:
    steps.get(row, {}).pop(owner, None)
    if not steps.get(row):
        steps.pop(row, None)


def new_batch() -> str:
    """Return a name for events that are recorded together."""
    return uuid4().hex


def relabelled_rows(events: Iterable[Event]) -> set[int]:
    """Return the rows whose label these events set or take back."""
    changes = (event for event in events if event.action in ("label", "unlabel"))
    return {event.position for event in changes if event.position is not None}


def members(label: Any) -> tuple[Any, ...]:
    """Return a row's tags, or its one label."""
    return label if isinstance(label, tuple) else (label,)


def all_members(labels: Iterable[Any]) -> list[Any]:
    """Return the `members` of all the labels."""
    return [member for label in labels for member in members(label)]


def as_positions(rows: Iterable[Any]) -> np.ndarray:
    """Return any collection of positions as an array."""
    return np.fromiter(rows, dtype=int)


def label_array(labels: Iterable[Any]) -> np.ndarray:
    """Return labels as a typed array, and tags as an object array of lists."""
    labels = list(labels)
    if labels and isinstance(labels[0], tuple):
        return np.fromiter(map(list, labels), dtype=object, count=len(labels))
    return np.array(labels)


def in_row_order(labels: Labels) -> np.ndarray:
    """Return the `label_array` of the labelled rows, by position."""
    return label_array(labels[row] for row in sorted(labels))


def indicators(labels: Iterable[Any], classes: Any) -> np.ndarray:
    """Return labels or tags as a matrix of 0 and 1, with a column for each class."""
    names = np.asarray(classes).tolist()
    owned = (y if isinstance(y, list | tuple) else [y] for y in labels)
    rows = [[name in own for name in names] for own in map(set, owned)]
    return np.array(rows, dtype=int).reshape(len(rows), len(names))


def as_target(labels: Labels, classes: np.ndarray, has_tags: bool) -> np.ndarray:
    """Return the labelled rows' `y` as scikit-learn takes it, by position."""
    y = in_row_order(labels)
    return indicators(y, classes) if has_tags else y


def aligned(labels: Labels, n_rows: int, missing_label: Any = None) -> np.ndarray:
    """Return one entry for each row; numeric if the labels and the mark both are."""
    values, dtype = label_array(labels.values()), np.dtype(object)
    if isinstance(missing_label, Real) and values.dtype.kind in "iuf":
        dtype = np.result_type(values if values.size else int, np.array(missing_label))
    result = np.full(n_rows, missing_label, dtype=dtype)
    result[as_positions(labels)] = values
    return result
