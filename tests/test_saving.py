"""Saved models open whole: now, without their data, and in every later release."""

import inspect
import io
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

import skhet
from skhet import (
    Domain,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    ProactiveLearner,
    RBMFeatureAugmenter,
    StackedRBM,
    _persistence,
)

SAVED = Path(__file__).with_name("saved")
NAMES = ["texts", "table", "learner", "frame learner", "rbm", "selector", "augmenter"]


def fitted_examples(corpus, blobs):
    """Return name to (a small fitted estimator, rows for it)."""
    texts, labels = corpus.X[:18], np.where(np.arange(18) < 6, corpus.y[:18], None)
    source = Domain(corpus.source.X[:30], corpus.source.y[:30], name="English")
    on_texts = HeteroEmbeddingClassifier(
        vectorizer=TfidfVectorizer(min_df=2),
        source=source,
        label_embeddings={word: vector[:6] for word, vector in corpus.vectors.items()},
        lsa_components=8,
        n_components=5,
        random_state=0,
    )
    frame = pd.DataFrame(blobs.X, columns=list("abcdef"))
    on_table = HeteroEmbeddingClassifier(
        source=Domain(frame, blobs.y), head="softmax", n_components=None, random_state=0
    )
    learner = ProactiveLearner(on_texts, random_state=0).fit(texts, labels)
    frame_learner = ProactiveLearner(on_table, random_state=0).fit(frame, blobs.few)
    small = {"hidden_layer_sizes": (8, 4), "learning_rate": 0.05, "random_state": 0}
    augmenter = RBMFeatureAugmenter(
        source, vectorizer=TfidfVectorizer(min_df=2), **small
    )
    rows = corpus.X_test[:5]
    return {
        "texts": (clone(on_texts).fit(texts, labels), rows),
        "table": (clone(on_table).fit(frame, blobs.few), frame[:5]),
        "learner": (learner.label([7], ["money"]).skip([8]), rows),
        "frame learner": (frame_learner.label([0], blobs.y[:1]), frame[:5]),
        "rbm": (StackedRBM(**small).fit(blobs.X), blobs.X[:5]),
        "selector": (KernelAlignmentSelector().fit(blobs.X, blobs.y), blobs.X[:5]),
        "augmenter": (augmenter.fit(texts, corpus.y[:18]), rows),
    }


def outputs(estimator, rows):
    """Return everything that a loaded estimator must give again."""
    found = {}
    for method in ("predict", "predict_proba", "transform", "predict_source"):
        if hasattr(estimator, method):
            result = getattr(estimator, method)(rows)
            found[method] = result.toarray() if sparse.issparse(result) else result
    if isinstance(estimator, ProactiveLearner):
        found["labels"] = estimator.labels_.astype(str)
        found["answered"] = estimator.queried_indices_
        found["pool"] = estimator.pool_indices_
    return {key: np.asarray(value).tolist() for key, value in found.items()}


@pytest.fixture(scope="module")
def examples(corpus, blobs):
    return fitted_examples(corpus, blobs)


def through_joblib(estimator):
    file = io.BytesIO()
    joblib.dump(estimator, file)
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(estimator):
    data = skops.io.dumps(estimator)
    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


def through_pickle(estimator):
    return pickle.loads(pickle.dumps(estimator))


ROUND_TRIPS = [through_pickle, through_joblib, through_skops]


@pytest.mark.parametrize("round_trip", ROUND_TRIPS)
@pytest.mark.parametrize("name", NAMES)
def test_round_trip(examples, name, round_trip):
    estimator, rows = examples[name]
    assert outputs(round_trip(estimator), rows) == outputs(estimator, rows)


@pytest.mark.parametrize("given", [Path, str, "object"])
def test_predicts_with_the_vector_file_gone(text_classifier, corpus, tmp_path, given):
    vectors = pytest.importorskip("gensim").models.KeyedVectors(20)
    vectors.add_vectors(list(corpus.vectors), list(corpus.vectors.values()))
    path = tmp_path / "vectors.txt"
    vectors.save_word2vec_format(str(path))
    text_classifier.set_params(
        label_embeddings=vectors if given == "object" else given(path)
    )
    expected = text_classifier.fit(corpus.X, corpus.few).predict_proba(corpus.X_test)
    path.unlink()
    for round_trip in ROUND_TRIPS:
        loaded = round_trip(text_classifier)
        assert_array_equal(loaded.predict_proba(corpus.X_test), expected)


def test_shipping_a_model_without_its_source(text_classifier, corpus):
    expected = text_classifier.fit(corpus.X, corpus.few).predict_proba(corpus.X_test)
    assert b"enfiller" in pickle.dumps(text_classifier)
    data = pickle.dumps(text_classifier.set_params(source=None, label_embeddings=None))
    assert b"enfiller" not in data
    for model in (text_classifier, pickle.loads(data)):
        assert_array_equal(model.predict_proba(corpus.X_test), expected)
        with pytest.raises(ValueError, match="has no source"):
            model.predict_source(corpus.source.X)


@pytest.mark.parametrize("name", [*NAMES, "domain"])
def test_a_newer_format_is_refused(examples, corpus, name, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(
            _persistence, "FORMAT_VERSION", _persistence.FORMAT_VERSION + 1
        )
        data = pickle.dumps(corpus.source if name == "domain" else examples[name][0])
    with pytest.raises(ValueError, match=r"by a newer skhet.*Upgrade skhet"):
        pickle.loads(data)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", ["joblib", "skops"])
def test_the_first_files_of_format_1_still_open(suffix, monkeypatch):
    """Never regenerate these files: they stand for what users have saved."""
    if np.__version__ == "1.26.0":
        # NumPy 2 wrote them, and its module names are known only from 1.26.1 on.
        for name in ("", ".multiarray", ".numeric"):
            module = sys.modules[f"numpy.core{name}"]
            monkeypatch.setitem(sys.modules, f"numpy._core{name}", module)
    path = SAVED / f"version1.{suffix}"
    if suffix == "joblib":
        saved = joblib.load(path)
    else:
        saved = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    for estimator, rows, columns, expected in saved.values():
        rows = rows if columns is None else pd.DataFrame(rows, columns=columns)
        for key, value in outputs(estimator, rows).items():
            if np.asarray(value).dtype.kind == "f":
                assert_allclose(value, expected[key], atol=1e-5)
            else:
                assert value == expected[key]
    learner = saved["learner"][0]
    indices, _ = learner.query(n_instances=2)
    assert learner.label(indices, ["sport"] * 2).queried_indices_.tolist() == [
        7,
        *indices,
    ]


@pytest.mark.parametrize("name", NAMES)
def test_files_name_nothing_private(examples, name):
    types = skops.io.get_untrusted_types(data=skops.io.dumps(examples[name][0]))
    ours = [path for path in types if path.startswith("skhet")]
    assert ours
    assert {path.rpartition(".")[2] for path in ours} <= set(skhet.__all__)


@pytest.mark.parametrize("name", skhet.__all__)
def test_public_names_show_their_source(name):
    assert name in inspect.getsource(getattr(skhet, name))


def test_a_parameter_that_a_file_lacks_gets_its_default(examples):
    estimator, rows = examples["table"]
    state = estimator.__getstate__()
    del state["n_neighbors"]
    loaded = HeteroEmbeddingClassifier.__new__(HeteroEmbeddingClassifier)
    loaded.__setstate__(state)
    assert clone(loaded).n_neighbors == HeteroEmbeddingClassifier().n_neighbors
    assert repr(loaded) == repr(pickle.loads(pickle.dumps(estimator)))
    assert outputs(loaded, rows) == outputs(estimator, rows)
