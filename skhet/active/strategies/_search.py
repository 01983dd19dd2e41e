"""Search: offer the rows most likely to be of one class."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.neighbors import kneighbors_graph

from skhet._pipelines import last_step
from skhet.active._estimators import ends_in_embedding, is_frozen, or_default, setting
from skhet.active._log import members
from skhet.active._model import in_batches
from skhet.active.strategies._base import Candidates, Strategy
from skhet.data._domain import check_label_terms
from skhet.embedding._protocol import Pool

# The total ridge weight of the wanted examples and of the others, per example. The
# others count less, as most were chosen for their likeness to the wanted ones.
_WANTED_WEIGHT, _OTHERS_WEIGHT = 0.2, 0.06
# The variance of the dense features, beside words of unit length.
_DENSE_VARIANCE = 0.1
_N_NEIGHBORS, _NEIGHBORS_SHARE = 15, 1 / 3
_graphs: WeakKeyDictionary[Pool, tuple[np.ndarray, Any]] = WeakKeyDictionary()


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
        return model.probabilities(candidates.pool)[:, column]


def check_pos_label(learner: Any, classes: np.ndarray) -> None:
    """Refuse a `pos_label` that no answer can have, or that misspells a class."""
    wanted, known = learner.pos_label, classes.tolist()
    is_slip = any(str(label).casefold() == str(wanted).casefold() for label in known)
    if wanted not in known and (is_slip or setting(learner, "classes") is not None):
        raise ValueError(f"pos_label must be one of {known}; got {wanted!r}.")


def is_wanted(labels: Iterable[Any], pos_label: Any) -> np.ndarray:
    """Return the mask of the labels that are `pos_label`, or tags that include it."""
    found = (pos_label in members(y) for y in labels)
    return np.fromiter(found, dtype=bool)


def _is_learnt(candidates: Candidates) -> bool:
    model, wanted = candidates.model, candidates.learner.pos_label
    return model.is_informed and wanted in model.classes[model.columns].tolist()


def _has_example(candidates: Candidates) -> bool:
    found = is_wanted(candidates.labels.values(), candidates.learner.pos_label)
    return bool(found.any() or _description(candidates))


def _description(candidates: Candidates) -> list[Any]:
    """Return the `label_terms` of the wanted class as a row, if they match anything."""
    learner = candidates.learner
    terms = getattr(last_step(learner.estimator), "label_terms", None)
    if not (text := (check_label_terms(terms) or {}).get(learner.pos_label)):
        return []
    found = candidates.space.pool.read_phrase(text)
    return [] if found is None else [_joined(*found)]


def _joined(words: Any, dense: np.ndarray) -> Any:
    parts = [dense] if words is None else [words, _DENSE_VARIANCE**0.5 * dense]
    return sparse.hstack(list(map(sparse.csr_matrix, parts)), format="csr")


def _relevance(candidates: Candidates) -> np.ndarray:
    """Score each row by its features, and mix in the scores of its neighbours."""
    space, labels = candidates.space, candidates.labels
    examples = _description(candidates)
    wanted = is_wanted(map(labels.get, sorted(labels)), candidates.learner.pos_label)
    wanted = np.append(np.ones(len(examples), dtype=bool), wanted)
    if labels:
        examples.append(_joined(*space.read(candidates.labelled).words_and_dense()))
    pool = space.pool
    centre, links = _centre_and_links(pool)
    weights = relevance_weights(sparse.vstack(examples), wanted, centre)

    def score(words: Any, dense: np.ndarray) -> np.ndarray:
        n_words = len(weights) - dense.shape[1]
        if words is None:
            return dense @ weights
        return (
            words @ weights[:n_words] + _DENSE_VARIANCE**0.5 * dense @ weights[n_words:]
        )

    scores = in_batches(
        lambda rows: score(*space.read(rows).words_and_dense()), candidates.pool
    )
    if (in_graph := space.in_graph(candidates.pool)).any():
        nodes = np.flatnonzero(pool.in_graph)
        nearby = links @ score(*pool[nodes].words_and_dense())
        nearby = nearby[nodes.searchsorted(candidates.pool.positions[in_graph])]
        scores[in_graph] += _NEIGHBORS_SHARE * (nearby - scores[in_graph])
    return scores - centre @ weights


def _centre_and_links(pool: Pool) -> tuple[np.ndarray, Any]:
    """Return the mean of the graph's rows, and the weights of each one's neighbours."""
    if pool not in _graphs:
        words, dense = pool[np.flatnonzero(pool.in_graph)].words_and_dense()
        n_neighbors = min(_N_NEIGHBORS, len(dense))
        metric = "euclidean" if words is None else "cosine"
        links = kneighbors_graph(
            dense, n_neighbors, metric=metric, include_self=n_neighbors == len(dense)
        )
        centre = np.asarray(_joined(words, dense).mean(axis=0)).ravel()
        _graphs[pool] = centre, links / n_neighbors
    return _graphs[pool]


def relevance_weights(
    examples: Any, wanted: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Return the ridge weights that score wanted examples 1, others -1, `centre` 0.

    The centre of the pool stands in for negative examples while there are none.
    """
    n_wanted, n_others = wanted.sum(), max((~wanted).sum(), 1)
    weights = np.where(wanted, _WANTED_WEIGHT / n_wanted, _OTHERS_WEIGHT / n_others)
    ridge = Ridge(solver="sparse_cg").fit(
        sparse.vstack([sparse.csr_matrix(examples), centre[None]], format="csr"),
        np.append(np.where(wanted, 1.0, -1.0), 0),
        sample_weight=np.append(len(wanted) * weights, 1),
    )
    return ridge.coef_
