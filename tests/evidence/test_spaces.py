"""A new kind of column with vectors of its own links sources and matches names."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from skhet import Domain, HeteroEmbeddingClassifier
from skhet._records import saved_as
from skhet.columns._base import AddedBlock, ColumnKind, Content
from skhet.columns._kinds import KINDS

NAMES = np.array(["ruby", "jade", "lapis"], dtype=object)
CODES = np.arange(90) % 3


@saved_as("tint vectors", "column")
@dataclass(frozen=True)
class Vectors(AddedBlock):
    """The three channels of a cell such as "#ff8800", or of a stone's name."""

    content = Content.EMBEDDING
    reads_phrases = True
    space = "rgb"

    column: str

    def transform(self, table, resources):
        cells = table.objects(self.column)
        return np.array([list(bytes.fromhex(cell[1:])) for cell in cells], dtype=float)

    def read_phrases(self, phrases, resources):
        return np.array([phrase == NAMES for phrase in phrases], dtype=float)


@saved_as("tint column", "columns")
@dataclass(frozen=True)
class Tint(ColumnKind):
    """Like a picture, it has no named column: only vectors."""

    name = "tint"

    @classmethod
    def recognises(cls, column):
        return all(str(cell).startswith("#") for cell in column.sample)

    @classmethod
    def fit(cls, table, columns, public_texts):
        return cls(columns), []

    def outputs(self):
        return []

    def transform(self, table):
        return []

    @classmethod
    def fit_added_blocks(cls, table, column, resources):
        block = Vectors(column)
        return [(block, block.transform(table, resources))]


@pytest.fixture(autouse=True)
def listed():
    KINDS.insert(0, Tint)
    yield
    KINDS.remove(Tint)


def stones(seed, column="shade"):
    rng = np.random.default_rng(seed)
    channels = rng.integers(0, 110, (90, 3)) + 140 * np.eye(3, dtype=int)[CODES]
    return pd.DataFrame({column: ["#" + bytes(row.tolist()).hex() for row in channels]})


def test_a_shared_space_links_a_source():
    source = Domain(stones(0, column="hue"), CODES)
    model = HeteroEmbeddingClassifier(source=source, classes=[0, 1, 2], random_state=0)
    assert model.fit(stones(1)).score(stones(2), CODES) > 0.9
    assert model.evidence_weights_["source"] > 0


def test_a_block_that_reads_phrases_matches_the_names():
    model = HeteroEmbeddingClassifier(classes=NAMES, random_state=0)
    assert model.fit(stones(1)).score(stones(2), NAMES[CODES]) > 0.9
    assert model.evidence_weights_["names"] > 0
