"""Reading what people give (positions, labels, tags), and the classes that result."""

import copy
from collections.abc import Iterable, Set
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from skhet._exceptions import warn
from skhet.active._estimators import (
    PoolFeatures,
    check_new_classes,
    check_readable,
    classifier_of,
    draw_seed,
    ignored_columns,
    is_frozen,
    setting,
)
from skhet.active._identity import RowIndex
from skhet.active._log import LabelLog, Labels, Seeds, all_members
from skhet.active._rows import has_columns, hold_rows
from skhet.data._guesses import check_guesses
from skhet.data._labels import (
    COLLECTIONS,
    as_label_array,
    read_classes,
    read_labels,
    read_row_labels,
    read_targets,
)
from skhet.data._rows import count_rows, take_rows
from skhet.data._spelling import respell
from skhet.data._tags import is_tags, read_tags
from skhet.embedding._label_space import read_weak_labels


def find_classes(learner: Any, log: LabelLog, new: Iterable[Any] = ()) -> np.ndarray:
    """Return the classes of the log and the labels `new`, in O(classes) time.

    Labels outside the learner's own `classes` are refused, unless that is None.
    """
    named, changes, new = listed_classes(learner, log), log.added_classes, list(new)
    known = [c for c in (*log.seeds.classes, *changes) if changes.get(c, True)]
    tied = [label for labels in log.ties.values() for label in labels]
    # The unary plus drops the classes that no row has any more.
    trained = [*+log.training_counts, *all_members(tied + new)]
    audited = list(+log.audit_counts)
    if log.has_tags or any(isinstance(label, tuple) for label in new):
        if 0 < log.n_tagged < len(log.training) + len(log.audit_answers):
            raise ValueError(
                "Some rows have lists of tags, and others one label. Give each task a "
                "journal of its own."
            )
        read_classes([*known, *trained, *audited])  # refuses mixed types
        if named is None:
            return np.array(list(dict.fromkeys(known + sorted(trained))))
        return read_tags([{*known, *trained, *audited}], named)[1]
    if is_frozen(learner.estimator):
        known += learner.estimator.classes_.tolist()
    if audited:
        # Validate the audit's labels, but do not let them add a class to the model.
        _classes_of(known + trained + audited, named)
    return _classes_of(known + trained, named)


def _classes_of(labels: list[Any], named: Any) -> np.ndarray:
    distinct = list(dict.fromkeys(labels))
    if named is None:
        return read_classes(distinct) if distinct else np.empty(0)
    if not distinct:
        return read_classes(named)
    return read_targets(distinct, len(distinct), classes=named).classes


def listed_classes(learner: Any, log: LabelLog) -> Any:
    """Return the `classes` parameter, as `add_class` and `remove_class` left it."""
    named, changes = setting(learner, "classes"), log.added_classes
    if named is None or not changes:
        return named
    read_classes(named)  # refuses a parameter that is no list of labels
    return [
        c for c in dict.fromkeys([*named, *changes]) if changes.get(c, True)
    ] or None


def typeable_classes(learner: Any, classes: np.ndarray) -> np.ndarray:
    """Return what a typed answer may spell: `pos_label` too, before any row has it."""
    wanted, known = learner.pos_label, classes.tolist()
    if wanted is None or wanted in known or setting(learner, "classes") is not None:
        return classes
    is_alike = not known or isinstance(wanted, str) == isinstance(known[0], str)
    return np.array([*known, wanted]) if is_alike else classes


def read_positions(indices: Any, n_rows: int, name: str = "indices") -> list[int]:
    """Return `indices`, or a single index, as positions below `n_rows`."""
    positions = np.atleast_1d(indices)
    if positions.ndim > 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must be a list of integer positions; got {positions.dtype} values "
            f"of shape {positions.shape}. For a mask, pass np.flatnonzero(mask)."
        )
    if (outside := positions[(positions < 0) | (positions >= n_rows)]).size:
        raise ValueError(
            f"{name} must be positions from 0 to {n_rows - 1}, not the labels of a "
            f"DataFrame's index; got {outside[:10].tolist()}."
        )
    return positions.tolist()


def read_fit_input(
    learner: Any, X: Any, y: Any, weak_labels: Any
) -> tuple[PoolFeatures, LabelLog]:
    """Return the features and the first log of the learner's own copy of the rows."""
    estimator, rows = classifier_of(learner), hold_rows(X)
    if not (isinstance(rows, np.memmap) and rows.mode == "r"):
        rows = rows.copy() if hasattr(rows, "copy") else copy.copy(rows)
    check_readable(estimator, rows)
    seeds = read_seeds(learner, rows, y)
    space = PoolFeatures(estimator, rows, draw_seed(learner))
    if weak_labels is not None:
        seeds = _with_guesses(learner, space, seeds, y, weak_labels)
    return space, LabelLog(RowIndex(rows, ignored_columns(learner, rows)), seeds)


def hidden(learner: Any, log: LabelLog) -> LabelLog:
    """Return the log that a simulation starts from, with the classes but no label."""
    if not log.seeds.labels:
        raise ValueError(
            "A simulation requires y to be passed, but the target y is None or has no "
            "label. Pass the labels to reveal, or set simulate=False."
        )
    classes = tuple(find_classes(learner, log).tolist())
    return LabelLog(log.index, log.seeds._replace(labels={}, classes=classes))


def read_seeds(learner: Any, rows: Any, y: Any) -> Seeds:
    """Return the labels that `fit` is given."""
    if (n_rows := count_rows(rows)) == 0:
        raise ValueError("X has no rows, and at least one is required.")
    classes, multilabel = setting(learner, "classes"), setting(learner, "multilabel")
    labels: list[Any]
    if y is None and multilabel is True:
        labels, given, seeds = [], np.zeros(n_rows), Seeds({}, multilabel=True)
    elif y is not None and is_tags(y, multilabel):
        labels, given, columns = _read_tag_sets(learner, y, classes)
        check_consistent_length(np.empty(n_rows), given)
        seeds = Seeds({}, columns, multilabel=True)
    else:
        known = () if classes is None else read_classes(classes)
        mark, is_closed = setting(learner, "missing_label"), classes is not None
        array, given = read_row_labels(y, n_rows, mark, known, is_closed=is_closed)
        labels, seeds = array.tolist(), Seeds({})
    # A frozen classifier predicts before any answer tells whether there are tags.
    frozen = learner.estimator
    if is_frozen(frozen) and frozen.predict(take_rows(rows, np.arange(1))).ndim == 2:
        # Forests and k-NN list the classes 0 and 1 for each tag.
        tags = frozen.classes_
        tags = range(len(tags)) if isinstance(tags, list) else tags.tolist()
        seeds = Seeds({}, tuple(tags), multilabel=True)
    seeds.labels.update(zip(np.flatnonzero(given).tolist(), labels, strict=True))
    return seeds


def _with_guesses(
    learner: Any, space: PoolFeatures, seeds: Seeds, y: Any, weak_labels: Any
) -> Seeds:
    """Return the seeds with the guesses, and with any classes that only they name."""
    if not space.feeds_embedding:
        raise TypeError(
            "weak_labels need a HeteroEmbeddingClassifier as the learner's estimator, "
            "alone or after steps that use no label."
        )
    classes, mark = setting(learner, "classes"), setting(learner, "missing_label")
    reader = copy.copy(space.rest).set_params(classes=classes, missing_label=mark)
    guesses, settled = read_weak_labels(reader, y, count_rows(space.rows), weak_labels)
    added = tuple(dict.fromkeys([*seeds.classes, *settled.get("classes", [])]))
    names = [*added, *all_members(seeds.labels.values())]
    if classes is not None:
        # If `y` holds codes for named classes, so may the guesses. They become names.
        codes = [] if seeds.multilabel else _classes_of(names, classes).tolist()
        names = read_classes(classes).tolist()
        name_of = dict(zip(codes, names, strict=False))
        guesses = {
            guesser: np.fromiter((name_of.get(cell, cell) for cell in cells), object)
            for guesser, cells in guesses.items()
        }
    check_guesses(guesses, names, mark)
    has_tags = seeds.multilabel or "multilabel" in settled
    return Seeds(seeds.labels, added, has_tags, guesses)


def read_answers(
    learner: Any, log: LabelLog, positions: Any, y: Any
) -> tuple[Labels, tuple[Any, ...]]:
    """Return the answers that are not blank, and any new columns of a matrix of tags.

    If one is invalid, it raises. Texts are read as the classes that they spell.
    """
    positions, classes = np.asarray(positions, int), find_classes(learner, log)
    y, columns = as_batch(y, len(positions), log.has_tags), ()
    has_labels = bool(log.training or log.audit_answers)
    may_be_tags = not has_labels and setting(learner, "multilabel") is not False
    if log.has_tags or (may_be_tags and (is_tags(y) or _are_lists_of_words(y))):
        # A matrix has the columns of `predict`, and lists may bring new tags.
        is_open = setting(learner, "classes") is None
        extend = is_open and (not classes.size or _are_lists_of_words(y))
        known = classes if classes.size else None
        labels, given, columns = _read_tag_sets(learner, y, known, extend)
    elif is_tags(y):
        raise ValueError(
            "These answers are tags, but this learner takes one label a row, as its "
            'first label was a single one; label(0, ["a"]) counts as that. For tags, '
            'unlabel the rows so far and answer as in label([0], [["a"]]), or start '
            "with fit(X, np.full((len(X), len(classes)), np.nan))."
        )
    else:
        labels, given = _read_single_labels(learner, y, classes)
    if len(given) != len(positions):
        raise ValueError(
            f"Got {len(given)} labels for {len(positions)} rows. Give one for each "
            "row, with None where there is no answer."
        )
    pairs = list(zip(positions[given].tolist(), labels, strict=True))
    found = dict(pairs)
    if clashes := sorted({row for row, label in pairs if found[row] != label}):
        raise ValueError(
            f"Rows {clashes} are listed twice, with different labels. Give each row "
            "one label."
        )
    after, before = find_classes(learner, log, labels).tolist(), set(classes.tolist())
    check_new_classes(learner.estimator, [c for c in after if c not in before])
    return found, () if classes.size else columns


def as_batch(y: Any, n_rows: int, has_tags: bool) -> Any:
    """Wrap the bare label of a single row, or its bare tags, in a list."""
    if y is None or np.isscalar(y) or isinstance(y, Set):
        return [y]
    are_tags = (np.isscalar(c) and not pd.isna(c) and c not in ("", -1) for c in y)
    return [y] if n_rows == 1 and has_tags and _is_flat(y) and all(are_tags) else y


def _is_flat(y: Any) -> bool:
    return isinstance(y, list | tuple) or getattr(y, "ndim", None) == 1


def _are_lists_of_words(y: Any) -> bool:
    """In a batch of answers, ``[["a"], ["b"]]`` are tags rather than a column."""
    lists = [cell for cell in y if isinstance(cell, COLLECTIONS)] if _is_flat(y) else []
    return bool(lists) and all(isinstance(tag, str) for row in lists for tag in row)


def _read_tag_sets(
    learner: Any, y: Any, classes: Any, extend: bool = False
) -> tuple[list[Any], np.ndarray, Any]:
    """Return the labels, the mask of their rows, and a matrix's columns, if any."""
    mark, multilabel = setting(learner, "missing_label"), setting(learner, "multilabel")
    has, tags, given = read_tags(y, classes, mark, extend=extend, multilabel=multilabel)
    labels = tags_of(has[given], tags)
    is_matrix = has_columns(y) or set(tags.tolist()) != set().union(*labels)
    return labels, given, tuple(tags.tolist()) if is_matrix else ()


def tags_of(indicators: np.ndarray, tags: np.ndarray) -> list[tuple[Any, ...]]:
    """Return rows of boolean indicators as the log holds tags."""
    return [tuple(sorted(tags[row].tolist())) for row in indicators]


def _read_single_labels(
    learner: Any, y: Any, classes: np.ndarray
) -> tuple[list[Any], np.ndarray]:
    answers = as_label_array(y).tolist()
    if any(isinstance(answer, str) and answer.strip() for answer in answers):
        classes = typeable_classes(learner, classes)
    answers = [as_class_type(answer, classes) for answer in answers]
    # A known class goes first, so that even a blank batch is read with the right type.
    known, mark = classes[:1].tolist(), setting(learner, "missing_label")
    labels, given = read_labels(
        np.array([*known, *answers], dtype=object),
        # With a mark set, a number such as 99 is a class however common it is here.
        np.nan if mark is None else mark,
        classes,
        is_closed=setting(learner, "classes") is not None,
    )
    labels, given = labels[given[: len(known)].sum() :], given[len(known) :]
    if mark not in (-1, "-1") and "-1" in np.array(answers, dtype=object)[~given]:
        warn(
            'The answer "-1" was not recorded: among strings, it means "no label". If '
            "it is a class, name the classes as numbers, as in classes=[-1, 1]."
        )
    return labels.tolist(), given


def as_class_type(answer: Any, classes: np.ndarray) -> Any:
    """Read a typed answer as the number, truth value or known class that it spells."""
    if not isinstance(answer, str):
        return answer
    text, known = answer.strip(), classes.tolist()
    if not known or classes.dtype.kind not in "biuf":
        return text if answer not in known and text in [*known, "-1"] else answer
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"": None, "true": True, "false": False}.get(text.casefold(), answer)


def read_class(learner: Any, log: LabelLog, label: Any) -> Any:
    """Return a known or a new class, in the type of the others."""
    classes = find_classes(learner, log)
    known = typeable_classes(learner, classes) if isinstance(label, str) else classes
    label = as_class_type(label, known)
    if label in (None, setting(learner, "missing_label")):
        raise ValueError(f"{label!r} means 'no label', so it cannot be a class.")
    label = respell([label], known.tolist())[0]
    label = label.strip() if isinstance(label, str) and label not in known else label
    label = read_classes([*classes[:1].tolist(), label], sort=False).tolist()[-1]
    if label not in classes.tolist():
        check_new_classes(learner.estimator, [label])
    return label
