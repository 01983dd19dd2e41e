"""No refit costs a valid answer, however it was given."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skhet import ProactiveLearner

pytestmark = pytest.mark.filterwarnings(
    "ignore:The classifier cannot be fitted yet", "ignore:The least populated class"
)
SEARCH = GridSearchCV(LogisticRegression(), {"tol": [1e-4]})


@pytest.fixture(params=["label", "teach", "run", "annotate"])
def answer(request, blobs, monkeypatch):
    """Give the first six answers, in one of the ways that there are."""
    X, y = blobs

    def give(learner):
        rows = learner.set_params(budget=6, verbose=0).query(n_instances=6)[0]
        lines = iter(y[rows])
        monkeypatch.setattr("builtins.input", lambda prompt: next(lines))
        {
            "label": lambda: learner.label(rows, y[rows]),
            "teach": lambda: learner.teach(X[rows], y[rows]),
            "run": lambda: learner.run(y.__getitem__),
            "annotate": learner.annotate,
        }[request.param]()

    return give


@pytest.fixture(params=[False, True], ids=["memory", "journal"])
def learner(request, blobs, tmp_path):
    journal = tmp_path / "a.db" if request.param else None
    return ProactiveLearner(classes=set(blobs[1]), journal=journal, random_state=0)


@pytest.mark.parametrize("estimator", [SEARCH, CalibratedClassifierCV()])
def test_labelling_goes_on_until_there_are_enough(estimator, learner, answer, blobs):
    X, y = blobs
    with pytest.warns(UserWarning, match="cannot be fitted yet.*(n_splits|5-fold)"):
        answer(learner.set_params(estimator=estimator).fit(X))
    assert len(learner.queried_indices_) == 6 and learner.estimator_ is None
    for each in (learner, pickle.loads(pickle.dumps(learner))):
        with pytest.raises(ValueError, match="given 6 labelled rows"):
            each.predict(X)
    learner.add_class("chess").add_pool(X[:1]).set_params(budget=36, batch_size=15)
    assert learner.run(y.__getitem__).score(X, y) > 0.8


def test_another_error_is_raised_and_costs_no_answer(learner, answer, blobs):
    with pytest.raises(ValueError, match="kept these answers"):
        answer(learner.set_params(estimator=LogisticRegression(tol=-1)).fit(blobs[0]))
    assert len(learner.queried_indices_) == 6
    assert learner.set_params(estimator__tol=1e-4).score(*blobs) > 0.5


@pytest.mark.parametrize("rows", [[0, 30], list(range(60))])
def test_an_error_that_more_labels_would_not_cure_is_raised(rows, blobs):
    X, y = blobs
    learner = ProactiveLearner(LogisticRegression(class_weight={"chess": 1})).fit(X)
    with pytest.raises(ValueError, match="class_weight"):
        learner.label(rows, y[rows])
    with pytest.raises(ValueError, match="class_weight"):
        learner.query()


def test_fit_returns_no_learner_that_cannot_predict_from_y(blobs, few):
    with pytest.raises(ValueError, match="n_splits"):
        ProactiveLearner(SEARCH).fit(blobs[0], few)
    simulation = ProactiveLearner(SEARCH, simulate=True, batch_size=6, random_state=0)
    with pytest.raises(ValueError, match="n_splits"):
        simulation.set_params(budget=6).fit(*blobs)
    assert simulation.set_params(budget=24).fit(*blobs).score(*blobs) > 0.8


@pytest.mark.parametrize("strategy", ["margin", lambda own, X: own.predict(X)])
def test_modals_loop_can_start_with_too_few(strategy, blobs):
    X, y = blobs
    learner = ProactiveLearner(SEARCH, strategy).teach(X[::30], y[::30])
    assert len(learner.query(X, 4)[0]) == 4


def test_taught_rows_that_cannot_be_read_are_not_kept(texts, few):
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    learner = ProactiveLearner(pipeline).fit(texts, few)
    with pytest.raises(ValueError, match="invalid document"):
        learner.teach(["arta", np.nan], ["art", "art"])
    assert len(learner.labels_) == 90 and len(learner.query()[0]) == 10
