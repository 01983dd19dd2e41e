"""The label log: the rows, their seed labels, the events, and the present state."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skhet.active._identity import RowIndex
from skhet.active._types import HeldRows, RowLabel, RowLabels
from skhet.target._family import ONE_CLASS, TAGS, Family

# The owner of the seeds, and of any answer that is recorded without one.
NOBODY = ""


class Event(NamedTuple):
    """One step. `batch` and `step` identify it.

    ================  ========  ===================================================
    action            position  label
    ================  ========  ===================================================
    label             a row     the answer
    replace_seed      a row     the seed that an answer replaces
    unlabel, settle,  a row
    skip, unskip,
    show, audit,
    release
    add_class,                  the class
    remove_class
    describe_class              the class and its text
    merge_class                 the class and its heir
    hold                        how many rows are held
    follow                      pairs of keys: a leader and its follower; see `_audit`
    frame                       how many rows are held, and the rows drawn from
    review                      the promised accuracy, the rows, and their verdicts
    end_review
    absent                      (it stands for an event whose row is not held)
    undo                        the turn that is taken back
    ================  ========  ===================================================

    `annotator` took the step, and `owner` is whose answer or skip it concerns. The
    events of one `turn` are undone together, by their `actor`.
    """

    action: str
    position: int | None
    label: RowLabel = None
    batch: str = ""
    step: int = 0
    annotator: str | None = None
    owner: str = NOBODY
    turn: str = ""
    actor: str = NOBODY


# The label of these events is a listing: (one value, the positions of some rows, and
# either a value for each of those rows or an empty tuple).
LISTING_ACTIONS = ("frame", "review")


class Turn(NamedTuple):
    """The events of one call, and those that would take them back."""

    actor: str
    batch: str
    events: list[Event]
    inverse: list[Event]


class Review(NamedTuple):
    """The model's labels as they were when the review began."""

    accuracy: float | None
    labels: RowLabels
    confidence: np.ndarray  # NaN for a row that came later
    is_doubtful: np.ndarray  # also of the audit's rows, had they had no answer

    @classmethod
    def of(cls, event: Event, n_rows: int) -> "Review":
        accuracy, positions, verdicts = event.label
        confidence = np.full(n_rows, np.nan)
        is_doubtful = np.zeros(n_rows, dtype=bool)
        labels = {}
        for row, (label, chance, doubt) in zip(positions, verdicts, strict=True):
            labels[row] = label
            confidence[row] = chance
            is_doubtful[row] = doubt
        return cls(accuracy, labels, confidence, is_doubtful)

    @property
    def doubtful_rows(self) -> np.ndarray:
        """The positions of the doubtful rows, the least sure first."""
        rows = np.flatnonzero(self.is_doubtful)
        return rows[np.argsort(self.confidence[rows], kind="stable")]


class Seeds(NamedTuple):
    """The labels that were given to `fit`."""

    labels: RowLabels
    classes: tuple[RowLabel, ...] = ()  # known even without a label
    multilabel: bool = False  # the first answer can say so too
    guesses: Mapping[str, np.ndarray] = {}  # the weak labels, by guesser
    # Rows of another job, which only train: they are never offered or reported.
    borrowed: range = range(0)


class LabelLog:
    """Events are only appended, each at a cost that does not grow with their number.

    Answers outside `accepted`, unless that is None, are `strays`, and do not count.
    """

    def __init__(
        self,
        index: RowIndex,
        seeds: Seeds,
        events: Sequence[Event] = (),
        accepted: frozenset[RowLabel] | None = None,
    ) -> None:
        self.index = index
        self.seeds = seeds
        self.accepted = accepted
        self.events: list[Event] = []
        self.version = 0  # it rises with every change that a model should learn of
        # For each row, its owners, and where in `events` their standing step is.
        self.answers: dict[int, dict[str, int]] = {}
        self.skips: dict[int, dict[str, int]] = {}
        self.standing_seeds = dict(seeds.labels)
        self.replaced_seeds: RowLabels = {}
        self.strays: RowLabels = {}
        self.disputed: dict[int, Counter[RowLabel]] = {}  # the votes, where they differ
        # Each row's label: the commonest of its answers, or else its seed.
        self.training = dict(seeds.labels)
        self.audit_answers: RowLabels = {}
        # The rows drawn, and whether each is released, so that its answer will train.
        self.audit: dict[int, bool] = {}
        self.frames: tuple[np.ndarray, ...] = ()  # the rows that audits were drawn from
        self.shown: dict[int, None] = {}  # the rows that were seen with suggestions
        self.followers: dict[str, tuple[tuple[int, int], ...]] = {}  # by owner
        self.review: Review | None = None
        self.settled: dict[int, None] = {}  # the rows whose last answer settled them
        self.sizes: tuple[int, ...] = ()  # how many rows were held, as that changed
        self.turns: dict[str, Turn] = {}  # those that can still be undone
        # The rows of `training` that the budget counts: no seed, and no released row.
        self.answered: dict[int, None] = {}
        # The number of rows of each class or tag, and of rows that have tags.
        self.training_counts = Counter(all_members(seeds.labels.values()))
        self.audit_counts: Counter[RowLabel] = Counter()
        self.n_tagged = sum(isinstance(y, tuple) for y in seeds.labels.values())
        self.added_classes: dict[RowLabel, bool] = {}  # False for one that was removed
        self.descriptions: dict[RowLabel, str] = {}
        self.heirs: dict[RowLabel, RowLabel] = {}  # of the classes that were merged
        # Each answer, whether it was a correction, and the size of `training` after it.
        self.history: list[tuple[Event, bool, int]] = []
        self.extend(events)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def rows(self) -> HeldRows:
        return self.index.rows

    @property
    def family(self) -> Family:
        """TAGS if `fit` or any answer gave tags, and else ONE_CLASS."""
        if self.seeds.multilabel or self.n_tagged > 0:
            return TAGS
        return ONE_CLASS

    @property
    def has_tags(self) -> bool:
        return not self.family.is_exclusive

    @property
    def is_own(self) -> np.ndarray:
        """The mask of the rows that are not borrowed."""
        is_own = np.ones(len(self), dtype=bool)
        is_own[self.seeds.borrowed] = False
        return is_own

    @property
    def taken(self) -> np.ndarray:
        """The rows that are labelled, skipped or in the audit."""
        return as_positions([*self.training, *self.audit, *self.skips])

    @property
    def pool(self) -> np.ndarray:
        """The rows on offer: all but the empty, the taken and their copies."""
        own = np.flatnonzero(self.is_own)
        return self.index.without(own, self.index.keys[self.taken])

    @property
    def open_audit(self) -> np.ndarray:
        """The rows of the audit that wait for an answer, without their copies."""
        drawn = as_positions(self.audit)
        keys = self.index.keys
        settled = keys[as_positions([*self.audit_answers, *self.skips])]
        return self.index.distinct(drawn[~np.isin(keys[drawn], settled)])

    @property
    def open_review(self) -> np.ndarray:
        """The rows of the review that wait for an answer, the least sure first."""
        if self.review is None:
            return as_positions([])
        closed = as_positions([*self.training, *self.audit_answers, *self.skips])
        waiting = self.index.without(self.review.doubtful_rows, self.index.keys[closed])
        return self.index.distinct(waiting)

    @property
    def open_checks(self) -> np.ndarray:
        """The rows to ask for before any query: the audit's, or else the review's."""
        open_audit = self.open_audit
        return open_audit if open_audit.size else self.open_review

    def present_class(self, label: RowLabel) -> RowLabel:
        """Return what a class is called after all renaming and merging."""
        while label in self.heirs:
            label = self.heirs[label]
        return label

    def present_label(self, label: RowLabel) -> RowLabel:
        """Return a row's label or tags under the classes' present names."""
        if isinstance(label, tuple):
            return tuple(sorted(set(map(self.present_class, label))))
        return self.present_class(label)

    @property
    def ties(self) -> dict[int, list[RowLabel]]:
        """The training rows that have several commonest answers, and those answers."""
        commonest = {
            row: [label for label, n in votes.items() if n == max(votes.values())]
            for row, votes in self.disputed.items()
            if row in self.training
        }
        return {row: labels for row, labels in commonest.items() if len(labels) > 1}

    def count(self, label: RowLabel) -> int:
        """Return the number of rows with this class or tag, the audit's included."""
        return self.training_counts[label] + self.audit_counts[label]

    def snapshot(self) -> "LabelLog":
        """Return a copy of the present labels, which later events leave as it is."""
        log = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict):
                setattr(log, name, value.copy())
        return log

    def replayed(
        self, events: list[Event], accepted: frozenset[RowLabel] | None
    ) -> "LabelLog":
        """Return the log of other events, whose version is new only if it differs."""
        log = LabelLog(self.index, self.seeds, events, accepted)
        learnt = ("training", "ties", "added_classes", "descriptions")
        differs = any(getattr(log, name) != getattr(self, name) for name in learnt)
        log.version = self.version + 1 if differs else self.version
        return log

    def extend(self, events: Sequence[Event]) -> None:
        """Append events."""
        for event in events:
            if event.action == "replace_seed" and event.position is not None:
                self.replaced_seeds[event.position] = event.label
        # If `fit` was given a label for a row that the journal had answered, the label
        # was exported from that answer. It must not return when the answer is undone.
        for row in relabelled_rows(events):
            if row in self.standing_seeds and row not in self.replaced_seeds:
                del self.standing_seeds[row]
                self._count_votes(row)
        for event in events:
            if event.turn:
                new = Turn(event.actor, event.batch, [], [])
                turn = self.turns.setdefault(event.turn, new)
                turn.events.append(event)
                turn.inverse.extend(self._inverse(event))
            self.events.append(event)
            if event.position is not None:
                self._apply_to_row(event, event.position)
            elif event.action.endswith("_class"):
                self._apply_to_class(event)
            else:
                self._apply_to_job(event)

    def _inverse(self, event: Event) -> list[Event]:
        """Return the events that would take back one that is about to be applied."""
        row = event.position
        if event.action == "add_class":
            return [event._replace(action="remove_class")]
        if event.action == "remove_class":
            text = self.descriptions.get(event.label)
            added = event._replace(action="add_class")
            if not text:
                return [added]
            description = (event.label, text)
            return [event._replace(action="describe_class", label=description), added]
        if row is None:
            return [event] if event.action == "absent" else []
        skips = [self.events[number] for number in self.skips.get(row, {}).values()]
        own_skips = [skip for skip in skips if skip.owner == event.owner]
        if event.action == "skip":
            return [] if own_skips else [event._replace(action="unskip")]
        if event.action == "unskip":
            return own_skips
        if event.action not in ("label", "unlabel"):
            return []
        earlier = event._replace(action="unlabel", label=None)
        if event.owner in self.answers.get(row, {}):
            earlier = self.events[self.answers[row][event.owner]]
        elif event.owner == NOBODY and row in self.standing_seeds:
            earlier = Event("label", row, self.standing_seeds[row])
        return [*skips, earlier]

    def _apply_to_job(self, event: Event) -> None:
        if event.action == "frame":
            self.frames += (as_positions(event.label[1]),)
        elif event.action == "follow":
            self.followers[event.owner] = event.label
        elif event.action == "hold":
            self.sizes += (event.label,)
        elif event.action == "review" and self.review is None:
            self.review = Review.of(event, len(self))
        elif event.action == "end_review":
            self.review = None
        elif event.action == "undo":
            self.turns.pop(event.label, None)

    def _apply_to_class(self, event: Event) -> None:
        if event.action == "describe_class":
            self.descriptions[event.label[0]] = event.label[1]
        elif event.action == "merge_class":
            self.heirs.pop(event.label[1], None)
            self.heirs[event.label[0]] = event.label[1]
        elif event.action == "add_class":
            self.added_classes[event.label] = True
            if self.heirs.pop(event.label, None) is not None:
                self._recount_seeds(event.label)
        else:
            self.added_classes[event.label] = False
            self.descriptions.pop(event.label, None)
            if self.count(event.label):
                self._move_late_answers(event.label)
        for row in list(self.strays):
            self._count_votes(row)
        self.version += 1

    def _move_late_answers(self, removed: RowLabel) -> None:
        """Give the heir those answers whose rows were not held at the merge."""
        if removed not in self.heirs:
            return
        self._recount_seeds(removed)
        for row, owners in self.answers.items():
            for number in owners.values():
                old = self.events[number]
                if removed in members(old.label):
                    new = self.present_label(old.label)
                    self.events[number] = old._replace(label=new)
                    self._count_votes(row)

    def _recount_seeds(self, label: RowLabel) -> None:
        """Give the seeds of a class its present name."""
        for row, seed in self.standing_seeds.items():
            if label in members(seed):
                self._count_votes(row)

    def answer_of(self, row: int | None, owner: str) -> RowLabel:
        """Return an owner's standing answer for a row, or None."""
        number = None if row is None else self.answers.get(row, {}).get(owner)
        return None if number is None else self.events[number].label

    def _apply_to_row(self, event: Event, row: int) -> None:
        has_label = row in self.training or row in self.audit_answers
        number = len(self.events) - 1
        if event.action == "audit" and not has_label:
            self.audit[row] = False
        elif event.action == "release" and row in self.audit:
            self._release(row)
        elif event.action == "show":
            self.shown[row] = None
        elif event.action == "settle":
            self.settled[row] = None
        elif event.action == "skip" and not has_label:
            self.skips.setdefault(row, {})[event.owner] = number
        elif event.action == "unskip":
            _discard(self.skips, row, event.owner)
        elif event.action == "unlabel":
            _discard(self.answers, row, event.owner)
            if event.owner == NOBODY:
                self.standing_seeds.pop(row, None)
            self.settled.pop(row, None)
            self._count_votes(row)
        elif event.action == "label":
            self.answers.setdefault(row, {})[event.owner] = number
            self.skips.pop(row, None)
            self.settled.pop(row, None)
            self._count_votes(row)
            if self.audit.get(row):
                self._release(row)
            elif row in self.audit:
                self._drop_exported_copies(row, event.label)
            elif row not in self.strays:
                self.history.append((event, has_label, len(self.training)))

    def _drop_exported_copies(self, row: int, answer: RowLabel) -> None:
        """Keep an audit's answer from training through the seeds of its copies."""
        for other in self.index.copies(row, among=as_positions(self.standing_seeds)):
            if self.standing_seeds[other] == answer:
                del self.standing_seeds[other]
                self._count_votes(other)

    def _release(self, row: int) -> None:
        """Move a row from the audit to the training labels, once it has an answer."""
        label = self.audit_answers.get(row)
        if label is None:
            self.audit[row] = True
            return
        self._set_label(row, None)
        for copy_of_row in self.index.copies(row, among=as_positions(self.audit)):
            if copy_of_row not in self.audit_answers:
                del self.audit[copy_of_row]
        self._set_label(row, label)
        # Nobody was asked anew, so the budget does not count it.
        del self.answered[row]

    def _count_votes(self, row: int) -> None:
        """Give a row its commonest answer, the earliest in a tie, or else its seed."""
        self.strays.pop(row, None)
        self.disputed.pop(row, None)
        votes: Counter[RowLabel] = Counter()
        for number in sorted(self.answers.get(row, {}).values()):
            label = self.events[number].label
            if self.accepted is None or all(
                c in self.accepted or self.added_classes.get(c) for c in members(label)
            ):
                votes[label] += 1
            else:
                self.strays[row] = label
        if len(votes) > 1:
            self.disputed[row] = votes
        seed = None if row in self.answers else self.standing_seeds.get(row)
        commonest = max(votes, key=votes.__getitem__, default=self.present_label(seed))
        self._set_label(row, commonest)

    def _set_label(self, row: int, new: RowLabel) -> None:
        """Replace a row's label, or remove it for None, and keep the counts in step."""
        is_audited = row in self.audit
        labels = self.audit_answers if is_audited else self.training
        counts = self.audit_counts if is_audited else self.training_counts
        old = labels.get(row)
        if old is not None:
            counts.subtract(members(old))
        self.n_tagged += isinstance(new, tuple) - isinstance(old, tuple)
        if new is None:
            labels.pop(row, None)
            self.answered.pop(row, None)
        else:
            labels[row] = new
            counts.update(members(new))
            if old is None and not is_audited:
                self.answered[row] = None
        if not is_audited:
            self.version += 1


def _discard(steps: dict[int, dict[str, int]], row: int, owner: str) -> None:
    """Remove an owner's step for a row, and the row's entry if that was its last."""
    steps.get(row, {}).pop(owner, None)
    if not steps.get(row):
        steps.pop(row, None)


def relabelled_rows(events: Iterable[Event]) -> list[int]:
    """Return the rows whose label these events set or take back."""
    rows = (event.position for event in events if event.action in ("label", "unlabel"))
    return [row for row in dict.fromkeys(rows) if row is not None]


def members(label: RowLabel) -> tuple[RowLabel, ...]:
    """Return a row's tags, or its one label."""
    return label if isinstance(label, tuple) else (label,)


def all_members(labels: Iterable[RowLabel]) -> list[RowLabel]:
    """Return the `members` of all the labels."""
    return [member for label in labels for member in members(label)]


def as_positions(rows: Iterable[Any]) -> np.ndarray:
    """Return any collection of positions as an array."""
    return np.fromiter(rows, dtype=int)


def in_row_order(labels: RowLabels) -> list[RowLabel]:
    """Return the labels, sorted by their rows."""
    return [labels[row] for row in sorted(labels)]


def label_array(labels: Iterable[RowLabel]) -> np.ndarray:
    """Return labels as a typed array, and tags as an object array of lists."""
    labels = list(labels)
    if labels and isinstance(labels[0], tuple):
        return np.fromiter(map(list, labels), dtype=object, count=len(labels))
    return np.array(labels)


def indicators(
    labels: Iterable[RowLabel], classes: Sequence[RowLabel] | np.ndarray
) -> np.ndarray:
    """Return labels or tags as a matrix of 0 and 1, with a column for each class."""
    return TAGS.labels_as_y(list(labels), np.asarray(classes))


def as_target(labels: RowLabels, classes: np.ndarray, family: Family) -> np.ndarray:
    """Return the labelled rows' `y` as scikit-learn takes it, by position."""
    return family.labels_as_y(in_row_order(labels), classes)


def aligned(
    labels: RowLabels, n_rows: int, missing_label: RowLabel = None
) -> np.ndarray:
    """Return one entry for each row; numeric if the labels and the mark both are."""
    values = label_array(labels.values())
    dtype = np.dtype(object)
    if isinstance(missing_label, Real) and values.dtype.kind in "iuf":
        dtype = np.result_type(values if values.size else int, np.array(missing_label))
    result = np.full(n_rows, missing_label, dtype=dtype)
    result[as_positions(labels)] = values
    return result
