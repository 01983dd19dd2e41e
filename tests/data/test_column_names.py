import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer

from skhet.data._names import name_positions, plain_names, pooling_matrix, shared_names

TWO_TEXTS = make_column_transformer(
    (CountVectorizer(), "title"), (CountVectorizer(), "body")
)


@pytest.mark.parametrize(
    "vectorizer",
    [TWO_TEXTS, make_pipeline(TWO_TEXTS, Normalizer()), make_union(TWO_TEXTS)],
)
def test_two_text_columns_keep_the_words_that_they_share(vectorizer):
    table = pd.DataFrame({"title": ["goal"], "body": ["goal goal __init__ late"]})
    matrix = vectorizer.fit_transform(table)
    names = vectorizer.get_feature_names_out()
    assert name_positions(names) == {"goal": [0, 2], "__init__": [1], "late": [3]}
    shared = shared_names(names, ["early", "goal"])
    assert shared == (["goal"], [[0, 2]], [[1]])
    pooled = matrix @ pooling_matrix(shared.first, len(names))
    assert pooled[0, 0] == pytest.approx(matrix[0, 0] + matrix[0, 2])


def test_a_users_own_double_underscores():
    assert plain_names(["age", "pulse__mean"]) == ["age", "pulse__mean"]
    names = np.array(["pulse__mean", "weight__mean"])
    assert shared_names(names, names[::-1]) == (list(names), [[0], [1]], [[1], [0]])


def test_generated_names_mean_nothing():
    names = ["pca__pca0", "pca__pca1", "words__mp3", "words__2024"]
    assert list(name_positions(names)) == ["mp3", "2024"]
    assert shared_names(names, None) == ([], [], [])
