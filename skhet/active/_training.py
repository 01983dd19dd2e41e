"""One round's fit: give the classifier the rows and the labels that it can use."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from skhet.active._estimators import has_projection, is_semi_supervised, last_step
from skhet.active._held_rows import Selection
from skhet.active._ledger import Ledger
from skhet.active._survey import Survey
from skhet.evidence._kinds import evidence_kinds

# How the classifier's complaint about classes without a labelled row begins.
_UNLABELLED_CLASSES = "Nothing tells apart"


def train(
    survey: Survey, ledger: Ledger, classes: np.ndarray, named: Any
) -> tuple[Any, np.ndarray]:
    """Fit the surveyed estimator, or as much of a model as the labels allow.

    Parameters
    ----------
    survey : Survey
    ledger : Ledger
    classes : ndarray of shape (n_classes,)
        The learner's classes.
    named : array-like or None
        The `classes` parameter for a HeteroEmbeddingClassifier.

    Returns
    -------
    fitted : classifier or None
    positions : ndarray
        Where each of its classes stands in `classes`.
    """
    estimator, labels = survey.estimator, ledger.labels
    codes = np.searchsorted(classes, labels) if labels.size else np.empty(0, dtype=int)
    seen = np.unique(codes)
    n_teachable = len(classes) if survey.can_train else len(seen)
    if has_projection(estimator) and n_teachable > 1:
        return _train_embedding(survey, ledger, named), np.arange(len(classes))
    if not seen.size:
        return None, seen
    if len(seen) == 1:
        return DummyClassifier().fit(np.zeros((len(labels), 1)), labels), seen
    if is_semi_supervised(estimator):
        y = np.full(ledger.n_rows, -1)
        y[ledger.is_labelled] = codes
        return clone(estimator).fit(survey.rows, y), seen
    labelled = Selection(survey.rows, np.flatnonzero(ledger.is_labelled))
    return clone(estimator).fit(labelled.take(), labels), seen


def _train_embedding(survey: Survey, ledger: Ledger, named: Any) -> Any:
    y = ledger.labels if ledger.is_labelled.all() else ledger.aligned_labels()
    evidence = last_step(survey.estimator).evidence
    if ledger.history and ledger.is_labelled.all() and evidence != "auto":
        # Neighbours need a pool, which is no reason to refuse its last answers.
        evidence = [kind for kind in evidence_kinds(evidence) if kind != "neighbors"]
    parameters = {"classes": named, "evidence": evidence or None}
    with warnings.catch_warnings():
        # Classes that still lack a label are what the next query is for.
        warnings.filterwarnings("ignore", _UNLABELLED_CLASSES)
        try:
            if survey.can_train:
                return survey.train(y, parameters)
            pipeline = clone(survey.estimator)
            last_step(pipeline).set_params(**parameters)
            return pipeline.fit(survey.rows, y)
        except ValueError as error:
            if str(error).startswith(_UNLABELLED_CLASSES):
                return None
            raise
