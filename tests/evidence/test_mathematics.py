import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge

from skhet.evidence._block_factors import (
    likeliest_log_factors,
    negative_log_evidence,
)
from skhet.evidence._discriminant import fit_discriminant
from skhet.evidence._held_out import held_out_ridge
from skhet.evidence._weighting import penalised_log_loss, with_class_sizes
from skhet.preparation._design import Design


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_gradient_is_right(function, point, *arguments):
    numeric = approx_fprime(point, lambda p: function(p, *arguments)[0], 1e-7)
    assert_allclose(function(point, *arguments)[1], numeric, atol=1e-4)


def test_gradient_of_the_evidence_weights(rng):
    scores, biases = rng.normal(size=(3, 8, 4)), rng.normal(size=4)
    data = scores, biases, rng.integers(4, size=8), rng.random(8)
    assert_gradient_is_right(penalised_log_loss, rng.normal(size=8), *data)


def test_gradient_of_the_block_factors(rng):
    blocks, indicators = rng.normal(size=(3, 12, 2)), np.eye(3)[np.arange(12) % 3]
    data = blocks @ blocks.transpose(0, 2, 1), indicators - 1 / 3
    assert_gradient_is_right(negative_log_evidence, rng.normal(size=3), *data)


def test_held_out_scores_equal_refitting(rng):
    X, targets = rng.normal(size=(14, 5)), rng.normal(size=(14, 3))
    folds = np.arange(12) % 3  # the last two rows always train
    scores = held_out_ridge(X @ X.T + 0.3 * np.eye(14), targets, folds)
    for fold in range(3):
        test = np.flatnonzero(folds == fold)
        train = np.setdiff1d(range(14), test)
        refitted = KernelRidge(alpha=0.3).fit(X[train], targets[train])
        assert_allclose(scores[test], refitted.predict(X[test]))


def test_a_design_acts_as_its_matrix(rng):
    words = sparse.random(6, 9, density=0.3, format="csr", random_state=0)
    centre, dense = rng.random(9), rng.normal(size=(6, 2))
    design = Design(words, centre, dense)
    matrix = np.hstack([words.toarray() - centre, dense])
    coef, values = rng.normal(size=(11, 3)), rng.normal(size=(6, 3))
    assert_allclose(design @ coef, matrix @ coef, atol=1e-5)
    assert_allclose(design.transposed_product(values), matrix.T @ values, atol=1e-5)
    assert_allclose(design.gram(), matrix @ matrix.T, atol=1e-5)


def test_block_factors_are_a_maximum_even_with_many_classes_and_a_weak_signal():
    rng, blocks = np.random.default_rng(0), np.repeat([0, 1], [400, 20])
    indicators = np.arange(150)[:, None] % 75 == np.arange(75)
    X = rng.normal(size=(150, 420)) + 0.3 * indicators @ rng.normal(size=(75, 420))
    X /= np.sqrt(2 * np.bincount(blocks))[blocks]
    design = Design(sparse.csr_matrix((150, 0)), np.empty(0), X)
    kernels = np.array([design.select(blocks == block).gram() for block in (0, 1)])
    log_factors = likeliest_log_factors(kernels, indicators - 1 / 75)
    _, gradient = negative_log_evidence(log_factors, kernels, indicators - 1 / 75)
    assert abs(gradient).max() < 0.1


def test_with_many_rows_the_discriminant_is_scikit_learns():
    X, y = make_blobs(6000, 3, random_state=0)
    X = X @ np.triu(np.ones((3, 3))) / 10
    coef, intercept = fit_discriminant(X, y, np.ones(len(y)))
    expected = LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)
    assert_allclose(softmax(X @ coef + intercept, axis=1), expected, atol=0.01)


def test_class_sizes_that_the_logits_already_hold_do_not_count_twice(rng):
    shares = np.array([0.95, 0.05])
    x = rng.normal(size=20_000) + 2 * (rng.random(20_000) < shares[1])
    likelihoods = np.column_stack([0 * x, 2 * x - 2])
    exact = likelihoods + np.log(shares)
    assert_allclose(with_class_sizes(exact, shares), exact, atol=0.03)
    shifts = with_class_sizes(likelihoods, np.array([0.5, 0.5])) - likelihoods
    assert shifts[0, 0] - shifts[0, 1] > 0.3
