"""The query strategies. Most are also functions for modAL's learners to call."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph

from skhet._persistence import public
from skhet._pipelines import last_step
from skhet._validation import check_number, check_option
from skhet.active import _mathematics as maths
from skhet.active._estimators import (
    classifier_of,
    ends_in_embedding,
    is_frozen,
    setting,
)
from skhet.active._log import LabelLog, in_row_order, members
from skhet.active._query import Candidates, Picks, Strategy
from skhet.active._rows import Selection
from skhet.data._domain import check_label_terms
from skhet.data._teacher import source_domains
from skhet.embedding._protocol import Pool, source_projection

# Coverage picks among this many rows, and measures on that many.
_MAX_CANDIDATES, _MAX_TARGETS = 20_000, 3_000
# Its kernel's width allows for at least this many labels to come.
_MIN_NEXT_LABELS = 10
# Densities are exact up to this many rows, and use a sample beyond.
_MAX_SAMPLE, _MIN_SAMPLE = 20_000, 1_000
# For a search: the variance of the dense features, beside words of unit length.
_DENSE_VARIANCE = 0.1
_N_NEIGHBORS, _NEIGHBORS_SHARE = 15, 1 / 3
_RECALL, _SIGNIFICANCE = 0.95, 0.05
_graphs: WeakKeyDictionary[Pool, tuple[np.ndarray, Any]] = WeakKeyDictionary()


@public("skhet.active")
def coverage(
    learner: Any, X: Any, n_instances: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the rows that stand for most of what the model is still unsure about.

    Each pick adds the most kernel coverage of the pool's diffused features, given
    the labelled rows and the earlier picks. Pool rows count by their uncertainty.
    The kernel narrows as labels are added. The idea is known as MaxHerding and
    Uncertainty Herding. Any classifier will do, and it needs no label yet.

    Parameters
    ----------
    learner : ProactiveLearner or modAL ActiveLearner
        It gives the model, the labelled rows and `random_state`.
    X : array-like, sparse matrix, DataFrame or list of str
        The rows to choose from.
    n_instances : int, default=1
        How many to choose.

    Returns
    -------
    indices : ndarray of shape (n_instances,)
        Positions in `X`, best first.
    scores : ndarray of shape (n_instances,)
        The share of the pool's weight that each pick newly covers.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skhet.active import ProactiveLearner, coverage
    >>> X, y = make_blobs(centers=4, cluster_std=0.3, random_state=0)
    >>> indices, _ = coverage(ProactiveLearner(), X, n_instances=4)
    >>> sorted(y[indices].tolist())
    [0, 1, 2, 3]
    """
    return Coverage()(learner, X, n_instances)


class Coverage(Strategy):
    """The weight of the targets, a sample of the pool, that a pick newly covers."""

    def is_ready(self, candidates: Candidates) -> bool:
        return True

    def utilities(self, candidates: Candidates) -> np.ndarray:
        kernel, weights, covered = self._targets(candidates)
        return candidates.pool.map(
            lambda rows: maths.coverage_gains(kernel(rows), weights, covered)
        )

    def select(self, candidates: Candidates, n_instances: int | None) -> Picks:
        n_picks = n_instances or 1
        kernel, weights, covered = self._targets(candidates)
        shortlist = self._sample(candidates, max(_MAX_CANDIDATES, n_picks))
        similarities = kernel(candidates.pool[shortlist])
        picks, gains = maths.greedy_cover(similarities, weights, covered, n_picks)
        return shortlist[picks], gains

    def _sample(self, candidates: Candidates, n_rows: int) -> np.ndarray:
        """Draw candidates, first from the random sample that the graph holds."""
        order = np.lexsort((candidates.random_scores(), ~candidates.in_graph))
        return np.sort(order[:n_rows])

    def _targets(self, candidates: Candidates) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the kernel to the targets, their weights and their coverage."""
        model, space = candidates.model, candidates.space
        targets = candidates.pool[self._sample(candidates, _MAX_TARGETS)]
        points, weights = space.read(targets).diffused(), np.ones(len(targets))
        if model.is_informed:
            doubt = maths.tag_uncertainty if model.has_tags else maths.class_uncertainty
            weights = doubt(candidates.probabilities(targets))
        n_next = max(_MIN_NEXT_LABELS, len(model.classes))
        width = maths.kernel_width(points, len(model.labels) + n_next)

        def kernel(rows: Selection) -> np.ndarray:
            return maths.similarity(space.read(rows).diffused(), points, width)

        covered = np.zeros(len(targets), dtype=np.float32)
        if taken := model.space.select([*sorted(model.labels), *candidates.pending]):
            covered = taken.map(lambda rows: kernel(rows).max(axis=0)[None]).max(axis=0)
        return kernel, (weights / weights.sum()).astype(np.float32), covered


@public("skhet.active")
def random(learner: Any, X: Any, n_instances: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows at random: the baseline that any strategy should beat.

    Its parameters and results are those of `coverage`. The scores are the numbers
    drawn, between 0 and 1.

    Examples
    --------
    >>> from skhet.active import ProactiveLearner, random
    >>> indices, _ = random(ProactiveLearner(), [[0], [1], [2]], n_instances=3)
    >>> sorted(indices.tolist())
    [0, 1, 2]
    """
    return Random()(learner, X, n_instances)


class Random(Strategy):
    def utilities(self, candidates: Candidates) -> np.ndarray:
        return candidates.random_scores()


@public("skhet.active")
def feature_entropy(
    learner: Any, X: Any, n_instances: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows that a logistic model of the input features is least sure about.

    This is the paper's baseline. It uses neither the source nor the label vectors.
    Its parameters and results are those of `coverage`. The scores are the entropy of
    the logistic model's posterior.

    Examples
    --------
    >>> from skhet.active import ProactiveLearner, feature_entropy
    >>> learner = ProactiveLearner().fit([[0], [1], [9], [10]], list("aabb"))
    >>> feature_entropy(learner, [[0], [5], [10]])[0]
    array([1])
    """
    return FeatureEntropy()(learner, X, n_instances)


class FeatureEntropy(Strategy):
    def is_ready(self, candidates: Candidates) -> bool:
        return len(set(candidates.model.labels.values())) > 1

    def utilities(self, candidates: Candidates) -> np.ndarray:
        def features(rows: Selection) -> Any:
            # In single precision, L-BFGS stops short of the optimum.
            return candidates.space.read(rows).features().astype(float)

        # Each set of tags counts as a class.
        codes, _ = pd.Series(in_row_order(candidates.model.labels)).factorize(sort=True)
        logistic = LogisticRegression(max_iter=1000)
        logistic.fit(features(candidates.model.labelled), codes)
        return candidates.pool.map(
            lambda rows: entr(logistic.predict_proba(features(rows))).sum(axis=1)
        )


@public("skhet.active")
def projection_entropy(
    learner: Any, X: Any, n_instances: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows whose projection is equally close to many labels (PE, Eq. 6).

    It needs a HeteroEmbeddingClassifier. Its parameters and results are those of
    `coverage`. The scores are the entropy of the softmax of the dot products with the
    label vectors.

    Examples
    --------
    >>> from skhet.active import ProactiveLearner, projection_entropy
    >>> learner = ProactiveLearner().fit([[0], [1], [9], [10]], list("aabb"))
    >>> projection_entropy(learner, [[0], [5], [10]])[0]
    array([1])
    """
    return ProjectionEntropy()(learner, X, n_instances)


class ProjectionEntropy(Strategy):
    def check(self, learner: Any) -> None:
        _check_projection(learner, "projection_entropy")

    def is_ready(self, candidates: Candidates) -> bool:
        # `set_params` may have brought another kind of classifier since the last fit.
        model = candidates.model
        return model.is_informed and ends_in_embedding(model.fitted)

    def utilities(self, candidates: Candidates) -> np.ndarray:
        label_vectors = last_step(candidates.model.fitted).label_vectors_

        def entropy(rows: Selection) -> np.ndarray:
            products = candidates.model.projection(rows).astype(float) @ label_vectors.T
            return entr(softmax(products, axis=1)).sum(axis=1)

        return candidates.pool.map(entropy)


def _check_projection(learner: Any, strategy: str) -> None:
    if not ends_in_embedding(classifier_of(learner)):
        raise ValueError(
            f"{strategy} needs a projection into label space, which "
            f"{type(last_step(learner.estimator)).__name__} does not have. Use a "
            "HeteroEmbeddingClassifier, or a strategy such as 'coverage'."
        )


@public("skhet.active")
def density_overlap(
    learner: Any, X: Any, n_instances: int = 1, *, bandwidth: float | str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows where the projected target and source are both dense (MD, Eq. 4).

    It needs a HeteroEmbeddingClassifier with a source. Its other parameters and its
    results are those of `coverage`. The scores are the log of the smaller density.

    Parameters
    ----------
    bandwidth : float or "auto", default="auto"
        The h of Eq. 5. "auto" is Scott's rule on both domains' projections.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skhet import Domain, HeteroEmbeddingClassifier
    >>> from skhet.active import ProactiveLearner, density_overlap
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> classifier = HeteroEmbeddingClassifier(source=Domain(X[::2], y[::2]))
    >>> learner = ProactiveLearner(classifier).fit(X[1::20], y[1::20])
    >>> indices, scores = density_overlap(learner, X[3::20], n_instances=2)
    >>> bool(scores[0] >= scores[1])
    True
    """
    return DensityOverlap(bandwidth)(learner, X, n_instances)


@dataclass(frozen=True)
class DensityOverlap(Strategy):
    bandwidth: Any = "auto"

    def check(self, learner: Any) -> None:
        _check_projection(learner, "density_overlap (which compares with a source)")
        if not getattr(last_step(learner.estimator), "source", None):
            raise ValueError(
                "density_overlap needs a source, but the classifier has none. Give it "
                "source=Domain(X, y), or use a strategy such as 'coverage'."
            )
        if isinstance(self.bandwidth, str):
            check_option(self.bandwidth, "bandwidth, unless it is a number,", ["auto"])
        else:
            check_number(self.bandwidth, "bandwidth")

    def is_ready(self, candidates: Candidates) -> bool:
        source = getattr(last_step(candidates.model.fitted), "source", None)
        return ProjectionEntropy().is_ready(candidates) and bool(source_domains(source))

    def utilities(self, candidates: Candidates) -> np.ndarray:
        model, classifier = candidates.model, last_step(candidates.model.fitted)
        n_most = max(_MAX_SAMPLE**2 // max(len(candidates), _MAX_SAMPLE), _MIN_SAMPLE)
        parts = [Selection.all_of(model.space.rows)]
        parts += [] if candidates.is_held else [candidates.pool]
        parts = _thinned(parts, n_most, model.space.seed)
        target = np.vstack([model.projection(part) for part in parts if len(part)])
        parts = [Selection.all_of(d.X) for d in source_domains(classifier.source)]
        pool = model.space.pool if model.is_pooled else None
        source = np.vstack(
            [
                source_projection(classifier, index, part.positions, pool)
                for index, part in enumerate(_thinned(parts, n_most, model.space.seed))
                if len(part)
            ]
        )
        h = self.bandwidth
        h = maths.scott_bandwidth(np.vstack([target, source])) if h == "auto" else h
        return candidates.pool.map(
            lambda rows: maths.log_overlap(model.projection(rows), target, source, h)
        )


def _thinned(parts: list[Selection], n_most: int, seed: int) -> list[Selection]:
    """Thin all parts by one factor, to about `n_most` rows in all."""
    if (share := n_most / sum(map(len, parts))) >= 1:
        return parts
    shuffled = np.random.RandomState(seed).permutation
    return [part[shuffled(len(part))[: round(share * len(part))]] for part in parts]


class Search(Strategy):
    """Likeness to the rows of one class, or else the classifier's probability of it."""

    def check(self, learner: Any) -> None:
        if learner.pos_label is None:
            raise ValueError(
                'query_strategy="search" needs pos_label: the class or tag to look for.'
            )

    def is_ready(self, candidates: Candidates) -> bool:
        check_pos_label(candidates.learner, candidates.model.classes)
        return self._is_learnt(candidates) or any(self._examples(candidates)[1])

    def utilities(self, candidates: Candidates) -> np.ndarray:
        model, estimator = candidates.model, classifier_of(candidates.learner)
        is_ours = ends_in_embedding(estimator) and not is_frozen(estimator)
        described, wanted = self._examples(candidates)
        if wanted.any() and (is_ours or not self._is_learnt(candidates)):
            return _relevance(candidates, described, wanted)
        column = model.classes.tolist().index(candidates.learner.pos_label)
        return model.probabilities(candidates.pool)[:, column]

    def _is_learnt(self, candidates: Candidates) -> bool:
        model, wanted = candidates.model, candidates.learner.pos_label
        return model.is_informed and wanted in model.classes[model.columns].tolist()

    def _examples(self, candidates: Candidates) -> tuple[list[Any], np.ndarray]:
        """Return any description as a row, and which examples are wanted, it first."""
        learner = candidates.learner
        terms = getattr(last_step(learner.estimator), "label_terms", None)
        text = (check_label_terms(terms) or {}).get(learner.pos_label)
        row = candidates.space.pool.read_phrase(text) if text else None
        wanted = _is_wanted(in_row_order(candidates.model.labels), learner.pos_label)
        return ([], wanted) if row is None else ([row], np.append(True, wanted))


def _relevance(candidates: Candidates, examples: list[Any], wanted: Any) -> np.ndarray:
    """Score each row by its features, and mix in the scores of its neighbours."""
    space, pool = candidates.space, candidates.space.pool
    if candidates.model.labels:
        examples = [*examples, space.read(candidates.model.labelled).words_and_dense()]
    nodes = np.flatnonzero(pool.in_graph)
    if pool not in _graphs:
        _graphs[pool] = _centre_and_links(*pool[nodes].words_and_dense())
    centre, links = _graphs[pool]
    rows = sparse.vstack([_joined(*example) for example in examples])
    weights = maths.relevance_weights(rows, wanted, centre)

    def score(rows: Pool) -> np.ndarray:
        words, dense = rows.words_and_dense()
        if words is None:
            return dense @ weights
        of_words, of_dense = np.split(weights, [words.shape[1]])
        return words @ of_words + _DENSE_VARIANCE**0.5 * dense @ of_dense

    scores = candidates.pool.map(lambda rows: score(space.read(rows)))
    if (in_graph := candidates.in_graph).any():
        own = nodes.searchsorted(candidates.pool.positions[in_graph])
        nearby = (links @ score(pool[nodes]))[own]
        scores[in_graph] += _NEIGHBORS_SHARE * (nearby - scores[in_graph])
    return scores - centre @ weights


def _joined(words: Any, dense: np.ndarray) -> Any:
    parts = [dense] if words is None else [words, _DENSE_VARIANCE**0.5 * dense]
    return sparse.hstack(list(map(sparse.csr_matrix, parts)), format="csr")


def _centre_and_links(words: Any, dense: np.ndarray) -> tuple[np.ndarray, Any]:
    """Return the mean of some rows, and the weights of each one's neighbours."""
    n_neighbors = min(_N_NEIGHBORS, len(dense))
    metric = "euclidean" if words is None else "cosine"
    links = kneighbors_graph(
        dense, n_neighbors, metric=metric, include_self=n_neighbors == len(dense)
    )
    return np.asarray(_joined(words, dense).mean(axis=0)).ravel(), links / n_neighbors


def _is_wanted(labels: Iterable[Any], pos_label: Any) -> np.ndarray:
    return np.array([pos_label in members(label) for label in labels], dtype=bool)


def check_pos_label(learner: Any, classes: np.ndarray) -> None:
    """Refuse a `pos_label` that no answer can have, or that misspells a class."""
    wanted, known = learner.pos_label, classes.tolist()
    is_slip = any(str(label).casefold() == str(wanted).casefold() for label in known)
    if wanted not in known and (is_slip or setting(learner, "classes") is not None):
        raise ValueError(f"pos_label must be one of {known}; got {wanted!r}.")


def has_found_enough(log: LabelLog, pos_label: Any) -> bool:
    """Test whether a search of the pool has reached its recall."""
    in_order = _is_wanted(map(log.training.get, log.answered), pos_label)
    n_known = log.count(pos_label) - int(in_order.sum())
    n_unread = len(log.index.distinct(log.pool))
    return maths.recall_p_value(in_order, n_known, n_unread, _RECALL) < _SIGNIFICANCE


def is_searching(learner: Any) -> bool:
    """Tell whether the learner's strategy is "search"."""
    return isinstance(find_strategy(learner)[0], Search)


_OURS: dict[Callable[..., Any], Callable[..., Strategy]] = {
    coverage: Coverage,
    density_overlap: DensityOverlap,
    projection_entropy: ProjectionEntropy,
    feature_entropy: FeatureEntropy,
    random: Random,
    Search: Search,
}


def find_strategy(learner: Any, **options: Any) -> tuple[Strategy, int | None]:
    """Return the learner's `query_strategy`, and the batch size preset in it."""
    # modAL imports torch, so it waits until there is a learner.
    from skhet.active._modal import MODAL_NAMES, adapt

    given = learner.query_strategy
    names = {function.__name__.lower(): function for function in _OURS} | MODAL_NAMES
    if not callable(function := names.get(given) if isinstance(given, str) else given):
        raise ValueError(
            f"query_strategy must be one of {list(names)}, or a function "
            f"strategy(learner, X, n_instances); got {given!r}."
        )
    if isinstance(given, partial) and not given.args:
        function, options = given.func, given.keywords | options
    n_instances = options.pop("n_instances", None)
    # A user's callable need not be hashable.
    is_ours = any(function is known for known in _OURS)
    strategy = _OURS[function](**options) if is_ours else adapt(function, options)
    strategy.check(learner)
    return strategy, n_instances
