"""RBMFeatureAugmenter, from format 3 to format 4."""

from typing import Any

State = dict[str, Any]


def migrate(state: State) -> State:
    """Return the augmenter's state in format 4."""
    return state
