from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.inspection import explain
from skhet.inspection._scores import class_log_odds, class_margins

TEXTS = ["my card is lost", "lost my card", "my refund is late", "late refund again"]
LABELS = ["card", "card", "refund", "refund"]


def contributions(*args, **kwargs):
    frame = explain(*args, **kwargs).query("row == 0")
    return dict(zip(frame.feature, frame.contribution, strict=True))


@pytest.mark.parametrize("linear", [LogisticRegression(), LinearSVC()])
def test_a_linear_models_words_contribute_their_weights(linear):
    model = make_pipeline(CountVectorizer(), linear).fit(TEXTS, LABELS)
    weights = dict(zip(model[0].get_feature_names_out(), linear.coef_[0], strict=True))
    found = explain(model, ["Refund, REFUND: unseen card", "", "lost"])
    assert list(found.columns) == ["row", "label", "feature", "contribution"]
    assert found.iloc[:, :3].to_numpy().tolist() == [
        [0, "refund", "refund"],
        [0, "refund", "card"],
        [2, "card", "lost"],
    ]
    expected = [2 * weights["refund"], weights["card"], -weights["lost"]]
    assert_allclose(found.contribution, expected)
    assert len(explain(model, TEXTS, n_features=1)) == 4
    assert explain(model, [""]).empty


def test_features_are_whole_words_whatever_the_model_reads():
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3))
    model = make_pipeline(vectorizer, LogisticRegression())
    model.fit(["card hasn't 卡片 हिन्दी", "refund 退款"], [0, 1])
    found = contributions(model, ["Card hasn't 卡片, हिन्दी"])
    assert set(found) == {"card", "hasn't", "卡", "片", "हिन्दी"}


def test_classifier_and_learner(text_classifier, corpus):
    learner = ProactiveLearner(text_classifier).fit(corpus.X, corpus.few)
    for model in (learner, text_classifier.fit(corpus.X, corpus.few)):
        found = explain(model, corpus.X_test[:20], n_features=1)
        assert found.label.tolist() == model.predict(corpus.X_test[:20]).tolist()
        assert found.feature.str.contains("filler").mean() < 0.15


def test_a_long_text_is_searched_in_groups():
    words = [f"w{i}" for i in range(15_000)]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    model.fit([" ".join(words), ""], [1, 0])
    model[1].coef_[:], model[1].intercept_[:] = 0.0002, 0
    for word, weight in {"w7": 3, "w1500": 2, "w14999": 1}.items():
        model[1].coef_[0, model[0].vocabulary_[word]] = weight
    asked, predict = [], model.predict_proba
    model.predict_proba = lambda X: asked.append(len(X)) or predict(X)
    found = contributions(model, [" ".join(words)], n_features=3)
    assert found == pytest.approx({"w7": 3, "w1500": 2, "w14999": 1})
    assert sum(asked) < len(words) / 10


@pytest.fixture(scope="module")
def tickets():
    table = pd.DataFrame(
        {
            "id": range(20),
            "body": [f"{text} price" for text in TEXTS] * 5,
            "price": [1.0, 2, 8, 9] * 5,
            "city": pd.Categorical(["Paris", "Paris", "Rome", "Rome"] * 5),
            "paid": [True, True, False, False] * 5,
        }
    )
    table.loc[0, "body"] += " price"
    steps = make_column_transformer(
        (CountVectorizer(), "body"),
        (StandardScaler(), make_column_selector("price")),
        (OneHotEncoder(), slice("city", "paid")),
    )
    return table, make_pipeline(steps, LogisticRegression()).fit(table, LABELS * 5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_one_row_of_a_table_in_a_pipeline(tickets, container):
    table, model = tickets
    found = contributions(model, container(table[:1]), n_features=20)
    assert {"card", "lost", '"price"', "price", "city", "paid"} <= set(found)
    assert "id" not in found and "body" not in found
    weight = model[1].coef_[0, model[0].output_indices_["standardscaler"]][0]
    assert found["price"] == pytest.approx(weight * 4 / np.std([1, 2, 8, 9]))


def test_background(blobs):
    X, y = blobs.X, blobs.codes == 0
    model = LogisticRegression().fit(X, y)
    sign = 1 if model.predict(X[:1])[0] else -1
    expected = {f"x{i}": sign * model.coef_[0, i] * X[0, i] for i in X[0].nonzero()[0]}
    assert contributions(model, X[:1], background=0 * X) == pytest.approx(expected)
    assert contributions(model, sparse.coo_array(X)) == pytest.approx(expected)
    by_default = contributions(model, X.tolist())
    assert by_default == pytest.approx(contributions(model, X[:1], background=X))
    with pytest.warns(UserWarning, match="Pass some training rows as background"):
        explain(model, X[:1])
    with pytest.raises(ValueError, match="background has 2 columns, but X has 6"):
        explain(model, X, background=X[:, :2])


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # 1.6 lacks its successor
@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, MultiOutputClassifier])
def test_each_predicted_tag_is_explained(wrapper):
    model = make_pipeline(CountVectorizer(), wrapper(LogisticRegression(C=100)))
    model.fit(["card", "fee", "card fee", "hello"], [[1, 0], [0, 1], [1, 1], [0, 0]])
    found = explain(model, ["hello", "card fee"], n_features=1).iloc[:, :3]
    assert sorted(found.to_numpy().tolist()) == [[1, 0, "card"], [1, 1, "fee"]]


def test_scores_keep_their_digits():
    sure = np.array([[1, 1e-13, 1e-13], [0.2, 0.3, 0.5]])
    assert_allclose(class_log_odds(sure, False)[:, 0], np.log([5e12, 0.25]))
    assert_allclose(class_margins(np.array([[3, 1, 0]]), False), [[2, -2, -3]])


def test_errors():
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match="one string"):
        explain(model, "a text")
    with pytest.raises(ValueError, match="n_features"):
        explain(model, TEXTS, n_features=0)
    with pytest.raises(TypeError, match="takes a classifier"):
        explain(LinearRegression().fit(np.eye(2), [0, 1]), np.eye(2))


@pytest.mark.parametrize("container", [pl.DataFrame, pl.DataFrame.to_arrow])
def test_steps_get_the_callers_own_kind_of_frame(container):
    sizes = [1, 2, 8, 9] * 5
    table = pl.DataFrame(
        {
            "body": TEXTS * 5,
            "count": pl.Series([None, *sizes[1:]], dtype=pl.Int32),
            "price": pl.Series(sizes, dtype=pl.Float32),
            "exact": [Decimal(size) for size in sizes],
            "paid": [size > 5 for size in sizes],
            "city": pl.Series(list("aabb" * 5), dtype=pl.Categorical),
            "day": [date(2024, 1, size) for size in sizes],
            "sent": [datetime(2024, 1, size, tzinfo=UTC) for size in sizes],
            "hour": [time(size) for size in sizes],
            "wait": [timedelta(days=size) for size in sizes],
        }
    )
    X = container(table)

    def check(rows):
        assert type(rows) is type(X)
        assert pl.DataFrame(rows).schema == table.schema
        return rows

    classifier = HeteroEmbeddingClassifier(random_state=0)
    model = make_pipeline(FunctionTransformer(check), classifier).fit(X, LABELS * 5)
    found = contributions(model, X[1:2], background=X, n_features=20)
    assert set(table.columns) - set(found) == {"body"}
    model[0].func, rows = None, table.to_pandas()
    as_pandas = contributions(model, rows[1:2], background=rows, n_features=20)
    assert found == pytest.approx(as_pandas, abs=1e-4)
