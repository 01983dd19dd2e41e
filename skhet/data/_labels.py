"""Transitional names for skhet.target."""
# ruff: noqa
# mypy: ignore-errors

import numpy as np

from skhet.target._classes import COLLECTIONS, as_label_array, read_classes, read_labels
from skhet.target._classes import check_not_identifiers, warn_of_slips
from skhet.target._family import ONE_CLASS
from skhet.target._folds import (
    NEVER_TESTED,
    deal_folds,
    rank_within_class,
)
from skhet.target._reading import _check_length, read_target, score_predictions
from skhet.target._target import UNLABELLED
from skhet.target._target import Target as Targets


def read_row_labels(y, n_rows, missing_label, known=(), *, is_closed=False):
    y = [None] * n_rows if y is None else y
    labels, labelled = read_labels(y, missing_label, known, is_closed=is_closed)
    _check_length(len(labelled), n_rows)
    if not is_closed:
        check_not_identifiers(labels, n_rows, known)
        warn_of_slips(labels, known)
    return labels, labelled


def labelled_accuracy(
    y, predicted, missing_label, sample_weight=None, classes=(), *, is_closed=False
):
    return score_predictions(
        y,
        predicted,
        classes,
        ONE_CLASS,
        missing_label=missing_label,
        is_closed=is_closed,
        sample_weight=sample_weight,
    )


def read_targets(y, n_rows, **options):
    return read_target(y, n_rows, multilabel=False, **options)


def read_class_weight(class_weight, targets):
    return targets.class_weights(class_weight)
