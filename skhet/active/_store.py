"""The label store: the rows, their first labels, and everything that happened since."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from skhet.active._frames import pack_rows, unpack_rows
from skhet.active._keys import RowIndex, copy_numbers, row_keys
from skhet.active._rows import Selection, append_rows

# Positions to labels. A row's tags are one label: a sorted tuple.
Labels = dict[int, Any]


class Event(NamedTuple):
    """One thing that happened to one row. `batch` and `step` identify it."""

    # label, unlabel, replace_seed, skip, unskip, audit, add_class or remove_class
    action: str
    position: int | None
    label: Any  # for an audit, how many rows were held when it was drawn
    batch: str
    step: int


def new_events(
    action: str, positions: Iterable[Any], labels: Labels | None = None
) -> list[Event]:
    """Return one batch of events."""
    batch, labels = uuid4().hex, labels or {}
    return [
        Event(action, int(position), labels.get(position), batch, step)
        for step, position in enumerate(positions)
    ]


def class_events(action: str, labels: Iterable[Any]) -> list[Event]:
    """Return one batch of events that concern classes, and no row."""
    batch = uuid4().hex
    return [Event(action, None, label, batch, i) for i, label in enumerate(labels)]


def relabelled_rows(events: Iterable[Event]) -> set[int]:
    """Return the rows whose label these events set or take back."""
    changes = (event for event in events if event.action in ("label", "unlabel"))
    return {event.position for event in changes if event.position is not None}


class Status(NamedTuple):
    """What the events add up to."""

    training: Labels  # the seeds, then the answers in the order of their arrival
    audit: Labels  # None until the answer comes
    skipped: set[int]
    answered: list[int]  # the rows of `training` that are no seeds
    history: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class LabelStore:
    """Every change returns a new store, so that a failed step changes nothing."""

    rows: Any
    index: RowIndex
    seeds: Labels
    events: tuple[Event, ...] = ()
    seed_classes: tuple[Any, ...] = ()  # known from the start, even without a label
    multilabel: bool = False  # known from the start; the first answer can say so too
    is_simulated: bool = False  # if so, its answers are nobody's

    @property
    def keys(self) -> np.ndarray:
        return self.index.keys

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def status(self) -> Status:
        status = Status(dict(self.seeds), {}, set(), [], [])
        for _, batch in groupby(self.events, key=lambda event: event.batch):
            _replay(list(batch), status)
        return status

    @property
    def training(self) -> Labels:
        return self.status.training

    @property
    def audit_answers(self) -> Labels:
        audit = self.status.audit
        return {row: label for row, label in audit.items() if label is not None}

    @property
    def open_audit(self) -> np.ndarray:
        """The rows of the audit that still wait for an answer."""
        settled = self.status.skipped.union(self.audit_answers)
        return as_positions(row for row in self.status.audit if row not in settled)

    @property
    def answers(self) -> Labels:
        """Every row's present label, whether it trains the model or tests it."""
        return self.training | self.audit_answers

    @cached_property
    def replaced_seeds(self) -> Labels:
        """The seeds that were corrected or taken back, as `fit` was given them."""
        marks = (event for event in self.events if event.action == "replace_seed")
        return {e.position: e.label for e in marks if e.position is not None}

    @property
    def labelled(self) -> Selection:
        """The rows to train on."""
        return Selection(self.rows, np.sort(as_positions(self.training)))

    @cached_property
    def taken_keys(self) -> np.ndarray:
        """The keys of the rows that are labelled, skipped or in the audit."""
        status = self.status
        return self.keys[
            as_positions([*status.training, *status.audit, *status.skipped])
        ]

    @cached_property
    def pool(self) -> np.ndarray:
        """The rows on offer: all but the empty, the taken and their copies."""
        return np.flatnonzero(self.index.unlike(self.taken_keys))

    @cached_property
    def added_classes(self) -> tuple[Any, ...]:
        added: dict[Any, bool] = {}
        for event in self.events:
            if event.position is None:
                added[event.label] = event.action == "add_class"
        return tuple(label for label, is_added in added.items() if is_added)

    @cached_property
    def has_tags(self) -> bool:
        labels = (*self.training.values(), *self.status.audit.values())
        return self.multilabel or any(isinstance(label, tuple) for label in labels)

    def with_events(self, events: Iterable[Event]) -> "LabelStore":
        return replace(self, events=(*self.events, *events))

    def with_rows(self, new: Any) -> "LabelStore":
        rows = append_rows(self.rows, new)
        keys = row_keys(Selection.all_of(rows)[len(self) :].take())
        index = RowIndex(rows, np.concatenate([self.keys, keys]))
        return replace(self, rows=rows, index=index)

    def copies_in_pool(self, wanted: np.ndarray) -> np.ndarray:
        """Return, for each of these keys, at most one row of the pool that has it."""
        equal = self.pool[np.isin(self.keys[self.pool], wanted)]
        keys, counts = np.unique(wanted, return_counts=True)
        n_wanted = counts[np.searchsorted(keys, self.keys[equal])]
        return equal[copy_numbers(self.keys[equal]) < n_wanted]

    def to_state(self) -> dict[str, Any]:
        return {
            "rows": pack_rows(self.rows),
            "seed_positions": as_positions(self.seeds),
            "seed_labels": list(self.seeds.values()),
            "events": [list(event) for event in self.events],
            "seed_classes": list(self.seed_classes),
            "multilabel": self.multilabel,
            "is_simulated": self.is_simulated,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "LabelStore":
        rows = unpack_rows(state["rows"])
        seeds = zip(state["seed_positions"].tolist(), state["seed_labels"], strict=True)
        return cls(
            rows,
            RowIndex(rows),
            dict(seeds),
            tuple(Event(*event) for event in state["events"]),
            tuple(state["seed_classes"]),
            state["multilabel"],
            state["is_simulated"],
        )


def _replay(batch: list[Event], status: Status) -> None:
    training, audit, skipped, answered, history = status
    answers = []
    for action, row, label, _, _ in batch:
        if row is None:
            continue
        has_label = row in training or audit.get(row) is not None
        if action == "skip" and not has_label:
            skipped.add(row)
        elif action in ("unskip", "label"):
            skipped.discard(row)
        elif action == "audit" and not has_label:
            audit[row] = None
        if action in ("label", "unlabel") and row in audit:
            audit[row] = label
        elif action == "label":
            answers.append((row, label, has_label))
            answered.extend([] if has_label else [row])
            training[row] = label
        elif action == "unlabel" and has_label:
            del training[row]
            answered[:] = [other for other in answered if other != row]
    if answers:
        rows, labels, corrected = zip(*answers, strict=True)
        history.append(
            {
                "indices": np.array(rows),
                "labels": label_array(labels),
                "corrected": np.array(corrected),
                "n_labels": len(training),
            }
        )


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


def indicators(tag_sets: Iterable[Any], tags: np.ndarray) -> np.ndarray:
    """Return rows of tags as a matrix of 0 and 1, with a column for each of `tags`."""
    names = tags.tolist()
    rows = [[name in own for name in names] for own in map(set, tag_sets)]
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
