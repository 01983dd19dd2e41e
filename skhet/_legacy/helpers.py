"""Fitted helpers that only older files have, so that those predict as they did.

Format 3 kept a digest of each term and category that only one row had. Formats 1 and 2
could scale sparse columns.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skhet._records import saved_as
from skhet.columns._category import Category, category_key
from skhet.columns._terms import TermPositions, Vocabulary

_TERM_DIGITS = 12
_CATEGORY_DIGITS = 6


def _digest(value: str, n_digits: int) -> str:
    return "#" + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:n_digits]


class _HashedPositions(TermPositions):
    def __missing__(self, term: str) -> int:
        return self.get(_digest(term, _TERM_DIGITS), -1)


@saved_as("hashed vocabulary", "ngram_range", "lines", "idf")
@dataclass(frozen=True)
class HashedVocabulary(Vocabulary):
    """Knows some terms only by their digests."""

    @cached_property
    def positions(self) -> TermPositions:
        return _HashedPositions(self.terms)


@saved_as("hashed category column", "columns", "categories", "gap")
@dataclass(frozen=True)
class HashedCategory(Category):
    """Knows some categories only by their digests."""

    def position_of(self, name: str) -> int:
        position = super().position_of(name)
        if position >= 0:
            return position
        return super().position_of(_digest(category_key(name), _CATEGORY_DIGITS))


@saved_as("sparse scaler", "scale")
@dataclass(frozen=True)
class SparseScaler:
    """Divides each column of a sparse block by its scale, in place."""

    scale: np.ndarray

    def __call__(self, values: sparse.csr_matrix) -> sparse.csr_matrix:
        values.data /= self.scale[values.indices]
        return values
