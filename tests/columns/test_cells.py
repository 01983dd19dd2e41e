"""Cells as spreadsheets hold them are read as the clean ones are."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier, RBMFeatureAugmenter
from skhet.inspection import explain

pytestmark = pytest.mark.filterwarnings("error::skhet.SkhetWarning")

Y = np.arange(40) % 2
NOISE = np.random.default_rng(0).normal(size=(40, 4))
DAYS = pd.date_range("2024-01-01 03:00", periods=40, freq="127h")


def read(cells, fitted_on=None):
    seen = pd.DataFrame({"c": cells if fitted_on is None else fitted_on})
    # The empty column is ignored, and has plain numbers read by their kind too.
    saved = pickle.dumps(Featurizer().fit(seen.assign(empty=None)))
    return pickle.loads(saved).vectorizer_.transform(pd.DataFrame({"c": cells}))


def fit(X, **parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters).fit(X, Y)


@pytest.mark.parametrize(
    ("seen", "later"),
    [
        (["Lyon", "São Paulo"], ["LYON ", "sa\u0303o  paulo"]),
        (["01067", "04109"], [1067, 4109.0]),
        (pd.Categorical(["1.10", "2.50"] * 2), [1.1, 2.5]),
        (["Mild", "None"], ["mild", None]),
        (["AA", "Aa"], ["AA", "Aa"]),
        (["hAd", "had", "hEd", "hed"], ["hAd", "had", "hEd", "hed"]),
        (["Lyon", "lyon", "Porto", "PORTO"], ["Lyon", "Porto"]),
    ],
)
def test_spellings_of_a_category(seen, later):
    assert_array_equal(
        read(later, seen * 3 if type(seen) is list else seen), np.eye(len(later))
    )


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.200 €", "950 €"], [1200, 950]),
        (["1.234", "951"], [1234, 951]),
        (["1.125", "2", "3"], [1.125, 2, 3]),
        (["0.125", "1.200"], [0.125, 1.2]),
        (["1,200", "950"], [1200, 950]),
        (["1,20,000", "1\u2019500"], [120_000, 1500]),
        (["500 g", "1.5 kg", "250g"], [500, 1500, 250]),
        (["950", "1.5k", "$2M"], [950, 1500, 2e6]),
        (["1 day", "2 days", "3 days", "1 week"], [1, 2, 3, 7]),
    ],
)
def test_written_numbers(cells, numbers):
    assert_allclose(read(cells).ravel(), numbers)


@pytest.mark.parametrize("chapter", ["4", "12"])
def test_codes_that_differ_in_a_trailing_zero(chapter):
    codes = [f"{chapter}.{section}" for section in (1, 10, 2)]
    assert_array_equal(read(codes, codes * 3), np.eye(3))


def test_untidy_prices_stay_numbers():
    assert_allclose(read(["4.1", "4.10", "7.25", "3"]).ravel(), [4.1, 4.1, 7.25, 3])


def nested(wrap, depth=5000):
    cell = "x"
    for _ in range(depth):
        cell = wrap(cell)
    return cell


@pytest.mark.parametrize("wrap", [lambda c: {"a": c}, lambda c: [c], lambda c: (c, 1)])
def test_a_deeply_nested_cell_is_refused_by_name(wrap):
    def table(cell):
        return pd.DataFrame({"a": NOISE[:, 0], "extra": pd.Series([cell] * 40)})

    model = fit(table(nested(wrap, 3)).assign(b="x"))
    deep = table(nested(wrap))
    for call in (fit, Domain, model.predict):
        for X in (deep, deep.to_dict("records")):
            with pytest.raises(ValueError, match=r"'extra' has a cell .* nested"):
                call(X) if call is not Domain else fit(NOISE, source=Domain(X, Y))


def test_numbers_that_fit_saw_as_floats():
    assert_allclose(read(["1.200", "1,5", "7 EUR"], [900.0, 990]).T, [[1200, 1.5, 7]])
    model = fit(pd.DataFrame({"a": 1000 * (Y + 1), "b": NOISE[:, 0]}))
    typed = pd.DataFrame({"a": ["1,000", "2.000", "2000"], "b": ["0", "tbd", "#REF!"]})
    assert model.predict(typed).tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="'c' is read as numbers, but most"):
        read(list("wxyz"), [1.0, 2])


@pytest.mark.parametrize("clean", [NOISE[:, 0], DAYS])
def test_placeholders_are_gaps(clean):
    clean = pd.Series(clean)
    marks = np.resize(["tbd", "#DIV/0!", "Pending"], 40)
    expected = read(clean.where(Y == 0))
    assert_allclose(read(clean.astype(str).where(Y == 0, marks)), expected)
    with pytest.warns(UserWarning, match="'ask Ann'"):
        assert_allclose(read(clean.astype(str).where(Y == 0, "ask Ann")), expected)


def test_a_wild_cell_spoils_no_other():
    assert read([None, 999_999, *range(11)])[0, 0] == 5
    warnings.filterwarnings("ignore", ".*9999-12-31")  # a gap before pandas 3
    days = DAYS[:9].strftime("%Y-%m-%d").tolist() * 2
    assert_allclose(read([*days, "9999-12-31"])[:-1], read(days))


@pytest.mark.parametrize("seen", ["%Y-%m-%d %H:%M", "%m/%d/%Y %H:%M", "%d.%m.%y %H:%M"])
@pytest.mark.parametrize(
    "later", ["%d/%m/%Y %H:%M", "%m-%d-%y %H:%M", "%d %b %y %H:%M"]
)
def test_dates_in_another_format(seen, later):
    assert_allclose(read(DAYS.strftime(later), DAYS.strftime(seen)), read(DAYS))


def test_dates_that_do_not_show_their_order():
    one = ["02/03/2024"]
    assert_allclose(
        read(one, DAYS.strftime("%d/%m/%Y")), read(["2024-03-02"], DAYS.date)
    )
    months = pd.date_range("2023-01", periods=20, freq="MS")
    assert_allclose(read(months.strftime("%d/%m/%Y")), read(months))
    for seen in (DAYS, [*one, "13/01/2024", "01/13/2024"]):
        with pytest.raises(ValueError, match=r"'c', such as '02/03/2024'.*to_datetime"):
            read(one, seen)


@pytest.mark.parametrize(
    "store", [lambda times: times, lambda times: times.astype(str)]
)
def test_time_zones(store):
    tokyo = DAYS.tz_localize("Asia/Tokyo")
    for later in (DAYS, tokyo, tokyo.tz_convert("UTC")):
        assert_allclose(read(store(later), store(tokyo)), read(DAYS))
    assert_allclose(read(store(tokyo), DAYS), read(DAYS))


@pytest.mark.parametrize(("first", "last"), [(1931, 2008), (1940, 1965), (2020, 2034)])
def test_two_digit_years(first, last):
    days = pd.date_range(f"{first}", f"{last}", periods=60).normalize()
    for form in ("%d/%m/%y", "%d-%b-%y"):
        assert_allclose(read(days.strftime(form)), read(days))
        assert_allclose(read(days.strftime(form), days), read(days))


VECTORS = pd.DataFrame({"v": list(NOISE / 9 + np.eye(4)[Y]), "b": NOISE[::-1, 0]})


@pytest.mark.parametrize(
    "store",
    [
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda X: pl.from_pandas(X).cast({"v": pl.Array(pl.Float64, 4)}),
        lambda X: pd.read_csv(io.StringIO(X.to_csv(index=False))),
        lambda X: pa.Table.from_pandas(X.set_axis(pd.Index(Y * 9.5, name="row"))),
        lambda X: pl.from_arrow(pa.Table.from_pandas(X.set_axis(Y * 9.5))),
    ],
)
def test_vectors_and_a_stored_index(store):
    X = store(VECTORS)
    model = fit(X, source=Domain(X, Y))
    assert model.column_kinds_ == {"v": "vector", "b": "number"}
    assert model.score(X, Y) == model.score(VECTORS, Y) == 1
    assert set(explain(model, X[:2], n_features=1).feature) == {"v"}
    with pytest.raises(ValueError, match="'v' holds vectors of 4 finite numbers"):
        model.predict(VECTORS.assign(v=[[1.0]] * 40))


def test_a_series_of_vectors():
    assert fit(VECTORS.v).score(np.stack(VECTORS.v), Y) == 1


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_struct_is_its_fields(library):
    flat = pd.DataFrame({"age": Y + NOISE[:, 0], "city": np.array(["a", "b"])[Y]})
    X = library({"person": flat.to_dict("records")})
    model = fit(X)
    assert model.column_kinds_ == {"person.age": "number", "person.city": "category"}
    assert_allclose(model.predict_proba(X), fit(flat).predict_proba(flat))
    assert set(explain(model, X[:2]).feature) == set(model.column_kinds_)


@pytest.fixture
def table():
    towns = np.array(["Lyon", "Porto"])[Y]
    return pd.DataFrame({"id": range(40), "a": NOISE[:, 0], "town": towns})


def test_columns_are_taken_by_name(table):
    model, numbers = fit(table), fit(table[["a"]])
    later = table[["town", "a"]].assign(note="new")
    for X in (later, pl.from_pandas(later), later.to_dict("records")):
        assert_array_equal(model.predict_proba(X), model.predict_proba(table))
    assert_array_equal(
        numbers.predict_proba(later), numbers.predict_proba(table[["a"]])
    )
    with pytest.raises(ValueError, match=r"lacks columns.*\['town'\]"):
        model.predict(table[["id", "a"]])


def test_column_kinds(table):
    kinds = {"id": "category", "a": "number", "town": "ignored"}
    model = fit(table, column_kinds=kinds, source=Domain(table[["town", "a"]], Y))
    assert model.column_kinds_ == kinds
    assert_array_equal(
        *(
            model.predict_source(table[["town", "a"]].assign(town=t))
            for t in ("Lyon", "Porto")
        )
    )
    for kinds, message in [({"Town": "text"}, "mean 'town'"), ({"a": "int"}, "one of")]:
        with pytest.raises(ValueError, match=message):
            fit(table, column_kinds=kinds)


@pytest.mark.parametrize(
    "estimator",
    [
        HeteroEmbeddingClassifier(),
        RBMFeatureAugmenter(hidden_layer_sizes=(4,), max_iter=2),
    ],
)
def test_no_cell_of_a_single_row_is_saved(table, estimator):
    table.loc[7, "town"] = "Llanfair"
    table["pay"] = [f"${1000 + 37 * i:,}.13" for i in range(40)]
    table["born"] = DAYS.strftime("%Y-%m-%d")
    saved = pickle.dumps(estimator.fit(table, Y))
    cells = ["Llanfair", "llanfair", *table.pay, *table.born]
    assert not [cell for cell in cells if cell.encode() in saved]
    for order in "<>":
        assert not [x for x in table.a if np.array(x, f"{order}f8").tobytes() in saved]


def test_categories_with_half_an_emoji_stay_apart():
    cut = pd.Series(["red \ud83d", "blue \ud83d", "green \ud83d"] * 4, dtype=object)
    features = Featurizer().fit_transform(pd.DataFrame({"c": cut}))
    assert len(np.unique(features, axis=0)) == 3
