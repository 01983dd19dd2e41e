"""Query strategies. Each is a `Strategy`; most are functions for modAL to call too."""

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
from skhet.active.strategies._random import Random, random
from skhet.active.strategies._search import Search

_OURS: dict[Callable[..., Any], Callable[..., Strategy]] = {
    coverage: Coverage,
    density_overlap: DensityOverlap,
    projection_entropy: ProjectionEntropy,
    feature_entropy: FeatureEntropy,
    random: Random,
    Search: Search,
}
_NAMES = {function.__name__.lower(): function for function in _OURS}


def find_strategy(learner: Any, **options: Any) -> tuple[Strategy, int | None]:
    """Return the learner's `query_strategy`, and the batch size preset in it."""
    # modAL imports torch, so it waits until there is a learner.
    from skhet.active._modal import MODAL_NAMES, adapt

    given, names = learner.query_strategy, _NAMES | MODAL_NAMES
    if not (callable(given) or (isinstance(given, str) and given in names)):
        raise ValueError(
            f"query_strategy must be one of {list(names)}, or a function "
            f"strategy(learner, X, n_instances); got {given!r}."
        )
    function = names[given] if isinstance(given, str) else given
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
