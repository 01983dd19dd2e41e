"""What a model is to learn: the classes that the log and the parameters add up to."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skhet.active._estimators import is_frozen, setting
from skhet.active._log import LabelLog, Labels, all_members, present
from skhet.data._labels import read_classes, read_targets
from skhet.data._tags import read_tags


class Task(NamedTuple):
    """The classes and, after `with_labels`, a copy of the labels.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    named : array-like or None
        The `classes` parameter for a HeteroEmbeddingClassifier.
    ties : mapping
        The rows whose commonest answers are several, and those answers.
    version : int or None
        The log's. None once rows have been added.
    """

    classes: np.ndarray
    named: Any
    has_tags: bool
    labels: Labels
    ties: Mapping[int, list[Any]] = {}
    descriptions: Mapping[Any, str] = {}
    has_answers: bool = False
    version: int | None = None
    guesses: Mapping[str, np.ndarray] = {}

    def with_labels(self, log: LabelLog) -> "Task":
        return self._replace(
            labels=dict(log.training),
            ties=_ties(log),
            descriptions=dict(log.descriptions),
            has_answers=bool(log.events),
            version=log.version,
            guesses=log.seeds.guesses,
        )

    def without(self, rows: Iterable[int]) -> "Task":
        """Return the task with the same classes, had these rows never been labelled."""
        hidden = set(rows)
        labels = {row: y for row, y in self.labels.items() if row not in hidden}
        return self._replace(labels=labels, named=self.classes, ties={})


def find_task(learner: Any, log: LabelLog, new: Iterable[Any] = ()) -> Task:
    """Return the classes, with the labels `new`. The time is O(classes).

    Labels outside the learner's own `classes` are refused, unless that is None.
    """
    named, changes, new = setting(learner, "classes"), log.added_classes, list(new)
    added = [label for label, is_added in changes.items() if is_added]
    if named is not None and changes:
        read_classes(named)
        named = [c for c in dict.fromkeys([*named, *added]) if changes.get(c, True)]
        named = named or None
    known = [c for c in (*log.seeds.classes, *added) if changes.get(c, True)]
    trained, audited = present(log.training_counts), present(log.audit_counts)
    tied = [label for labels in _ties(log).values() for label in labels]
    trained += all_members(tied + new)
    if log.has_tags or any(isinstance(label, tuple) for label in new):
        if 0 < log.n_tagged < len(log.training) + len(log.audit_answers):
            raise ValueError(
                "Some rows have lists of tags, and others one label. Give each task a "
                "journal of its own."
            )
        read_classes([*known, *trained, *audited])
        tags = np.array(list(dict.fromkeys(known + sorted(trained))))
        if named is not None:
            tags = read_tags([{*known, *trained, *audited}], named)[1]
        return Task(tags, tags.tolist(), True, {})
    if is_frozen(learner.estimator):
        known += learner.estimator.classes_.tolist()
    if audited:
        # Validate the audit's labels, but do not let them add a class to the model.
        _classes_of(known + trained + audited, named)
    classes = _classes_of(known + trained, named)
    # With `classes`, the classifier takes the labels as they are spelt here.
    return Task(classes, classes if named is None else named, False, {})


def _classes_of(labels: list[Any], named: Any) -> np.ndarray:
    distinct = list(dict.fromkeys(labels))
    if named is None:
        return read_classes(distinct) if distinct else np.empty(0)
    if not distinct:
        return read_classes(named)
    return read_targets(distinct, len(distinct), classes=named).classes


def _ties(log: LabelLog) -> dict[int, list[Any]]:
    return {
        row: labels
        for row, labels in log.disputed.items()
        if len(labels) > 1 and row in log.training
    }


def typeable_classes(learner: Any, classes: np.ndarray) -> np.ndarray:
    """Return what a typed answer may spell: `pos_label` too, before any row has it."""
    wanted, known = learner.pos_label, classes.tolist()
    if wanted is None or wanted in known or setting(learner, "classes") is not None:
        return classes
    is_alike = not known or isinstance(wanted, str) == isinstance(known[0], str)
    return np.array([*known, wanted]) if is_alike else classes
