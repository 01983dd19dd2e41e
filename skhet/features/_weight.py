"""How much of the selected features to add to the raw columns: the b of Eq. 4."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.sparsefuncs import mean_variance_axis

from skhet.data._labels import deal_folds
from skhet.data._rows import Matrix
from skhet.features._alignment import joint_alignment

# Zero is listed twice to double its prior: useless features are common.
_CANDIDATES = np.array([0, 0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1, 1.5])
_WEIGHT_WITHOUT_EVIDENCE = 0.2
_MAX_ROWS = 500
_N_FOLDS = 10
_RIDGE_PENALTY = 0.5


def spread(X: Matrix) -> float:
    """Return the rows' root mean square distance from their mean; 1 if all alike."""
    X = X.astype(np.float64, copy=False)
    variances = mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)
    distance = float(np.sqrt(variances.sum()))
    return distance if distance > 1e-12 * abs(X).max() else 1.0


def alignment_ratio(
    raw: Matrix, selected: np.ndarray, codes: np.ndarray, centered: bool
) -> float:
    """Return the published b: the features' alignment over the raw columns'."""
    raw_alignment = joint_alignment(raw, codes, centered)
    if raw_alignment < 1e-12:
        return 1.0
    return joint_alignment(selected, codes, centered) / raw_alignment


def validated_weight(
    raw: Matrix,
    features: np.ndarray,
    codes: np.ndarray,
    select: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> float:
    """Return the features' spread, relative to the raw columns', that predicts best.

    Ridge regression is cross-validated at each candidate weight. Each fold selects
    its own features, since those selected on all the rows would look good on them
    even if they were noise.

    Parameters
    ----------
    raw : array or sparse matrix of shape (n_labelled, n_columns)
    features : ndarray of shape (n_labelled, n_hidden)
        All the features, before any selection.
    codes : ndarray of shape (n_labelled,)
    select : callable
        Maps features and codes to a mask of the features to keep.
    """
    if len(codes) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(len(codes), _MAX_ROWS, replace=False)
        raw, features, codes = raw[rows], features[rows], codes[rows]
    codes = np.unique(codes, return_inverse=True)[1]
    folds = deal_folds(codes, _N_FOLDS)
    tested = folds >= 0
    if len(np.unique(codes[tested])) < 2:
        return _WEIGHT_WITHOUT_EVIDENCE

    targets = np.eye(codes.max() + 1)[codes]
    raw_kernel = _kernel(raw)
    predictions = np.zeros((len(_CANDIDATES), *targets.shape))
    for fold in np.unique(folds[tested]):
        train = folds != fold
        kernel = _kernel(features[:, select(features[train], codes[train])])
        base, added = _centered(raw_kernel, train), _centered(kernel, train)
        for predicted, weight in zip(predictions, _CANDIDATES, strict=True):
            predicted[~train] = _ridge(base + weight**2 * added, targets, train)
    # With a few dozen labels the best candidate is noisy; the median is steadier.
    posterior = _posterior(predictions[:, tested], targets[tested])
    return float(_CANDIDATES[np.searchsorted(posterior.cumsum(), 0.5)])


def _kernel(X: Matrix) -> np.ndarray:
    X = X.astype(np.float64) / spread(X)
    if not sparse.issparse(X):
        X -= X.mean(axis=0)
    return safe_sparse_dot(X, X.T, dense_output=True)


def _centered(kernel: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return every row's kernel with the training rows, about the latter's mean."""
    centerer = KernelCenterer().set_output(transform="default")
    return centerer.fit(kernel[np.ix_(train, train)]).transform(kernel[:, train])


def _ridge(centered: np.ndarray, targets: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return the held-out rows' predictions, less the intercept."""
    dual = np.linalg.solve(
        centered[train] + _RIDGE_PENALTY * np.eye(train.sum()),
        targets[train] - targets[train].mean(axis=0),
    )
    return centered[~train] @ dual


def _posterior(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weigh the candidates by the Gaussian likelihood of the targets.

    Predictions are taken at their best scale, as a classifier's decisions have none.
    """
    targets = targets - targets.mean(axis=0)
    norms = np.linalg.norm(predictions, axis=(1, 2)) * np.linalg.norm(targets)
    correlations = np.tensordot(predictions, targets) / norms.clip(min=1e-12)
    degrees = len(targets) * (targets.shape[1] - 1)
    log_likelihoods = -degrees / 2 * np.log1p(-(correlations.clip(0, 0.999) ** 2))
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max())
    return likelihoods / likelihoods.sum()
