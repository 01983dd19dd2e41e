"""The interface that every kind of evidence has, and what each may read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skhet.data._rows import Matrix
from skhet.data._targets import Targets, rank_within_class
from skhet.evidence._weighting import spread
from skhet.preparation._columns import ColumnMap, centred_map
from skhet.preparation._data import PreparedData
from skhet.preparation._features import MAX_SAMPLE_ROWS
from skhet.preparation._graph import diffuse, diffusion_step

_SCORE_DIFFUSION = 0.65


@dataclass(frozen=True)
class LabelSpace:
    """The labels of the target and of each source, and their vectors."""

    target: Targets
    target_vectors: np.ndarray
    sources: list[Targets]
    source_vectors: list[np.ndarray]
    source_keys: list[str]  # what `evidence_weights_` calls each source


class Examples(NamedTuple):
    """Rows with a given label or a pseudo-label, for evidence to learn from."""

    rows: np.ndarray  # of the Context
    codes: np.ndarray
    weights: np.ndarray


class Context:
    """The rows in play: the sample, then the labelled rows that lie outside it.

    Attributes
    ----------
    positions : ndarray
        Where these rows stand in X. All else numbers them from 0.
    given : Examples
        The labelled ones.
    pool : ndarray
        The unlabelled ones.
    uses_graph : bool
        Whether scores are smoothed over the neighbour graph, which needs a pool.
    """

    def __init__(
        self, data: PreparedData, labels: LabelSpace, *, wants_graph: bool
    ) -> None:
        self.data, self.labels = data, labels
        targets = labels.target
        self.n_classes = len(targets.classes)
        # Of very many labels, keep the first of each class.
        labelled = targets.labelled
        order = np.argsort(rank_within_class(targets.codes[labelled]), kind="stable")
        labelled = np.sort(labelled[order[:MAX_SAMPLE_ROWS]])
        outside = np.setdiff1d(labelled, data.sample)
        self._outside: Matrix = data.target.columns(outside) if outside.size else None
        self.positions = np.concatenate([data.sample, outside])
        rows = np.flatnonzero(np.isin(self.positions, labelled))
        in_x = self.positions[rows]
        self.given = Examples(rows, targets.codes[in_x], targets.weights[in_x])
        self.pool = np.flatnonzero(targets.is_pool[self.positions])
        self.uses_graph = wants_graph and self.pool.size > 0

    @cached_property
    def _outside_centred(self) -> np.ndarray:
        return self.data.centred(self._outside)

    @cached_property
    def _outside_links(self) -> Any:
        return self.data.graph.attach(self._outside_centred)

    def centred(self) -> np.ndarray:
        """Return the rows' centred features."""
        if self._outside is None:
            return self.data.sample_centred
        return np.vstack([self.data.sample_centred, self._outside_centred])

    def diffused(self) -> np.ndarray:
        """Return the rows' features, smoothed over the graph."""
        graph = self.data.graph
        if self._outside is None:
            return graph.diffused_nodes
        outside = graph.diffused(self._outside_centred, self._outside_links)
        return np.vstack([graph.diffused_nodes, outside])

    def apply(self, column_map: ColumnMap) -> np.ndarray:
        """Return a map's output for the rows, smoothed if the graph is in use."""
        inside = column_map(self.data.sample_columns)
        if self.uses_graph:
            inside = diffuse(self.data.graph.links, inside, _SCORE_DIFFUSION)
        if self._outside is None:
            return inside
        own = column_map(self._outside)
        if self.uses_graph:
            own = diffusion_step(self._outside_links, inside, own, _SCORE_DIFFUSION)
        return np.vstack([inside, own])


class Evidence(ABC):
    """One way to score rows against the classes.

    Scores have shape (n_rows, n_classes) and a spread of about 1, so that weights
    can be compared. They are logits: only differences within a row count.

    Attributes
    ----------
    default_weight : float
        How far to trust it before any label is seen. Zero stays zero.
    column_map : ColumnMap or None
        For evidence that needs no label of the target: its scores as a function of
        the columns, which the network can then apply to new rows.
    """

    kind: ClassVar[str]  # its name in the `evidence` parameter
    requirement: ClassVar[str]  # completes "... needs", in messages
    needs_labels: ClassVar[bool] = True
    needs_graph: ClassVar[bool] = False

    default_weight: float
    column_map: ColumnMap | None = None

    @classmethod
    @abstractmethod
    def gather(cls, context: Context) -> Mapping[str, "Evidence | None"]:
        """Return the evidence of this kind, by its key in `evidence_weights_`.

        None marks what the user supplied but cannot be used.
        """

    @abstractmethod
    def held_out_scores(self) -> np.ndarray:
        """Score the labelled rows, each without its own label."""

    @abstractmethod
    def scores(self, examples: Examples, *, on_pool: bool) -> np.ndarray:
        """Learn from `examples`, and score the pool or else the labelled rows."""


class ZeroShotEvidence(Evidence):
    """Evidence that needs no label: some columns each vote for the classes."""

    needs_labels = False

    def __init__(
        self,
        context: Context,
        positions: np.ndarray,
        votes: np.ndarray,
        default_weight: float,
    ) -> None:
        self.context, self.default_weight = context, default_weight
        centred = centred_map(context.data.sample_columns, positions, votes)
        self.column_map = centred * np.sqrt(context.n_classes)
        scores = context.apply(self.column_map)
        self._scores = scores / spread(scores)

    def held_out_scores(self) -> np.ndarray:
        return self._scores[self.context.given.rows]

    def scores(self, examples: Examples, *, on_pool: bool) -> np.ndarray:
        return self._scores[self.context.pool] if on_pool else self.held_out_scores()
