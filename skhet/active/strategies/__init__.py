"""Query strategies. Each is a `Strategy`, and a function for modAL to call."""

from collections.abc import Callable
from functools import partial
from typing import Any

from skhet.active.strategies._base import Strategy
from skhet.active.strategies._coverage import Coverage, coverage
from skhet.active.strategies._density_overlap import DensityOverlap, density_overlap
from skhet.active.strategies._entropy import (
    FeatureEntropy,
    ProjectionEntropy,
    feature_entropy,
    projection_entropy,
)
from skhet.active.strategies._modal import MODAL_NAMES, adapt
from skhet.active.strategies._random import Random, random

_OURS: dict[Callable[..., Any], Callable[..., Strategy]] = {
    coverage: Coverage,
    density_overlap: DensityOverlap,
    projection_entropy: ProjectionEntropy,
    feature_entropy: FeatureEntropy,
    random: Random,
}
_NAMES = {function.__name__: function for function in _OURS} | MODAL_NAMES


def find_strategy(learner: Any, **options: Any) -> tuple[Strategy, int | None]:
    """Return the learner's `query_strategy`, and the batch size preset in it."""
    given = learner.query_strategy
    if not (callable(given) or (isinstance(given, str) and given in _NAMES)):
        raise ValueError(
            f"query_strategy must be one of {list(_NAMES)}, or a function "
            f"strategy(learner, X, n_instances); got {given!r}."
        )
    function = _NAMES[given] if isinstance(given, str) else given
    if isinstance(given, partial) and not given.args:
        function, options = given.func, given.keywords | options
    n_instances = options.pop("n_instances", None)
    # A user's callable need not be hashable.
    if any(function is known for known in _OURS):
        strategy = _OURS[function](**options)
    else:
        strategy = adapt(function, options)
    strategy.check(learner)
    return strategy, n_instances
