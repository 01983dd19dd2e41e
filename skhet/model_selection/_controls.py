"""Useless copies of a source, to compare the real one with."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from skhet.data._domain import Domain
from skhet.data._rows import is_texts


def with_shuffled_labels(domain: Domain, random_state: np.random.RandomState) -> Domain:
    """Return the same rows with their labels in random order."""
    return _altered(domain, y=random_state.permutation(domain.y))


def with_shuffled_pairs(domain: Domain, random_state: np.random.RandomState) -> Domain:
    """Return the same source, with each of its pairs given a random partner."""
    if domain.pairs is None:
        return domain
    theirs, ours = domain.pairs
    partners = ours.X[random_state.permutation(ours.X.shape[0])]
    return _altered(domain, pairs=(theirs, _altered(ours, X=partners)))


def with_noise_rows(domain: Domain, random_state: np.random.RandomState) -> Domain:
    """Return the same labels, and each column or word dealt out over random rows."""
    X = domain.X
    if sparse.issparse(X):
        noise = sparse.csc_matrix(X, copy=True)
        rows = random_state.randint(X.shape[0], size=noise.nnz)
        noise.indices[:] = rows
        noise = noise.tocoo().tocsr()
    elif is_texts(X):
        texts = [text.split() if isinstance(text, str | bytes) else [] for text in X]
        words = [word for text in texts for word in text]
        random_state.shuffle(words)
        space: Any = b" " if words and isinstance(words[0], bytes) else " "
        ends = np.cumsum([len(text) for text in texts])
        noise = np.empty_like(X)
        for row, (text, end) in enumerate(zip(texts, ends, strict=True)):
            noise[row] = space.join(words[end - len(text) : end])
    else:
        orders = random_state.rand(*X.shape).argsort(axis=0)
        noise = np.take_along_axis(X, orders, axis=0)
    return _altered(domain, X=noise)


def _altered(domain: Domain, **fields: Any) -> Domain:
    # Unlike dataclasses.replace, this keeps a DataFrame's column types.
    altered = copy.copy(domain)
    vars(altered).update(fields)
    return altered
