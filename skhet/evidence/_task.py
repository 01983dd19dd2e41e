"""What every expert may read: the rows in play, and their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from skhet._exceptions import warn
from skhet.data._labels import Targets
from skhet.preparation._features import Features, View
from skhet.preparation._prepare import PreparedData, is_empty
from skhet.preparation._teachers import FittedTeacher
from skhet.target._family import ONE_CLASS, TAGS

FINE_TUNE = "fine_tune"


@dataclass(frozen=True)
class LabelSpace:
    """The labels of every domain, their vectors, and what other models say of X."""

    target: Targets
    target_vectors: np.ndarray
    target_phrases: list[str]  # each class as a short text, or ""
    sources: list[Targets]
    source_vectors: list[np.ndarray]
    source_keys: list[str]  # what `evidence_weights_` calls each source
    guessers: Sequence[str] = ()
    guesses: np.ndarray | None = None  # as `guess_codes` returns them
    teachers: Mapping[str, FittedTeacher] = field(default_factory=dict)
    # By key, the columns that each teacher and a tuned encoder give the rows of X.
    model_scores: Mapping[str, np.ndarray] = field(default_factory=dict)

    def beside(self, features: Features, rows: Any = slice(None)) -> Features:
        """Return the Features of these rows of X, and then the models' scores."""
        for scores in self.model_scores.values():
            features = features.beside(scores[rows])
        return features


class Labels(NamedTuple):
    """Rows to learn from. Each is a weighted mean of the task's rows, or just one."""

    rows: sparse.csr_matrix  # (n_labels, n_rows of the task)
    indicators: np.ndarray  # (n_labels, n_classes)
    weights: np.ndarray

    def take(self, positions: np.ndarray) -> "Labels":
        """Return some of them."""
        return Labels(*(values[positions] for values in self))

    def extended(self, other: Self) -> "Labels":
        """Return these, followed by the others."""
        return Labels(
            sparse.vstack([self.rows, other.rows], format="csr"),
            np.vstack([self.indicators, other.indicators]),
            np.append(self.weights, other.weights),
        )


class Task:
    """The rows in play: the sample, then the labelled rows that lie outside it.

    Attributes
    ----------
    positions : ndarray
        Where these rows stand in X. All else numbers them from 0.
    labelled, pool : ndarray
        Those with a label and those without.
    given : Labels
        The rows of `labelled`. Each class's weights have a mean of 1.
    class_weights : ndarray of shape (n_classes,)
        The means that were taken out. They shift the result, and not the experts.
    uses_graph : bool
        Whether the neighbour graph is wanted, and there is a pool for it.
    """

    def __init__(
        self, data: PreparedData, labels: LabelSpace, *, wants_graph: bool
    ) -> None:
        self.data, self.labels = data, labels
        targets = labels.target
        self.are_tags, self.n_classes = targets.are_tags, len(targets.classes)
        self.family = TAGS if self.are_tags else ONE_CLASS
        labelled = targets.labelled[~is_empty(data.target)[targets.labelled]]
        self._outside = np.setdiff1d(labelled, data.sample)
        self.positions = np.concatenate([data.sample, self._outside])
        self.labelled = np.flatnonzero(np.isin(self.positions, labelled))
        self.pool = np.flatnonzero(targets.is_pool[self.positions])
        self.uses_graph = wants_graph and self.pool.size > 0
        self.rows = sparse.eye(len(self.positions), dtype=np.float32, format="csr")

        in_x = self.positions[self.labelled]
        self.codes, weights = targets.codes[in_x], targets.weights[in_x]
        indicators = targets.indicators(in_x).astype(np.float32)
        self.counts = indicators.sum(axis=0, dtype=float)
        weights = weights / (weights.mean() if weights.size else 1)
        self.class_weights = np.ones(self.n_classes)
        if not self.are_tags:
            totals = weights @ indicators
            np.divide(totals, self.counts, out=self.class_weights, where=totals > 0)
            weights = weights / self.class_weights[self.codes]
        self.given = Labels(self.rows[self.labelled], indicators, weights.astype("f4"))

    @cached_property
    def features(self) -> Features:
        """The Features of the rows, and then the models' scores."""
        features = self.data.sample_features
        if self._outside.size:
            features = self.data.target.features[self.positions]
        return self.labels.beside(features, self.positions)

    @cached_property
    def model_columns(self) -> dict[str, np.ndarray]:
        """Where each model's scores stand in `features`, by its key."""
        found, start = {}, self.data.target.features.n_columns
        for key, scores in self.labels.model_scores.items():
            found[key] = start + np.arange(scores.shape[1])
            start += scores.shape[1]
        return found

    @cached_property
    def views(self) -> list[View]:
        """The views of the rows."""
        if not self._outside.size:
            return self.data.views
        outside = self.data.target.features[self._outside]
        return [view.with_rows(outside) for view in self.data.views]

    @property
    def main_view(self) -> View:
        """The view with the largest share of the variance."""
        return max(self.views, key=lambda view: view.share)

    def view_of(self, columns: np.ndarray) -> View:
        """Return the view that holds most of these columns of the Features."""
        return max(self.views, key=lambda view: np.isin(columns, view.columns).sum())

    def warn_once(self, message: str) -> None:
        """Warn, unless an earlier fit on the same prepared rows has."""
        self.data.once(message, lambda: warn(message))
