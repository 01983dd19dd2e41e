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

from skhet import Featurizer, HeteroEmbeddingClassifier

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
    vectorizer = Featurizer().fit(rows if fitted_on is None else fitted_on).vectorizer_
    names = vectorizer.get_feature_names_out()
    return pd.DataFrame(dense(vectorizer.transform(rows)), columns=names)


def test_kinds_blocks_and_values(table):
    with config_context(transform_output="pandas"):
        vectorizer = Featurizer().fit(table).vectorizer_
        matrix = vectorizer.transform(table)
    assert matrix.format == "csr"
    assert vectorizer.column_kinds_ == KINDS
    names = vectorizer.get_feature_names_out().tolist()
    firsts = ["price", "price:missing", "card", "city=New York", "urgent=False"]
    assert sorted(firsts, key=names.index) == firsts
    assert names[-1].startswith("sent:") and len(names) == matrix.shape[1]
    found = read(table)
    assert_allclose(found, matrix.toarray())
    assert_array_equal(found["price"][:3], [1000.5, 1500.5, 2000.5])
    assert_array_equal(found["price:missing"][:3], [0, 1, 0])
    assert_array_equal(found[["city=Paris", "city=New York"]][:3], np.eye(3, 2))
    assert_array_equal(found[["urgent=True", "urgent=False"]][:3], np.eye(3, 2))
    assert "sent:week_sin" in found and "sent:year_sin" not in found
    cities = Featurizer().fit(table[["city"]]).vectorizer_.transform(table)
    assert isinstance(cities, np.ndarray)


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
    assert Featurizer().fit(table).column_kinds_["column"] == kind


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


def through_skops(featurizer):
    saved = skops.io.dumps(featurizer)
    return skops.io.loads(saved, trusted=["skhet.reading._featurizer.Featurizer"])


def test_a_unit_is_saved_and_another_is_not_taken_for_it():
    loaded = through_skops(Featurizer().fit(pd.DataFrame({"c": ["1kg", "3kg"]})))
    new = pd.DataFrame({"c": ["5 kg", "7", "9cm"]})
    with pytest.warns(UserWarning, match=r"\['9cm'\] count as gaps"):
        assert_allclose(loaded.vectorizer_.transform(new).T, [[5, 7, 2]])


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
        assert Featurizer().fit(table).column_kinds_["column"] == kind
    for name in ("column_id", "Email", "order number"):
        Featurizer().fit(table.rename(columns={"column": name}))


def test_doubtful_cells_are_named():
    with pytest.warns(UserWarning, match="'dose' is read as numbers.*'<5'"):
        found = read(pd.DataFrame({"dose": ["<5", *map(str, range(19))]}))
    assert found["dose"][0] == 9


def test_errors(table):
    vectorizer = Featurizer().fit(table)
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


def test_a_class_name_is_read_as_a_text_of_the_table(table):
    table["body"] = ["my new card is lost", "the old refund is late"] * 6
    model = HeteroEmbeddingClassifier(classes=["late_refund", "lost_card"]).fit(table)
    assert model.predict(table).tolist() == ["lost_card", "late_refund"] * 6


def test_saved_state_names_no_private_class(table):
    featurizer = Featurizer().fit(table)
    assert pickle.dumps(featurizer).count(b"skhet.") == 1
    loaded = through_skops(featurizer)
    assert loaded.column_kinds_ == KINDS
    assert_array_equal(loaded.transform(table), featurizer.transform(table))


@pytest.mark.parametrize(
    ("rows", "are_plain_numbers"),
    [
        (np.eye(2), True),
        (np.eye(2).astype(object), True),
        ([[1, 2.5]], True),
        (sparse.eye(2), True),
        (pd.DataFrame({"a": [1], "b": [True]}).convert_dtypes(), True),
        (pl.DataFrame({"a": [1], "b": [True]}), True),
        (pd.DataFrame({"key": [1, 2, 1]}), True),
        (pd.DataFrame({"id": [0.5, 2, 3]}), True),
        ([[1, np.nan], [2, 3]], False),
        ([[1, None], [2, 3]], False),
        ([[1, "a"], [2, "a"]], False),
        (["a", None, "a b"], False),
        (pd.DataFrame({"a": pd.Categorical([1, 1, 2, 2])}), False),
        (pa.table({"a": [1, None, 2]}), False),
        (pl.DataFrame({"id": [1, 2, 3], "a": [1, 1, 2]}), False),
    ],
)
def test_plain_numbers_need_no_vectorizer(rows, are_plain_numbers):
    assert (Featurizer().fit(rows).vectorizer_ is None) is are_plain_numbers


def test_one_dimension_holds_texts_and_not_numbers():
    with pytest.raises(ValueError, match="Reshape your data"):
        Featurizer().fit([1.0, np.nan])
    with pytest.raises(ValueError, match="every text is empty"):
        Featurizer().fit([None])
