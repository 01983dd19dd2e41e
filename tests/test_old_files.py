"""Files of earlier releases open whole, predict the same, and go on.

Never regenerate them: they stand for what users have saved. `saved/write_kinds.py`
shows what they hold.
"""

import gzip
import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skhet import ProactiveLearner
from skhet._records import FORMATS_BY_NAME

# These files hold scikit-learn's own estimators too, which do not survive its changes
# between 1.6 and 1.9. So each format is also written on the lower bounds.
IS_OLDEST = sklearn.__version__.startswith("1.6.")
FILES = sorted(
    Path(__file__)
    .with_name("saved")
    .glob("kinds?-oldest.*" if IS_OLDEST else "kinds?.*")
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


def load(path):
    if path.suffix == ".skops":
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    if path.suffix == ".joblib":
        return joblib.load(path)
    return pickle.loads(gzip.decompress(path.read_bytes()))


def cases(path):
    for name, case in load(path).items():
        X = pd.DataFrame(case["X"]) if isinstance(case["X"], dict) else case["X"]
        yield name, case["estimator"], X, case


def renew_stock_classifier(name, estimator):
    """scikit-learn cannot clone an older estimator that lacks a new parameter."""
    new = LogisticRegression()

    def is_outdated(old):
        return not vars(new).keys() <= vars(old).keys()

    if name == "stock learner" and is_outdated(estimator.estimator):
        estimator.estimator = new
    if name == "augmenter" and is_outdated(estimator[-1]):
        estimator.steps[-1] = ("logisticregression", new)


def assert_as_saved(name, estimator, X, case):
    for method, expected in case["methods"].items():
        result = getattr(estimator, method)(X[:4])
        result = result.toarray() if sparse.issparse(result) else np.asarray(result)
        if result.dtype.kind == "f":
            assert_allclose(result, expected, atol=1e-5, err_msg=f"{name}: {method}")
        else:
            assert result.tolist() == expected, f"{name}: {method}"
    for attribute, expected in case["attributes"].items():
        assert getattr(estimator, attribute).tolist() == expected, name


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_they_predict_the_same_even_when_saved_again(path):
    for name, estimator, X, case in cases(path):
        assert_as_saved(name, estimator, X, case)
        assert_as_saved(name, pickle.loads(pickle.dumps(estimator)), X, case)


# A joblib file is a pickle too, and loads the same objects.
@pytest.mark.parametrize(
    "path", [path for path in FILES if path.suffix != ".gz"], ids=lambda path: path.name
)
def test_they_go_on(path):
    truth = np.resize(["health", "money", "sport"], 24)
    for name, estimator, X, case in cases(path):
        renew_stock_classifier(name, estimator)
        assert repr(estimator).startswith(type(estimator).__name__)
        parameters = inspect.signature(type(estimator)).parameters
        assert clone(estimator).get_params(deep=False).keys() == parameters.keys()
        if isinstance(estimator, ProactiveLearner):
            estimator.set_params(budget=None, simulate=False)
            if name == "reviewed learner":
                with pytest.raises(ValueError, match="review is under way"):
                    estimator.query()
                estimator.resume_labelling()
            indices, _ = estimator.query(n_instances=6)
            assert set(indices) < set(case["attributes"]["pool_indices_"]), name
            answered = estimator.label(indices, truth[indices]).queried_indices_
            before = case["attributes"]["queried_indices_"]
            assert answered.tolist() == [*before, *indices], name
        elif "rows left out" in repr(estimator.get_params()):
            with pytest.raises(ValueError, match="rows"):
                estimator.fit(X, case["y"])
            continue
        else:
            estimator.fit(X, case["y"])
        if name == "tags":
            assert estimator.score(X[:6], case["y"][:6]) > 0.6
        elif hasattr(estimator, "predict"):
            assert estimator.score(X, truth) > 0.6, name
        else:
            assert np.isfinite(estimator.transform(X).sum()), name


def test_every_record_of_format_4_keeps_its_name_and_keys():
    """It covers those that no saved file holds, as they need a pretrained model."""
    saved = json.loads(
        Path(__file__).with_name("saved").joinpath("records4.json").read_text()
    )
    assert {name: sorted(FORMATS_BY_NAME[name].field_of_key) for name in saved} == saved


def test_a_new_process_opens_them_with_no_import_of_its_own():
    program = "import sys, joblib; [joblib.load(path) for path in sys.argv[1:]]"
    paths = [path for path in FILES if path.suffix == ".joblib"]
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-c", program, *paths], check=True, cwd=root)


def test_answers_outlive_a_stock_classifier_that_cannot_be_cloned(blobs):
    learner = ProactiveLearner(LogisticRegression()).fit(blobs.X)
    learner.label(range(6), blobs.y[:6])
    del learner.estimator.warm_start  # as if it came with a later scikit-learn
    loaded = pickle.loads(pickle.dumps(learner))
    assert loaded.score(blobs.X, blobs.y) == learner.score(blobs.X, blobs.y)
    loaded.estimator = LogisticRegression()
    assert loaded.label(6, blobs.y[6]).queried_indices_.tolist() == list(range(7))
