"""Calling the `query_strategy` parameter: one of ours, one of modAL's, or any other."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from modAL import uncertainty
from modAL.batch import uncertainty_batch_sampling
from scipy import sparse

from skhet.active import _strategies, _utilities
from skhet.active._candidates import Candidates, in_batches
from skhet.active._held_rows import Selection
from skhet.active._ledger import read_positions

_OURS: dict[Callable[..., Any], Callable[..., np.ndarray]] = {
    _strategies.coverage: _utilities.coverage_utilities,
    _strategies.density_overlap: _utilities.density_overlap_utilities,
    _strategies.projection_entropy: _utilities.projection_entropy_utilities,
    _strategies.feature_entropy: _utilities.feature_entropy_utilities,
    _strategies.random: _utilities.random_utilities,
}
# What each of modAL's strategies measures, and the sign that makes higher better.
_MEASURES = {
    uncertainty.entropy_sampling: (uncertainty.classifier_entropy, 1),
    uncertainty.margin_sampling: (uncertainty.classifier_margin, -1),
    uncertainty.uncertainty_sampling: (uncertainty.classifier_uncertainty, 1),
    uncertainty_batch_sampling: (uncertainty.classifier_uncertainty, 1),
}
_NAMES = {strategy.__name__: strategy for strategy in _OURS} | {
    "entropy": uncertainty.entropy_sampling,
    "margin": uncertainty.margin_sampling,
}


def resolve_strategy(strategy: Any, estimator: Any) -> tuple[Any, dict[str, Any]]:
    """Return the function and its preset keywords, if it can serve `estimator`."""
    if not (callable(strategy) or (isinstance(strategy, str) and strategy in _NAMES)):
        raise ValueError(
            f"query_strategy must be one of {list(_NAMES)}, or a function "
            f"strategy(learner, X, n_instances); got {strategy!r}."
        )
    function, keywords = _NAMES[strategy] if isinstance(strategy, str) else strategy, {}
    if isinstance(strategy, partial) and not strategy.args:
        function, keywords = strategy.func, dict(strategy.keywords)
    if function is _strategies.density_overlap:
        _utilities.check_source(estimator)
    elif function is _strategies.projection_entropy:
        _utilities.check_projection(estimator)
    return function, keywords


def choose(
    learner: Any, candidates: Candidates, n_instances: int | None, options: Any
) -> tuple[np.ndarray, Any]:
    """Return distinct positions among the candidates, and their scores or None.

    With `n_instances=None`, the strategy decides how many.
    """
    function, options = _resolve(learner, candidates, options)
    if not len(candidates):
        return np.empty(0, dtype=int), np.empty(0)
    if n_instances is not None and _takes_a_count(function):
        options["n_instances"] = n_instances
    if "n_instances" in options:
        options["n_instances"] = min(options["n_instances"], len(candidates))

    if _is_among(function, _OURS):
        result = function(learner, candidates, **options)
    elif function is uncertainty_batch_sampling:
        result = _ranked_batch(candidates, options)
    elif _is_among(function, _MEASURES):
        result = _most_uncertain(function, candidates, options)
    else:
        result = function(learner, candidates.pool.take(), **options)

    is_pair = isinstance(result, tuple) and len(result) == 2
    indices, scores = result if is_pair else (result, None)
    picks = read_positions(indices, len(candidates), "The query strategy's indices")
    kept = np.sort(np.unique(picks, return_index=True)[1])[:n_instances]
    # Strategies written for older modAL return the rows where the scores now are.
    values = np.atleast_1d(np.asarray(scores))
    if values.shape == picks.shape and values.dtype.kind in "iuf":
        return picks[kept], values[kept]
    return picks[kept], None


def score_all(learner: Any, candidates: Candidates, options: Any) -> np.ndarray:
    """Return the utility of each candidate."""
    function, options = _resolve(learner, candidates, options)
    options.pop("n_instances", None)
    if not len(candidates):
        return np.empty(0)
    if _is_among(function, _OURS):
        return _OURS[function](candidates, **options)
    if _is_among(function, _MEASURES):
        if candidates.fitted is None:
            return candidates.lots()
        measure, sign = _MEASURES[function]
        return sign * measure(_informed(candidates), candidates.pool)
    picks, scores = choose(learner, candidates, len(candidates), options)
    if scores is None or len(picks) < len(candidates):
        raise ValueError(
            "utilities needs a query_strategy that takes n_instances and returns "
            "(indices, scores) for that many rows."
        )
    return scores[np.argsort(picks)]


def _resolve(
    learner: Any, candidates: Candidates, options: Any
) -> tuple[Any, dict[str, Any]]:
    function, presets = resolve_strategy(learner.query_strategy, candidates.estimator)
    return function, presets | options


def _is_among(function: Any, table: dict[Any, Any]) -> bool:
    # A user's callable need not be hashable.
    return any(function is known for known in table)


def _takes_a_count(function: Any) -> bool:
    return any(
        parameter.name == "n_instances" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(function).parameters.values()
    )


def _informed(candidates: Candidates) -> SimpleNamespace:
    """Return a classifier for modAL that knows the pool without vectorizing it."""
    if candidates.fitted is None:
        beliefs = np.full((len(candidates), 2), 0.5)
    else:
        beliefs = in_batches(candidates.beliefs, candidates.pool)
    return SimpleNamespace(predict_proba=lambda X: beliefs, on_transformed=False)


def _most_uncertain(function: Any, candidates: Candidates, options: Any) -> Any:
    if candidates.fitted is None:
        # modAL would offer the first rows, which in sorted data are of one class.
        return _utilities.best_first(candidates.lots(), options.get("n_instances", 1))
    indices, metrics = function(_informed(candidates), candidates.pool, **options)
    order = np.lexsort((indices, -_MEASURES[function][1] * metrics))
    return indices[order], metrics[order]


def _ranked_batch(candidates: Candidates, options: Any) -> Any:
    """Call modAL's ranked batch, which measures distances and so needs numbers."""
    pool = candidates.pool
    are_numbers = sparse.issparse(pool.rows) or (
        np.asarray(pool[:1].take()).dtype.kind in "biuf"
    )

    def numbers(selection: Selection) -> Any:
        if not are_numbers:
            return candidates.survey.features(selection)
        rows = selection.take()
        return rows if sparse.issparse(rows) else np.asarray(rows)

    classifier, rows = _informed(candidates), numbers(pool)
    if len(candidates.labelled):
        classifier.X_training = numbers(candidates.labelled)
    else:
        # modAL's own cold start builds a pool x pool matrix, and may repeat its row.
        first = [candidates.lots().argmax()]
        classifier.X_training = rows[first]
    return uncertainty_batch_sampling(classifier, rows, **options)
