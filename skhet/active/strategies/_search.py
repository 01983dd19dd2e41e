"""Search: offer the rows most likely to be of one class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from skhet._pipelines import last_step
from skhet.active._estimators import ends_in_embedding, is_frozen, or_default, setting
from skhet.active.strategies._base import Candidates, Strategy, in_batches
from skhet.active.strategies._relevance import (
    PoolStatistics,
    column_scales,
    relevance_weights,
)
from skhet.data._domain import check_label_terms
from skhet.data._rows import Matrix
from skhet.preparation._data import PreparedData
from skhet.preparation._graph import NeighborGraph
from skhet.preparation._matrix import stack_rows

_NEIGHBORS_SHARE = 0.5


class Search(Strategy):
    """A ranking by the wanted rows, or else the classifier's probability."""

    def check(self, learner: Any) -> None:
        if learner.pos_label is None:
            raise ValueError(
                'query_strategy="search" needs pos_label: the class or tag to look for.'
            )

    def is_ready(self, candidates: Candidates) -> bool:
        check_pos_label(candidates.learner, candidates.model.classes)
        return _is_learnt(candidates) or _has_example(candidates)

    def utilities(self, candidates: Candidates) -> np.ndarray:
        model, estimator = candidates.model, or_default(candidates.learner.estimator)
        is_ours = ends_in_embedding(estimator) and not is_frozen(estimator)
        if _has_example(candidates) and (is_ours or not _is_learnt(candidates)):
            return _relevance(candidates)
        column = model.classes.tolist().index(candidates.learner.pos_label)
        return in_batches(model.probabilities, candidates.pool)[:, column]


def check_pos_label(learner: Any, classes: np.ndarray) -> None:
    """Refuse a `pos_label` that no answer can have, or that misspells a class."""
    wanted, known = learner.pos_label, classes.tolist()
    is_slip = any(str(label).casefold() == str(wanted).casefold() for label in known)
    if wanted not in known and (is_slip or setting(learner, "classes") is not None):
        raise ValueError(f"pos_label must be one of {known}; got {wanted!r}.")


def is_wanted(labels: Iterable[Any], pos_label: Any) -> np.ndarray:
    """Return the mask of the labels that are `pos_label`, or tags that include it."""
    found = (pos_label in (y if isinstance(y, tuple) else [y]) for y in labels)
    return np.fromiter(found, dtype=bool)


def _is_learnt(candidates: Candidates) -> bool:
    model, wanted = candidates.model, candidates.learner.pos_label
    return model.is_informed and wanted in model.classes[model.columns].tolist()


def _has_example(candidates: Candidates) -> bool:
    found = is_wanted(candidates.labels.values(), candidates.learner.pos_label)
    return bool(found.any() or _description(candidates))


def _description(candidates: Candidates) -> list[Matrix]:
    """Return the `label_terms` of the wanted class as a row, if they match anything."""
    learner = candidates.learner
    terms = getattr(last_step(learner.estimator), "label_terms", None)
    if not (text := (check_label_terms(terms) or {}).get(learner.pos_label)):
        return []
    data = candidates.space.prepared()
    feature_map = data.target.feature_map
    if not feature_map.takes_texts:
        return []
    matrix = data.once(
        ("description", text),
        lambda: feature_map.vectorize_phrases([text], data.memory),
    )
    in_texts = feature_map.in_texts(feature_map.block_of_column)
    row = sparse.csr_matrix(feature_map.columns(matrix).joined()).multiply(in_texts)
    return [row.tocsr()] if row.count_nonzero() else []


def _relevance(candidates: Candidates) -> np.ndarray:
    """Score each row by its columns, and mix in the scores of its neighbours."""
    space, labels = candidates.space, candidates.labels
    data, examples = space.prepared(), _description(candidates)
    wanted = is_wanted(map(labels.get, sorted(labels)), candidates.learner.pos_label)
    wanted = np.append(np.ones(len(examples), dtype=bool), wanted)
    if labels:
        examples.append(space.read(candidates.labelled).columns().joined())
    rows, blocks = stack_rows(examples), data.target.feature_map.block_of_column
    pool = data.once(
        "pool statistics",
        lambda: PoolStatistics.of(data.sample_columns.joined(), blocks),
    )
    scales = column_scales(rows[wanted], pool)
    rows = rows @ sparse.diags(scales)
    weights = scales * relevance_weights(rows, wanted, pool.centre * scales)

    in_graph = space.in_graph(candidates.pool)
    scores = np.empty(len(candidates))
    nodes = np.searchsorted(data.sample, candidates.pool.positions[in_graph])
    scores[in_graph] = _smoothed(data, pool, weights)[nodes]
    if not in_graph.all():
        scores[~in_graph] = in_batches(
            lambda part: space.read(part).columns() @ weights,
            candidates.pool[~in_graph],
        )
    return scores - pool.centre @ weights


def _smoothed(
    data: PreparedData, pool: PoolStatistics, weights: np.ndarray
) -> np.ndarray:
    """Score the sample, whose neighbours are found with every block at equal spread."""
    factors = pool.spreads**-0.5
    centre = data.space.with_factors(factors).centred
    links = data.once(
        "search links",
        lambda: (
            NeighborGraph(
                data.sample_dense, centre, data.n_neighbors, data.memory
            ).links
        ),
    )
    own = data.sample_columns @ weights
    return own + _NEIGHBORS_SHARE * (links @ own - own)
