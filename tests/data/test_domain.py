"""A Domain's pairs, and tables of any type through storing and saving."""

import datetime
import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_array_equal
from scipy import sparse

from skhet import Domain, Featurizer

DATES = pd.to_datetime(["2020-01-01 10:00", None, "2021-06-01 12:00"])
COLUMNS = {
    "dates": DATES,
    "zoned": DATES.tz_localize("Europe/Paris"),
    "durations": DATES - DATES[0],
    "months": DATES.to_period("M"),
    "days": [datetime.date(2020, 1, 1), None, datetime.date(2021, 1, 1)],
    "decimals": [Decimal("1.5"), None, Decimal(2)],
    "coded": pd.Categorical([1, 2, None]),
    "counts": pd.array([1, None, 2]),
    "flags": pd.array([True, None, False]),
    "arrow dates": pd.array(DATES, dtype="timestamp[us][pyarrow]"),
    "arrow lists": pd.array([["a"], None, []], pd.ArrowDtype(pa.list_(pa.string()))),
}
TABLES = {
    "pandas": pd.DataFrame(COLUMNS),
    "unnamed": pd.DataFrame({0: [1.5, 2, 3], 1: COLUMNS["coded"]}),
    "polars": pl.DataFrame(
        {
            "coded": pl.Series(["1", "2", None], dtype=pl.Categorical),
            "flags": [True, None, False],
            "days": COLUMNS["days"],
        }
    ),
}
TABLE = pd.DataFrame({"age": [30, 40, 50], "job": ["a", "b", "a"]})
TEXTS = ["one", "two", "three"]


def through_skops(domain):
    saved = skops.io.dumps(domain)
    return skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "reload", [lambda d: d, lambda d: pickle.loads(pickle.dumps(d)), through_skops]
)
def test_a_table_reads_as_it_did_before_it_was_stored(name, reload):
    table = TABLES[name]
    expected = Featurizer()
    matrix = expected.fit_transform(table)
    original = Domain(table, pairs=(table, table))
    for domain in (loaded := reload(original), *loaded.pairs, original):
        featurizer = Featurizer()
        found = featurizer.fit_transform(domain.table)
        assert featurizer.column_kinds_ == expected.column_kinds_
        assert (found != matrix).sum() == 0


def test_pairs_may_be_of_different_kinds_and_survive_replace():
    domain = replace(Domain(TEXTS, pairs=[TEXTS[:2], TABLE[:2]]), name="news")
    theirs, ours = domain.pairs
    assert theirs.X.tolist() == TEXTS[:2]
    assert_array_equal(ours.X, TABLE[:2])
    assert ours.feature_names.tolist() == ["age", "job"]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ((TABLE, TEXTS[:2]), "source side of pairs has 3 rows, and the target.* 2"),
        ((TABLE[:0], []), "at least two"),
        ((TEXTS, TABLE), "source side of pairs holds texts, but .* has 2 columns"),
        ((TABLE[["age"]], TEXTS), r"source side of pairs .* lacks \['job'\]"),
        ((TABLE[["job", "age"]], TEXTS), "source side of pairs .* another order"),
        ((sparse.eye(3), TEXTS), "source side of pairs has 3 columns"),
        ((TABLE, "one"), "target side of pairs is one string"),
        ((TABLE, None), "target side of pairs must be a list"),
        (list(zip(TEXTS, TEXTS, strict=True)), "two sets of rows.*got 3 items"),
        (np.eye(2), "two sets of rows.*got ndarray"),
    ],
)
def test_bad_pairs_name_the_side(pairs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Domain(TABLE, pairs=pairs)
