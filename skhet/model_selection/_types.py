"""The types of the arguments that the functions of this package share."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator

# The positions of the training rows, and those of the test rows.
Fold: TypeAlias = tuple[np.ndarray, np.ndarray]
Splits: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]
ScoreFunction: TypeAlias = Callable[..., float]
RandomSeed: TypeAlias = int | np.random.RandomState | None
