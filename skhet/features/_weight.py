"""The weight of the RBM's features beside the raw columns, by cross-validation."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.sparsefuncs import mean_variance_axis

from skhet.data._rows import Matrix
from skhet.features._alignment import SelectionRule
from skhet.target._folds import deal_folds

# The weights that are tried. Listing zero twice doubles its prior, as useless features
# are common.
_CANDIDATES = np.array([0, 0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1, 1.5])
_WEIGHT_WITHOUT_EVIDENCE = 0.2
_MAX_ROWS = 500
_N_FOLDS = 10
_RIDGE_PENALTY = 0.5


def rms_radius(X: Matrix) -> float:
    """Return the rows' root mean square distance from their mean; 1 if all alike."""
    X = X.astype(np.float64, copy=False)
    variances = mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)
    distance = float(np.sqrt(variances.sum()))
    return distance if distance > 1e-12 * abs(X).max() else 1.0


def validated_weight(
    raw: Matrix, features: np.ndarray, codes: np.ndarray, rule: SelectionRule
) -> float:
    """Return the features' spread, relative to the raw columns', that predicts best.

    Ridge regression with the kernel ``K_raw + weight**2 * K_features`` is
    cross-validated at each candidate weight. Each fold selects its own features, since
    those selected on all the rows would look good on them even if they were noise.
    """
    if len(codes) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(len(codes), _MAX_ROWS, replace=False)
        return validated_weight(raw[rows], features[rows], codes[rows], rule)
    codes = np.unique(codes, return_inverse=True)[1]
    folds = deal_folds(codes, _N_FOLDS)
    is_tested = folds >= 0
    if len(np.unique(codes[is_tested])) < 2:
        return _WEIGHT_WITHOUT_EVIDENCE

    targets = np.eye(codes.max() + 1)[codes]
    raw_kernel = _unit_linear_kernel(raw)
    predictions = np.zeros((len(_CANDIDATES), *targets.shape))
    for fold in np.unique(folds[is_tested]):
        is_training = folds != fold
        _, is_kept = rule.select(features[is_training], codes[is_training])
        added_kernel = _unit_linear_kernel(features[:, is_kept])
        predictions[:, ~is_training] = _predict_at_each_weight(
            raw_kernel, added_kernel, targets, is_training
        )
    # With a few dozen labels the best candidate is noisy; the median is steadier.
    posterior = _candidate_posterior(predictions[:, is_tested], targets[is_tested])
    return float(_CANDIDATES[np.searchsorted(posterior.cumsum(), 0.5)])


def _predict_at_each_weight(
    raw_kernel: np.ndarray,
    added_kernel: np.ndarray,
    targets: np.ndarray,
    is_training: np.ndarray,
) -> np.ndarray:
    """Return the other rows' centred targets: (n_candidates, n_rows, n_classes)."""
    raw_kernel = _centred_on(raw_kernel, is_training)
    added_kernel = _centred_on(added_kernel, is_training)
    penalty = _RIDGE_PENALTY * np.eye(is_training.sum())
    residuals = targets[is_training] - targets[is_training].mean(axis=0)
    predictions = []
    for weight in _CANDIDATES:
        kernel = raw_kernel + weight**2 * added_kernel
        dual = np.linalg.solve(kernel[is_training] + penalty, residuals)
        predictions.append(kernel[~is_training] @ dual)
    return np.array(predictions)


def _unit_linear_kernel(X: Matrix) -> np.ndarray:
    """Return X X' for the rows scaled to a radius of 1."""
    X = X.astype(np.float64) / rms_radius(X)
    if not sparse.issparse(X):
        X -= X.mean(axis=0)
    return safe_sparse_dot(X, X.T, dense_output=True)


def _centred_on(kernel: np.ndarray, is_training: np.ndarray) -> np.ndarray:
    """Return every row's kernel with the training rows, about the latter's mean."""
    centerer = KernelCenterer().set_output(transform="default")
    centerer.fit(kernel[np.ix_(is_training, is_training)])
    return centerer.transform(kernel[:, is_training])


def _candidate_posterior(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weigh the candidates by the Gaussian likelihood of the targets.

    Predictions are taken at their best scale, as a classifier's decisions have none.
    With correlation r and d degrees of freedom, that likelihood is (1 - r^2)^(-d / 2).
    """
    targets = targets - targets.mean(axis=0)
    norms = np.linalg.norm(predictions, axis=(1, 2)) * np.linalg.norm(targets)
    correlations = np.tensordot(predictions, targets) / norms.clip(min=1e-12)
    degrees = len(targets) * (targets.shape[1] - 1)
    log_likelihoods = -degrees / 2 * np.log1p(-(correlations.clip(0, 0.999) ** 2))
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max())
    return likelihoods / likelihoods.sum()
