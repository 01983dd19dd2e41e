"""What a strategy may know about the rows on offer, each part computed on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from skhet.active._estimators import (
    before_last_step,
    check_readable,
    class_beliefs,
    has_projection,
    last_step,
    or_default,
    seeded_clone,
    tells_classes_apart,
)
from skhet.active._held_rows import Selection, check_alike, hold_rows
from skhet.active._survey import Survey
from skhet.data._domain import as_domains
from skhet.data._rows import BATCH_ROWS, count_rows
from skhet.embedding._protocol import source_projection


@dataclass(frozen=True)
class Candidates:
    """The rows on offer, beside the learner's state."""

    estimator: Any
    fitted: Any  # None until there is a model that tells classes apart
    pool: Selection
    labelled: Selection
    labels: np.ndarray
    held: Survey | None  # of the learner's own rows
    seed: int

    def __len__(self) -> int:
        return len(self.pool)

    @property
    def pool_is_held(self) -> bool:
        return self.held is not None and self.pool.rows is self.held.rows

    @cached_property
    def survey(self) -> Survey:
        """The survey of the held rows or of an outside pool, whichever has more."""
        if self.held is not None and count_rows(self.held.rows) >= len(self.pool):
            return self.held
        estimator = seeded_clone(self.estimator, self.seed)
        if has_projection(estimator):
            last_step(estimator).set_params(source=None)
        return Survey(estimator, self.pool.rows)

    def lots(self) -> np.ndarray:
        """Draw a number for each candidate, the same until the next answer."""
        # A held row keeps its lot; an outside pool may come back with rows removed.
        seed = [self.seed, 0 if self.pool_is_held else 1 + len(self.labelled)]
        lots = np.random.RandomState(seed).rand(count_rows(self.pool.rows))
        return lots[self.pool.positions]

    def beliefs(self, selection: Selection) -> np.ndarray:
        """Return class probabilities, of shape (n_rows, n_classes)."""
        if (survey := self._trained_on(selection)) is not None:
            return last_step(self.fitted).predict_proba(survey.prepared(selection))
        return class_beliefs(self.fitted, selection.take())

    def projection(self, selection: Selection) -> np.ndarray:
        """Return x W_T W_f, of shape (n_rows, n_dimensions)."""
        classifier = last_step(self.fitted)
        if (survey := self._trained_on(selection)) is not None:
            return np.asarray(classifier.transform(survey.prepared(selection)))
        rows = before_last_step(self.fitted, selection.take())
        return np.asarray(classifier.transform(rows))

    def target_projection(self, n_most: int) -> np.ndarray:
        """Project all target rows, or a sample: those held and those on offer."""
        parts = [Selection.all_of(self.held.rows) if self.held else self.labelled]
        if not self.pool_is_held:
            parts.append(self.pool)
        samples = self._sample(parts, n_most)
        return np.vstack([self.projection(part) for part in samples if len(part)])

    def source_projection(self, n_most: int) -> np.ndarray:
        """Return x W_S W_f for the rows of all sources, or for a sample."""
        classifier = last_step(self.fitted)
        domains = as_domains(classifier.source, "source")
        parts = self._sample([Selection.all_of(d.X) for d in domains], n_most)
        cache = self.held.cache if self.held else None
        return np.vstack(
            [
                source_projection(classifier, index, part.positions, cache)
                for index, part in enumerate(parts)
                if len(part)
            ]
        )

    def _sample(self, parts: list[Selection], n_most: int) -> list[Selection]:
        """Thin all parts by one factor, to about `n_most` rows in all."""
        share = n_most / sum(map(len, parts))
        if share >= 1:
            return parts
        shuffled = np.random.RandomState(self.seed).permutation
        return [part[shuffled(len(part))[: round(share * len(part))]] for part in parts]

    def _trained_on(self, selection: Selection) -> Survey | None:
        """Return the survey that has these rows' columns as the model reads them."""
        held = self.held
        if held and held.trained is self.fitted and selection.rows is held.rows:
            return held
        return None


def in_batches(
    function: Callable[[Selection], np.ndarray], selection: Selection
) -> np.ndarray:
    """Apply a row-wise function without expanding all rows at once."""
    batches = gen_batches(len(selection), BATCH_ROWS)
    return np.concatenate([function(selection[batch]) for batch in batches])


def draw_seed(random_state: Any) -> int:
    """Return the one integer from which all of a learner's chance follows."""
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def as_candidates(learner: Any, X: Any) -> Candidates:
    """Offer the rows `X` to a ProactiveLearner, or to any other modAL learner."""
    if isinstance(X, Candidates):
        return X
    rows = hold_rows(X, "X_pool")
    pool, estimator = Selection.all_of(rows), or_default(learner.estimator)
    if len(pool):
        check_readable(estimator, rows, "X_pool")
    if hasattr(learner, "_ledger"):
        if len(pool):
            check_alike(learner._rows, rows, "X_pool")
        return learner._candidates(pool)
    # modAL's own learners fit their estimator in place, or are given a fitted one.
    try:
        check_is_fitted(estimator)
        fitted = estimator if tells_classes_apart(estimator) else None
    except NotFittedError:
        fitted = None
    labelled, labels, held = pool[:0], np.empty(0), None
    seed = draw_seed(getattr(learner, "random_state", None))
    if learner.X_training is not None:
        labelled = Selection.all_of(hold_rows(learner.X_training))
        labels = np.ravel(learner.y_training)
        held = Survey(clone(estimator), labelled.rows)
    return Candidates(estimator, fitted, pool, labelled, labels, held, seed)
