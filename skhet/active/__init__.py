"""Choosing what to label next: the learner and its query strategies."""

from typing import TYPE_CHECKING

from skhet.active._strategies import (
    coverage,
    density_overlap,
    feature_entropy,
    projection_entropy,
    random,
)

if TYPE_CHECKING:
    from skhet.active._learner import ProactiveLearner

__all__ = [
    "ProactiveLearner",
    "coverage",
    "density_overlap",
    "feature_entropy",
    "projection_entropy",
    "random",
]


def __getattr__(name: str) -> object:
    # The learner is one of modAL's, and modAL imports torch wherever it finds it.
    if name != "ProactiveLearner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from skhet.active._learner import ProactiveLearner

    return ProactiveLearner


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
