"""Search: offer the rows most likely to be of one class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from skhet._pipelines import last_step
from skhet.active._estimators import ends_in_embedding, is_frozen, or_default, setting
from skhet.active._model import in_batches
from skhet.active.strategies._base import Candidates, Strategy
from skhet.active.strategies._relevance import (
    PoolStatistics,
    column_scales,
    relevance_weights,
)
from skhet.data._domain import check_label_terms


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
    found = (pos_label in (y if isinstance(y, tuple) else [y]) for y in labels)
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
    parts = [dense] if words is None else [words, dense]
    return sparse.hstack(list(map(sparse.csr_matrix, parts)), format="csr")


def _relevance(candidates: Candidates) -> np.ndarray:
    """Score each row by a ridge model of its words and its dense features."""
    space, labels = candidates.space, candidates.labels
    examples = _description(candidates)
    wanted = is_wanted(map(labels.get, sorted(labels)), candidates.learner.pos_label)
    wanted = np.append(np.ones(len(examples), dtype=bool), wanted)
    if labels:
        examples.append(_joined(*space.read(candidates.labelled).words_and_dense()))
    rows = sparse.vstack(examples, format="csr")
    words, dense = space.pool[:: len(space.pool) // 2000 + 1].words_and_dense()
    n_words = 0 if words is None else words.shape[1]
    blocks = np.repeat([int(n_words > 0), 0], [n_words, dense.shape[1]])
    pool = PoolStatistics.of(_joined(words, dense), blocks)
    scales = column_scales(rows[wanted], pool)
    rows = rows @ sparse.diags(scales)
    weights = scales * relevance_weights(rows, wanted, pool.centre * scales)
    scores = in_batches(
        lambda part: _joined(*space.read(part).words_and_dense()) @ weights,
        candidates.pool,
    )
    return scores - pool.centre @ weights
