"""All that touches modAL: its learner, its strategies, and functions in their form."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from modAL import uncertainty
from modAL.batch import uncertainty_batch_sampling
from modAL.models import ActiveLearner
from scipy import sparse

from skhet._persistence import restored_on_error
from skhet._pipelines import unwrap
from skhet.active._answers import as_batch, read_answers, read_positions
from skhet.active._log import Event, as_target
from skhet.active._rows import Selection, hold_rows
from skhet.active._session import by
from skhet.active.strategies._base import Candidates, Picks, Strategy
from skhet.data._rows import as_matrix, check_rows, count_rows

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
_ENSEMBLE = (
    "needs a Committee. For a committee's consensus entropy, give the learner an "
    "ensemble such as BaggingClassifier, and the strategy 'entropy'."
)
_UNSUPPORTED = {
    "modAL.disagreement": _ENSEMBLE,
    "modAL.acquisition": "is for regression. Use modAL's BayesianOptimizer.",
    "modAL.dropout": "is for torch networks. Use modAL's DeepActiveLearner.",
    "SVM_binary_minimum": "reads a fitted `estimator`. Use 'margin', which for tags "
    "offers the rows that are closest to any tag's boundary.",
}
_BAGGING = "give the learner an ensemble such as BaggingClassifier as its estimator"
_ALTERNATIVES = {
    "bootstrap": _BAGGING,
    "only_new": "call fit with the new rows to forget the others",
}


def refuse_options(options: dict[str, Any]) -> None:
    """Refuse the keywords of modAL's `fit` and `teach`, unless they are False."""
    for name, value in options.items():
        if name not in _ALTERNATIVES or value:
            cure = _ALTERNATIVES.get(name, "set parameters on its estimator")
            raise TypeError(f"ProactiveLearner does not take {name}=. Instead, {cure}.")


class ModALLearner(ActiveLearner):
    """modAL's own methods fail on scikit-learn 1.8, and fit the estimator in place."""

    on_transformed = False

    def teach(self, X: Any, y: Any, **modal_options: Any) -> Self:
        """Append labelled rows and refit, as in modAL. No `fit` need come first.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The new rows. A pool row that equals one of them is skipped from now on.
        y : array-like of shape (n_samples,)
            Their labels. A row with none joins the pool.
        **modal_options : dict
            modAL's `bootstrap` and the like, which are refused with an alternative.

        Returns
        -------
        self : object
            The learner.
        """
        refuse_options(modal_options)
        if not self.__sklearn_is_fitted__():
            n_rows = count_rows(hold_rows(X))
            y = y if y is None else as_batch(y, n_rows, has_tags=False)
            if self.journal is not None:
                # A journal takes answers, but not the labels that `fit` is given.
                with restored_on_error(self):
                    return self.fit(X).label(np.arange(n_rows), y)
            with restored_on_error(self):
                self._start(X, y, hide=False, strict=False)
            return self
        session, new = self._session, hold_rows(X)
        session.check_rows(self, new)
        who = session.person(None)
        with session.fit_lock:
            with session.synced(self) as log:
                positions, pool = len(log) + np.arange(count_rows(new)), log.pool
                # Invalid labels must leave no row behind.
                taught = list(read_answers(self, log, positions, y)[0])
            session.append(self, new)
            session.answer(self, positions, y, who)
            keys = session.log.index.keys
            copies = session.log.index.distinct(pool[np.isin(keys[pool], keys[taught])])
            session.record(self, by(who, [Event("skip", r) for r in copies.tolist()]))
            session.current_model(self)
        return self

    def transform_without_estimating(self, X: Any) -> Any:
        """Return `X` after all steps of a Pipeline but the last, as in modAL."""
        return unwrap(self._predictor().fitted).transform(X)

    @property
    def X_training(self) -> Any:
        return None if self.y_training is None else self._session.log.labelled.take()

    @property
    def y_training(self) -> np.ndarray | None:
        if not (self.__sklearn_is_fitted__() and self._session.log.training):
            return None
        return as_target(self._session.labels, self.classes_, self.multilabel_)

    def _in_a_committee(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            f"A ProactiveLearner cannot be part of a Committee. Instead, {_BAGGING}."
        )

    # All that modAL's Committee calls to teach its members.
    _add_training_data = _fit_to_known = _fit_on_new = _in_a_committee


def adapt(function: Callable[..., Any], options: dict[str, Any]) -> Strategy:
    """Return the strategy for a function that modAL could call."""
    if function is uncertainty_batch_sampling:
        return RankedBatch(function, options)
    if any(function is known for known in _MEASURES):
        return Uncertainty(function, options)
    if _is_modals(function):
        name = function.__name__
        if reason := _UNSUPPORTED.get(name, _UNSUPPORTED.get(function.__module__)):
            raise ValueError(f"query_strategy cannot be modAL's {name}: it {reason}")
    return Function(function, options)


def _is_modals(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").startswith("modAL.")


@contextmanager
def _seeded(seed: list[int]) -> Iterator[None]:
    """modAL draws from NumPy's global generator, which is put back afterwards."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


@dataclass(frozen=True)
class Function(Strategy):
    """``function(learner, rows, n_instances)``, which returns indices and scores."""

    function: Callable[..., Any]
    options: dict[str, Any]

    def is_ready(self, candidates: Candidates) -> bool:
        if candidates.model.failure is not None:
            return False
        # modAL would offer the first rows, which in sorted data are of one class.
        return candidates.model.is_informed or not _is_modals(self.function)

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
        is_ranking = scores is not None or _is_modals(self.function)
        if _takes_a_count(self.function) or not is_ranking:
            return picks, scores
        # It returns a fixed number of rows, as `make_query_strategy` does, so repeat.
        n_each = len(picks)
        while len(picks) < (n_instances or 0):
            left = np.delete(np.arange(len(candidates)), picks)
            if not 0 < n_each <= len(left):
                break
            rest = replace(
                candidates, pool=candidates.pool[left], keys=candidates.keys[left]
            )
            more, values = self._call(rest, (n_instances or 0) - len(picks))
            picks, n_each = np.concatenate([picks, left[more]]), len(more)
            scores = None if values is None or scores is None else np.r_[scores, values]
        return picks, scores

    def _call(self, candidates: Candidates, n_instances: int | None) -> Picks:
        options = dict(self.options)
        if n_instances is not None and _takes_a_count(self.function):
            options["n_instances"] = n_instances
        arguments = self._arguments(candidates)
        draws = _is_modals(self.function) or options.get("random_tie_break")
        seed = [candidates.model.space.seed, len(candidates.labels)]
        with _seeded(seed) if draws else nullcontext():
            result = self.function(*arguments, **options)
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

    def is_ready(self, candidates: Candidates) -> bool:
        return True

    def utilities(self, candidates: Candidates) -> np.ndarray:
        return Uncertainty(self.function, {}).score(candidates)

    def _arguments(self, candidates: Candidates) -> tuple[Any, Any]:
        pool = candidates.pool
        are_numbers = all(
            _are_numbers(rows)
            for rows in (pool.rows, candidates.labelled.take())
            if count_rows(rows)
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


def _are_numbers(rows: Any) -> bool:
    try:
        as_matrix(check_rows(rows))
    except (TypeError, ValueError):
        return False
    return True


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
