import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectKBest

from skhet import KernelAlignmentSelector, kernel_alignment
from skhet.features._alignment import greedy_columns, joint_alignment

containers = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
both_alignments = pytest.mark.parametrize("centered", [True, False])


def explicit_alignment(X, y, centered):
    n_classes = len(set(y))
    kernel, ideal = X @ X.T, np.where(np.equal.outer(y, y), 1, -1 / (n_classes - 1))
    if centered:
        centering = np.eye(len(y)) - 1 / len(y)
        kernel, ideal = centering @ kernel @ centering, centering @ ideal @ centering
    return np.sum(kernel * ideal) / np.linalg.norm(kernel) / np.linalg.norm(ideal)


def unbalanced(n_classes=3, shape=(40, 12)):
    rng = np.random.default_rng(0)
    y = np.arange(shape[0]) % (n_classes + 2) % n_classes
    X = rng.normal(rng.normal(size=(n_classes, shape[1]))[y])
    return X * (rng.random(shape) < 0.6), y


@containers
@both_alignments
@pytest.mark.parametrize("n_classes", [2, 5])
def test_scores_match_explicit_kernels(container, centered, n_classes):
    X, y = unbalanced(n_classes)
    expected = [explicit_alignment(x[:, np.newaxis], y, centered) for x in X.T]
    assert_allclose(kernel_alignment(container(X), y, centered=centered), expected)


@containers
@both_alignments
@pytest.mark.parametrize("shape", [(300, 20), (20, 300), (300, 280)])
def test_joint_alignment_matches_explicit_kernels(container, centered, shape):
    X, y = unbalanced(shape=shape)
    expected = explicit_alignment(X, y, centered)
    assert_allclose(joint_alignment(container(X), y, centered), expected)


@containers
@both_alignments
def test_each_greedy_step_maximises_the_joint_alignment(container, centered):
    X, y = unbalanced()
    expected = []
    for _ in range(8):
        rest = [column for column in range(12) if column not in expected]
        joint = [explicit_alignment(X[:, [*expected, j]], y, centered) for j in rest]
        expected.append(rest[np.argmax(joint)])
    assert_array_equal(greedy_columns(container(X), y, 8, centered), expected)


@containers
def test_greedy_passes_over_duplicates_and_constants(container):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    best, good, weak = rng.normal(y[:, np.newaxis], [0.2, 0.5, 2]).T
    X = container(np.column_stack([best, best, 1 - best, np.ones(200), good, weak]))

    def kept(k, method):
        selector = KernelAlignmentSelector(k, method=method).fit(X, y)
        return selector.get_support(indices=True).tolist()

    assert kept(3, "rank") == [0, 1, 2]
    assert kept(3, "greedy") == [0, 4, 5]
    assert kept(5, "greedy") == [0, 1, 2, 4, 5]


@containers
@both_alignments
@pytest.mark.filterwarnings("error")
def test_constant_columns_score_zero(container, centered):
    X = np.tile([0, 0.1, -7e9], (7, 1))
    scores = kernel_alignment(container(X), [0] * 5 + [1] * 2, centered=centered)
    assert_array_equal(scores, 0)


@containers
def test_centred_scores_ignore_a_huge_offset(container):
    X, y = unbalanced()
    scores = kernel_alignment(container(X + 1e8), y)
    assert_allclose(scores, kernel_alignment(X, y), atol=1e-6)


@pytest.mark.parametrize(
    ("k", "n_kept"),
    [(1, 1), (7, 7), (500, 100), (0.29, 29), (1.0, 100), (1e-4, 1), ("all", 100)],
)
@pytest.mark.parametrize("method", ["rank", "greedy"])
def test_k_is_a_count_a_fraction_or_all(k, n_kept, method):
    X, y = unbalanced(shape=(40, 100))
    selected = KernelAlignmentSelector(k, method=method).fit_transform(X, y)
    assert selected.shape == (40, n_kept)


def test_unlabelled_rows_are_ignored():
    X, y = unbalanced()
    expected = kernel_alignment(X[:25], y[:25])
    names = [*map("abc".__getitem__, y[:25]), *[None, np.nan, " "] * 5]
    assert_allclose(kernel_alignment(X, names), expected)
    y[25:] = -1
    assert_allclose(kernel_alignment(X, y, missing_label=-1), expected)
    assert_allclose(
        KernelAlignmentSelector(missing_label=-1).fit(X, y).scores_, expected
    )


def test_the_scorer_works_in_select_k_best():
    X, y = unbalanced()
    assert_array_equal(
        SelectKBest(kernel_alignment, k=4).fit_transform(X, y),
        KernelAlignmentSelector(4).fit_transform(X, y),
    )


def test_memory_follows_the_non_zeros():
    size = 100_000
    X, y = sparse.identity(size, format="csr"), np.arange(size) % 1000
    tracemalloc.start()
    selector = KernelAlignmentSelector().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.all(selector.scores_ > 0)
    assert peak < 400 * X.nnz
