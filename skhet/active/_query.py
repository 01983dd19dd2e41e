"""The contract of a query strategy, and what it may know about the rows on offer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skhet._pipelines import last_step
from skhet._validation import check_count
from skhet.active._columns import ignored_columns, read_new_rows
from skhet.active._estimators import ends_in_embedding
from skhet.active._identity import RowIndex, row_keys
from skhet.active._log import LabelLog, Seeds
from skhet.active._model import Model
from skhet.active._pool_features import PoolFeatures
from skhet.active._rows import Selection, has_columns, hold_rows
from skhet.active._settings import LearnerSettings, ModALCompatible
from skhet.active._types import HeldRows
from skhet.data._rows import count_rows, take_rows

# Positions among the candidates, best first, and their scores if there are any.
Picks = tuple[np.ndarray, np.ndarray | None]
# ``function(learner, X, n_instances)``, which returns indices, and perhaps scores.
StrategyFunction = Callable[..., Any]


@dataclass(frozen=True)
class Candidates:
    """The rows on offer, beside the learner's settings and its model."""

    settings: LearnerSettings
    model: Model
    pool: Selection
    keys: np.ndarray  # of the pool's rows
    pending: tuple[int, ...] = ()  # held rows that others are about to label

    def __len__(self) -> int:
        return len(self.pool)

    def __getitem__(self, subset: np.ndarray) -> "Candidates":
        return replace(self, pool=self.pool[subset], keys=self.keys[subset])

    @property
    def is_held(self) -> bool:
        """Whether the rows are the learner's own, and not an outside pool."""
        return self.pool.rows is self.model.space.rows

    @cached_property
    def space(self) -> PoolFeatures:
        """The features of the held rows or of an outside pool, whichever has more."""
        held = self.model.space
        if count_rows(held.rows) >= len(self):
            return held
        estimator = clone(held.estimator)
        if ends_in_embedding(estimator) and estimator is not held.estimator:
            last_step(estimator).set_params(source=None)
        return PoolFeatures(estimator, self.pool.rows, held.seed)

    @property
    def in_graph(self) -> np.ndarray:
        """The mask of the candidates whose diffused features are already known."""
        if self.pool.rows is not self.space.rows:
            return np.zeros(len(self), dtype=bool)
        return self.space.read(self.pool).in_graph

    def random_scores(self) -> np.ndarray:
        """Draw a number for each candidate, the same until the next answer."""
        # A held row keeps its number; an outside pool may come back with rows removed.
        turn = 0 if self.is_held else 1 + len(self.model.labels)
        random = np.random.RandomState([self.model.space.seed, turn])
        return random.rand(count_rows(self.pool.rows))[self.pool.positions]


def outside_candidates(
    settings: LearnerSettings, model: Model, log: LabelLog, X: HeldRows
) -> Candidates:
    """Offer the rows `X`, but no copy of one that `log` has labelled or skipped."""
    rows = read_new_rows(settings, log.rows, X, "X_pool")
    ignored = log.index.ignored if has_columns(rows) else ()
    if ignored:
        # A column that is constant in the held rows may vary in these.
        ignored = tuple(set(ignored) & set(ignored_columns(settings, rows)))
    index = RowIndex(rows, ignored)
    every = np.arange(count_rows(rows))
    pool = index.without(every, row_keys(take_rows(log.rows, log.taken), ignored))
    if not pool.size:
        # modAL's loop runs until the caller's pool is empty, and needs a row each time.
        pool = index.without(every, [])
    return Candidates(settings, model, Selection(rows, pool), index.keys[pool])


@runtime_checkable
class OffersCandidates(Protocol):
    """A learner that keeps a model of its own, and not just modAL's attributes."""

    def __skhet_candidates__(self, X: HeldRows) -> Candidates:
        """Offer the rows `X`, which the learner does not hold."""


def candidates_of_modal(learner: ModALCompatible, X: HeldRows) -> Candidates:
    """Offer `X` for a learner that has only an estimator and its training rows.

    modAL's own learners fit their estimator in place, or are given a fitted one.
    """
    settings = LearnerSettings.of(learner)
    classifier = settings.classifier
    rows = take_rows(hold_rows(X, "X_pool"), np.arange(0))
    labels = {}
    if learner.X_training is not None:
        rows = hold_rows(learner.X_training)
        labels = dict(enumerate(np.ravel(learner.y_training).tolist()))
    space = PoolFeatures(classifier, rows, settings.draw_seed())
    log = LabelLog(RowIndex(rows), Seeds(labels))
    model = Model(space, log, np.empty(0), [], labels)
    with suppress(NotFittedError):
        check_is_fitted(classifier)
        classes = classifier.classes_
        columns = np.arange(len(classes))
        model = replace(model, classes=classes, fitted=classifier, columns=columns)
    return outside_candidates(settings, model, log, X)


class Strategy:
    """An acquisition function: the U(x) of Eq. 3. Its options are its attributes.

    A subclass gives `utilities`. It overrides `select` if the picks of a batch allow
    for each other, and `check` if it cannot serve every learner.
    """

    def check(self, settings: LearnerSettings) -> None:
        """Refuse a learner that the strategy cannot serve."""

    def is_ready(self, candidates: Candidates) -> bool:
        """Tell whether `utilities` can be computed. Until then, rows are drawn."""
        return candidates.model.is_informed

    def utilities(self, candidates: Candidates) -> np.ndarray:
        """Return the score of each candidate; higher is better."""
        raise NotImplementedError

    def select(self, candidates: Candidates, n_instances: int | None) -> Picks:
        """Return distinct picks: `n_instances`, or for None the strategy's default."""
        return best_first(self.utilities(candidates), n_instances or 1)

    def score(self, candidates: Candidates) -> np.ndarray:
        """Return `utilities`, in any state of the learner."""
        if len(candidates) and self.is_ready(candidates):
            return self.utilities(candidates)
        return candidates.random_scores()

    def query(self, candidates: Candidates, n_instances: int | None) -> Picks:
        """Return positions in the pool's container, in any state of the learner."""
        check_count(n_instances, "n_instances", optional=True)
        candidates = candidates[~pd.Index(candidates.keys).duplicated()]
        if len(candidates) and self.is_ready(candidates):
            count = None if n_instances is None else min(n_instances, len(candidates))
            picks, scores = self.select(candidates, count)
        else:
            # As in the paper, whose untrained network ranks the rows at random.
            picks, scores = best_first(candidates.random_scores(), n_instances or 1)
        return candidates.pool.positions[picks], scores

    def __call__(
        self, learner: ModALCompatible, X: HeldRows, n_instances: int
    ) -> Picks:
        """Query as modAL does, for a ProactiveLearner or any other of its learners."""
        self.check(LearnerSettings.of(learner))
        if isinstance(learner, OffersCandidates):
            candidates = learner.__skhet_candidates__(X)
        else:
            candidates = candidates_of_modal(learner, X)
        return self.query(candidates, n_instances)


def best_first(scores: np.ndarray, n_instances: int) -> Picks:
    """Return the positions of the highest scores, and those scores."""
    best = np.argsort(-scores, kind="stable")[:n_instances]
    return best, scores[best]
