import numpy as np
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer

from skhet import HeteroEmbeddingClassifier
from skhet.data._cache import cached_call, read_memory


def test_a_result_is_kept_and_a_damaged_one_is_rebuilt(tmp_path):
    def draw(size):
        return cached_call(read_memory(tmp_path), np.random.default_rng, None).random(
            size
        )

    assert_array_equal(first := draw(3), draw(3))
    for file in tmp_path.rglob("*.*"):
        if file.is_file():
            file.write_bytes(b"\xff damaged")
    assert_array_equal(second := draw(3), draw(3))
    assert (first != second).all()


def test_an_edited_tokenizer_is_not_served_from_memory(corpus, tmp_path, monkeypatch):
    def score(body):
        exec(f"def f(text): return {body}", scope := {"__name__": "__main__"})
        monkeypatch.setattr("__main__.f", scope["f"], raising=False)
        vectorizer = CountVectorizer(analyzer=scope["f"])
        model = HeteroEmbeddingClassifier(vectorizer=vectorizer, memory=tmp_path)
        return model.fit(corpus.X, corpus.y).score(corpus.X_test, corpus.y_test)

    assert score("text.split()[7:]") < 0.6 < 0.9 < score("text.split()")
