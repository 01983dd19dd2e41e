import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from skhet import HeteroEmbeddingClassifier, RBMFeatureAugmenter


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
