import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from skhet.data._tags import is_tags, read_tags, tag_accuracy

LISTS = [["b", "a"], None, [], ["c"]]
ROWS = [[1, 1, 0], None, [0, 0, 0], [0, 0, 1]]
NAMES = ["a", "b", "c"]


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
    assert is_tags(y)
    indicators, tags, labelled = read_tags(y)
    assert indicators.tolist() == matrix(0, bool).tolist()
    assert tags.tolist() == (NAMES if form in NAMED else [0, 1, 2])
    assert labelled.tolist() == [True, False, True, True]


@pytest.mark.parametrize(
    "y",
    [
        None,
        "ab",
        [],
        ["a", None],
        [None, None],
        [["a"], ["b"]],
        np.eye(3)[:, :1],
        pd.DataFrame({"label": ["a", "b"]}),
        pl.Series(["a", None]),
    ],
)
def test_one_label_a_row_is_not_tags(y):
    assert not is_tags(y)


@pytest.mark.parametrize(
    "y", [[{"a"}, {"b"}], [["a"], ["b"], None], pd.Series([["a"], ["b"]])]
)
def test_rows_with_one_tag_each(y):
    assert is_tags(y)
    assert read_tags(y)[0][:2].tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize("y", [[[3, 5], None, [5, 7]], [{3, 5}, {5, 7}]])
def test_equally_many_numbered_tags_are_no_matrix(y):
    assert read_tags(y)[1].tolist() == [3, 5, 7]


def test_the_order_of_classes_and_of_columns_is_kept():
    indicators, tags, _ = read_tags(LISTS, ["c", "unseen", "a", "b"])
    assert tags.tolist() == ["c", "unseen", "a", "b"]
    assert indicators[3].tolist() == [True, False, False, False]
    assert read_tags(np.eye(2), ["z", "a"])[1].tolist() == ["z", "a"]
    assert read_tags(pd.DataFrame(np.eye(2), columns=[7, 3]))[1].tolist() == [7, 3]
    assert read_tags(LISTS, {"c", "b", "a"})[1].tolist() == NAMES


def test_other_marks_and_no_label_at_all():
    assert read_tags([["a"], "?"], None, "?")[2].tolist() == [True, False]
    assert read_tags([[0, 1], [9, 9]], None, 9)[2].tolist() == [True, False]
    for y in ([None, None], np.full((2, 3), np.nan)):
        indicators, tags, labelled = read_tags(y, NAMES)
        assert (indicators.shape, tags.tolist()) == ((2, 3), NAMES)
        assert not indicators.any() and not labelled.any()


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
        read_tags(y, **arguments)


def test_accuracy_skips_unlabelled_rows_and_misses_an_unknown_tag():
    tags, predicted = np.array(NAMES), matrix(1)
    assert tag_accuracy(LISTS, predicted, tags, None) == 1
    y = [["a", "b"], None, ["new"], ["c", "a"]]
    assert tag_accuracy(y, predicted, tags, None, [2, 9, 1, 1]) == 0.5
    with pytest.raises(ValueError, match="No row to score"):
        tag_accuracy([None] * 4, predicted, tags, None)
