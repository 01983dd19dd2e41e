"""The contract of a query strategy, and what it may know about the rows on offer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skhet._pipelines import last_step
from skhet._validation import check_count
from skhet.active._estimators import (
    check_readable,
    draw_seed,
    ends_in_embedding,
    ignored_columns,
    or_default,
)
from skhet.active._features import PoolFeatures
from skhet.active._identity import RowIndex, row_keys
from skhet.active._log import Labels
from skhet.active._model import Model
from skhet.active._rows import Selection, check_alike, hold_rows, is_table
from skhet.active._task import Task
from skhet.data._rows import count_rows

# Positions among the candidates, best first, and their scores if there are any.
Picks = tuple[np.ndarray, Any]


@dataclass(frozen=True)
class Candidates:
    """The rows on offer, beside the learner and its model."""

    learner: Any
    model: Model
    pool: Selection
    keys: np.ndarray  # of the pool's rows
    pending: tuple[int, ...] = ()  # held rows that others are about to label

    def __len__(self) -> int:
        return len(self.pool)

    @property
    def is_held(self) -> bool:
        """Whether the rows are the learner's own, and not an outside pool."""
        return self.pool.rows is self.model.space.rows

    @property
    def labels(self) -> Labels:
        return self.model.task.labels

    @property
    def labelled(self) -> Selection:
        return Selection(self.model.space.rows, np.array(sorted(self.labels), int))

    def distinct(self) -> "Candidates":
        """Return the first copy of each row."""
        is_first = ~pd.Series(self.keys).duplicated().to_numpy()
        return replace(self, pool=self.pool[is_first], keys=self.keys[is_first])

    @cached_property
    def space(self) -> PoolFeatures:
        """The features of the held rows or of an outside pool, whichever has more."""
        held = self.model.space
        if count_rows(held.rows) >= len(self.pool):
            return held
        estimator = clone(held.estimator)
        if ends_in_embedding(estimator) and estimator is not held.estimator:
            last_step(estimator).set_params(source=None)
        return PoolFeatures(estimator, self.pool.rows, held.seed)

    def random_scores(self) -> np.ndarray:
        """Draw a number for each candidate, the same until the next answer."""
        # A held row keeps its number; an outside pool may come back with rows removed.
        seed = [self.model.space.seed, 0 if self.is_held else 1 + len(self.labels)]
        scores = np.random.RandomState(seed).rand(count_rows(self.pool.rows))
        return scores[self.pool.positions]

    def probabilities(self, selection: Selection) -> np.ndarray:
        """Return each row's probability of each learnt class or tag."""
        return self.model.probabilities(selection)[:, self.model.columns]

    def distributions(self, selection: Selection) -> np.ndarray:
        """Return the distribution of each row over the learnt classes.

        With tags, it is that of the row's least certain tag: without it, and with it.
        """
        found = self.probabilities(selection)
        if not self.model.has_tags:
            return found
        doubtful = found[np.arange(len(found)), abs(found - 0.5).argmin(axis=1)]
        return np.column_stack([1 - doubtful, doubtful])


class Strategy:
    """An acquisition function: the U(x) of Eq. 3. Its options are its attributes.

    A subclass gives `utilities`. It overrides `select` if the picks of a batch allow
    for each other, and `check` if it cannot serve every learner.
    """

    def check(self, learner: Any) -> None:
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
        candidates = candidates.distinct()
        if len(candidates) and self.is_ready(candidates):
            count = None if n_instances is None else min(n_instances, len(candidates))
            picks, scores = self.select(candidates, count)
        else:
            # As in the paper, whose untrained network ranks the rows at random.
            picks, scores = best_first(candidates.random_scores(), n_instances or 1)
        return candidates.pool.positions[picks], scores

    def __call__(self, learner: Any, X: Any, n_instances: int) -> Picks:
        """Query as modAL does, for a ProactiveLearner or any other of its learners."""
        self.check(learner)
        return self.query(offer(learner, X), n_instances)


def best_first(scores: np.ndarray, n_instances: int) -> Picks:
    """Return the positions of the highest scores, and those scores."""
    best = np.argsort(-scores, kind="stable")[:n_instances]
    return best, scores[best]


def held_candidates(
    learner: Any, claimed: Any = (), passed: Any = (), may_ask: Any = None
) -> Candidates:
    """Offer the learner's own pool, or the part of it at the positions `may_ask`.

    Rows whose keys others have `claimed`, or that were `passed` over, are left out.
    """
    session = learner._session
    model = session.current_model(learner)
    with session.lock:
        index, pool = session.log.index, session.log.pool
    pending = index.distinct(pool[~index.unlike(claimed)[pool]])
    pool = pool[index.unlike([*claimed, *passed])[pool]]
    pool = pool if may_ask is None else np.intersect1d(pool, may_ask)
    selection = Selection(index.rows, pool)
    return Candidates(learner, model, selection, index.keys[pool], tuple(pending))


def offer(learner: Any, X: Any) -> Candidates:
    """Offer the rows `X`, which the learner does not hold."""
    rows, estimator = hold_rows(X, "X_pool"), or_default(learner.estimator)
    if session := vars(learner).get("_live"):
        model = session.current_model(learner)
        with session.lock:
            taken, ignored = session.log.taken, session.log.index.ignored
    else:
        model, ignored = _model_of_modal(learner, estimator, rows), ()
        taken = Selection.all_of(model.space.rows).positions
    if count_rows(rows):
        check_readable(estimator, rows, "X_pool")
        if count_rows(model.space.rows):
            check_alike(model.space.rows, rows, "X_pool")
    if not is_table(rows):
        ignored = ()
    if ignored:
        # A column that is constant in the held rows may vary in these.
        ignored = tuple(set(ignored) & set(ignored_columns(learner, rows)))
    index = RowIndex(rows, ignored)
    # modAL's loop runs until the caller's pool is empty, and needs a row each time.
    is_new = index.unlike(
        row_keys(Selection(model.space.rows, taken).take(), index.ignored)
    )
    may_ask = is_new if is_new.any() else ~index.is_empty
    pool = Selection(rows, np.flatnonzero(may_ask))
    return Candidates(learner, model, pool, index.keys[may_ask])


def _model_of_modal(learner: Any, estimator: Any, pool: Any) -> Model:
    """modAL's own learners fit their estimator in place, or are given a fitted one."""
    rows, labels = Selection.all_of(pool)[:0].take(), {}
    if learner.X_training is not None:
        rows = hold_rows(learner.X_training)
        labels = dict(enumerate(np.ravel(learner.y_training).tolist()))
    seed = draw_seed(getattr(learner, "random_state", None))
    model = Model(
        PoolFeatures(estimator, rows, seed), Task(np.empty(0), None, False, labels)
    )
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return model
    task = model.task._replace(classes=estimator.classes_)
    return Model(model.space, task, estimator, np.arange(len(task.classes)))
