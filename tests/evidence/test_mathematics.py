"""The pure array functions under the experts and the gate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import euclidean_distances
from sklearn.svm import LinearSVC

from skhet.evidence._gate import Blend, adjustment_loss
from skhet.evidence._learners import fit_discriminant
from skhet.evidence._ridge import (
    fit_kernel_ridge,
    fit_on_centres,
    fit_ridge,
    fit_squared_hinge,
    laplace_kernel,
)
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


def test_the_squared_hinge_is_scikit_learns(rng):
    words = sparse.csr_matrix(rng.random((200, 30)) < 0.2, dtype=np.float32)
    scores = words @ rng.normal(size=30)
    sides = np.where(scores > np.median(scores), 1.0, -1.0)
    weights = rng.uniform(0.5, 2, 200)
    rows = Features(words, np.empty((200, 0), dtype=np.float32))
    coef, intercept = fit_squared_hinge(rows, sides[:, None], weights, 0.5, 60)
    expected = LinearSVC(C=1.0, dual=False, tol=1e-8).fit(words, sides, weights)
    assert_allclose(coef.T, expected.coef_, atol=0.01)
    assert_allclose(intercept, expected.intercept_, atol=0.01)


def test_a_kernel_on_some_centres_learns_from_every_point(rng):
    points = rng.normal(size=(2500, 4)).astype(np.float32)
    targets = np.sin(points[:, :2]) + rng.normal(size=(2500, 2))
    weights = rng.uniform(0.5, 2, 2500)
    centres = points[:40]
    predict = fit_on_centres(laplace_kernel(4.0), centres, points, targets, weights, 3)
    codes = Nystroem(
        lambda a, b: np.exp(-np.linalg.norm(a - b) / 2), n_components=40
    ).fit(centres)
    rows = np.exp(-euclidean_distances(points, codes.components_) / 2)
    rows = rows @ codes.normalization_.T
    expected = Ridge(3).fit(rows, targets, weights).predict(rows)
    assert_allclose(predict(points), expected, atol=0.01)
