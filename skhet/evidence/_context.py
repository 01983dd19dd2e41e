"""What every kind of evidence may read: the rows in play, and their labels."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from skhet.data._targets import Targets, rank_within_class
from skhet.evidence._block_factors import fit_block_factors
from skhet.preparation._columns import ColumnMap
from skhet.preparation._data import PreparedData
from skhet.preparation._design import Design
from skhet.preparation._graph import NeighborGraph, diffuse, diffusion_step

# Kernel methods cost the cube of this. The last stage trains on every label.
_MAX_LABELLED = 2000
_MAX_LABELLED_FOR_BLOCKS = 400
# The log odds of one guess at the blocks' factors against the next.
_NEXT_GUESS_COST = 1.0


@dataclass(frozen=True)
class LabelSpace:
    """The labels of the target and of each source, and their vectors."""

    target: Targets
    target_vectors: np.ndarray
    target_phrases: list[str]  # each class as a short text, or ""
    sources: list[Targets]
    source_vectors: list[np.ndarray]
    source_keys: list[str]  # what `evidence_weights_` calls each source


class Examples(NamedTuple):
    """What evidence learns from: labelled rows, then means of pseudo-labelled ones."""

    mixing: Any  # CSR (n_examples, n_rows of the Context), whose rows sum to 1
    codes: np.ndarray
    weights: np.ndarray

    def extended(self, other: Self) -> "Examples":
        """Return these examples, followed by the others."""
        return Examples(
            sparse.vstack([self.mixing, other.mixing], format="csr"),
            np.append(self.codes, other.codes),
            np.append(self.weights, other.weights),
        )


class Context:
    """The rows in play: the sample, then the labelled rows that lie outside it.

    Attributes
    ----------
    positions : ndarray
        Where these rows stand in X. All else numbers them from 0.
    labelled, pool : ndarray
        The labelled ones, or the first of each class if there are very many, and the
        unlabelled ones.
    given : Examples
        The rows of `labelled`.
    class_counts : ndarray of shape (n_classes,)
        The summed weights of all of X's labelled rows.
    share_of_labels : float
        The share of them that is in `labelled`.
    uses_graph : bool
        Whether scores are smoothed over the neighbour graph, which needs a pool.
    """

    def __init__(
        self, data: PreparedData, labels: LabelSpace, *, wants_graph: bool
    ) -> None:
        self.data, self.labels = data, labels
        targets = labels.target
        self.n_classes = len(targets.classes)
        labelled = targets.labelled[~data.target.is_empty[targets.labelled]]
        self.class_counts = targets.counts(labelled)
        self.share_of_labels = _MAX_LABELLED / max(len(labelled), _MAX_LABELLED)
        labelled = labelled[first_of_each_class(targets.codes[labelled], _MAX_LABELLED)]
        self._outside = np.setdiff1d(labelled, data.sample)
        self.positions = np.concatenate([data.sample, self._outside])
        self.labelled = np.flatnonzero(np.isin(self.positions, labelled))
        in_x = self.positions[self.labelled]
        mixing = sparse.eye(len(self.positions), dtype=np.float32, format="csr")
        self.given = Examples(
            mixing[self.labelled], targets.codes[in_x], targets.weights[in_x]
        )
        self.pool = np.flatnonzero(targets.is_pool[self.positions])
        self.uses_graph = wants_graph and self.pool.size > 0
        self.space = data.space.with_factors(self._block_factors())

    def _block_factors(self) -> np.ndarray:
        codes, space = self.given.codes, self.data.space
        # Two classes with twenty rows each say more than forty with one.
        n_classes = _MAX_LABELLED_FOR_BLOCKS // 4
        rows = np.flatnonzero(np.isin(codes, np.unique(codes)[:n_classes]))
        rows = rows[first_of_each_class(codes[rows], _MAX_LABELLED_FOR_BLOCKS)]
        positions = self.positions[self.labelled[rows]]
        columns, dense = self.data.columns_and_dense(positions)
        indicators = self.labels.target.indicators(positions)
        fits = []
        for rank, guess in enumerate(space.factor_guesses()):
            design = space.with_factors(guess).design(columns.sparse, dense)
            factors, loss = fit_block_factors(design, space.block_of_design, indicators)
            fits.append((loss + rank * _NEXT_GUESS_COST, guess * factors))
        return min(fits, key=itemgetter(0))[1]

    @cached_property
    def design(self) -> Design:
        """The rows as a linear model sees them."""
        columns, dense = self.data.columns_and_dense(self.positions)
        return self.space.design(columns.sparse, dense)

    @cached_property
    def graph(self) -> NeighborGraph:
        """The neighbour graph of the sample."""
        return self.data.graph(self.space)

    @cached_property
    def _outside_links(self) -> Any:
        return self.graph.attach(self.data.columns_and_dense(self._outside)[1])

    def diffused(self) -> np.ndarray:
        """Return the rows' features, smoothed over the graph."""
        if not self._outside.size:
            return self.graph.diffused_nodes
        dense = self.data.columns_and_dense(self._outside)[1]
        outside = self.graph.diffused(dense, self._outside_links)
        return np.vstack([self.graph.diffused_nodes, outside])

    def smoothed(self, values: np.ndarray, alpha: float, n_steps: int) -> np.ndarray:
        """Diffuse `values`, which has a row for each of the rows, over the graph."""
        inside, own = np.split(values, [len(self.data.sample)])
        inside = diffuse(self.graph.links, inside, alpha, n_steps)
        if not self._outside.size:
            return inside
        outside = diffusion_step(self._outside_links, inside, own, alpha)
        return np.vstack([inside, outside])

    def apply(self, column_map: ColumnMap) -> np.ndarray:
        """Return a map's output for the rows."""
        scores = column_map(self.data.sample_columns)
        if not self._outside.size:
            return scores
        return np.vstack([scores, column_map(self.data.target.columns(self._outside))])


def first_of_each_class(codes: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the positions of at most `n_rows`, taken from the classes in turn."""
    return np.sort(np.argsort(rank_within_class(codes), kind="stable")[:n_rows])
