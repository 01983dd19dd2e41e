import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from skhet import (
    Domain,
    HeteroEmbeddingClassifier,
    ProactiveLearner,
    RBMFeatureAugmenter,
)


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_frozen_vectorizer_keeps_its_vocabulary(corpus, in_pipeline, tmp_path):
    steps = make_pipeline(TfidfVectorizer()) if in_pipeline else TfidfVectorizer()
    frozen = FrozenEstimator(steps.fit([*corpus.X, "elsewhere"]))
    blind = FrozenEstimator(TfidfVectorizer().fit([" ".join(corpus.X[0].split()[7:])]))
    classifier = HeteroEmbeddingClassifier(vectorizer=frozen, memory=tmp_path)
    assert classifier.fit(corpus.X, corpus.y).score(corpus.X_test, corpus.y_test) > 0.9
    classifier.set_params(vectorizer=blind).fit(corpus.X, corpus.y)
    assert classifier.score(corpus.X_test, corpus.y_test) < 0.6
    augmenter = RBMFeatureAugmenter(vectorizer=frozen, hidden_layer_sizes=4, max_iter=1)
    assert "elsewhere" in augmenter.fit(corpus.X, corpus.y).get_feature_names_out()


def test_a_frozen_column_transformer_in_a_learner_and_a_domain(corpus):
    X, X_test = (pd.DataFrame({"body": texts}) for texts in (corpus.X, corpus.X_test))
    frozen = FrozenEstimator(
        make_column_transformer((TfidfVectorizer(), "body")).fit(X)
    )
    source = Domain(X[::2], corpus.y[::2], vectorizer=frozen)
    classifier = HeteroEmbeddingClassifier(
        vectorizer=frozen, source=source, classes=corpus.classes
    )
    learner = ProactiveLearner(classifier).fit(X[1::2])
    assert learner.score(X_test, corpus.y_test) > 0.9
