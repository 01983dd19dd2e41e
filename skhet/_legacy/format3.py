"""From format 3, which skhet 0.3.0 wrote, to format 4."""

from collections.abc import Callable
from typing import Any

from skhet._legacy import augmenter3, learner

State = dict[str, Any]

# The state of the classes that are not listed is the same in both formats.
MIGRATIONS: dict[str, Callable[[State], State]] = {
    "ProactiveLearner": learner.migrate3,
    "RBMFeatureAugmenter": augmenter3.migrate,
}
