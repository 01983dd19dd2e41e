"""The part of `ProactiveLearner`'s public interface that the page and a sheet use.

The learner's `serve` imports the page, which therefore knows it only by this protocol.
"""

from collections.abc import Hashable
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skhet.data._rows import Rows


class ServedLearner(Protocol):
    """A fitted learner. `ProactiveLearner` documents each member."""

    @property
    def estimator_(self) -> BaseEstimator: ...

    @property
    def classes_(self) -> np.ndarray: ...

    @property
    def class_descriptions_(self) -> dict[Hashable, str]: ...

    @property
    def multilabel_(self) -> bool: ...

    @property
    def rows_(self) -> Rows: ...

    @property
    def column_kinds_(self) -> dict[Hashable, str]: ...

    @property
    def given_labels_(self) -> dict[int, Hashable]: ...

    @property
    def revision_(self) -> int: ...

    @property
    def pool_indices_(self) -> np.ndarray: ...

    @property
    def skipped_indices_(self) -> np.ndarray: ...

    @property
    def audit_indices_(self) -> np.ndarray: ...

    @property
    def unaudited_indices_(self) -> np.ndarray: ...

    @property
    def settled_indices_(self) -> np.ndarray: ...

    def rank(self, n_instances: int) -> Self: ...

    def next_row(self, *, annotator: str, seat: str | None) -> int | None: ...

    @property
    def class_places_(self) -> dict[Hashable, int]: ...

    @property
    def open_audit_indices_(self) -> np.ndarray: ...

    @property
    def in_review_(self) -> bool: ...

    def review(
        self, accuracy: float | None = None, *, strict: bool = False
    ) -> tuple[np.ndarray, Rows]: ...

    def resume_labelling(self, *, annotator: str) -> Self: ...

    def suggestions(self, indices: ArrayLike) -> pd.DataFrame: ...

    def label(
        self,
        indices: ArrayLike,
        y: list[Hashable | set[Hashable]],
        *,
        annotator: str,
        settle: bool,
        seen: int | None,
        refit: bool,
    ) -> Self: ...

    def undo(self, *, annotator: str) -> np.ndarray: ...

    def skip(self, indices: ArrayLike, *, annotator: str) -> Self: ...

    def add_class(
        self,
        label: Hashable,
        *,
        description: str | None,
        annotator: str,
        refit: bool,
    ) -> Self: ...

    def remove_class(self, label: Hashable, *, annotator: str, refit: bool) -> Self: ...

    def rename_class(
        self, old: Hashable, new: Hashable, *, annotator: str, refit: bool
    ) -> Self: ...

    def audit(self, n: int) -> tuple[np.ndarray, Rows]: ...

    def answers(self) -> pd.DataFrame: ...

    def entries(self, indices: ArrayLike | None) -> pd.DataFrame: ...

    def disagreements(self) -> pd.DataFrame: ...

    def results(self, accuracy: float | None) -> pd.DataFrame: ...

    def estimate_accuracy(self) -> NamedTuple: ...

    def estimate_shares(self) -> pd.DataFrame: ...

    def should_stop(self) -> bool: ...

    def suspects(self, n: int) -> tuple[np.ndarray, np.ndarray]: ...
