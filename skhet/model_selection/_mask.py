"""Hiding labels, to try a method on a few of them."""

from numbers import Real

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skhet._validation import check_count
from skhet.data._rows import is_frame
from skhet.model_selection._split import read_target_alone
from skhet.model_selection._types import RandomSeed
from skhet.target._index import index_of
from skhet.target._marks import MissingLabel
from skhet.target._tags import as_tag_cells, lists_tags
from skhet.target._target import Target


def mask_labels(
    y: object,
    n_per_class: int,
    *,
    missing_label: MissingLabel = None,
    random_state: RandomSeed = None,
) -> np.ndarray | pd.DataFrame:
    """Keep a few labels of each class, and mark the others missing.

    Parameters
    ----------
    y : array-like of shape (n_samples,) or (n_samples, n_tags)
        The labels or tags. Rows that have none stay so.
    n_per_class : int
        How many to keep; a smaller class keeps all of its labels. A row keeps all of
        its tags or none, so a frequent tag may keep more, and "no tag" counts as one.
    missing_label : int, float or str, default=None
        The mark. With None the result is an object array; -1 or ``np.nan`` keep
        numeric labels numeric, as scikit-learn's named scorers need. An indicator
        matrix always stays numeric, with NaN in place of None.
    random_state : int, RandomState or None, default=None
        Set it to keep the same labels at every call.

    Returns
    -------
    masked : ndarray of shape (n_samples,) or (n_samples, n_tags)
        A copy of `y`. A frame of indicators gives a pandas DataFrame.

    Examples
    --------
    >>> from skhet.model_selection import mask_labels
    >>> mask_labels([0, 0, 1, 1], 1, missing_label=-1, random_state=0)
    array([-1,  0,  1, -1])
    """
    check_count(n_per_class, "n_per_class", low=0)
    target = read_target_alone(y, missing_label)
    order = check_random_state(random_state).permutation(len(target.labelled))
    rows = target.labelled[order]
    kept = rows[target.family.first_examples(target.matrix[rows], n_per_class)]
    if target.family.is_exclusive:
        return _with_labels_of(kept, target, missing_label)
    return _with_tags_of(kept, y, target, missing_label)


def _with_labels_of(
    rows: np.ndarray, target: Target, missing_label: MissingLabel
) -> np.ndarray:
    """Return the labels of these rows, with `missing_label` in all the others."""
    dtype = np.dtype(object)
    if target.classes.dtype.kind in "iuf" and isinstance(missing_label, Real):
        dtype = np.result_type(target.classes, np.array(missing_label))
    masked = np.full(target.n_rows, missing_label, dtype=dtype)
    masked[rows] = target.truth(rows)
    return masked


def _with_tags_of(
    rows: np.ndarray, y: object, target: Target, missing_label: MissingLabel
) -> np.ndarray | pd.DataFrame:
    """Return the tags of these rows, and `missing_label` in all the others.

    Lists stay lists, and a matrix keeps any column names.
    """
    is_kept = np.isin(np.arange(target.n_rows), rows)
    if lists_tags(y, missing_label):
        return np.where(is_kept, as_tag_cells(y), np.array(missing_label, dtype=object))
    # scikit-learn's scorers read no object array.
    mark = np.array(missing_label if isinstance(missing_label, Real) else np.nan)
    matrix = np.where(is_kept[:, None], target.matrix.toarray(), mark)
    if not is_frame(y):
        return matrix
    return pd.DataFrame(matrix, index=index_of(y), columns=target.classes)
