"""Kernel-target alignment, and feature selection by it, with no rows x rows matrix.

The ideal kernel is Y Y', where a row of Y is its class's one-hot code less a vector
of shares. Equal shares give the paper's y y' for two classes. The classes' frequencies
centre the kernel. Either way <x x', Y Y'> = |Y' x|^2, which needs only the sum of x in
each class.
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import VersionedStateMixin, public, restored_on_error
from skhet._validation import check_option
from skhet.data._rows import Matrix, Rows
from skhet.data._table import Table
from skhet.features._inputs import labelled_codes, validated_matrix
from skhet.reading._features import as_dense
from skhet.target._marks import MissingLabel

# The order in which `greedy_columns` takes columns, whatever their alignment.
_FRESH, _DUPLICATE, _CONSTANT, _CHOSEN = range(4)


@public("skhet")
def kernel_alignment(
    X: Rows, y: ArrayLike, *, centered: bool = True, missing_label: MissingLabel = None
) -> np.ndarray:
    """Score each column by the alignment of its linear kernel with the labels' kernel.

    Takes time linear in the non-zeros of `X`, and works as the `score_func` of
    `SelectKBest`. Unlabelled rows are ignored.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Labels of at least two classes.
    centered, missing_label
        As in `KernelAlignmentSelector`.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        From 0 to 1. A constant column scores 0.

    Examples
    --------
    >>> from skhet import kernel_alignment
    >>> X = [[0, 1, 5], [0, 0, 5], [2, 1, 5], [2, 0, 5]]
    >>> kernel_alignment(X, ["cat", "cat", "dog", "dog"])
    array([1., 0., 0.])
    """
    selector = KernelAlignmentSelector(centered=centered, missing_label=missing_label)
    return selector.fit(X, y).scores_


def column_alignments(X: Matrix, codes: np.ndarray, centered: bool) -> np.ndarray:
    """Return the alignment of each column's kernel, of shape (n_features,)."""
    X, offsets = _shift(X, centered)
    squares = _squared_norms(X, offsets)
    scores = np.zeros(X.shape[1])
    varies = _varies(X) & (squares > 0)
    np.divide(_agreements(X, codes, centered), squares, out=scores, where=varies)
    return scores.clip(max=1)


def joint_alignment(X: Matrix, codes: np.ndarray, centered: bool) -> float:
    """Return the alignment of the linear kernel of all the columns together."""
    X, offsets = _shift(X, centered)
    n_samples = X.shape[0]
    # X X' and X' X have the same norm: sum the smaller one, a strip at a time.
    side = X if n_samples < X.shape[1] else X.T
    if sparse.issparse(side):
        side = side.tocsr()
    square = 0.0
    for start in range(0, side.shape[0], 256):
        strip = side @ side[start : start + 256].T
        square += row_norms(strip, squared=True).sum()
    # Centring sparse X would fill it, so expand |X' X - n m m'|^2.
    square -= 2 * n_samples * np.sum((X @ offsets) ** 2)
    square += (n_samples * offsets @ offsets) ** 2
    if square <= 0:
        return 0.0
    return float(_agreements(X, codes, centered).sum() / np.sqrt(square))


def greedy_columns(X: Matrix, codes: np.ndarray, k: int, centered: bool) -> np.ndarray:
    """Add, `k` times, the column that gives the set the highest joint alignment.

    Multiples of a chosen column, and then constant columns, come last.
    """
    X, offsets = _shift(X, centered)
    agreements = _agreements(X, codes, centered)
    squares = _squared_norms(X, offsets)
    by_column = X.tocsc() if sparse.issparse(X) else X
    tiers = np.where(_varies(X), _FRESH, _CONSTANT)
    # The set's agreement and its kernel's squared norm, and what each column would add.
    agreement = 0.0
    set_square = 0.0
    added_square = squares**2
    chosen = np.empty(k, dtype=np.intp)
    for step in range(k):
        norms = np.sqrt(set_square + added_square).clip(min=np.finfo(float).tiny)
        joint = np.where(tiers == tiers.min(), (agreement + agreements) / norms, -1)
        best = chosen[step] = np.argmax(joint >= joint.max() * (1 - 1e-12))
        column = as_dense(by_column[:, [best]]).ravel()
        if sparse.issparse(X):
            rows = np.flatnonzero(column)
            products = column[rows] @ X[rows] - len(column) * offsets[best] * offsets
        else:
            products = column @ X
        overlaps = products**2
        agreement += agreements[best]
        set_square += added_square[best]
        added_square += 2 * overlaps
        is_multiple = overlaps >= (1 - 1e-9) * squares[best] * squares
        tiers[(tiers == _FRESH) & is_multiple] = _DUPLICATE
        tiers[best] = _CHOSEN
    return chosen


def _shift(X: Matrix, centered: bool) -> tuple[Matrix, np.ndarray]:
    """Return float64 `X`, and the offsets that remain to be taken off its columns."""
    X = X.astype(np.float64, copy=False)
    if not centered:
        return X, np.zeros(X.shape[1])
    if sparse.issparse(X):
        return X, mean_variance_axis(X, axis=0)[0]
    return X - X.mean(axis=0), np.zeros(X.shape[1])


def _varies(X: Matrix) -> np.ndarray:
    if sparse.issparse(X):
        lowest, highest = min_max_axis(X, axis=0)
        return highest > lowest
    return np.ptp(X, axis=0) > 0


def _squared_norms(X: Matrix, offsets: np.ndarray) -> np.ndarray:
    return _squared_residuals(X, np.ones(X.shape[0]), offsets)


def _squared_residuals(A: Matrix, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the squared column norms of ``A - outer(left, right)``."""
    if not sparse.issparse(A):
        return row_norms((A - np.outer(left, right) if right.any() else A).T, True)
    A = A.tocoo()
    residuals = A.data - left[A.row] * right[A.col]
    # Exact, since `left` holds whole numbers.
    unstored = left @ left - np.bincount(A.col, left[A.row] ** 2, A.shape[1])
    return np.bincount(A.col, residuals**2, A.shape[1]) + unstored * right**2


def _agreements(X: Matrix, codes: np.ndarray, centered: bool) -> np.ndarray:
    """Return <x x', Y Y'> / |Y Y'| for each column x."""
    n_samples = len(codes)
    members = sparse.csr_array((np.ones(n_samples), (codes, np.arange(n_samples))))
    sizes = np.bincount(codes).astype(np.float64)
    parts = sizes if centered else np.ones_like(sizes)
    class_sums = members @ X
    totals = np.asarray(class_sums.sum(axis=0)).ravel()
    products = _squared_residuals(class_sums, parts, totals / parts.sum())
    # The entry of Y Y' for classes a and b is [a = b] + u[a] + u[b].
    shares = parts / parts.sum()
    u = shares @ shares / 2 - shares
    square = 2 * n_samples * (sizes @ u**2) + 2 * (sizes @ u) ** 2
    return products / np.sqrt(square + sizes**2 @ (1 + 4 * u))


@dataclass(frozen=True)
class SelectionRule:
    """The checked parameters of `KernelAlignmentSelector`, and the choice they make."""

    k: int | float | str
    centered: bool
    method: str

    def __post_init__(self) -> None:
        check_option(self.centered, "centered", [True, False])
        check_option(self.method, "method", ["rank", "greedy"])
        k: object = self.k
        is_count = isinstance(k, Integral) and int(k) >= 1
        is_fraction = isinstance(k, Real) and 0 < float(k) <= 1
        if isinstance(k, bool) or not (is_count or is_fraction or k == "all"):
            raise ValueError(
                "k must be a count of at least 1, a fraction in (0, 1] or 'all'; "
                f"got {k!r}."
            )

    def select(self, X: Matrix, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's score, and a mask of the columns to keep."""
        n_features = X.shape[1]
        n_kept = self._count(n_features)
        scores = column_alignments(X, codes, self.centered)
        if self.method == "greedy" and n_kept < n_features:
            kept = greedy_columns(X, codes, n_kept, self.centered)
        else:
            # Scores that differ only by rounding are ties, which go to the first.
            rounded = scores.round(14).astype(np.float32)
            kept = np.argsort(-rounded, kind="stable")[:n_kept]
        return scores, np.isin(np.arange(n_features), kept)

    def _count(self, n_features: int) -> int:
        if isinstance(self.k, str):
            return n_features
        if isinstance(self.k, int | np.integer):
            return int(self.k)
        # 0.29 * 100 is just under 29.
        return max(1, int(self.k * n_features + 1e-9))


class KernelAlignmentSelector(VersionedStateMixin, SelectorMixin, BaseEstimator):
    """Keep the columns whose linear kernel is most like the labels' kernel.

    Works on two or more classes and on sparse or dense rows, and never forms a
    rows x rows matrix. Unlabelled rows are ignored.

    Parameters
    ----------
    k : int, float or "all", default=0.5
        How many columns to keep: a count, or a fraction in (0, 1] that keeps at least
        one. Search it, as the best value depends on the data.
    centered : bool, default=True
        Whether to centre both kernels, so that a column's offset does not count. Use
        False for Zhang's alignment.
    method : {"rank", "greedy"}, default="rank"
        "rank" keeps the highest scores. Use "greedy" if columns repeat one another: it
        adds one at a time to maximise the alignment of the whole set, takes up to `k`
        times as long, and depends on the scales of the columns.
    missing_label : number, np.nan or str, default=None
        Set it if a value such as -1 marks the rows that have no label.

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
        missing_label: MissingLabel = None,
    ) -> None:
        self.k = k
        self.centered = centered
        self.method = method
        self.missing_label = missing_label

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        """Choose columns on the labelled rows, which need at least two classes."""
        rule = SelectionRule(self.k, self.centered, self.method)
        table = Table.of(X)
        with restored_on_error(self):
            matrix = validated_matrix(self, table, reset=True)
            labelled, codes = labelled_codes(y, table, self.missing_label)
            self.scores_, self.support_ = rule.select(matrix[labelled], codes)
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
