"""The RBM, the selector and the classifier together, and the cures for a lost link."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Bunch

from skhet import (
    Domain,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    RBMFeatureAugmenter,
    StackedRBM,
)
from skhet.inspection import explain

QUICK = {"hidden_layer_sizes": 16, "max_iter": 20, "random_state": 0}
NO_LINK = "no named column in common"
NAMELESS = "no names that label_embeddings could look up"

# A cure has failed if its warning comes again.
pytestmark = pytest.mark.filterwarnings(f"error:.*({NO_LINK}|{NAMELESS})")


def steps():
    return make_pipeline(RBMFeatureAugmenter(**QUICK), KernelAlignmentSelector())


def classifier(**parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters)


class HashingEncoder:
    def encode(self, texts):
        return HashingVectorizer(n_features=256).transform(texts).toarray()


@pytest.fixture(scope="module")
def task(corpus):
    """A target with two labels a class, and a labelled source in its own language."""
    y = corpus.y[:90].astype(object)
    y[6:] = None
    return Bunch(
        X=corpus.X[:90],
        y=y,
        truth=corpus.y[:90],
        source_X=corpus.X[90:],
        source_y=corpus.y[90:],
        source=Domain(corpus.X[90:], corpus.y[90:]),
        X_test=corpus.X_test,
        y_test=corpus.y_test,
    )


def test_the_source_keeps_its_link(task):
    without = classifier(vectorizer=steps()).fit(task.X, task.y)
    model = classifier(vectorizer=steps(), source=task.source).fit(task.X, task.y)
    assert model.evidence_weights_["source"] > 0.1
    accuracy = model.score(task.X_test, task.y_test)
    assert accuracy > 0.95
    assert accuracy >= without.score(task.X_test, task.y_test)


def test_the_steps_read_the_labels_of_the_target(task):
    model = classifier(vectorizer=steps(), source=task.source).fit(task.X, task.y)
    alone = steps().fit(task.X, task.y)
    assert_allclose(model.vectorizer_[-1].scores_, alone[-1].scores_)


@pytest.mark.filterwarnings("error:The names of these classes match nothing")
def test_the_class_names_are_kept(task):
    """A class with no labelled row is found by its name alone."""
    texts = [f"{text} {name}" for text, name in zip(task.X, task.truth, strict=True)]
    y = task.y.copy()
    y[task.truth == "sport"] = None
    # At its default, the selector would drop a word that no labelled row has.
    vectorizer = steps().set_params(kernelalignmentselector__k=0.9)
    model = classifier(vectorizer=vectorizer, classes=["health", "money", "sport"])
    assert model.fit(texts, y).evidence_weights_["names"] > 0.1
    assert model.predict(["sport"]).tolist() == ["sport"]


def test_the_encoder_reads_the_texts(task):
    model = classifier(vectorizer=steps(), encoder=HashingEncoder(), source=task.source)
    model.fit(task.X, task.y)
    assert model.score(task.X_test, task.y_test) > 0.95
    # No step knows these words, so only the encoder can tell the rows apart.
    unseen = model.decision_function(["qqq", "\u0436\u0436\u0436 \u0444\u0444\u0444"])
    assert not np.allclose(*unseen)


def test_the_whole_is_saved_and_explained(task):
    model = classifier(vectorizer=steps(), source=task.source).fit(task.X, task.y)
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict_proba(task.X_test), model.predict_proba(task.X_test))
    words = explain(loaded, task.X_test[:10], n_features=1).feature
    assert words.str.contains("filler").mean() < 0.3


@pytest.mark.parametrize("transformer", [StackedRBM, RBMFeatureAugmenter])
@pytest.mark.parametrize("selects", [False, True])
@pytest.mark.filterwarnings("ignore:.*saturated or dead")
def test_features_of_two_rbms_are_no_shared_columns(blobs, transformer, selects):
    """They have the same names, and here even the same seed."""
    vectorizer = transformer(**QUICK)
    if selects:
        vectorizer = make_pipeline(vectorizer, KernelAlignmentSelector(k=0.8))
    X = pd.DataFrame(blobs.X, columns=list("abcdef"))
    source = Domain(pd.DataFrame(blobs.X[:, ::-1], columns=list("uvwxyz")), blobs.y)
    with pytest.warns(UserWarning, match=NO_LINK):
        classifier(vectorizer=vectorizer, source=source).fit(X, blobs.few)


# The warning of a lost link


def test_steps_before_the_classifier_lose_the_link(task):
    model = make_pipeline(*steps(), classifier(source=task.source))
    with pytest.warns(UserWarning, match=f"{NO_LINK}.*vectorizer="):
        model.fit(task.X, task.y)


def assert_linked(model, X, task):
    assert model.fit(X, task.y).evidence_weights_["source"] > 0


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer(), steps()])
def test_the_cure_of_a_vectorizer(task, vectorizer):
    assert_linked(classifier(vectorizer=vectorizer, source=task.source), task.X, task)


@pytest.fixture(scope="module")
def matrices(task):
    """The target and the source, vectorized apart."""
    ours, theirs = TfidfVectorizer().fit(task.X), TfidfVectorizer().fit(task.source_X)
    return Bunch(
        X=ours.transform(task.X).toarray(),
        names=ours.get_feature_names_out(),
        source_X=theirs.transform(task.source_X).toarray(),
        source_names=theirs.get_feature_names_out(),
        ours=ours,
        theirs=theirs,
    )


def test_the_cures_of_dataframes_and_feature_names(task, matrices):
    X = pd.DataFrame(matrices.X, columns=matrices.names)
    with pytest.warns(UserWarning, match=f"{NO_LINK}.*DataFrames.*feature_names"):
        classifier(source=Domain(matrices.source_X, task.source_y)).fit(X, task.y)
    frame = pd.DataFrame(matrices.source_X, columns=matrices.source_names)
    assert_linked(classifier(source=Domain(frame, task.source_y)), X, task)
    named = Domain(matrices.source_X, task.source_y, feature_names=frame.columns)
    assert_linked(classifier(source=named), X, task)


def test_the_cure_of_an_encoder(task):
    svd = make_pipeline(TfidfVectorizer(), TruncatedSVD(10, random_state=0))
    model = classifier(vectorizer=svd, source=task.source)
    with pytest.warns(UserWarning, match=f"{NO_LINK}.*encoder"):
        model.fit(task.X, task.y)
    assert_linked(model.set_params(encoder=HashingEncoder()), task.X, task)


def test_the_cure_of_pairs(task, matrices):
    with pytest.warns(UserWarning, match=f"{NO_LINK}.*pairs"):
        classifier(source=Domain(matrices.source_X, task.source_y)).fit(
            matrices.X, task.y
        )
    pairs = [
        vectorizer.transform(task.X_test).toarray()
        for vectorizer in (matrices.theirs, matrices.ours)
    ]
    source = Domain(matrices.source_X, task.source_y, pairs=pairs)
    assert_linked(classifier(source=source), matrices.X, task)


# The warning of nameless columns


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer(), steps()])
def test_nameless_columns_and_the_cure_of_a_vectorizer(corpus, task, vectorizer):
    model = classifier(label_embeddings=corpus.vectors)
    with pytest.warns(UserWarning, match=f"{NAMELESS}.*vectorizer="):
        make_pipeline(vectorizer, model).fit(task.X, task.y)
    model.set_params(vectorizer=vectorizer).fit(task.X, task.y)
    assert model.evidence_weights_["names"] > 0


def test_the_cures_of_feature_embeddings(corpus, task):
    def encode(texts):
        zeros = np.zeros(20)
        return np.array(
            [sum(corpus.vectors.get(w, zeros) for w in text.split()) for text in texts]
        )

    model = classifier(label_embeddings=corpus.vectors)
    pipeline = make_pipeline(FunctionTransformer(encode), model)
    with pytest.warns(UserWarning, match=f"{NAMELESS}.*'identity'.*None"):
        pipeline.fit(task.X, task.y)
    model.set_params(feature_embeddings="identity")
    assert pipeline.fit(task.X, task.y)[-1].evidence_weights_["names"] > 0
    model.set_params(feature_embeddings=None)
    with warnings.catch_warnings(action="error"):
        pipeline.fit(task.X, task.y)
