"""Feature selection by kernel-target alignment."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import VersionedStateMixin, public, restored_on_error
from skhet._validation import check_option
from skhet.data._rows import Matrix
from skhet.features._alignment import best_columns, column_alignments, greedy_columns
from skhet.features._inputs import read_classes, read_matrix


@public("skhet")
class KernelAlignmentSelector(VersionedStateMixin, SelectorMixin, BaseEstimator):
    """Keep the columns whose linear kernel is most like the labels' kernel.

    Works on two or more classes and on sparse or dense rows, and never forms a
    rows x rows matrix. Unlabelled rows are ignored.

    Parameters
    ----------
    k : int, float or "all", default=0.5
        How many columns to keep: a count, or a fraction in (0, 1], which is rounded
        down but keeps at least one. A count above the width keeps them all.
    centered : bool, default=True
        Centre both kernels, so that a column's offset does not count. False is
        Zhang's alignment.
    method : {"rank", "greedy"}, default="rank"
        "rank" keeps the highest scores, in time linear in the non-zeros. "greedy"
        adds one column at a time, to maximise the alignment of the whole set. It
        passes over duplicates, takes up to `k` times as long, and depends on the
        scales of the columns, as their joint kernel does.
    missing_label : number, np.nan or str, default=None
        What marks a row with no label, beside None and blanks among strings.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        The alignment of each column, from 0 to 1. A constant column scores 0.
    support_ : ndarray of bool of shape (n_features,)
        The columns kept.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skhet import KernelAlignmentSelector
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> KernelAlignmentSelector(k=2).fit(X, y).get_feature_names_out().tolist()
    ['petal length (cm)', 'petal width (cm)']
    """

    def __init__(
        self,
        k: int | float | str = 0.5,
        *,
        centered: bool = True,
        method: str = "rank",
        missing_label: Any = None,
    ) -> None:
        self.k = k
        self.centered = centered
        self.method = method
        self.missing_label = missing_label

    def fit(self, X: Any, y: Any) -> Self:
        """Score the columns on the labelled rows, and choose among them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Labels of at least two classes.

        Returns
        -------
        self : KernelAlignmentSelector
            The fitted selector.
        """
        check_selector_parameters(self)
        with restored_on_error(self):
            X = read_matrix(self, X, reset=True)
            codes, labelled = read_classes(y, X.shape[0], self.missing_label)
            self.scores_, self.support_ = select_columns(
                X[labelled], codes, self.k, self.centered, self.method
            )
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def select_columns(
    X: Matrix, codes: np.ndarray, k: Any, centered: bool, method: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's score, and a mask of the columns to keep."""
    n_features = X.shape[1]
    if k == "all":
        k = n_features
    elif not isinstance(k, Integral):
        # 0.29 * 100 is just under 29.
        k = max(1, int(k * n_features + 1e-9))
    scores = column_alignments(X, codes, centered)
    support = np.zeros(n_features, dtype=bool)
    if method == "greedy" and k < n_features:
        support[greedy_columns(X, codes, k, centered)] = True
    else:
        support[best_columns(scores, k)] = True
    return scores, support


def check_selector_parameters(selector: KernelAlignmentSelector) -> None:
    """Refuse any invalid parameter of `selector`."""
    check_option(selector.centered, "centered", [True, False])
    check_option(selector.method, "method", ["rank", "greedy"])
    k: Any = selector.k
    if isinstance(k, Integral):
        valid = int(k) >= 1 and not isinstance(k, bool)
    elif isinstance(k, Real):
        valid = 0 < float(k) <= 1
    else:
        valid = isinstance(k, str) and k == "all"
    if not valid:
        raise ValueError(
            "k must be a count of at least 1, a fraction in (0, 1] or 'all'; "
            f"got {k!r}."
        )
