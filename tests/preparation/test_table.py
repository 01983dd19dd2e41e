import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context

from skhet.preparation._table import needs_vectorizer
from skhet.preparation._vectorizer import DefaultVectorizer

pytestmark = pytest.mark.filterwarnings("error")

KINDS = {
    "id": "ignored",
    "reference": "ignored",
    "body": "text",
    "city": "category",
    "urgent": "boolean",
    "price": "number",
    "sent": "date",
    "site": "ignored",
    "notes": "ignored",
}


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "id": range(12),
            "reference": [f"T-{i}" for i in range(12)],
            "body": [None] + [f"my card number {i} is lost" for i in range(11)],
            "city": ["Paris", "New York", None] * 4,
            "urgent": [True, False, None, True] * 3,
            "price": [1000.5, np.nan, 2000.5] * 4,
            "sent": pd.date_range("2024-02-10", periods=12, freq="31h"),
            "site": "here",
            "notes": None,
        }
    )


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def read(rows, fitted_on=None):
    vectorizer = DefaultVectorizer().fit(rows if fitted_on is None else fitted_on)
    names = vectorizer.get_feature_names_out()
    return pd.DataFrame(dense(vectorizer.transform(rows)), columns=names)


def test_kinds_blocks_and_values(table):
    vectorizer = DefaultVectorizer()
    with config_context(transform_output="pandas"):
        matrix = vectorizer.fit_transform(table)
    assert matrix.format == "csr"
    assert vectorizer.column_kinds_ == KINDS
    kinds = [kind for _, kind, _ in vectorizer.blocks_]
    assert kinds == ["numbers", "missing", "words", "category", "category", "date"]
    assert vectorizer.blocks_[-1][2].stop == matrix.shape[1]
    found = read(table)
    assert_allclose(found, matrix.toarray())
    assert_array_equal(found["price"][:3], [1000.5, 1500.5, 2000.5])
    assert_array_equal(found["price:missing"][:3], [0, 1, 0])
    assert_array_equal(found[["city=Paris", "city=New York"]][:3], np.eye(3, 2))
    assert_array_equal(found[["urgent=True", "urgent=False"]][:3], np.eye(3, 2))
    assert "sent:week_sin" in found and "sent:year_sin" not in found
    assert isinstance(DefaultVectorizer().fit_transform(table[["city"]]), np.ndarray)


def prices(form):
    return lambda t: t.assign(price=[form(p) if p == p else None for p in t.price])


FORMS = {
    "polars": lambda t: pl.from_pandas(t.astype({"city": "category"})),
    "arrow": lambda t: pa.Table.from_pandas(t.astype({"city": "category"})),
    "arrow dtypes": lambda t: pa.Table.from_pandas(t).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "nullable": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object),
    "records": lambda t: t.to_dict("records"),
    "strings": lambda t: t.astype(str).where(t.notna(), ""),
    "index": lambda t: t.set_axis([7] * len(t)),
    "decimals": prices(Decimal),
    "polars decimals": lambda t: pl.from_pandas(prices(Decimal)(t)),
    "currency": prices("${:,.2f}".format),
    "decimal comma": prices(lambda p: f"{p:_}".replace(".", ",").replace("_", ".")),
    "unit": prices("{}kg".format),
    "currency code": prices("{:,.2f} EUR".format),
    "code first": prices("USD {:,.2f}".format),
    "unit and comma": prices(lambda p: f"{p} m²".replace(".", ",")),
    "gap marks": lambda t: t.assign(price=t.price.astype(object).fillna("N/A")),
    "yes and no": lambda t: t.assign(urgent=t.urgent.map({True: "Yes", False: "no"})),
    "padded": lambda t: t.assign(city=t.city + " "),
    "zone": lambda t: t.assign(sent=t.sent.dt.tz_localize("Asia/Tokyo")),
    "day first": lambda t: t.assign(sent=t.sent.dt.strftime("%d.%m.%Y %H:%M")),
    "month first": lambda t: t.assign(sent=t.sent.dt.strftime("%m/%d/%y %I:%M %p")),
    "e-mail": lambda t: t.assign(sent=t.sent.dt.strftime("%a, %d %b %Y %H:%M +0000")),
}


@pytest.mark.parametrize("form", FORMS)
def test_storage_does_not_matter(table, form):
    stored, expected = FORMS[form](table), read(table)
    pd.testing.assert_frame_equal(read(stored), expected)
    pd.testing.assert_frame_equal(read(table, fitted_on=stored), expected)


@pytest.mark.parametrize("form", [lambda t: t.to_numpy(), lambda t: t.values.tolist()])
def test_columns_without_names(table, form):
    table = table.drop(columns="id")
    with pytest.warns(UserWarning, match="Column 0 is ignored"):
        assert_allclose(read(form(table)), read(table))
    assert_allclose(read(form(table), fitted_on=table), read(table))


def test_array_with_gaps():
    found = read(np.array([[1, 5, 0], [np.nan, 6, 0], [3, 7, 0]]))
    assert found.to_dict("list") == {
        "x0": [1, 2, 3],
        "x1": [5, 6, 7],
        "x0:missing": [0, 1, 0],
    }


def test_new_rows_with_other_dtypes_and_values(table):
    table["floor"] = pd.Categorical([1, 2] * 6)
    new = table[:2].assign(
        floor=[2.0, np.nan],
        city="Rome",
        urgent=[1, 0],
        price=None,
        sent=None,
        body=None,
    )
    found, usual = read(new.iloc[:, :0:-1], fitted_on=table), read(table)
    assert_array_equal(found[["floor=1", "floor=2"]], [[0, 1], [0, 0]])
    assert_array_equal(found["urgent=True"], [1, 0])
    assert not found.filter(regex="city=|chars:").to_numpy().any()
    assert_allclose(found["price"], 1500.5)
    assert_allclose(found["sent:time"], usual["sent:time"].mean())


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["01234", "75001"] * 10, "category"),
        (["Strongly agree", "Neither agree nor disagree"] * 10, "category"),
        (["x", None] * 10, "category"),
        (["where is my new card", "I want to close my account"] * 10, "text"),
        (["我的卡什么时候能到", "我想关闭我的银行账户"] * 10, "text"),
        ([["red", f"shade {i}"] for i in range(20)], "text"),
        ([f"city{i % 600}" for i in range(1800)], "text"),
        (
            pd.Categorical(["where is my new card", "I want a new account"] * 9),
            "category",
        ),
        (["none", "unknown"] * 10, "category"),
        (pd.Categorical([f"my card number {i} is lost" for i in range(20)]), "text"),
        (["1st", "2nd", "3rd"] * 7, "category"),
        (["A1", "A2", "A3"] * 7, "category"),
        (range(2000, 2020), "number"),
        (pd.to_timedelta(range(20), unit="h"), "number"),
        (pd.period_range("2020-01", periods=20, freq="M"), "date"),
        (pd.date_range("2020-01-01", periods=20).date, "date"),
        (pd.cut(range(20), 3), "category"),
    ],
)
def test_inferred_kind(values, kind):
    table = pd.DataFrame({"column": values, "other": np.arange(len(values)) % 2})
    assert DefaultVectorizer().fit(table).column_kinds_["column"] == kind


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12.34kg", "-1 kg", "n/a", "3.66kg"], [12.34, -1, 5, 3.66]),
        (["(12.50)", "3", "($1,200)", "$(4)", "(-2)"], [-12.5, 3, -1200, -4, -2]),
        (["(12.50) EUR", "(3 EUR)", "EUR 4", "EUR (5)"], [-12.5, -3, 4, -5]),
        (["13:45", "00:01:30", "1:45 PM", "12:00am"], [49500, 90, 49500, 0]),
        (["1e3", "2e3"], [1000, 2000]),
    ],
)
def test_written_numbers(cells, numbers):
    assert_allclose(read(pd.DataFrame({"c": cells}))["c"], numbers)


def test_a_unit_is_saved_and_another_is_not_taken_for_it():
    fitted = DefaultVectorizer().fit(pd.DataFrame({"c": ["1kg", "3kg"]}))
    state = skops.io.loads(skops.io.dumps(fitted.to_state()))
    new = pd.DataFrame({"c": ["5 kg", "7", "9cm"]})
    with pytest.warns(UserWarning, match=r"\['9cm'\] count as gaps"):
        assert_allclose(
            DefaultVectorizer.from_state(state).transform(new).T, [[5, 7, 2]]
        )


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ([f"user{i}@example.org" for i in range(20)], "ignored", "drop the column"),
        ([f"{i}{'kg' if i % 2 else 'cm'}" for i in range(20)], "ignored", "to_numeric"),
        ([f"{i} {'kg' if i % 2 else 'cm'}" for i in range(20)], "text", "one unit"),
    ],
)
def test_a_lost_column_is_named_unless_its_name_explains_it(values, kind, message):
    table = pd.DataFrame({"column": values, "other": np.arange(20) % 2})
    with pytest.warns(UserWarning, match=f"Column 'column' is .*{message}"):
        assert DefaultVectorizer().fit(table).column_kinds_["column"] == kind
    for name in ("column_id", "Email", "order number"):
        DefaultVectorizer().fit(table.rename(columns={"column": name}))


def test_doubtful_cells_are_named():
    with pytest.warns(UserWarning, match="'dose' is read as numbers.*'<5'"):
        found = read(pd.DataFrame({"dose": ["<5", *map(str, range(19))]}))
    assert found["dose"][0] == 9


def test_errors(table):
    vectorizer = DefaultVectorizer().fit(table)
    for rows, message in [
        (table.drop(columns="city"), r"lacks columns that fit saw: \['city'\]"),
        (["a text"], "holds texts, but fit saw 9 column"),
        (table.assign(price=np.inf), "'price' contains infinity"),
        (table[["city", "city"]], "Several columns are named 'city'"),
        (table[:0], "no rows"),
        ([["a", "b"], ["c"]], "unequal lengths"),
    ]:
        with pytest.raises(ValueError, match=message):
            vectorizer.transform(rows)
    with pytest.raises(ValueError, match="empty, constant or an identifier"):
        vectorizer.fit(table[["id", "site", "notes"]])


def test_phrases(table):
    vectorizer = DefaultVectorizer().fit(table)
    matrix = vectorizer.from_texts(["lost_card", "zzz"])
    names = vectorizer.get_feature_names_out()[matrix[0].indices]
    assert {name for name in names if "chars:" not in name} == {"card", "lost"}
    assert matrix[1].nnz == 0


def test_state_is_plain(table):
    vectorizer = DefaultVectorizer().fit(table)
    state = vectorizer.to_state()
    assert b"skhet" not in pickle.dumps(state)
    loaded = DefaultVectorizer.from_state(skops.io.loads(skops.io.dumps(state)))
    assert (loaded.blocks_, loaded.column_kinds_) == (vectorizer.blocks_, KINDS)
    assert (loaded.transform(table) != vectorizer.transform(table)).nnz == 0


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (np.eye(2), False),
        (np.eye(2).astype(object), False),
        ([[1, 2.5]], False),
        ([1.0, np.nan], False),
        (sparse.eye(2), False),
        (pd.DataFrame({"a": [1], "b": [True]}).convert_dtypes(), False),
        (pl.DataFrame({"a": [1], "b": [True]}), False),
        ([[1, np.nan]], True),
        ([[1, None]], True),
        ([[1, "a"]], True),
        (["a", None], True),
        ([None], True),
        (pd.DataFrame({"a": pd.Categorical([1])}), True),
        (pa.table({"a": [1, None]}), True),
        (pl.DataFrame({"id": [1, 2, 3]}), True),
        (pd.DataFrame({"key": [1, 2, 1]}), False),
        (pd.DataFrame({"id": [0.5, 2, 3]}), False),
    ],
)
def test_needs_vectorizer(rows, expected):
    assert needs_vectorizer(rows) is expected
