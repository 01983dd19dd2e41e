"""A classifier's weak labels: reading them beside `y`, and a row's own guesses."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logit

from skhet._exceptions import warn
from skhet.data._guesses import (
    Guesses,
    check_guesses,
    guess_codes,
    guessed_classes,
    holds_tags,
    read_guesses,
)
from skhet.data._labels import as_label_array, read_classes, read_labels
from skhet.data._tags import is_tags, read_tags
from skhet.data._teacher import as_sources
from skhet.embedding._label_space import read_label_space, source_keys
from skhet.evidence._gate import probabilities
from skhet.evidence._guesses import own_logits
from skhet.evidence._kinds import EVIDENCE_KINDS, uses_evidence
from skhet.evidence._task import LabelSpace

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier


def read_weak_labels(
    classifier: "HeteroEmbeddingClassifier", y: Any, n_rows: int, weak_labels: Any
) -> tuple[Guesses, dict[str, Any]]:
    """Return the guesses, and the parameters that they settle, such as `classes`."""
    if not uses_evidence(classifier.evidence):
        raise ValueError("weak_labels are evidence, which evidence=None turns off.")
    classes, missing_label = classifier.classes, classifier.missing_label
    known = [] if classes is None else read_classes(classes, sort=False).tolist()
    are_tags = is_tags(y, classifier.multilabel)
    if y is None or not (are_tags or pd.notna(as_label_array(y)).any()):
        if classifier.multilabel == "auto":
            are_tags = holds_tags(weak_labels)
    elif classes is None and are_tags:
        known = read_tags(y, None, missing_label, multilabel=True)[1].tolist()
    elif classes is None:
        known = np.unique(read_labels(y, missing_label)[0]).tolist()
    guesses = read_guesses(weak_labels, n_rows, known if are_tags else None)
    taken = {*EVIDENCE_KINDS, *source_keys(as_sources(classifier.source))}
    if clashes := sorted(taken.intersection(guesses)):
        raise ValueError(
            f"Rename the guesser {clashes[0]!r}: other evidence is so named."
        )
    settled: dict[str, Any] = {"multilabel": True} if are_tags else {}
    # More tags would not fit an indicator matrix.
    is_open = classes is None and not (are_tags and known)
    if is_open and (added := guessed_classes(guesses, known, missing_label)):
        settled["classes"] = [*known, *added]
        if known:
            warn(
                f"weak_labels adds classes that y lacks: {added[:10]!r:.300}. Give "
                "classes= to confirm them, or to have them count as no guess."
            )
    return guesses, settled


def read_labels_and_guesses(
    classifier: "HeteroEmbeddingClassifier",
    y: Any,
    n_rows: int,
    sample_weight: Any = None,
    weak_labels: Any = None,
) -> LabelSpace:
    """As `read_label_space`, with any weak labels."""
    if weak_labels is None:
        return read_label_space(classifier, y, n_rows, sample_weight)
    guesses, settled = read_weak_labels(classifier, y, n_rows, weak_labels)
    classifier = copy.copy(classifier).set_params(**settled)
    labels = read_label_space(classifier, y, n_rows, sample_weight)
    target, names = labels.target, labels.target.names
    # Where `y` holds codes for named classes, the guesses may hold either.
    if not any(isinstance(c, str | tuple) for own in guesses.values() for c in own):
        names = target.classes.tolist()
    check_guesses(guesses, names, classifier.missing_label)
    codes = guess_codes(guesses, names, target.are_tags)
    return replace(labels, guessers=list(guesses), guesses=codes)


def with_own_guesses(
    fitted: "HeteroEmbeddingClassifier", proba: np.ndarray, codes: np.ndarray | None
) -> np.ndarray:
    """Return the probabilities of rows, given also what was guessed of each."""
    if codes is None or fitted._confusions is None:
        return proba
    are_tags, proba = fitted._network.target.are_tags, proba.clip(1e-9, 1 - 1e-9)
    logits = logit(proba) if are_tags else np.log(proba)
    own = own_logits(fitted._confusions, codes, are_tags)
    return probabilities(logits + own, are_tags)
