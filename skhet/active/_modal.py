"""All that touches modAL: its learner, its strategies, and functions in their form."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Self

import numpy as np
from modAL import uncertainty
from modAL.batch import uncertainty_batch_sampling
from modAL.models import ActiveLearner
from sklearn.exceptions import NotFittedError

from skhet._persistence import restored_on_error
from skhet._pipelines import unwrap
from skhet.active._answers import read_positions
from skhet.active._effort import Effort
from skhet.active._log import as_positions, as_target
from skhet.active._query import Candidates, Picks, Strategy, StrategyFunction
from skhet.active._settings import ModALCompatible
from skhet.active._types import GivenLabels, HeldRows
from skhet.data._rows import take_rows
from skhet.data._table import Table
from skhet.target._index import check_row_order, index_of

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
_BAGGING = "give the learner an ensemble such as BaggingClassifier as its estimator"
_UNSUPPORTED = {
    "modAL.disagreement": f"needs a Committee. Instead, {_BAGGING}, and use 'entropy'.",
    "modAL.acquisition": "is for regression. Use modAL's BayesianOptimizer.",
    "modAL.dropout": "is for torch networks. Use modAL's DeepActiveLearner.",
    "SVM_binary_minimum": "reads a fitted `estimator`. Use 'margin', which for tags "
    "offers the rows that are closest to any tag's boundary.",
}
_ALTERNATIVES = {
    "bootstrap": _BAGGING,
    "only_new": "call fit with the new rows to forget the others",
}


def refuse_options(options: dict[str, object]) -> None:
    """Refuse the keywords of modAL's `fit` and `teach`, unless they are False."""
    for name, value in options.items():
        if name not in _ALTERNATIVES or value:
            cure = _ALTERNATIVES.get(name, "set parameters on its estimator")
            raise TypeError(f"ProactiveLearner does not take {name}=. Instead, {cure}.")


class ModALLearner(ActiveLearner):
    """modAL's interface to an `Effort`, which a subclass starts.

    modAL's own methods fail on scikit-learn 1.8, and fit the estimator in place.
    """

    on_transformed = False

    @cached_property
    def _effort(self) -> Effort:
        # `fit` sets an attribute of this name, which takes the property's place.
        raise NotFittedError("This ProactiveLearner is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return "_effort" in vars(self)

    def _start_by_teaching(self, X: HeldRows, y: GivenLabels) -> None:
        """Take up the first rows, of which too few may have a label for a fit."""
        raise NotImplementedError

    def teach(self, X: HeldRows, y: GivenLabels, **modal_options: object) -> Self:
        """Append labelled rows and refit, as in modAL. No `fit` need come first.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The new rows. A pool row that equals one of them is skipped from now on.
        y : array-like of shape (n_samples,)
            Their labels. A row with none joins the pool.
        **modal_options : dict
            modAL's `bootstrap` and the like, which are refused with an alternative.
        """
        refuse_options(modal_options)
        check_row_order(index_of(X), y=y)
        if self.__sklearn_is_fitted__():
            self._effort.teach(X, y)
            return self
        with restored_on_error(self):
            self._start_by_teaching(X, y)
        return self

    def transform_without_estimating(self, X: HeldRows) -> HeldRows:
        """Return `X` after all steps of a Pipeline but the last, as in modAL."""
        return unwrap(self._effort.predictor().fitted).transform(X)

    @property
    def X_training(self) -> HeldRows | None:
        if self.y_training is None:
            return None
        labelled = as_positions(sorted(self._effort.labels))
        return take_rows(self._effort.store.log.rows, labelled)

    @property
    def y_training(self) -> np.ndarray | None:
        if not (self.__sklearn_is_fitted__() and self._effort.labels):
            return None
        effort = self._effort
        return as_target(effort.labels, effort.classes, effort.store.log.family)

    def _in_a_committee(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            f"A ProactiveLearner cannot be part of a Committee. Instead, {_BAGGING}."
        )

    # All that modAL's Committee calls to teach its members.
    _add_training_data = _fit_to_known = _fit_on_new = _in_a_committee


def adapt(
    function: StrategyFunction, options: dict[str, object], learner: ModALCompatible
) -> Strategy:
    """Return the strategy for a function that modAL could call with `learner`."""
    if function is uncertainty_batch_sampling:
        return RankedBatch(function, options, learner)
    if any(function is known for known in _MEASURES):
        return Uncertainty(function, options, learner)
    strategy = FunctionStrategy(function, options, learner)
    if strategy.is_modals:
        name = function.__name__
        reason = _UNSUPPORTED.get(name, _UNSUPPORTED.get(function.__module__))
        if reason:
            raise ValueError(f"query_strategy cannot be modAL's {name}: it {reason}")
    return strategy


@contextmanager
def _seeded(seed: list[int]) -> Iterator[None]:
    """Seed NumPy's global generator, which modAL draws from, and restore it after."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


@dataclass(frozen=True)
class FunctionStrategy(Strategy):
    """``function(learner, rows, n_instances)``, which returns indices and scores."""

    function: StrategyFunction
    options: dict[str, object]
    learner: ModALCompatible  # only to be passed on

    @property
    def is_modals(self) -> bool:
        return str(getattr(self.function, "__module__", "")).startswith("modAL.")

    @property
    def takes_a_count(self) -> bool:
        given = inspect.signature(self.function).parameters.values()
        return any(p.name == "n_instances" or p.kind is p.VAR_KEYWORD for p in given)

    def is_ready(self, candidates: Candidates) -> bool:
        # modAL would offer the first rows, which in sorted data are of one class.
        model = candidates.model
        return model.is_informed if self.is_modals else model.failure is None

    def utilities(self, candidates: Candidates) -> np.ndarray:
        picks, scores = self._call(candidates, len(candidates))
        if scores is None or len(picks) < len(candidates):
            raise ValueError(
                "utilities needs a query_strategy that takes n_instances and returns "
                "(indices, scores) for that many rows."
            )
        return scores[np.argsort(picks)]

    def select(self, candidates: Candidates, n_instances: int | None) -> Picks:
        picks, scores = self._call(candidates, n_instances)
        if self.takes_a_count or (scores is None and not self.is_modals):
            return picks, scores
        # It returns a fixed number of rows, as `make_query_strategy` does, so repeat.
        n_each = len(picks)
        n_wanted = n_instances or 0
        while len(picks) < n_wanted:
            left = np.delete(np.arange(len(candidates)), picks)
            if not 0 < n_each <= len(left):
                break
            more, values = self._call(candidates[left], n_wanted - len(picks))
            picks = np.concatenate([picks, left[more]])
            n_each = len(more)
            scores = None if values is None or scores is None else np.r_[scores, values]
        return picks, scores

    def _call(self, candidates: Candidates, n_instances: int | None) -> Picks:
        arguments = self._arguments(candidates)
        options = dict(self.options)
        if n_instances is not None and self.takes_a_count:
            options["n_instances"] = n_instances
        draws = self.is_modals or options.get("random_tie_break")
        seed = [candidates.model.space.seed, len(candidates.model.labels)]
        with _seeded(seed) if draws else nullcontext():
            result = self.function(*arguments, **options)
        is_pair = isinstance(result, tuple) and len(result) == 2
        indices, scores = result if is_pair else (result, None)
        name = "The query strategy's indices"
        picks = as_positions(read_positions(indices, len(candidates), name))
        kept = np.sort(np.unique(picks, return_index=True)[1])[:n_instances]
        # Strategies written for older modAL return the rows where the scores now are.
        values = np.atleast_1d(np.asarray(scores))
        has_scores = values.shape == picks.shape and values.dtype.kind in "iuf"
        return picks[kept], values[kept] if has_scores else None

    def _arguments(self, candidates: Candidates) -> tuple[object, HeldRows]:
        return self.learner, candidates.pool.take()


class Uncertainty(FunctionStrategy):
    """modAL's entropy, margin and least confidence, with the batch in order."""

    def utilities(self, candidates: Candidates) -> np.ndarray:
        measure, sign = _MEASURES[self.function]
        return sign * measure(*self._arguments(candidates))

    def select(self, candidates: Candidates, n_instances: int | None) -> Picks:
        picks, scores = self._call(candidates, n_instances)
        assert scores is not None
        order = np.lexsort((picks, -_MEASURES[self.function][1] * scores))
        return picks[order], scores[order]

    def _arguments(self, candidates: Candidates) -> tuple[object, HeldRows]:
        return _stand_in(candidates), candidates.pool


class RankedBatch(FunctionStrategy):
    """modAL's ranked batch, which measures distances and so needs finite numbers."""

    def is_ready(self, candidates: Candidates) -> bool:
        return True

    def utilities(self, candidates: Candidates) -> np.ndarray:
        return Uncertainty(self.function, {}, self.learner).score(candidates)

    def _arguments(self, candidates: Candidates) -> tuple[object, HeldRows]:
        parts = list(filter(len, [candidates.pool, candidates.model.labelled]))
        try:
            matrices = [Table.of(part.take()).matrix() for part in parts]
        except (TypeError, ValueError):
            matrices = [candidates.space.read(part).features() for part in parts]
        classifier = _stand_in(candidates)
        rows, *labelled = matrices
        # modAL's own cold start builds a pool x pool matrix, and may repeat a row.
        first = [candidates.random_scores().argmax()]
        classifier.X_training = labelled[0] if labelled else rows[first]
        return classifier, rows


def _stand_in(candidates: Candidates) -> SimpleNamespace:
    """Return a classifier for modAL that knows the pool without vectorizing it."""
    chances = np.full((len(candidates), 2), 0.5)
    if candidates.model.is_informed:
        chances = candidates.model.centred_probabilities(candidates.pool)
        chances = candidates.model.family.hardest_problem(chances)
    return SimpleNamespace(predict_proba=lambda X: chances, on_transformed=False)
