"""Choosing what to label next: the learner and its query strategies."""

from skhet.active._learner import ProactiveLearner
from skhet.active.strategies import (
    coverage,
    density_overlap,
    feature_entropy,
    projection_entropy,
    random,
)

__all__ = [
    "ProactiveLearner",
    "coverage",
    "density_overlap",
    "feature_entropy",
    "projection_entropy",
    "random",
]
