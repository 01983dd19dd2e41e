import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from modAL.batch import uncertainty_batch_sampling
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from skhet import HeteroEmbeddingClassifier, ProactiveLearner


@pytest.fixture(
    params=[HeteroEmbeddingClassifier(tol=0.3), LogisticRegression()],
    ids=["ours", "logistic"],
)
def learner(request):
    return ProactiveLearner(request.param, batch_size=4, verbose=0, random_state=0)


def test_from_no_label_to_a_late_class(learner, blobs):
    X, y = blobs
    learner.fit(X)
    assert learner.X_training is None and learner.y_training is None
    assert len(learner.query()[0]) == 4
    with pytest.raises(NotFittedError, match="no row has a label"):
        learner.predict(X)
    assert set(learner.label(0, "art").predict(X)) == {"art"}
    for row in (30, 1, 31):
        learner.label([row], [y[row]])
    assert learner.classes_.tolist() == ["art", "finance"]
    assert learner.label([60, 61], y[[60, 61]]).score(X[60:], y[60:]) > 0.6
    assert learner.queried_indices_.tolist() == [0, 30, 1, 31, 60, 61]
    assert_array_equal(learner.X_training, X[[0, 1, 30, 31, 60, 61]])
    assert_array_equal(learner.y_training, y[[0, 1, 30, 31, 60, 61]])


@pytest.mark.parametrize("blank", [None, np.nan, "", "  ", -1])
def test_a_half_filled_batch_loses_nothing(blank, blobs, few):
    learner = ProactiveLearner(LogisticRegression()).fit(blobs[0], few)
    learner.label([0, 1, 2], [blank, "art", blank]).label([3], [blank])
    assert learner.labels_[:4].tolist() == ["art", "art", None, None]
    assert learner.pool_indices_[:2].tolist() == [2, 3]
    assert len(learner.history_) == 1


def test_a_correction_leaves_no_trace_in_the_model(learner, blobs, few):
    X, _ = blobs
    expected = learner.fit(X, few).label([1], ["art"]).predict_proba(X)
    learner.fit(X, few).label([1], ["a long typo"]).label([1], ["art"])
    assert_array_equal(learner.predict_proba(X), expected)
    assert learner.queried_indices_.tolist() == [1]
    assert [entry["corrected"].tolist() for entry in learner.history_] == [[0], [1]]


def test_skipping_keeps_labels_and_allows_a_later_one(learner, blobs, few):
    learner.fit(blobs[0], few).skip([0, 1, 2]).label(2, "art")
    assert learner.skipped_indices_.tolist() == [1]
    assert learner.labels_[:3].tolist() == ["art", None, "art"]


def test_add_pool_keeps_the_positions(learner, blobs, few):
    X, _ = blobs
    learner.fit(X[:60], few[:60]).skip([1]).add_pool(X[60:]).add_pool([])
    assert learner.labels_.tolist() == [*few[:60], *[None] * 30]
    indices, rows = learner.query()
    assert_array_equal(rows, X[indices])
    assert indices[0] >= 60 and learner.skipped_indices_.tolist() == [1]


def test_classes_close_the_set(learner, blobs, few):
    learner.set_params(classes=["sport", "art", "finance", "chess"]).fit(blobs[0], few)
    assert learner.classes_.tolist() == ["art", "chess", "finance", "sport"]
    probabilities = learner.predict_proba(blobs[0])
    assert_array_equal(
        learner.classes_[probabilities.argmax(axis=1)], learner.predict(blobs[0])
    )
    with pytest.raises(ValueError, match=r"not in classes: \['spot'\]"):
        learner.label([1], ["spot"])


def test_the_classifiers_settings_apply(blobs):
    classifier = HeteroEmbeddingClassifier(classes=[3, 5], missing_label=-1)
    learner = ProactiveLearner(classifier).fit(blobs[0], np.full(90, -1))
    assert learner.classes_.tolist() == [3, 5] and learner.estimator_ is None
    assert learner.label([0, 1], [5, -1]).labels_[:2].tolist() == [5, -1]
    assert learner.labels_.dtype.kind == "i"


def test_label_names_predict_before_any_label():
    vectors = {"art": [1, 0], "paint": [1, 0.1], "sport": [0, 1], "goal": [0.1, 1]}
    classifier = HeteroEmbeddingClassifier(
        label_embeddings=vectors, feature_embeddings=[vectors["paint"], vectors["goal"]]
    )
    X = np.random.RandomState(0).rand(40, 2)
    learner = ProactiveLearner(classifier, classes=["art", "sport"]).fit(X)
    assert learner.predict([[1, 0], [0, 1]]).tolist() == ["art", "sport"]


def test_run_stops_at_the_budget(learner, blobs, few):
    X, y = blobs
    learner.set_params(budget=11).fit(X, few).label([1, 0], ["art", "art"])
    learner.run(lambda indices: y[indices]).run(lambda indices: pytest.fail("spent"))
    assert [len(entry["indices"]) for entry in learner.history_] == [2, 4, 4, 2]
    assert [entry["n_labels"] for entry in learner.history_] == [7, 11, 15, 17]
    learner.set_params(budget=12).run(lambda indices: y[indices])
    assert len(learner.queried_indices_) == 12


def test_run_ends_with_the_pool_and_asks_once_for_a_blank(learner, blobs):
    X, y, asked = blobs[0][::9], blobs[1][::9].copy(), []
    y[3] = None
    learner.fit(X).run(lambda indices: asked.extend(indices) or y[indices])
    assert sorted(asked) == list(range(10))
    assert learner.pool_indices_.tolist() == [3]


@pytest.mark.parametrize(("verbose", "shown"), [(None, True), (0, False)])
def test_run_shows_progress(verbose, shown, blobs, capsys):
    learner = ProactiveLearner(budget=5, verbose=verbose).fit(blobs[0])
    learner.run(blobs[1].__getitem__)
    assert ("5/5" in capsys.readouterr().err) is shown


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_oracle_that_fails_in_mid_batch_loses_no_answer(error, learner, blobs):
    X, y = blobs
    answered = []

    def oracle(indices):
        for index in indices:
            if len(answered) == 6:
                raise error
            answered.append(index)
            yield y[index]

    with pytest.raises(error):
        learner.set_params(budget=9).fit(X).run(oracle)
    assert learner.queried_indices_.tolist() == answered
    probabilities, labels = learner.predict_proba(X), learner.labels_
    assert len(learner.run(y.__getitem__).queried_indices_) == 9
    assert_array_equal(probabilities, learner.fit(X, labels).predict_proba(X))


def test_an_interrupted_refit_loses_no_answer(learner, blobs, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    X, y = blobs
    first_batch = learner.fit(X).query()[0]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(learner.estimator), "fit", interrupt)
        learner.run(y.__getitem__)
    assert_array_equal(learner.queried_indices_, first_batch)
    assert learner.score(X, y) > 0.7


def test_an_oracles_typo_costs_only_that_answer(learner, blobs):
    batch = learner.set_params(classes=["art", "sport"]).fit(blobs[0]).query()[0]
    with pytest.raises(ValueError, match="spot"):
        learner.run(lambda indices: ["art", "spot", "sport", "art"])
    assert learner.labels_[batch].tolist() == ["art", None, "sport", "art"]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(*[st.integers(0, 2)] * 2), min_size=1, max_size=12),
    st.sampled_from(
        ["coverage", "random", "margin", "feature_entropy", "projection_entropy"]
    )
    | st.just(uncertainty_batch_sampling),
    st.lists(
        st.lists(st.sampled_from(["a", "b", "c", None, "skip"]), min_size=1),
        max_size=4,
    ),
)
def test_no_query_repeats_a_row(rows, strategy, batches):
    classifier = HeteroEmbeddingClassifier(tol=0.3)
    learner = ProactiveLearner(classifier, strategy, random_state=0).fit(rows)
    pool = set(range(len(rows)))
    for answers in [*batches, [None] * 20]:
        indices = learner.query(n_instances=len(answers))[0].tolist()
        offered, distinct = ({rows[row] for row in part} for part in (indices, pool))
        assert set(indices) <= pool
        assert len(indices) == len(offered) == min(len(answers), len(distinct))
        replies = dict(zip(indices, answers, strict=False))
        learner.skip([row for row in indices if replies[row] == "skip"])
        labelled = [row for row in indices if replies[row] != "skip"]
        learner.label(labelled, [replies[row] for row in labelled])
        answered = {rows[row] for row in indices if replies[row] is not None}
        pool = {row for row in pool if rows[row] not in answered}


def test_unlabel_and_unskip_undo(learner, blobs, few):
    X, _ = blobs
    expected = learner.fit(X, few).predict_proba(X), learner.query()[0]
    learner.label([1, 2], ["sport", "chess"]).skip(expected[1])
    learner.unlabel([1, 2, 3]).unskip(expected[1])
    assert_array_equal(learner.predict_proba(X), expected[0])
    assert_array_equal(learner.query()[0], expected[1])
    assert not learner.queried_indices_.size
    assert 0 in learner.unlabel(0).pool_indices_


def test_add_class_opens_a_closed_set(learner, blobs, few):
    learner.set_params(classes=["art", "finance", "sport"]).fit(blobs[0], few)
    assert learner.add_class("chess").predict_proba(blobs[0]).shape == (90, 4)
    assert learner.label(1, "chess").labels_[1] == "chess"
    with pytest.raises(ValueError, match="all strings or all numbers"):
        learner.add_class(3)
    assert len(learner.classes_) == 4


def test_ctrl_c_in_labels_refit_keeps_the_batch(learner, blobs, few, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    learner.fit(blobs[0], few)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(learner.estimator), "fit", interrupt)
        learner.label([1, 2], ["chess", "chess"])
    assert learner.labels_[1] == "chess"
    assert learner.predict_proba(blobs[0]).shape == (90, 4)


def test_sorting_the_frame_after_fit_moves_no_label(learner, blobs, few):
    frame = pd.DataFrame(blobs[0].copy())
    learner.fit(frame, few)
    frame.iloc[:] = frame.sort_values(0).to_numpy()
    assert_array_equal(learner.label(1, "art").X_training[:2], blobs[0][:2])


@pytest.mark.parametrize("strategy", ["coverage", "margin", "random"])
def test_no_empty_text_or_copy_is_offered(strategy, texts, blobs, text_classifier):
    rows = np.array([*texts[::5] * 3, "", "  ", texts[0] + " "], dtype=object)
    y = np.array([*blobs[1][::5].tolist() * 3, "art", "art", "art"])
    learner = ProactiveLearner(text_classifier, strategy, batch_size=5, verbose=0)
    learner.fit(rows).run(y.__getitem__)
    asked = [text.strip() for text in rows[learner.queried_indices_]]
    assert sorted(asked) == sorted(texts[::5])


@pytest.mark.parametrize("form", [str, ["art", "finance", "sport"].index])
def test_guesses_beside_integer_codes_are_names_or_codes(form, blobs):
    X, y = blobs
    rows, names = [0, 30, 60], ["art", "finance", "sport"]
    learner = ProactiveLearner(
        HeteroEmbeddingClassifier(classes=names, tol=0.3), random_state=0
    )
    given = pd.Series(y[rows], rows).reindex(range(90))
    expected = learner.fit(X, given, weak_labels=y).results()
    found = learner.fit(
        X, given.map(names.index, "ignore"), weak_labels=[*map(form, y)]
    )
    for each in found, pickle.loads(pickle.dumps(found)):
        results = each.results()
        assert_array_equal(results["label"], expected["label"].map(names.index))
        assert_allclose(results["confidence"], expected["confidence"], atol=1e-5)
    assert (expected["label"] == y).mean() > learner.fit(X, given).score(X, y)
