"""From the parameter `query_strategy` to a `Strategy`."""

from collections.abc import Callable, Mapping
from functools import partial

import skhet.active._strategies as ours
from skhet.active._modal import MODAL_NAMES, adapt
from skhet.active._query import Strategy, StrategyFunction
from skhet.active._search import Search
from skhet.active._settings import LearnerSettings, ModALCompatible

# The class behind each of skhet's functions. `query_strategy` knows it by that name.
_OURS: dict[StrategyFunction, Callable[..., Strategy]] = {
    ours.coverage: ours.Coverage,
    ours.density_overlap: ours.DensityOverlap,
    ours.projection_entropy: ours.ProjectionEntropy,
    ours.feature_entropy: ours.FeatureEntropy,
    ours.random: ours.Random,
    Search: Search,
}
_BY_NAME = {function.__name__.lower(): function for function in _OURS} | MODAL_NAMES


def find_strategy(
    given: str | StrategyFunction,
    learner: ModALCompatible,
    options: Mapping[str, object],
) -> tuple[Strategy, int | None]:
    """Return the strategy for a name or a function, and any batch size preset in it.

    A function that is not skhet's own will be called with `learner`.
    """
    function = _BY_NAME.get(given) if isinstance(given, str) else given
    if not callable(function):
        raise ValueError(
            f"query_strategy must be one of {list(_BY_NAME)}, or a function "
            f"strategy(learner, X, n_instances); got {given!r}."
        )
    keywords = {}
    if isinstance(given, partial) and not given.args:
        function = given.func
        keywords.update(given.keywords)
    keywords.update(options)
    n_instances = keywords.pop("n_instances", None)
    # A user's callable need not be hashable.
    if any(function is known for known in _OURS):
        strategy = _OURS[function](**keywords)
    else:
        strategy = adapt(function, keywords, learner)
    strategy.check(LearnerSettings.of(learner))
    return strategy, n_instances
