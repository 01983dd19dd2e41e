"""Every form of tags gives the same model, and an ambiguous one is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels

LISTS = [["b", "a"], None, [], ["c"]]
ROWS = [[1, 1, 0], None, [0, 0, 0], [0, 0, 1]]
NAMES = ["a", "b", "c"]


def fit(y, n_rows=None, **parameters):
    """Return the model, and the tags of its rows: as given, or else predicted."""
    model = HeteroEmbeddingClassifier(random_state=0, **parameters)
    return model, model.fit_predict(np.eye(n_rows or len(y)), y)


def matrix(mark, dtype=None):
    return np.array([row or [mark] * 3 for row in ROWS], dtype=dtype)


def columns(mark):
    return dict(zip(NAMES, matrix(mark, object).T.tolist(), strict=True))


NAMED = {
    "lists": LISTS,
    "mixed collections": ({"a", "b"}, np.nan, (), np.array(["c"])),
    "repeated tag": [["a", "b", "a"], " ", frozenset(), ["c"]],
    "pandas": pd.Series(LISTS, index=[9, 7, 5, 3]),
    "pandas on arrow": pd.Series(LISTS, dtype=pd.ArrowDtype(pa.list_(pa.string()))),
    "polars": pl.Series(LISTS),
    "polars categories": pl.Series(LISTS, dtype=pl.List(pl.Categorical)),
    "arrow": pa.array(LISTS),
    "arrow chunks": pa.chunked_array([LISTS[:2], LISTS[2:]]),
    "pandas column": pd.DataFrame({"tags": LISTS}),
    "polars column": pl.DataFrame({"tags": LISTS}),
    "arrow column": pa.table({"tags": LISTS}),
    "pandas indicators": pd.DataFrame(columns(np.nan)),
    "nullable integers": pd.DataFrame(columns(None), dtype="Int64"),
    "nullable booleans": pd.DataFrame(columns(None), dtype="boolean"),
    "polars indicators": pl.DataFrame(columns(None)),
    "polars booleans": pl.DataFrame(columns(None)).cast(pl.Boolean),
    "arrow indicators": pa.table(columns(None)),
}
NUMBERED = {
    "numbered tags": [[1, 0], None, [], [2]],
    "rows": ROWS,
    "polars rows": pl.Series(ROWS),
    "nested lists": matrix(-1).tolist(),
    "list of arrays": list(matrix(np.nan)),
    "-1": matrix(-1),
    "nan": matrix(np.nan),
    "None": matrix(None),
    "sparse": sparse.csr_array(matrix(-1)),
    "unnamed frame": pd.DataFrame(matrix(np.nan)),
}


@pytest.mark.parametrize("form", [*NAMED, *NUMBERED])
def test_every_form_reads_alike(form):
    y = (NAMED | NUMBERED)[form]
    model, indicators = fit(y, 4)
    assert indicators[[0, 2, 3]].tolist() == [row for row in ROWS if row]
    assert model.classes_.tolist() == (NAMES if form in NAMED else [0, 1, 2])
    # With [] in place of the gap, the model would differ.
    expected = fit(ROWS)[0].predict_proba(np.eye(4))
    np.testing.assert_allclose(model.predict_proba(np.eye(4)), expected, atol=1e-4)


@pytest.mark.parametrize(
    "y",
    [
        [],
        ["a", None],
        [None, None],
        [["a"], ["b"]],
        np.eye(3)[:, :1],
        pd.DataFrame({"label": ["a", "b"]}),
        pl.Series(["a", None]),
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_one_label_a_row_is_not_tags(y):
    masked = mask_labels(y, 5)
    assert masked.shape == (len(y),)
    assert all(label is None or np.isscalar(label) for label in masked)


@pytest.mark.parametrize("y", [None, "ab"])
def test_a_single_value_is_not_tags(y):
    with pytest.raises(ValueError, match="1d array or a list of labels"):
        mask_labels(y, 5)


@pytest.mark.parametrize(
    "y", [[{"a"}, {"b"}], [["a"], ["b"], None], pd.Series([["a"], ["b"]])]
)
def test_rows_with_one_tag_each(y):
    assert fit(y)[1][:2].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("y", [[[3, 5], None, [5, 7]], [{3, 5}, {5, 7}]])
def test_equally_many_numbered_tags_are_no_matrix(y):
    assert fit(y)[0].classes_.tolist() == [3, 5, 7]


def test_the_order_of_classes_and_of_columns_is_kept():
    model, indicators = fit(LISTS, classes=["c", "unseen", "a", "b"])
    assert model.classes_.tolist() == ["c", "unseen", "a", "b"]
    assert indicators[3].tolist() == [1, 0, 0, 0]
    assert fit(np.eye(2), classes=["z", "a"])[0].classes_.tolist() == ["z", "a"]
    assert fit(pd.DataFrame(np.eye(2), columns=[7, 3]))[0].classes_.tolist() == [7, 3]
    assert fit(LISTS, classes={"c", "b", "a"})[0].classes_.tolist() == NAMES


def test_other_marks_and_no_label_at_all():
    assert mask_labels([["a"], "?"], 1, missing_label="?").tolist() == [["a"], "?"]
    marked = [[0, 1], [9, 9]]
    assert mask_labels(marked, 1, missing_label=9).tolist() == marked
    texts, names = ["tea", "milk"], ["milk", "tea", "sugar"]
    for y in ([None, None], np.full((2, 3), np.nan)):
        model = HeteroEmbeddingClassifier(classes=names, multilabel=True).fit(texts, y)
        assert (model.predict(texts).shape, model.classes_.tolist()) == ((2, 3), names)
        with pytest.raises(ValueError, match="No row to score"):
            model.score(texts, y)


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        ([["a"], "a,b"], {}, "row 1 is 'a,b'"),
        ([["a"], {"a": 1}], {}, "row 1 is {'a': 1}"),
        ([None, ["a", None]], {}, "Row 1 of y has an empty tag"),
        ([["a", "b"], [""]], {}, "Row 1 of y has an empty tag"),
        ([["a", 1], []], {}, "all strings or all numbers"),
        ([[["a"]], []], {}, "nests"),
        (LISTS, {"classes": ["a", "b"]}, r"not in classes: \['c'\]"),
        (LISTS, {"classes": [*NAMES, "a"]}, r"repeat: \['a'\]"),
        ([[0, 2], [1, 2]], {}, "Multi-output.*as a set"),
        ([[0, 2, 0], None], {}, "holds 2"),
        ([[0, 1, 0], [1, 0]], {}, "differ in length"),
        (np.array([["a", "b"], ["c", "d"]]), {}, "holds 'a'"),
        (np.eye(2) / 2, {}, "holds 0.5"),
        ([[1, np.nan], [0, 1]], {}, "partly labelled"),
        (2 * np.eye(2) - 1, {}, "partly labelled"),
        (np.eye(2), {"classes": NAMES}, "2 columns, but there are 3 tags"),
        (np.eye(2), {"missing_label": 0}, "cannot mark"),
        (pd.DataFrame(columns(0)), {"classes": NAMES[::-1]}, "in that order"),
        (np.zeros((2, 2, 2)), {}, "shape"),
    ],
)
def test_ambiguous_input_is_refused(y, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(y, **arguments)


def test_accuracy_skips_unlabelled_rows_and_misses_an_unknown_tag():
    X = np.eye(4)
    model = HeteroEmbeddingClassifier(random_state=0)
    model.fit(np.tile(X, (5, 1)), [["b", "a"], NAMES, [], ["c"]] * 5)
    assert model.score(X, LISTS) == 1
    y = [["a", "b"], None, ["new"], ["c", "a"]]
    assert model.score(X, y, [2, 9, 1, 1]) == 0.5
    with pytest.raises(ValueError, match="No row to score"):
        model.score(X, [None] * 4)
