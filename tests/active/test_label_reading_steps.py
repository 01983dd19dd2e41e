"""A classifier whose vectorizer reads labels is refitted with them in each round."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skhet import (
    Featurizer,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    ProactiveLearner,
    RBMFeatureAugmenter,
)

VECTORIZERS = {
    "k best": make_pipeline(TfidfVectorizer(), SelectKBest(chi2, k=24)),
    "rbm": make_pipeline(
        RBMFeatureAugmenter(hidden_layer_sizes=(8,), random_state=0),
        KernelAlignmentSelector(k=0.8),
    ),
}


@pytest.fixture(params=VECTORIZERS)
def classifier(request):
    vectorizer = VECTORIZERS[request.param]
    return HeteroEmbeddingClassifier(vectorizer=vectorizer, tol=0.3, random_state=0)


@pytest.mark.parametrize("classes", [None, ["art", "finance", "sport"]])
def test_it_goes_from_no_label_to_the_classifiers_own_fit(
    classifier, classes, texts, blobs
):
    y = blobs[1]
    learner = ProactiveLearner(classifier, classes=classes, budget=20, verbose=0)
    learner.set_params(random_state=0).fit(texts).run(y.__getitem__)
    assert learner.score(texts, y) > 0.9
    alone = clone(classifier).fit(texts, learner.labels_)
    assert_allclose(learner.predict_proba(texts), alone.predict_proba(texts), atol=1e-5)
    assert (learner.results()["label"] == y).mean() > 0.9
    loaded = pickle.loads(pickle.dumps(learner))
    assert_array_equal(loaded.query()[0], learner.query()[0])


@pytest.mark.parametrize(
    "strategy",
    ["coverage", "margin", "feature_entropy", "projection_entropy", "search"],
)
def test_the_strategies_work_on_held_and_on_other_rows(
    classifier, strategy, texts, few
):
    learner = ProactiveLearner(classifier, strategy, pos_label="art", random_state=0)
    learner.fit(texts[:80], few[:80]).add_pool(texts[80:85])
    assert np.isfinite(learner.utilities()[learner.pool_indices_]).all()
    assert len(learner.query(texts[85:], 2)[0]) == 2


def test_the_first_query_uses_the_steps_that_read_no_label(texts):
    def first_query(vectorizer):
        classifier = HeteroEmbeddingClassifier(vectorizer=vectorizer)
        return ProactiveLearner(classifier, random_state=0).fit(texts).query()[0]

    assert_array_equal(
        first_query(VECTORIZERS["k best"]), first_query(TfidfVectorizer())
    )


def test_tags_go_from_no_label_to_a_model(texts, blobs):
    vectorizer = make_pipeline(TfidfVectorizer(), SelectKBest(chi2, k=24))
    classifier = HeteroEmbeddingClassifier(vectorizer=vectorizer, multilabel=True)
    tags = np.fromiter(([topic] for topic in blobs[1]), dtype=object)
    learner = ProactiveLearner(classifier, classes=["art", "finance", "sport"])
    learner.set_params(budget=30, verbose=0, random_state=0).fit(texts)
    assert learner.run(tags.__getitem__).score(texts, tags) > 0.8


def test_a_featurizer_gives_another_classifier_a_raw_table(mixed_table, blobs):
    pipeline = make_pipeline(Featurizer(), LogisticRegression())
    learner = ProactiveLearner(pipeline, simulate=True, budget=30, random_state=0)
    assert learner.fit(mixed_table, blobs[1]).score(mixed_table, blobs[1]) > 0.6
