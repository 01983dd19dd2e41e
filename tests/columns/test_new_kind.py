"""One class adds a kind of column, and all of skhet then works on it."""

import pickle
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier, ProactiveLearner
from skhet._records import saved_as
from skhet.columns._base import ColumnKind, Content, Output
from skhet.columns._kinds import KINDS
from skhet.inspection import explain

NAMES = np.array(["ruby", "jade", "lapis"], dtype=object)


@saved_as("colour column", "columns")
@dataclass(frozen=True)
class Colour(ColumnKind):
    """Cells such as "#ff8800", which would otherwise be ignored as identifiers."""

    name = "colour"

    @classmethod
    def recognises(cls, column):
        return all(re.fullmatch("#[0-9a-f]{6}", str(cell)) for cell in column.sample)

    @classmethod
    def fit(cls, table, columns, public_texts):
        return cls(columns), cls(columns).transform(table)

    def outputs(self):
        return [Output(self.column, Content.NUMBERS, ["red", "green", "blue"])]

    def transform(self, table):
        channels = [
            list(bytes.fromhex(cell[1:])) for cell in table.objects(self.column)
        ]
        return [np.array(channels, dtype=float)]

    @classmethod
    def typical_values(cls, cells):
        return ["#404040", "#606060", "#808080", "#a0a0a0", "#c0c0c0"]


@pytest.fixture(autouse=True)
def listed():
    KINDS.insert(0, Colour)
    yield
    KINDS.remove(Colour)


def stones(seed, column="shade"):
    rng = np.random.default_rng(seed)
    codes = np.arange(90) % 3
    channels = rng.integers(0, 110, (90, 3)) + 140 * np.eye(3, dtype=int)[codes]
    cells = ["#" + bytes(row.tolist()).hex() for row in channels]
    return pd.DataFrame({column: cells, "weight": rng.normal(size=90)}), NAMES[codes]


X, Y = stones(0)
X_TEST, Y_TEST = stones(1)
FEW = np.where(np.arange(90) < 9, Y, None)


def test_it_is_fitted_and_saved():
    model = HeteroEmbeddingClassifier(random_state=0).fit(X, FEW)
    assert model.column_kinds_ == {"shade": "colour", "weight": "number"}
    assert model.score(X_TEST, Y_TEST) > 0.9
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))
    names = Featurizer(column_kinds={"shade": "colour"}).fit(X).get_feature_names_out()
    assert names.tolist() == ["weight", "red", "green", "blue"]


def test_it_links_a_source():
    rows, labels = stones(2, column="hue")
    model = HeteroEmbeddingClassifier(
        source=Domain(rows[["hue"]], labels), classes=NAMES
    )
    assert model.fit(X).score(X_TEST, Y_TEST) > 0.9


def test_queries_find_every_class():
    learner = ProactiveLearner(random_state=0).fit(X[["shade"]])
    indices, _ = learner.query(n_instances=6)
    assert set(Y[indices]) == set(NAMES)
    assert learner.label(indices, Y[indices]).score(X_TEST, Y_TEST) > 0.9


def test_it_is_explained():
    model = HeteroEmbeddingClassifier(random_state=0).fit(X, FEW)
    assert set(explain(model, X_TEST[:6], n_features=1)["feature"]) == {"shade"}
