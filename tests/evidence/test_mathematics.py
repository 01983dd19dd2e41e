"""The pure array functions under the experts and the gate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import euclidean_distances

from skhet.evidence._gate import Blend, adjustment_loss
from skhet.evidence._learners import fit_discriminant
from skhet.evidence._ridge import fit_kernel_ridge, fit_ridge, laplace_kernel
from skhet.reading._features import Features
from skhet.target._family import ONE_CLASS, TAGS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("n_rows", "n_sparse", "n_dense"),
    [(40, 0, 5), (10, 0, 30), (40, 90, 5), (700, 2000, 5)],
)
def test_ridge_is_scikit_learns_with_a_constant_column(rng, n_rows, n_sparse, n_dense):
    words = rng.random((n_rows, n_sparse)) * (rng.random((n_rows, n_sparse)) < 0.005)
    dense = rng.normal(size=(n_rows, n_dense)).astype(np.float32) / 3
    targets, weights = rng.normal(size=(n_rows, 3)), rng.uniform(0.5, 2, n_rows)
    rows = Features(sparse.csr_matrix(words, dtype=np.float32), dense)
    coef, intercept = fit_ridge(rows, targets, weights, 1.0)
    whole = np.hstack([words, dense, np.ones((n_rows, 1))])
    expected = Ridge(1.0, fit_intercept=False).fit(whole, targets, weights)
    error = rows @ coef + intercept - expected.predict(whole)
    assert np.sqrt(np.mean(error**2)) < (0.05 if n_rows > 500 else 1e-3)


def test_kernel_ridge_is_scikit_learns(rng):
    points, others = rng.normal(size=(2, 300, 4)).astype(np.float32)
    targets, weights = rng.normal(size=(300, 2)), rng.uniform(0.5, 2, 300)
    predict = fit_kernel_ridge(laplace_kernel(4.0), points, targets, weights, 0.3)
    train, test = (
        np.exp(-euclidean_distances(x, points) / 2) + 1 for x in (points, others)
    )
    expected = KernelRidge(0.3, kernel="precomputed").fit(train, targets, weights)
    assert_allclose(predict(others), expected.predict(test), atol=0.01)


def test_with_many_rows_the_discriminant_is_scikit_learns(rng):
    codes = np.arange(3000) % 3
    rows = (rng.normal(size=(3000, 3)) @ np.tri(3) + np.eye(3)[codes]) / 2
    coef, intercept = fit_discriminant(rows, np.eye(3)[codes], np.ones(3000))
    expected = LinearDiscriminantAnalysis().fit(rows, codes).predict(rows)
    assert np.mean((rows @ coef + intercept).argmax(axis=1) == expected) > 0.99


@pytest.mark.parametrize("family", [ONE_CLASS, TAGS])
def test_gradient_of_the_adjustment(rng, family):
    start = Blend(rng.random(4), rng.normal(size=3))
    truth = np.eye(3)[rng.integers(3, size=9)]
    arguments = start, rng.normal(size=(4, 9, 3)), truth, rng.random(9), family
    parameters = rng.normal(size=8)
    numeric = approx_fprime(
        parameters, lambda p: adjustment_loss(p, *arguments)[0], 1e-7
    )
    assert_allclose(adjustment_loss(parameters, *arguments)[1], numeric, atol=1e-4)
