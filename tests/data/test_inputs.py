"""Input as users have it gives the clean result; bad input names its cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer

from skhet import Domain, HeteroEmbeddingClassifier
from skhet.reading import _featurizer


def fit(X, y, **parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters).fit(X, y)


def marked(labels, mark):
    return [mark if label is None else label for label in labels]


STRING_LABELS = {
    "list": list,
    "tuple": tuple,
    "NaN": lambda y: marked(y, np.nan),
    "NA": lambda y: marked(y, pd.NA),
    "blank": lambda y: marked(y, "  "),
    "-1": lambda y: marked(y, -1),
    "string array with blanks": lambda y: np.array(marked(y, "")),
    "string array with -1": lambda y: np.array(marked(y, -1)),
    "string array with NaN": lambda y: np.array(marked(y, np.nan)),
    "Series": lambda y: pd.Series(y, index=range(len(y), 0, -1)),
    "string Series": lambda y: pd.Series(y, dtype="string"),
    "categorical": lambda y: pd.Series(y, dtype="category"),
    "one column": lambda y: pd.DataFrame({"topic": y}),
    "polars": lambda y: pl.Series(list(y)),
    "polars column": lambda y: pl.DataFrame({"topic": list(y)}),
}


@pytest.fixture(scope="module")
def clean(blobs):
    return fit(blobs.X, blobs.few)


@pytest.mark.parametrize("form", STRING_LABELS)
def test_string_labels(blobs, clean, form):
    model = fit(blobs.X, STRING_LABELS[form](blobs.few))
    assert model.classes_.tolist() == ["health", "money", "sport"]
    assert_array_equal(model.predict_proba(blobs.X), clean.predict_proba(blobs.X))


NUMERIC_LABELS = {
    "None": (list, None),
    "-1": (lambda y: np.array(marked(y, -1)), -1),
    "empty CSV cell": (lambda y: pd.Series(marked(y, np.nan)), np.nan),
    "nullable": (lambda y: pd.Series(y, dtype="Int64"), None),
    "categorical": (lambda y: pd.Series(y, dtype="category"), None),
    "pandas array": (lambda y: pd.array(y, dtype="Int64"), None),
    "polars": (pl.Series, None),
}


@pytest.mark.parametrize("form", NUMERIC_LABELS)
def test_numeric_labels(blobs, clean, form):
    convert, missing_label = NUMERIC_LABELS[form]
    codes = np.where(np.equal(blobs.few, None), None, blobs.codes).tolist()
    model = fit(blobs.X, convert(codes), missing_label=missing_label)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.classes_.dtype.kind == "i"
    assert_array_equal(model.predict_proba(blobs.X), clean.predict_proba(blobs.X))
    assert model.score(blobs.X, convert(codes)) == 1


@pytest.mark.parametrize("dtype", [object, "boolean"])
def test_boolean_labels(blobs, dtype):
    truth = blobs.y == "sport"
    y = pd.Series(np.where(np.arange(90) < 20, truth, None), dtype=dtype)
    predicted = fit(blobs.X, y).predict(blobs.X)
    assert predicted.dtype == bool
    assert np.mean(predicted == truth) > 0.9


def test_labels_in_other_scripts(blobs):
    names = np.array(["santé", "деньги", "खेल"])
    vectors = dict(zip(names, np.eye(3), strict=True))
    model = fit(blobs.X, names[blobs.codes], label_embeddings=vectors)
    assert model.score(blobs.X, names[blobs.codes]) > 0.95


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def wide_indices(X):
    X = sparse.csr_matrix(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


ROWS = {
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "lists": np.ndarray.tolist,
    "Fortran order": np.asfortranarray,
    "read-only": read_only,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).convert_dtypes(),
    "polars": pl.DataFrame,
    "64-bit indices": wide_indices,
    "csc_matrix": sparse.csc_matrix,
    **{
        name: getattr(sparse, f"{name}_array")
        for name in ["csr", "coo", "lil", "dok", "bsr"]
    },
}


@pytest.fixture(params=["table", "counts"], scope="module")
def matrix(request, blobs):
    if request.param == "table":
        return blobs.X
    rates = np.random.default_rng(0).gamma(0.1, size=(3, 250))
    return np.random.default_rng(1).poisson(rates[blobs.codes]).astype(float)


def proba_with_source(X, blobs):
    settings = {"evidence": "neighbors", "n_components": 16, "tol": 0.3}
    return fit(X, blobs.few, source=Domain(X, blobs.y), **settings).predict_proba(X)


@pytest.fixture(scope="module")
def matrix_proba(matrix, blobs):
    return proba_with_source(matrix, blobs)


@pytest.mark.parametrize("form", ROWS)
def test_rows(matrix, matrix_proba, blobs, form):
    assert_array_equal(proba_with_source(ROWS[form](matrix), blobs), matrix_proba)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_column_names(blobs, frame):
    X = frame(dict(zip("abcdef", blobs.X.T, strict=True)))
    model = fit(X, blobs.few, source=Domain(X, blobs.y))
    assert model.evidence_weights_["source"] > 0.5
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X[list("fedcba")])


def test_memory_mapped_rows(matrix, matrix_proba, blobs, tmp_path):
    np.save(tmp_path / "X.npy", matrix)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(proba_with_source(X, blobs), matrix_proba)


def test_texts(text_classifier, corpus):
    def proba(container):
        source = Domain(container(list(corpus.source.X)), corpus.source.y)
        text_classifier.set_params(source=source, tol=0.3)
        text_classifier.fit(container(corpus.X), corpus.few)
        return text_classifier.predict_proba(container(corpus.X_test))

    expected = proba(list)
    for container in (tuple, np.array, pd.Series, pl.Series):
        assert_array_equal(proba(container), expected, err_msg=str(container))


def test_empty_and_repeated_texts(text_classifier, corpus):
    texts = [*corpus.X, "", " ", *corpus.X[:1] * 20]
    text_classifier.fit(texts, [*corpus.few, *[None] * 22])
    assert text_classifier.score(corpus.X_test, corpus.y_test) > 0.95
    assert_allclose(text_classifier.predict_proba(["", "unseen"]).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("unit", "parameters"),
    [
        (2.0**-50, {}),
        (2.0**100, {}),
        # These units round, which sends a ReLU layer's training down another path.
        (1e-15, {"activation": "identity"}),
        (1e30, {"activation": "identity"}),
    ],
)
def test_a_shared_unit_makes_no_difference(blobs, unit, parameters):
    ours, expected = (
        fit(X, blobs.few, **parameters).predict_proba(X)
        for X in (blobs.X * unit, blobs.X)
    )
    assert_allclose(ours, expected, atol=1e-2 if parameters else 1e-3)


def test_columns_in_mixed_units_are_standardised(blobs):
    X = blobs.X * [1e-2, 1e-2, 1e-2, 1e-7, 1e-7, 1e-7]
    expected = fit(blobs.X, blobs.few, scale=True).predict_proba(blobs.X)
    assert_allclose(fit(X, blobs.few).predict_proba(X), expected, atol=1e-3)


def test_zero_rows_and_constant_columns(blobs):
    X = np.column_stack([blobs.X, np.zeros(90), np.full(90, 1e6)])
    X[-3:, :6] = 0
    model, without = fit(X, blobs.few), fit(X[:, :6], blobs.few)
    assert_array_equal(model.predict(X), without.predict(X[:, :6]))
    clean = fit(blobs.X, blobs.few).predict(blobs.X[:-3])
    assert np.mean(model.predict(X[:-3]) == clean) > 0.95


@pytest.mark.parametrize("X", [np.ones((6, 3)), sparse.csr_matrix((6, 300))])
def test_rows_that_are_all_alike(X):
    proba = fit(X, ["a", "b", "a", "b", None, None]).predict_proba(X)
    assert_allclose(proba, 0.5, atol=0.1)


def test_fewer_rows_than_neighbours_or_components():
    X = np.array([[0.0], [10.0], [1.0], [9.0]])
    assert fit(X, ["a", "b", None, None]).predict([[2]]).tolist() == ["a"]
    wide = sparse.hstack([np.eye(2)[[0, 1, 0]], sparse.csr_matrix((3, 500))])
    assert fit(wide, ["a", "b", None]).predict(wide).tolist() == ["a", "b", "a"]


TEXTS, X4, Y4 = ["aa bb", "cc dd", "aa", "dd"], np.eye(4), list("abab")
TFIDF = {"vectorizer": TfidfVectorizer()}


@pytest.fixture
def no_long_work(monkeypatch):
    def refuse(*args, **kwargs):
        pytest.fail("the features were fitted before the input was checked")

    monkeypatch.setattr(TfidfVectorizer, "fit_transform", refuse)
    monkeypatch.setattr(_featurizer, "fit_named_blocks", refuse)


@pytest.mark.usefixtures("no_long_work")
@pytest.mark.parametrize(
    ("X", "y", "parameters", "message"),
    [
        (X4 + np.inf, Y4, {}, "X contains infinity"),
        (["aa", 3, "b", "c"], Y4, TFIDF, "other values: row 1 is 3, of type int"),
        (pd.DataFrame({"text": TEXTS}), Y4, TFIDF, "Pass the column of texts"),
        (
            pd.DataFrame({"body": [*"abc", None]}),
            Y4,
            {"vectorizer": make_column_transformer((TfidfVectorizer(), "body"))},
            "column 'body' has a missing text: row 3",
        ),
        ("one text", Y4, TFIDF, r"one string.*\[text\]"),
        (iter(TEXTS), Y4, TFIDF, "must be a list.*list_iterator"),
        (X4, Y4[:3], {}, "X has 4 rows and y has 3"),
        (X4, 2 * np.eye(4), {}, "Multi-output"),
        (X4, [["a", "b"], ["a"], "b", []], {}, "a list of tags for each row"),
        (X4, ["a", 1, "a", 1], {}, "all strings or all numbers"),
        (X4, [np.nan] * 4, {}, "missing_label=np.nan"),
        (X4, [0.5, 1.5, 2.5, 1], {}, "continuous"),
        (X4, list("aaaa"), {}, "at least two classes"),
        (X4, None, {}, "name the classes"),
        (X4, Y4, {"classes": ["a", "c"]}, r"not in classes: \['b'\]"),
        (X4, [0, 1, 2, 0], {"classes": ["a", "c"]}, r"not in classes: \[2\]"),
        (X4, Y4, {"source": (X4, Y4)}, r"bare tuple.*source=Domain\(X, y\)"),
        (X4, Y4, {"source": Domain(X4)}, "source needs labels"),
        (X4, Y4, {"source": Domain(X4 + np.inf, Y4)}, "source's X contains infinity"),
        (X4, Y4, {"activation": "relu", "n_components": None}, "shared layer"),
        (X4, Y4, {"source": [Domain(X4, Y4, name="n")] * 2}, "name of its own"),
        (X4, Y4, {"label_embeddings": {"a": [1], "b": [1, 2]}}, "mixed sizes"),
        (X4, Y4, {"feature_embeddings": "identity"}, "label_embeddings is None"),
        (X4, Y4, {"n_components": 10**12}, "GB of memory"),
    ],
)
def test_bad_input_is_refused_at_once(X, y, parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(X, y, **parameters)


@pytest.mark.usefixtures("no_long_work")
@pytest.mark.parametrize("name", HeteroEmbeddingClassifier().get_params())
def test_every_parameter_is_checked(name):
    with pytest.raises((ValueError, TypeError), match=name):
        HeteroEmbeddingClassifier(**{name: object()}).fit(X4, Y4)


@pytest.mark.usefixtures("no_long_work")
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("margin", 0),
        ("margin", np.nan),
        ("alpha", -1),
        ("n_components", 0),
        ("n_components", True),
        ("batch_size", 2.5),
        ("head", "linear"),
        ("evidence", ["neighbours"]),
        ("classes", "ab"),
        ("class_weight", {"c": 2}),
        ("vectorizer", TfidfVectorizer),
        ("label_terms", {"a": 1}),
    ],
)
def test_invalid_values(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        HeteroEmbeddingClassifier(**{name: value}).fit(X4, Y4)


def test_a_failed_fit_leaves_the_model_as_it_was(blobs):
    model = fit(blobs.X, blobs.few)
    expected = model.predict_proba(blobs.X)
    with pytest.raises(ValueError, match="two classes"):
        model.fit(X4, list("aaaa"))
    assert_array_equal(model.predict_proba(blobs.X), expected)


def test_domain():
    frame = pd.DataFrame({"age": [1, 2], "job": pd.array(["a", None], dtype="string")})
    domain = Domain(frame, pd.Series(["x", "y"]))
    assert type(domain.X) is type(domain.y) is np.ndarray
    assert domain.feature_names.tolist() == ["age", "job"]
    assert clone(domain) is domain
    with pytest.raises(AttributeError):
        domain.name = "other"
    with pytest.raises(ValueError, match="4 rows, but its y has 3"):
        Domain(X4, Y4[:3])
    with pytest.raises(ValueError, match="1 feature_names"):
        Domain(X4, feature_names=["a"])
