"""What every expert may read: the rows in play, and their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skhet._exceptions import warn
from skhet.data._spelling import is_catch_all
from skhet.preparation._prepared import PreparedData, is_empty
from skhet.preparation._teachers import FittedTeacher
from skhet.preparation._views import View
from skhet.reading._blocks import Block
from skhet.reading._features import Features
from skhet.target._target import Target

FINE_TUNE = "fine_tune"


@dataclass(frozen=True)
class LabelSpace:
    """The labels of every domain, their vectors, and what other models say of X."""

    target: Target
    target_vectors: np.ndarray
    target_phrases: list[str]  # each class as a short text, or ""
    sources: list[Target]
    source_vectors: list[np.ndarray]
    source_keys: list[str]  # what `evidence_weights_` calls each source
    guessers: Sequence[str] = ()
    guesses: np.ndarray | None = None  # (n_problems, n_rows, n_guessers)
    teachers: Mapping[str, FittedTeacher] = field(default_factory=dict)
    # By key, the columns that each teacher and a tuned encoder give the rows of X.
    model_scores: Mapping[str, np.ndarray] = field(default_factory=dict)

    def beside(
        self, features: Features, rows: np.ndarray | slice = slice(None)
    ) -> Features:
        """Return the Features of these rows of X, and then the models' scores."""
        for scores in self.model_scores.values():
            features = features.beside(scores[rows])
        return features


class TrainingRows(NamedTuple):
    """Labelled rows for an expert to learn from.

    Each is one of the task's rows, or a weighted mean of several.
    """

    mixing: sparse.csr_matrix  # (n_labels, n_rows of the task)
    indicators: np.ndarray  # (n_labels, n_classes)
    weights: np.ndarray

    def take(self, positions: np.ndarray) -> "TrainingRows":
        """Return some of the rows."""
        return TrainingRows(
            self.mixing[positions], self.indicators[positions], self.weights[positions]
        )

    def extended(self, other: "TrainingRows") -> "TrainingRows":
        """Return these rows, followed by the others."""
        return TrainingRows(
            sparse.vstack([self.mixing, other.mixing], format="csr"),
            np.vstack([self.indicators, other.indicators]),
            np.append(self.weights, other.weights),
        )


class Task:
    """The rows in play: the sample, then the labelled rows that lie outside it.

    Attributes
    ----------
    positions : ndarray
        Where these rows stand in X. All else numbers them from 0.
    rows : sparse matrix
        The identity: each row, written as a weighted mean of the rows.
    labelled, pool : ndarray
        The rows with a label and those without.
    codes : ndarray
        The class by which each labelled row is stratified.
    given : TrainingRows
        The rows of `labelled`. Each class's weights have a mean of 1.
    counts : ndarray of shape (n_classes,)
        Each class's number of labels.
    class_weights : ndarray of shape (n_classes,)
        Each class's mean sample weight, which is divided out of `given`. It shifts the
        final logits, and the experts do not see it.
    uses_graph : bool
        Whether the neighbour graph is wanted, and there is a pool for it.
    is_reported : ndarray of shape (n_classes,)
        The classes that a warning has named so far.
    """

    def __init__(
        self, data: PreparedData, labels: LabelSpace, *, wants_graph: bool
    ) -> None:
        self.data = data
        self.labels = labels
        target = labels.target
        self.family = target.family
        self.n_classes = len(target.classes)
        self.is_reported = np.zeros(self.n_classes, dtype=bool)

        usable = target.labelled[~is_empty(data.target)[target.labelled]]
        self._outside = np.setdiff1d(usable, data.sample)
        self.positions = np.concatenate([data.sample, self._outside])
        self.rows = sparse.eye(len(self.positions), dtype=np.float32, format="csr")
        self.labelled = np.flatnonzero(np.isin(self.positions, usable))
        self.pool = np.flatnonzero(target.is_pool[self.positions])
        self.uses_graph = wants_graph and self.pool.size > 0

        in_x = self.positions[self.labelled]
        self.codes = target.codes[in_x]
        indicators = target.indicators(in_x).astype(np.float32)
        self.counts = indicators.sum(axis=0, dtype=float)
        weights = target.weights[in_x]
        if weights.size:
            weights = weights / weights.mean()
        self.class_weights, weights = self.family.factor_weights(weights, indicators)
        self.given = TrainingRows(
            self.rows[self.labelled], indicators, weights.astype(np.float32)
        )

    @property
    def n_rows(self) -> int:
        return len(self.positions)

    @property
    def spreads_classes(self) -> bool:
        """Whether a row's class may be taken from its neighbours in the graph.

        Neighbours share their topic, but seldom all their tags.
        """
        return self.uses_graph and self.family.is_exclusive

    @cached_property
    def is_catch_all(self) -> np.ndarray:
        """The mask of the classes, such as "other", that mean none of the rest.

        Tags do not compete for a row, so none of them is one.
        """
        by_name = np.array(is_catch_all(self.labels.target_phrases), dtype=bool)
        return by_name & self.family.is_exclusive

    @property
    def is_left_out(self) -> np.ndarray:
        """The mask of the catch-all classes with no label.

        People label examples of what they seek, so such a class may well be large.
        """
        return self.is_catch_all & (self.counts == 0)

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
        columns = {}
        start = self.data.target.features.n_columns
        for key, scores in self.labels.model_scores.items():
            columns[key] = start + np.arange(scores.shape[1])
            start += scores.shape[1]
        return columns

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

    @property
    def encoded_blocks(self) -> list[Block]:
        """The blocks of vectors from a model that can read the classes' names too."""
        blocks = self.data.target.featurizer.phrase_blocks
        return [b for b in blocks if b.added is not None and not b.is_sparse]

    def view_of(self, columns: np.ndarray) -> View:
        """Return the view that holds most of these columns of the Features."""
        return max(self.views, key=lambda view: np.isin(columns, view.columns).sum())

    def class_names(self, mask: np.ndarray) -> list[object]:
        """Return what messages call the classes of a mask."""
        return [self.labels.target.names[code] for code in np.flatnonzero(mask)]

    def warn_once(self, message: str, in_python: str = "") -> None:
        """Warn, unless an earlier fit on the same prepared rows has."""
        self.data.once(message, lambda: warn(message, in_python=in_python))
