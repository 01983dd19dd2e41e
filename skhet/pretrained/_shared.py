"""What the encoders of texts and of pictures share: keeping and recognising them."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from skhet.data._cache import Codec

VECTOR_CODEC = Codec(
    lambda vector: vector.astype("<f4").tobytes(),
    lambda data: np.frombuffer(data, "<f4"),
)

_Model = TypeVar("_Model")


@dataclass(frozen=True, eq=False)
class ByIdentity(Generic[_Model]):
    """A cache's key for the user's object, which may be unhashable."""

    model: _Model

    def __hash__(self) -> int:
        return id(self.model)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.model is self.model


def is_same_probe(probe: np.ndarray, saved: np.ndarray, tolerance: float) -> bool:
    """Tell whether two models gave the same vectors, within a share of their length."""
    if probe.shape != saved.shape:
        return False
    return bool(np.linalg.norm(probe - saved) <= tolerance * np.linalg.norm(saved))
