"""Variants of a classifier, each without one ingredient or with a spoilt one."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from scipy import sparse

from skhet.data._domain import Domain
from skhet.data._pictures import holds_pictures
from skhet.data._table import Form
from skhet.data._teacher import Teacher, source_domains
from skhet.embedding._protocol import source_keys
from skhet.evidence._kinds import NAMES, NEIGHBORS, SOURCE, WhereAvailable


class Variant(NamedTuple):
    """The estimator without an ingredient, or with a spoilt one."""

    name: str
    ingredient: str  # its key among the tests against chance
    changes: dict[str, object]  # of the classifier's parameters
    has_verdict: bool = True
    dropped_guesser: str | None = None


def list_variants(
    kinds: Sequence[str],
    sources: list[Domain | Teacher],
    guessers: Sequence[str],
    has_names: bool,
    random_state: RandomState,
) -> Iterator[Variant]:
    """Yield the variants of a classifier with these kinds of evidence and sources."""

    def without(kind: str) -> dict[str, object]:
        return {"evidence": WhereAvailable(other for other in kinds if other != kind)}

    def with_sources(others: list[Domain | Teacher]) -> dict[str, object]:
        return {"evidence": WhereAvailable(kinds), "source": others}

    domains = source_domains(sources)
    yield Variant("full", "", {}, has_verdict=False)
    if NEIGHBORS in kinds:
        yield Variant("no neighbors", NEIGHBORS, without(NEIGHBORS))
    if has_names:
        yield Variant("no names", NAMES, without(NAMES))
    if domains and SOURCE in kinds:
        yield Variant("no source evidence", SOURCE, without(SOURCE), has_verdict=False)
    if sources:
        yield Variant("no source", SOURCE, {**without(SOURCE), "source": None})
    for name, spoil in _controls(domains).items():
        spoilt = [
            spoil(source, random_state) if isinstance(source, Domain) else source
            for source in sources
        ]
        yield Variant(name, SOURCE, with_sources(spoilt), has_verdict=False)
    if len(sources) > 1:
        for position, key in enumerate(source_keys(sources)):
            others = sources[:position] + sources[position + 1 :]
            yield Variant(f"no {key}", key, with_sources(others))
    for guesser in guessers:
        yield Variant(f"no {guesser}", guesser, {}, dropped_guesser=guesser)


def _controls(
    domains: Sequence[Domain],
) -> Mapping[str, Callable[[Domain, RandomState], Domain]]:
    """Return the ways to make these sources useless, by the variant's name."""
    if not domains:
        return {}
    controls = {"shuffled source": _shuffled_labels, "noise source": noise_rows}
    if any(domain.pairs is not None for domain in domains):
        controls["shuffled pairs"] = _shuffled_pairs
    return controls


def _shuffled_labels(domain: Domain, random_state: RandomState) -> Domain:
    """Return the same rows with their labels in random order."""
    return _altered(domain, y=random_state.permutation(domain.y))


def _shuffled_pairs(domain: Domain, random_state: RandomState) -> Domain:
    """Return the same source, with each of its pairs given a random partner."""
    if domain.pairs is None:
        return domain
    theirs, ours = domain.pairs
    partners = ours.X[random_state.permutation(ours.X.shape[0])]
    return _altered(domain, pairs=(theirs, _altered(ours, X=partners)))


def noise_rows(domain: Domain, random_state: RandomState) -> Domain:
    """Return the same labels, and each column or word dealt out over random rows."""
    X = domain.X
    if domain.table.form is Form.SPARSE:
        noise = sparse.csc_matrix(X, copy=True)
        noise.indices[:] = random_state.randint(X.shape[0], size=noise.nnz)
        return _altered(domain, X=noise.tocoo().tocsr())
    if domain.table.form is Form.TEXTS and not holds_pictures(X):
        return _altered(domain, X=_shuffled_words(X, random_state))
    orders = random_state.rand(*X.shape).argsort(axis=0)
    return _altered(domain, X=np.take_along_axis(X, orders, axis=0))


def _shuffled_words(texts: np.ndarray, random_state: RandomState) -> np.ndarray:
    """Return texts of the same lengths, with the same words in random places."""
    rows = [text.split() if isinstance(text, str | bytes) else [] for text in texts]
    words = [word for row in rows for word in row]
    random_state.shuffle(words)
    is_bytes = bool(words) and isinstance(words[0], bytes)
    join: Callable[..., str | bytes] = b" ".join if is_bytes else " ".join
    dealt = iter(words)
    return np.array([join(islice(dealt, len(row))) for row in rows], dtype=object)


def _altered(domain: Domain, **fields: object) -> Domain:
    # Unlike dataclasses.replace, this keeps a DataFrame's column types.
    altered = copy.copy(domain)
    vars(altered).update(fields)
    return altered
