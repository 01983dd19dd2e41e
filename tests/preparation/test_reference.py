import json
import pickle

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from skhet import HeteroEmbeddingClassifier
from skhet.preparation._input import reference_rows


def test_typical_values_of_each_column_and_no_text():
    table = pd.DataFrame(
        {
            "size": [*range(9, -1, -1), *[np.nan] * 10],
            "city": ["Rome", "Paris", "Rome", "Rome", "Rome"] * 4,
            "day": pd.to_datetime(["2024-01-01", "2024-01-02"] * 10),
            "body": [f"a private text number {i}" for i in range(20)],
        }
    )
    size, city, day, body = zip(*json.loads(json.dumps(reference_rows(table))))  # noqa: B905
    assert size == (0.5, 2.5, 4.5, 6.5, 8.5)
    assert city == ("Paris", "Rome", "Rome", "Rome", "Rome")
    assert set(pd.to_datetime(day)) == set(table.day)
    assert body == (None,) * 5
    assert_array_equal(reference_rows(table[["size"]].to_numpy())[:, 0], size)
    assert reference_rows(table.body) is None


def test_a_saved_model_holds_no_number_of_one_row():
    X = np.random.RandomState(0).randn(51, 3) * [1, 10, 100]
    saved = pickle.dumps(HeteroEmbeddingClassifier(tol=0.3).fit(X, X[:, 0] > 0))
    assert not any(value.tobytes() in saved for value in X.flat)
