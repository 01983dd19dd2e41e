import numpy as np
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from skhet import ProactiveLearner
from skhet._pipelines import last_step, unwrap


def nested():
    inner = Pipeline([("skip", "passthrough"), ("model", LogisticRegression())])
    search = GridSearchCV(make_pipeline(Normalizer(), inner), {}, cv=2)
    return make_pipeline(StandardScaler(), search)


def test_the_prefix_reaches_the_last_step():
    learner = ProactiveLearner(nested())
    learner.set_params(**{unwrap(learner).prefix + "C": 7})
    assert last_step(learner).C == 7


def test_fitted_wrappers_stand_for_their_model(blobs):
    learner = ProactiveLearner(nested()).fit(blobs.X, blobs.y)
    parts = unwrap(FrozenEstimator(learner))
    assert [type(step) for step in parts.steps] == [StandardScaler, Normalizer]
    proba = parts.last_step.predict_proba(parts.transform(blobs.X))
    assert_allclose(proba, learner.predict_proba(blobs.X))
    assert np.ptp(proba) > 0.5
