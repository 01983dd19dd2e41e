import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime

from skhet.embedding._loss import Task, anchor_penalty, joint_loss, relu_joint_loss
from skhet.embedding._solver import Settings, minimise

MARGIN = 0.7


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    tasks = [
        Task(
            rng.normal(size=(n_rows, n_features)),
            rng.integers(n_classes, size=n_rows),
            np.full(n_rows, 1 / n_rows),
            rng.normal(size=(n_classes, 5)),
        )
        for n_rows, n_features, n_classes in [(7, 3, 2), (11, 6, 4)]
    ]
    return [rng.normal(size=shape) for shape in [(3, 4), (6, 4), (4, 5)]], tasks


def test_loss_is_equation_1(problem):
    parameters, tasks = problem
    *projections, W_f = parameters
    expected = 0
    for W, (X, codes, _, Y) in zip(projections, tasks, strict=True):
        for x, code in zip(X, codes, strict=True):
            for other in set(range(len(Y))) - {code}:
                term = MARGIN - x @ W @ W_f @ Y[code] + x @ W @ W_f @ Y[other]
                expected += max(0, term) / len(X)
    assert joint_loss(parameters, tasks, MARGIN)[0] == pytest.approx(expected)


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("part", ["loss", "relu", "penalty"])
def test_gradient_matches_finite_differences(problem, index, part):
    parameters, tasks = problem

    def evaluate(matrices):
        if part == "loss":
            return joint_loss(matrices, tasks, MARGIN)
        if part == "relu":
            return relu_joint_loss(matrices, tasks, MARGIN)
        return anchor_penalty(matrices, [p / 3 for p in parameters], [1, 2, 3])

    def value(flat):
        matrices = list(parameters)
        matrices[index] = flat.reshape(parameters[index].shape)
        return evaluate(matrices)[0]

    numeric = approx_fprime(parameters[index].ravel(), value, 1e-7)
    assert_allclose(evaluate(parameters)[1][index].ravel(), numeric, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_weights_equal_repeated_rows(problem, container):
    parameters, (first, (X, codes, _, Y)) = problem
    counts = np.arange(len(X)) % 4
    rows = np.repeat(np.arange(len(X)), counts)
    weighted = Task(container(X), codes, counts / counts.sum(), Y)
    repeated = Task(X[rows], codes[rows], np.full(len(rows), 1 / len(rows)), Y)
    loss, gradients = joint_loss(parameters, [first, weighted], MARGIN)
    expected_loss, expected = joint_loss(parameters, [first, repeated], MARGIN)
    assert loss == pytest.approx(expected_loss)
    for gradient, other in zip(gradients, expected, strict=True):
        assert_allclose(gradient, other, atol=1e-12)


def test_solver_finds_a_known_minimum():
    # Two rows at +1 and -1 lose max(0, 1 - w) each, plus alpha / 2 * w**2 / 2.
    task = Task(
        np.array([[1.0], [-1.0]]), np.arange(2), np.ones(2), np.array([[0.5], [-0.5]])
    )
    anchors = [np.zeros((1, 1)), np.ones((1, 1))]
    solution = minimise(
        [task],
        anchors,
        anchors,
        Settings(1.0, 8.0, 0.5, 256, 200, 1e-3, 0),
        shared_freedom=0,
        random_state=np.random.RandomState(0),
    )
    assert solution.converged
    assert solution.parameters[0].item() == pytest.approx(0.25, abs=0.01)
