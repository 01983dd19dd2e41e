"""The strategy "search", which looks for the rows of one class, and when to stop."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import skhet.active._mathematics as maths
from skhet._pipelines import last_step
from skhet.active._estimators import ends_in_embedding, is_frozen
from skhet.active._log import LabelLog, in_row_order, members
from skhet.active._query import Candidates, Strategy
from skhet.active._settings import LearnerSettings
from skhet.active._types import RowLabel
from skhet.data._domain import check_label_terms
from skhet.data._rows import Matrix
from skhet.embedding._protocol import Pool

# The variance of the dense features, beside words of unit length.
_DENSE_VARIANCE = 0.1
_N_NEIGHBORS = 15
_NEIGHBORS_SHARE = 1 / 3
_RECALL = 0.95
_SIGNIFICANCE = 0.05
_graphs: WeakKeyDictionary[Pool, tuple[np.ndarray, Matrix]] = WeakKeyDictionary()

# The words of some rows, or None, and their dense features.
_Example = tuple[Matrix | None, np.ndarray]


class Search(Strategy):
    """Likeness to the rows of one class, or else the classifier's probability of it."""

    def check(self, settings: LearnerSettings) -> None:
        if settings.pos_label is None:
            raise ValueError(
                'query_strategy="search" needs pos_label: the class or tag to look for.'
            )

    def is_ready(self, candidates: Candidates) -> bool:
        check_pos_label(candidates.settings, candidates.model.classes)
        return self._is_learnt(candidates) or any(self._examples(candidates)[1])

    def utilities(self, candidates: Candidates) -> np.ndarray:
        model = candidates.model
        estimator = candidates.settings.classifier
        is_ours = ends_in_embedding(estimator) and not is_frozen(estimator)
        described, wanted = self._examples(candidates)
        if wanted.any() and (is_ours or not self._is_learnt(candidates)):
            return _likeness(candidates, described, wanted)
        column = model.classes.tolist().index(candidates.settings.pos_label)
        return model.probabilities(candidates.pool)[:, column]

    def _is_learnt(self, candidates: Candidates) -> bool:
        model = candidates.model
        wanted = candidates.settings.pos_label
        return model.is_informed and wanted in model.classes[model.columns].tolist()

    def _examples(self, candidates: Candidates) -> tuple[list[_Example], np.ndarray]:
        """Return the class's description as a row, if any, and which are wanted.

        The mask covers that description, and then the labelled rows.
        """
        settings = candidates.settings
        terms = getattr(last_step(settings.classifier), "label_terms", None)
        text = (check_label_terms(terms) or {}).get(settings.pos_label)
        row = candidates.space.pool.read_phrase(text) if text else None
        wanted = _is_wanted(in_row_order(candidates.model.labels), settings.pos_label)
        return ([], wanted) if row is None else ([row], np.append(True, wanted))


def _likeness(
    candidates: Candidates, examples: list[_Example], wanted: np.ndarray
) -> np.ndarray:
    """Score each row by its features, and mix in the scores of its neighbours."""
    space = candidates.space
    pool = candidates.space.pool
    if candidates.model.labels:
        examples = [*examples, space.read(candidates.model.labelled).words_and_dense()]
    nodes = np.flatnonzero(pool.in_graph)
    if pool not in _graphs:
        _graphs[pool] = _centre_and_links(*pool[nodes].words_and_dense())
    centre, links = _graphs[pool]
    rows = sparse.vstack([_side_by_side(*example) for example in examples])
    weights = maths.relevance_weights(rows, wanted, centre)

    def score(rows: Pool) -> np.ndarray:
        words, dense = rows.words_and_dense()
        if words is None:
            return dense @ weights
        of_words, of_dense = np.split(weights, [words.shape[1]])
        return words @ of_words + _DENSE_VARIANCE**0.5 * dense @ of_dense

    scores = candidates.pool.map(lambda rows: score(space.read(rows)))
    in_graph = candidates.in_graph
    if in_graph.any():
        own = nodes.searchsorted(candidates.pool.positions[in_graph])
        nearby = (links @ score(pool[nodes]))[own]
        scores[in_graph] += _NEIGHBORS_SHARE * (nearby - scores[in_graph])
    return scores - centre @ weights


def _side_by_side(words: Matrix | None, dense: np.ndarray) -> Matrix:
    parts = [dense] if words is None else [words, _DENSE_VARIANCE**0.5 * dense]
    return sparse.hstack(list(map(sparse.csr_matrix, parts)), format="csr")


def _centre_and_links(
    words: Matrix | None, dense: np.ndarray
) -> tuple[np.ndarray, Matrix]:
    """Return the mean of some rows, and the weights of each one's neighbours."""
    n_neighbors = min(_N_NEIGHBORS, len(dense))
    metric = "euclidean" if words is None else "cosine"
    links = kneighbors_graph(
        dense, n_neighbors, metric=metric, include_self=n_neighbors == len(dense)
    )
    centre = np.asarray(_side_by_side(words, dense).mean(axis=0)).ravel()
    return centre, links / n_neighbors


def _is_wanted(labels: Iterable[RowLabel], pos_label: RowLabel) -> np.ndarray:
    return np.array([pos_label in members(label) for label in labels], dtype=bool)


def check_pos_label(settings: LearnerSettings, classes: np.ndarray) -> None:
    """Refuse a `pos_label` that no answer can have, or that misspells a class."""
    wanted = settings.pos_label
    known = classes.tolist()
    is_slip = any(str(label).casefold() == str(wanted).casefold() for label in known)
    if wanted not in known and (is_slip or settings.classes is not None):
        raise ValueError(f"pos_label must be one of {known}; got {wanted!r}.")


def has_found_enough(log: LabelLog, pos_label: RowLabel) -> bool:
    """Test whether a search of the pool has reached its recall."""
    in_order = _is_wanted(map(log.training.get, log.answered), pos_label)
    n_known = log.count(pos_label) - int(in_order.sum())
    n_unread = len(log.index.distinct(log.pool))
    return maths.recall_p_value(in_order, n_known, n_unread, _RECALL) < _SIGNIFICANCE
