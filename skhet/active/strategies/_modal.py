"""The modAL adapter: its learner, its strategies, and any function in their form."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from modAL import uncertainty
from modAL.batch import uncertainty_batch_sampling
from modAL.models import ActiveLearner
from scipy import sparse

from skhet.active._answers import read_positions
from skhet.active._rows import Selection
from skhet.active._store import in_row_order
from skhet.active.strategies._base import Candidates, Picks, Strategy

MODAL_NAMES = {
    "entropy": uncertainty.entropy_sampling,
    "margin": uncertainty.margin_sampling,
}
# What each of modAL's strategies measures, and the sign that makes higher better.
_MEASURES = {
    uncertainty.entropy_sampling: (uncertainty.classifier_entropy, 1),
    uncertainty.margin_sampling: (uncertainty.classifier_margin, -1),
    uncertainty.uncertainty_sampling: (uncertainty.classifier_uncertainty, 1),
    uncertainty_batch_sampling: (uncertainty.classifier_uncertainty, 1),
}


class ModALLearner(ActiveLearner):
    """What modAL's code reads of a learner, given one that has a label store."""

    on_transformed = False

    @property
    def X_training(self) -> Any:
        return None if self.y_training is None else self._store.labelled.take()

    @property
    def y_training(self) -> np.ndarray | None:
        has_labels = hasattr(self, "_store") and self._store.training
        return in_row_order(self._store.training) if has_labels else None


def adapt(function: Callable[..., Any], options: dict[str, Any]) -> Strategy:
    """Return the strategy for a function that modAL could call."""
    if function is uncertainty_batch_sampling:
        return RankedBatch(function, options)
    if any(function is known for known in _MEASURES):
        return Uncertainty(function, options)
    return Function(function, options)


@dataclass(frozen=True)
class Function(Strategy):
    """``function(learner, rows, n_instances)``, which returns indices and scores."""

    function: Callable[..., Any]
    options: dict[str, Any]

    def is_ready(self, candidates: Candidates) -> bool:
        return True

    def utilities(self, candidates: Candidates) -> np.ndarray:
        picks, scores = self.select(candidates, len(candidates))
        if scores is None or len(picks) < len(candidates):
            raise ValueError(
                "utilities needs a query_strategy that takes n_instances and returns "
                "(indices, scores) for that many rows."
            )
        return scores[np.argsort(picks)]

    def select(self, candidates: Candidates, n_instances: int | None) -> Picks:
        options = dict(self.options)
        if n_instances is not None and _takes_a_count(self.function):
            options["n_instances"] = n_instances
        result = self.function(*self._arguments(candidates), **options)
        indices, scores = _indices_and_scores(result)
        picks = read_positions(indices, len(candidates), "The query strategy's indices")
        kept = np.sort(np.unique(picks, return_index=True)[1])[:n_instances]
        # Strategies written for older modAL return the rows where the scores now are.
        values = np.atleast_1d(np.asarray(scores))
        has_scores = values.shape == picks.shape and values.dtype.kind in "iuf"
        return picks[kept], values[kept] if has_scores else None

    def _arguments(self, candidates: Candidates) -> tuple[Any, Any]:
        return candidates.learner, candidates.pool.take()


class Uncertainty(Function):
    """modAL's entropy, margin and least confidence, with the batch in order."""

    def is_ready(self, candidates: Candidates) -> bool:
        # modAL would offer the first rows, which in sorted data are of one class.
        return candidates.model.is_informed

    def utilities(self, candidates: Candidates) -> np.ndarray:
        measure, sign = _MEASURES[self.function]
        return sign * measure(*self._arguments(candidates))

    def select(self, candidates: Candidates, n_instances: int | None) -> Picks:
        picks, scores = super().select(candidates, n_instances)
        order = np.lexsort((picks, -_MEASURES[self.function][1] * scores))
        return picks[order], scores[order]

    def _arguments(self, candidates: Candidates) -> tuple[Any, Any]:
        return _classifier_of(candidates), candidates.pool


class RankedBatch(Function):
    """modAL's ranked batch, which measures distances and so needs finite numbers."""

    def utilities(self, candidates: Candidates) -> np.ndarray:
        return Uncertainty(self.function, {}).score(candidates)

    def _arguments(self, candidates: Candidates) -> tuple[Any, Any]:
        pool = candidates.pool
        are_numbers = sparse.issparse(pool.rows) or (
            np.asarray(pool[:1].take()).dtype.kind in "biuf"
        )

        def numbers(selection: Selection) -> Any:
            if not are_numbers:
                return candidates.space.features(selection)
            rows = selection.take()
            return rows if sparse.issparse(rows) else np.asarray(rows)

        classifier, rows = _classifier_of(candidates), numbers(pool)
        if candidates.labels:
            classifier.X_training = numbers(candidates.labelled)
        else:
            # modAL's own cold start builds a pool x pool matrix, and may repeat a row.
            classifier.X_training = rows[[candidates.random_scores().argmax()]]
        return classifier, rows


def _classifier_of(candidates: Candidates) -> SimpleNamespace:
    """Return a classifier for modAL that knows the pool without vectorizing it."""
    if candidates.model.is_informed:
        probabilities = candidates.distributions(candidates.pool)
    else:
        probabilities = np.full((len(candidates), 2), 0.5)
    return SimpleNamespace(predict_proba=lambda X: probabilities, on_transformed=False)


def _indices_and_scores(result: Any) -> tuple[Any, Any]:
    return result if isinstance(result, tuple) and len(result) == 2 else (result, None)


def _takes_a_count(function: Any) -> bool:
    return any(
        parameter.name == "n_instances" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(function).parameters.values()
    )
