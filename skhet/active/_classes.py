"""The classes of a log, and the class that a person means by what they type."""

from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np

from skhet.active._estimators import check_new_classes, is_frozen
from skhet.active._log import LabelLog, all_members
from skhet.active._settings import LearnerSettings
from skhet.active._types import RowLabel
from skhet.data._spelling import respell
from skhet.target._classes import read_classes
from skhet.target._reading import read_target

_TYPED_WORDS = {"": None, "true": True, "false": False}


def find_classes(
    settings: LearnerSettings, log: LabelLog, new: Iterable[RowLabel] = ()
) -> np.ndarray:
    """Return the classes of the log and the labels `new`, in O(classes) time.

    Labels outside the learner's own `classes` are refused, unless that is None.
    """
    new = list(new)
    named = listed_classes(settings, log)
    changes = log.added_classes
    known = [c for c in (*log.seeds.classes, *changes) if changes.get(c, True)]
    tied = [label for labels in log.ties.values() for label in labels]
    # The unary plus drops the classes that no row has any more.
    trained = [*+log.training_counts, *all_members(tied + new)]
    audited = list(+log.audit_counts)
    if log.has_tags or any(isinstance(label, tuple) for label in new):
        _check_all_tagged(log)
        used = [*known, *trained, *audited]
        read_classes(used)  # refuses mixed types
        if named is None:
            return np.array(list(dict.fromkeys(known + sorted(trained))))
        return read_target([set(used)], classes=named, multilabel=True).classes
    if is_frozen(settings.classifier):
        known += settings.classifier.classes_.tolist()
    if audited:
        # Validate the audit's labels, but do not let them add a class to the model.
        _classes_of(known + trained + audited, named)
    return _classes_of(known + trained, named)


def _check_all_tagged(log: LabelLog) -> None:
    if 0 < log.n_tagged < len(log.training) + len(log.audit_answers):
        raise ValueError(
            "Some rows have lists of tags, and others one label. Give each task a "
            "journal of its own."
        )


def _classes_of(
    labels: list[RowLabel], named: Collection[RowLabel] | None
) -> np.ndarray:
    """Return the sorted labels, or else the `named` classes or their codes."""
    distinct = list(dict.fromkeys(labels))
    if named is None:
        return read_classes(distinct) if distinct else np.empty(0)
    if not distinct:
        return read_classes(named)
    return read_target(distinct, classes=named, multilabel=False).classes


def listed_classes(
    settings: LearnerSettings, log: LabelLog
) -> Collection[RowLabel] | None:
    """Return the `classes` parameter, as `add_class` and `remove_class` left it."""
    named = settings.classes
    changes = log.added_classes
    if named is None or not changes:
        return named
    read_classes(named)  # refuses a parameter that is no list of labels
    kept = [c for c in dict.fromkeys([*named, *changes]) if changes.get(c, True)]
    return kept or None


def class_places(settings: LearnerSettings, log: LabelLog) -> dict[RowLabel, int]:
    """Number every class, present or removed, in the order of its first appearance.

    The numbers never change, so a menu keeps its order. A renamed class keeps its
    number.
    """
    named = () if settings.classes is None else settings.classes
    first_steps = {
        event.label: event
        for event in reversed(log.events)
        if event.action in ("add_class", "remove_class")
    }
    # An export seeds the classes that were added, and they must keep their places.
    added = {c for c, e in first_steps.items() if e.action == "add_class" and e.turn}
    used = {*all_members(log.seeds.labels.values()), *first_steps}
    seeded = sorted(used, key=lambda label: (isinstance(label, str), label))
    present = find_classes(settings, log).tolist()
    known = dict.fromkeys([*named, *log.seeds.classes, *seeded, *present])
    first = (label for label in known if label not in added)
    places = {label: place for place, label in enumerate(first)}
    for event in log.events:
        if event.action == "merge_class" and event.label[0] in places:
            old, heir = event.label
            places.setdefault(heir, places[old])
        elif event.action == "add_class":
            places.setdefault(event.label, max(places.values(), default=-1) + 1)
    return places


def typeable_classes(settings: LearnerSettings, classes: np.ndarray) -> np.ndarray:
    """Return the classes that a typed answer may mean, with an unseen `pos_label`."""
    wanted = settings.pos_label
    known = classes.tolist()
    if wanted is None or wanted in known or settings.classes is not None:
        return classes
    is_alike = not known or isinstance(wanted, str) == isinstance(known[0], str)
    return np.array([*known, wanted]) if is_alike else classes


def as_class_type(answer: RowLabel, classes: np.ndarray) -> RowLabel:
    """Read a typed answer as the number, truth value or known class that it spells."""
    if not isinstance(answer, str):
        return answer
    text = answer.strip()
    known = classes.tolist()
    if not known or classes.dtype.kind not in "biuf":
        return text if answer not in known and text in [*known, "-1"] else answer
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _TYPED_WORDS.get(text.casefold(), answer)


def read_class(settings: LearnerSettings, log: LabelLog, label: RowLabel) -> RowLabel:
    """Return a known or a new class, in the type of the others."""
    classes = find_classes(settings, log)
    known = typeable_classes(settings, classes) if isinstance(label, str) else classes
    label = as_class_type(label, known)
    if label in (None, settings.missing_label):
        raise ValueError(f"{label!r} means 'no label', so it cannot be a class.")
    [label] = respell([label], known.tolist())
    if isinstance(label, str) and label not in known:
        label = label.strip()
    label = read_classes([*classes[:1].tolist(), label], sort=False).tolist()[-1]
    if label not in classes.tolist():
        check_new_classes(settings.classifier, [label])
    return label
