"""Search: offer the rows most likely to be of one class."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skhet.active.strategies._base import Candidates, Strategy, in_batches


def is_wanted(labels: Iterable[Any], pos_label: Any) -> np.ndarray:
    """Return the mask of the labels that are `pos_label`, or tags that include it."""
    found = (pos_label in (y if isinstance(y, tuple) else [y]) for y in labels)
    return np.fromiter(found, dtype=bool)


class Search(Strategy):
    """The probability of the learner's `pos_label`."""

    def check(self, learner: Any) -> None:
        if learner.pos_label is None:
            raise ValueError(
                'query_strategy="search" needs pos_label: the class or tag to look for.'
            )

    def is_ready(self, candidates: Candidates) -> bool:
        model = candidates.model
        if not model.is_informed:
            return False
        return candidates.learner.pos_label in model.classes[model.columns].tolist()

    def utilities(self, candidates: Candidates) -> np.ndarray:
        column = candidates.model.classes.tolist().index(candidates.learner.pos_label)
        return in_batches(candidates.model.probabilities, candidates.pool)[:, column]
