"""The query strategies. Most are also functions for modAL's learners to call."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr, softmax
from sklearn.linear_model import LogisticRegression

import skhet.active._mathematics as maths
from skhet._persistence import public
from skhet._pipelines import last_step
from skhet._validation import check_number, check_option
from skhet.active._estimators import ends_in_embedding
from skhet.active._log import in_row_order
from skhet.active._query import Candidates, Picks, Strategy
from skhet.active._rows import Selection
from skhet.active._settings import LearnerSettings, ModALCompatible
from skhet.active._types import HeldRows
from skhet.data._rows import Matrix
from skhet.data._teacher import source_domains
from skhet.embedding._protocol import source_projection

# Coverage picks among this many rows, and measures on that many.
_MAX_CANDIDATES = 20_000
_MAX_TARGETS = 3_000
# Its kernel's width allows for at least this many labels to come.
_MIN_NEXT_LABELS = 10
# Densities are exact up to this many rows, and use a sample beyond.
_MAX_SAMPLE = 20_000
_MIN_SAMPLE = 1_000


@public("skhet.active")
def coverage(learner: ModALCompatible, X: HeldRows, n_instances: int = 1) -> Picks:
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
    """Scores a row by how much of a weighted sample of the pool it newly covers."""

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

    def _targets(
        self, candidates: Candidates
    ) -> tuple[Callable[[Selection], np.ndarray], np.ndarray, np.ndarray]:
        """Return the kernel to a sample of the pool, its weights and its coverage."""
        model = candidates.model
        space = candidates.space
        targets = candidates.pool[self._sample(candidates, _MAX_TARGETS)]
        points = space.read(targets).diffused()
        weights = np.ones(len(targets))
        # The first answers tell how many tags a row has. Before them, the doubtful rows
        # are the vague ones, which have too few.
        if model.is_informed and (model.labels or model.family.is_exclusive):
            weights = model.family.uncertainty(model.centred_probabilities(targets))
        n_next = max(_MIN_NEXT_LABELS, len(model.classes))
        width = maths.kernel_width(points, len(model.labels) + n_next)

        def kernel(rows: Selection) -> np.ndarray:
            return maths.similarity(space.read(rows).diffused(), points, width)

        covered = np.zeros(len(targets), dtype=np.float32)
        taken = model.space.select([*sorted(model.labels), *candidates.pending])
        if taken:
            covered = taken.map(lambda rows: kernel(rows).max(axis=0)[None]).max(axis=0)
        return kernel, (weights / weights.sum()).astype(np.float32), covered


@public("skhet.active")
def random(learner: ModALCompatible, X: HeldRows, n_instances: int = 1) -> Picks:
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
    learner: ModALCompatible, X: HeldRows, n_instances: int = 1
) -> Picks:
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
        def features(rows: Selection) -> Matrix:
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
    learner: ModALCompatible, X: HeldRows, n_instances: int = 1
) -> Picks:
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
    def check(self, settings: LearnerSettings) -> None:
        _check_projection(settings, "projection_entropy")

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


def _check_projection(settings: LearnerSettings, strategy: str) -> None:
    if not ends_in_embedding(settings.classifier):
        raise ValueError(
            f"{strategy} needs a projection into label space, which "
            f"{type(last_step(settings.classifier)).__name__} does not have. Use a "
            "HeteroEmbeddingClassifier, or a strategy such as 'coverage'."
        )


@public("skhet.active")
def density_overlap(
    learner: ModALCompatible,
    X: HeldRows,
    n_instances: int = 1,
    *,
    bandwidth: float | str = "auto",
) -> Picks:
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
    bandwidth: float | str = "auto"

    def check(self, settings: LearnerSettings) -> None:
        _check_projection(settings, "density_overlap (which compares with a source)")
        if not getattr(last_step(settings.classifier), "source", None):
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
        model = candidates.model
        classifier = last_step(model.fitted)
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
        if isinstance(h, str):
            h = maths.scott_bandwidth(np.vstack([target, source]))
        return candidates.pool.map(
            lambda rows: maths.log_overlap(model.projection(rows), target, source, h)
        )


def _thinned(parts: list[Selection], n_most: int, seed: int) -> list[Selection]:
    """Thin all parts by one factor, to about `n_most` rows in all."""
    share = n_most / sum(map(len, parts))
    if share >= 1:
        return parts
    shuffled = np.random.RandomState(seed).permutation
    return [part[shuffled(len(part))[: round(share * len(part))]] for part in parts]
