"""Each strategy's U(x) of Eq. 3 for all candidates; higher is better.

A strategy that needs a model draws lots until there is one, as the paper's randomly
initialised weights would.
"""

from typing import Any

import numpy as np
from scipy.special import entr, softmax
from sklearn.linear_model import LogisticRegression

from skhet._validation import check_count, check_number, check_option
from skhet.active._candidates import Candidates, in_batches
from skhet.active._coverage import coverage_gains, covered_by, greedy_cover, similarity
from skhet.active._density import log_overlap, scott_bandwidth
from skhet.active._estimators import has_projection, last_step
from skhet.active._held_rows import Selection
from skhet.preparation._features import MAX_SAMPLE_ROWS

_N_WITNESSES = 3_000
_UNCERTAINTY_FLOOR = 0.05
# Densities are exact up to this many pairs of rows, and use a sample beyond.
_MAX_DENSITY_PAIRS = MAX_SAMPLE_ROWS**2
_MIN_DENSITY_SAMPLE = 1_000


def best_first(scores: np.ndarray, n_instances: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the highest scores, and those scores."""
    check_count(n_instances, "n_instances")
    best = np.argsort(-scores, kind="stable")[:n_instances]
    return best, scores[best]


def random_utilities(candidates: Candidates) -> np.ndarray:
    """Return the candidates' lots."""
    return candidates.lots()


def feature_entropy_utilities(candidates: Candidates) -> np.ndarray:
    """Return the entropy of a logistic model's posterior on the input features."""
    if len(np.unique(candidates.labels)) < 2:
        return candidates.lots()
    features = candidates.survey.features
    model = LogisticRegression(max_iter=1000)
    model.fit(features(candidates.labelled), candidates.labels)
    return in_batches(
        lambda rows: entr(model.predict_proba(features(rows))).sum(axis=1),
        candidates.pool,
    )


def check_projection(estimator: Any, strategy: str = "projection_entropy") -> None:
    """Refuse a classifier that has no label space."""
    if not has_projection(estimator):
        raise ValueError(
            f"{strategy} needs a projection into label space, which "
            f"{type(last_step(estimator)).__name__} does not have. Use a "
            "HeteroEmbeddingClassifier, or a strategy such as 'coverage'."
        )


def projection_entropy_utilities(candidates: Candidates) -> np.ndarray:
    """Return Eq. 6, on the softmax of the dot products."""
    check_projection(candidates.estimator)
    if candidates.fitted is None:
        return candidates.lots()
    label_vectors = last_step(candidates.fitted).label_vectors_

    def entropy(rows: Selection) -> np.ndarray:
        dot_products = candidates.projection(rows).astype(float) @ label_vectors.T
        return entr(softmax(dot_products, axis=1)).sum(axis=1)

    return in_batches(entropy, candidates.pool)


def check_source(estimator: Any) -> None:
    """Refuse a classifier that has no source to overlap with."""
    check_projection(estimator, "density_overlap (which compares with a source)")
    if not last_step(estimator).source:
        raise ValueError(
            "density_overlap needs a source, but the classifier has none. Give it "
            "source=Domain(X, y), or use a strategy such as 'coverage'."
        )


def density_overlap_utilities(
    candidates: Candidates, bandwidth: Any = "auto"
) -> np.ndarray:
    """Return the logarithm of Eq. 4."""
    check_source(candidates.estimator)
    if isinstance(bandwidth, str):
        check_option(bandwidth, "bandwidth, unless it is a number,", ["auto"])
    else:
        check_number(bandwidth, "bandwidth")
    if candidates.fitted is None or not last_step(candidates.fitted).source:
        return candidates.lots()
    n_most = _MAX_DENSITY_PAIRS // max(len(candidates), MAX_SAMPLE_ROWS)
    n_most = max(n_most, _MIN_DENSITY_SAMPLE)
    target = candidates.target_projection(n_most)
    source = candidates.source_projection(n_most)
    if bandwidth == "auto":
        bandwidth = scott_bandwidth(np.vstack([target, source]))
    return in_batches(
        lambda rows: log_overlap(
            candidates.projection(rows), target, source, bandwidth
        ),
        candidates.pool,
    )


def coverage_utilities(candidates: Candidates) -> np.ndarray:
    """Return the coverage that each candidate would add if it alone were labelled."""
    diffused = candidates.survey.diffused
    witnesses, weights, covered = _witnesses(candidates, _cheapest_first(candidates))
    return in_batches(
        lambda rows: coverage_gains(
            similarity(diffused(rows), witnesses), weights, covered
        ),
        candidates.pool,
    )


def coverage_picks(
    candidates: Candidates, n_instances: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a batch in which each pick allows for those before it."""
    check_count(n_instances, "n_instances")
    order = _cheapest_first(candidates)
    shortlist = np.sort(order[: max(MAX_SAMPLE_ROWS, n_instances)])
    witnesses, weights, covered = _witnesses(candidates, order)
    points = candidates.survey.diffused(candidates.pool[shortlist])
    picks, gains = greedy_cover(
        similarity(points, witnesses), weights, covered, min(n_instances, len(points))
    )
    return shortlist[picks], gains


def _cheapest_first(candidates: Candidates) -> np.ndarray:
    """Shuffle the candidates, but lead with the random sample that the graph holds."""
    return np.lexsort((candidates.lots(), ~candidates.survey.in_graph(candidates.pool)))


def _witnesses(
    candidates: Candidates, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows that stand for the pool, their weights and their coverage."""
    rows = candidates.pool[np.sort(order[:_N_WITNESSES])]
    witnesses = candidates.survey.diffused(rows)
    weights = np.ones(len(rows))
    if candidates.fitted is not None:
        second, first = np.partition(candidates.beliefs(rows), -2, axis=1)[:, -2:].T
        weights = _UNCERTAINTY_FLOOR + 1 - (first - second)
    covered = covered_by(candidates.survey.diffused(candidates.labelled), witnesses)
    return witnesses, (weights / weights.sum()).astype(np.float32), covered
