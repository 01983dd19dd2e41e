import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.active._mathematics import relevance_weights

STOCK = make_pipeline(TfidfVectorizer(), LogisticRegression(class_weight="balanced"))


@pytest.fixture
def rare(texts, blobs):
    """Seventy texts, of which the last ten are about sport."""
    return texts[:70], blobs[1][:70]


def searcher(estimator=None, **parameters):
    parameters = {"pos_label": "sport", "random_state": 0, "verbose": 0} | parameters
    return ProactiveLearner(estimator, "search", **parameters)


def test_the_weights_are_ridge_on_centred_rows_with_a_penalised_intercept():
    X = np.random.RandomState(0).randn(7, 4)
    rows, centre, wanted = X[:6], X[6], np.arange(6) < 2
    design = np.column_stack([rows - centre, np.ones(6)])
    weighted = design.T * np.where(wanted, 1.2 / 2, 0.36 / 4)
    expected = np.linalg.solve(
        weighted @ design + np.eye(5), weighted @ (2 * wanted - 1)
    )
    assert_allclose(relevance_weights(rows, wanted, centre), expected[:4], atol=1e-3)


@pytest.mark.parametrize("estimator", [None, STOCK])
def test_one_wanted_row_finds_the_others(estimator, rare):
    X, y = rare
    learner = searcher(estimator, budget=10, batch_size=3).fit(X).label(69, "sport")
    assert set(learner.run(y.__getitem__).queried_indices_) == set(range(60, 70))
    assert learner.query(["arta artb anya", "sporta sportb anya"])[0] == [1]


def test_it_searches_numbers_too(blobs):
    X, y = blobs[0][:70], blobs[1][:70]
    learner = searcher(budget=16, batch_size=3).fit(X).label(69, "sport")
    assert np.sum(learner.run(y.__getitem__).y_training == "sport") >= 8


@pytest.mark.parametrize("classes", [None, ["other", "sport"]])
def test_a_description_alone_will_do(classes, rare):
    terms = {"sport": "sporta sportb sportc"}
    classifier = HeteroEmbeddingClassifier(classes=classes, label_terms=terms)
    learner = searcher(classifier).fit(rare[0])
    assert learner.query(n_instances=8)[0].min() >= 60
    assert learner.label(0, "other").query(n_instances=8)[0].min() >= 60


def test_it_searches_for_a_tag(rare):
    learner = searcher().fit(rare[0]).label([0, 69], [["art"], ["news", "sport"]])
    assert set(learner.query(n_instances=9)[0]) == set(range(60, 69))


def test_another_classifier_ranks_by_its_own_probability(rare):
    X, y = rare
    learner = searcher(STOCK).fit(X).label([0, 30, 69], y[[0, 30, 69]])
    pool = learner.pool_indices_
    assert_array_equal(learner.utilities()[pool], learner.predict_proba(X)[pool, 2])


@pytest.mark.parametrize(
    "parameters",
    [{"pos_label": None}, {"pos_label": "Art"}, {"classes": ["art", "finance"]}],
)
def test_a_pos_label_that_cannot_be_found_is_refused(parameters, rare):
    with pytest.raises(ValueError, match="pos_label"):
        searcher(**parameters).fit(rare[0], ["art"] + [None] * 69).query()


@pytest.mark.parametrize(("n_after", "expected"), [(200, False), (400, True)])
def test_it_stops_after_a_long_enough_run_without_a_find(n_after, expected):
    """Six more would make the 100 less than 95%, and 200 of 600 rows may miss six."""
    y = np.arange(700) < 100
    learner = searcher(LogisticRegression(), pos_label=True).fit(
        np.arange(700)[:, None]
    )
    learner.label(range(100 + n_after), y[: 100 + n_after])
    assert learner.should_stop() is expected


@pytest.mark.parametrize("n_audited", [200, 600])
def test_it_does_not_stop_before_the_audit_is_read(n_audited):
    y = np.arange(600) < 90
    learner = searcher(LogisticRegression(), pos_label=True, batch_size=50)
    audited = learner.fit(np.arange(600)[:, None]).audit(n_audited)[0]
    for _ in range(13):
        if learner.should_stop():
            break
        indices = learner.query()[0]
        learner.label(indices, y[indices])
    assert learner.should_stop()
    given = learner.answers().set_index("row")["label"]
    assert given[audited].tolist() == y[audited].tolist()
    assert learner.pool_indices_.size or n_audited == 600


def test_a_typed_answer_takes_the_type_of_pos_label(rare):
    learner = searcher(pos_label=1).fit(rare[0])
    assert learner.label([0, 69], ["0", "1"]).classes_.tolist() == [0, 1]
    assert learner.fit(rare[0]).add_class("0").classes_.tolist() == [0]
