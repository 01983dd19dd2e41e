import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime

from skhet._constants import SMOOTHING
from skhet.network._loss import Batch, hinge_rank_loss, joint_loss, smoothed_rank_loss
from skhet.network._solver import Parameter, SolverSettings, minimise
from skhet.target._family import ONE_CLASS, TAGS

MARGIN = 0.7
LOSSES = [hinge_rank_loss, smoothed_rank_loss]


def problem(family=ONE_CLASS):
    rng = np.random.default_rng(0)
    batches = [
        Batch(
            rng.normal(size=(n_rows, n_features)) / 3,
            np.eye(n_classes)[rng.integers(n_classes, size=n_rows)],
            np.full(n_rows, 1 / n_rows),
            rng.normal(size=(n_classes, 5)) / 2,
            family,
        )
        for n_rows, n_features, n_classes in [(7, 3, 2), (11, 6, 4)]
    ]
    return [rng.normal(size=shape) for shape in [(3, 4), (6, 4), (4, 5)]], batches


def violations():
    """Yield each row's weight, and the terms inside Eq. 1's hinge."""
    (*projections, W_f), batches = problem()
    for W, (X, proba, _, Y, _) in zip(projections, batches, strict=True):
        for x, code in zip(X, proba.argmax(axis=1), strict=True):
            scores = x @ W @ W_f @ Y.T
            yield 1 / len(X), MARGIN - scores[code] + np.delete(scores, code)


def test_the_hinge_loss_is_equation_1():
    expected = sum(weight * terms.clip(0).sum() for weight, terms in violations())
    found, _ = joint_loss(*problem(), hinge_rank_loss, MARGIN, n_linear=4)
    assert found == pytest.approx(expected)


def test_the_smoothed_loss_is_equation_1_with_a_soft_maximum():
    expected = sum(
        weight * np.log1p(np.exp(terms / SMOOTHING).sum())
        for weight, terms in violations()
    )
    found, _ = joint_loss(*problem(), smoothed_rank_loss, MARGIN, n_linear=4)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("family", [ONE_CLASS, TAGS])
@pytest.mark.parametrize("n_linear", [1, 4])
def test_gradient_matches_finite_differences(loss, family, n_linear):
    parameters, batches = problem(family)
    _, gradients = joint_loss(parameters, batches, loss, MARGIN, n_linear)

    def value(flat, index):
        matrices = list(parameters)
        matrices[index] = flat.reshape(parameters[index].shape)
        return joint_loss(matrices, batches, loss, MARGIN, n_linear)[0]

    for index, gradient in enumerate(gradients):
        numeric = approx_fprime(parameters[index].ravel(), value, 1e-7, index)
        assert_allclose(gradient.ravel(), numeric, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_weights_equal_repeated_rows(loss, container):
    parameters, (first, (X, proba, _, Y, _)) = problem()
    counts = np.arange(len(X)) % 4
    rows = np.repeat(np.arange(len(X)), counts)
    weighted = Batch(container(X), proba, counts / counts.sum(), Y, ONE_CLASS)
    repeated = Batch(
        X[rows], proba[rows], np.full(len(rows), 1 / len(rows)), Y, ONE_CLASS
    )
    (total, gradients), (expected_total, expected) = (
        joint_loss(parameters, [first, batch], loss, MARGIN, 2)
        for batch in (weighted, repeated)
    )
    assert total == pytest.approx(expected_total)
    for gradient, other in zip(gradients, expected, strict=True):
        assert_allclose(gradient, other, atol=1e-12)


def test_solver_finds_a_known_minimum():
    # Two rows at +1 and -1 lose max(0, 1 - w) each, plus 4 * w**2 / 2.
    signs = np.array([[1.0], [-1.0]])
    zero = np.zeros((1, 1))
    solution = minimise(
        lambda matrices, batches: joint_loss(matrices, batches, hinge_rank_loss, 1, 1),
        [Batch(signs, np.eye(2), np.ones(2), signs / 2, ONE_CLASS)],
        [Parameter(zero, zero, 4.0, 1.0), Parameter(zero + 1, zero, 0.0, 0.0)],
        SolverSettings(0.5, 256, 200, 1e-3, 0),
        np.random.RandomState(0),
    )
    assert solution.converged
    assert solution.matrices[0].item() == pytest.approx(0.25, abs=0.01)
