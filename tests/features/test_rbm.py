import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

from skhet import StackedRBM
from skhet.features._rbm import as_word_counts


def small(sizes=8, **parameters):
    return StackedRBM(sizes, **{"max_iter": 3, "random_state": 0, **parameters})


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("prepare", "units"),
    [
        (lambda X: X, "counts"),
        (normalize, "counts"),
        (lambda X: X > 0, "bernoulli"),
        (lambda X: X - 1, "gaussian"),
        (lambda X: X + 20, "gaussian"),
        (lambda X: X + 0.5, "gaussian"),
    ],
)
def test_auto_picks_the_units_from_the_values(topics, prepare, units, container):
    assert small().fit(container(prepare(topics.X))).visible_ == units


@pytest.mark.parametrize("units", ["bernoulli", "counts", "gaussian"])
def test_features_find_the_topics(topics, units):
    X = topics.X > 0
    rbm = small(16, visible=units, max_iter=40, learning_rate=0.01).fit(X)
    features = scale(rbm.transform(X))
    model = LogisticRegression().fit(features[:20], topics.y[:20])
    assert model.score(features[20:], topics.y[20:]) > 0.9
    assert rbm.loss_curve_[-1] < rbm.loss_curve_[0]


def test_every_layer_follows_equation_3(topics):
    X = (topics.X > 0).astype(float)
    rbm = small((8, 5, 3), max_iter=30, learning_rate=0.03).fit(X)
    expected = [X]
    for weights, bias in zip(rbm.coefs_, rbm.intercepts_hidden_, strict=True):
        assert weights.dtype == np.float32
        expected.append(expit(bias + expected[-1] @ weights))
    assert_allclose(rbm.transform(X), np.hstack(expected[1:]), atol=1e-12)
    assert len(rbm.get_feature_names_out()) == 16
    assert [curve[-1] < curve[0] for curve in rbm.loss_curves_] == [True] * 3


def test_a_layer_does_not_depend_on_those_above(topics):
    one, two = (small(sizes, learning_rate=0.1).fit(topics.X) for sizes in (8, (8, 4)))
    assert_array_equal(one.coefs_[0], two.coefs_[0])


def test_counts_are_read_at_the_mean_length(topics):
    rbm = small().fit(topics.X)
    assert rbm.row_length_ == 15
    expected = expit(topics.X @ rbm.coefs_[0] + 15 * rbm.intercepts_hidden_[0])
    assert_allclose(rbm.transform(topics.X), expected, atol=1e-6)
    assert_allclose(rbm.transform(1000 * topics.X), expected, atol=1e-6)


def test_rows_become_whole_numbers_of_words():
    X = np.array([[3, 0, 1], [0.1, 0.3, 0], [0, 0, 0], [1e12, 2e12, 0]])
    expected = [[3, 0, 1], [0.5, 1.5, 0], [0, 0, 0], [100, 200, 0]]
    assert_allclose(as_word_counts(X).toarray(), expected, rtol=1e-6)


def test_gaussian_units_ignore_the_columns_units():
    X = load_wine().data
    moved = 1e6 + X * np.logspace(-2, 3, X.shape[1])
    assert_allclose(small().fit_transform(moved), small().fit_transform(X), atol=1e-4)


@pytest.mark.parametrize(
    ("units", "factor", "message"),
    [
        ("bernoulli", 255, "from 0 to 1, but the data reaches 255"),
        ("bernoulli", -1, "Negative values.*gaussian"),
        ("counts", -1, "Negative values.*gaussian"),
    ],
)
def test_values_that_do_not_fit_the_units_are_refused(topics, units, factor, message):
    X = topics.X > 0
    rbm = small(visible=units).fit(X)
    for method in (rbm.fit, rbm.transform):
        with pytest.raises(ValueError, match=message):
            method(sparse.csr_array(factor * X))


def test_saturated_features_warn():
    X = np.random.default_rng(0).random((100, 200)) < 0.95
    with pytest.warns(UserWarning, match="layer 1 are saturated or dead"):
        small(learning_rate=50, alpha=0).fit(X)


@pytest.mark.parametrize("units", ["bernoulli", "counts", "gaussian"])
@pytest.mark.parametrize("value", [0, 1])
def test_dead_features_warn(units, value):
    with pytest.warns(UserWarning, match="8 of the 8 features"):
        features = small(visible=units).fit_transform(np.full((5, 3), value))
    assert np.isfinite(features).all()


@pytest.mark.filterwarnings("error")
def test_very_sparse_rows_do_not_saturate():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((200, 2000)) < 0.005)
    assert 0.05 < small(max_iter=10).fit_transform(X).mean() < 0.95


def test_early_stopping_keeps_the_best_epoch(topics):
    settings = {"early_stopping": True, "learning_rate": 0.05, "tol": 0}
    stopped = small(max_iter=200, n_iter_no_change=3, **settings).fit(topics.X)
    best_epoch = int(np.argmin(stopped.loss_curve_)) + 1
    assert stopped.n_iter_ == len(stopped.loss_curve_) == best_epoch + 3 < 200
    shorter = small(max_iter=best_epoch, **settings).fit(topics.X)
    assert_array_equal(stopped.coefs_[0], shorter.coefs_[0])


def test_early_stopping_needs_a_row_to_train_on():
    with pytest.raises(ValueError, match="leaves no row"):
        small(early_stopping=True).fit([[1.0, 2.0]])


def test_automatic_epochs_follow_the_number_of_batches(topics):
    assert small(max_iter="auto", batch_size=30).fit(topics.X).n_iter_ == 40
    assert small(max_iter="auto").fit(topics.X[:9]).n_iter_ == 100


@pytest.mark.parametrize(
    "change", [{"cd_steps": 2}, {"alpha": 5}, {"random_state": 1}, {"batch_size": 50}]
)
def test_training_parameters_take_effect(topics, change):
    default = small().fit_transform(topics.X)
    assert_array_equal(small().fit_transform(topics.X), default)
    assert not np.allclose(small(**change).fit_transform(topics.X), default)


def test_progress_bar(topics, capsys):
    small().fit(topics.X)
    assert capsys.readouterr() == ("", "")
    small(verbose=True).fit(topics.X)
    assert "3/3" in capsys.readouterr().err


def test_wide_input_is_capped_to_the_commonest_columns(topics):
    rbm = small(max_features=200).fit(topics.X)
    filled = np.count_nonzero(topics.X, axis=0)
    assert filled[rbm.columns_].min() >= np.delete(filled, rbm.columns_).max()
    assert_array_equal(
        rbm.transform(topics.X), small().fit_transform(topics.X[:, rbm.columns_])
    )


@pytest.mark.parametrize("units", ["bernoulli", "counts", "gaussian"])
def test_sparse_input_is_dense_only_a_batch_at_a_time(units):
    shape = (2000, 2000)
    X = sparse.csr_array(np.random.default_rng(0).random(shape) < 0.005)
    tracemalloc.start()
    small(visible=units, max_iter=1, batch_size=32).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * np.prod(shape) / 3
