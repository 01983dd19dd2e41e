"""The neighbour graph of the target rows, and diffusion over it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from skhet.data._cache import cached_call

_FEATURE_DIFFUSION = 0.85
_DIFFUSION_STEPS = 10
_BATCH_ROWS = 512
_GROUP_SIZE = 16


class NeighborGraph:
    """Links between rows of dense features, which `centre` turns into its nodes."""

    def __init__(
        self,
        dense: np.ndarray,
        centre: Callable[[np.ndarray], np.ndarray],
        n_neighbors: int,
        memory: Any,
    ) -> None:
        self._centre, self.n_neighbors = centre, n_neighbors
        self._n_varying = int(np.count_nonzero(np.ptp(dense, axis=0)))
        self.nodes = self._place(dense)
        self.links = cached_call(memory, neighbor_links, self.nodes, n_neighbors)

    def _place(self, dense: np.ndarray) -> np.ndarray:
        return on_sphere(self._centre(dense), self._n_varying)

    def attach(self, dense: np.ndarray) -> Any:
        """Return the weights from other rows to their nearest nodes."""
        rows = self._place(dense)
        return neighbor_links(self.nodes, self.n_neighbors, rows)

    @cached_property
    def locality(self) -> float:
        """The mean cosine between linked nodes, which nears 1 along a thin manifold."""
        return float(np.vdot(self.links @ self.nodes, self.nodes)) / len(self.nodes)

    @cached_property
    def _averaged(self) -> np.ndarray:
        return diffuse(self.links, self.nodes, _FEATURE_DIFFUSION)

    @cached_property
    def diffused_nodes(self) -> np.ndarray:
        """The nodes' diffused features, centred and of unit length."""
        return self._directions(self._averaged)

    def diffused(self, dense: np.ndarray, links: Any) -> np.ndarray:
        """Return the same for other rows, given their links from `attach`."""
        own = self._place(dense)
        averaged = diffusion_step(links, self._averaged, own, _FEATURE_DIFFUSION)
        return self._directions(averaged)

    def _directions(self, averaged: np.ndarray) -> np.ndarray:
        """Centre diffused rows, and undo the shrinking that averaging causes."""
        return normalize(averaged - self._averaged.mean(axis=0))


def on_sphere(centred: np.ndarray, n_varying: int) -> np.ndarray:
    """Scale rows of mean squared length 1 to unit length.

    An extra coordinate keeps the distance from the centre, which matters with few
    columns: without it, one column would collapse to two points. It is as long as
    the mean column that varies.
    """
    lift = np.full((len(centred), 1), 1 / np.sqrt(n_varying or 1))
    return normalize(np.hstack([centred, lift]).astype(np.float32))


def nearest_nodes(
    nodes: np.ndarray, n_neighbors: int, rows: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest nodes, or each node's, and the cosines to them.

    This is exact, and stays in float32, which NearestNeighbors does not.
    """
    queries = nodes if rows is None else rows
    n_groups = max(-(-len(nodes) // _GROUP_SIZE), n_neighbors)
    found = np.empty((len(queries), n_neighbors), dtype=int)
    cosines = np.empty(found.shape, dtype=np.float32)
    buffer = np.full((_BATCH_ROWS, _GROUP_SIZE * n_groups), -np.inf, dtype=np.float32)
    for batch in gen_batches(len(queries), _BATCH_ROWS):
        block = buffer[: batch.stop - batch.start]
        np.matmul(queries[batch], nodes.T, out=block[:, : len(nodes)])
        if rows is None:
            np.fill_diagonal(block[:, batch], -np.inf)
        # The k nearest lie in the k groups with the largest maxima.
        maxima = block.reshape(len(block), _GROUP_SIZE, n_groups).max(axis=1)
        groups = np.argpartition(maxima, -n_neighbors)[:, -n_neighbors:]
        members = groups[:, :, None] + n_groups * np.arange(_GROUP_SIZE)
        members = members.reshape(len(block), -1)
        values = np.take_along_axis(block, members, axis=1)
        best = np.argpartition(values, -n_neighbors)[:, -n_neighbors:]
        found[batch] = np.take_along_axis(members, best, axis=1)
        cosines[batch] = np.take_along_axis(values, best, axis=1)
    return found, cosines


def neighbor_links(
    nodes: np.ndarray, n_neighbors: int, rows: np.ndarray | None = None
) -> Any:
    """Return row-stochastic cosine weights to the nearest nodes, all of unit length.

    Without `rows` this is the symmetric graph of the nodes themselves.
    """
    n_neighbors = min(n_neighbors, len(nodes) - 1)
    if n_neighbors == 0:
        return sparse.csr_matrix(np.ones((1 if rows is None else len(rows), 1)))
    found, cosines = nearest_nodes(nodes, n_neighbors, rows)
    starts = np.arange(0, found.size + 1, n_neighbors)
    links = sparse.csr_matrix(
        (np.maximum(cosines, 1e-4).ravel(), found.ravel(), starts),
        shape=(len(found), len(nodes)),
    )
    if rows is None:
        # Hubs are many rows' neighbour but few rows are theirs: prefer mutual links.
        links = 0.3 * links.maximum(links.T) + 0.7 * links.minimum(links.T)
    return normalize(links, norm="l1")


def diffusion_step(
    links: Any, diffused: np.ndarray, own: np.ndarray, alpha: float
) -> np.ndarray:
    """Mix the rows' own values with their neighbours' diffused ones."""
    return alpha * (links @ diffused) + (1 - alpha) * own


def diffuse(
    graph: Any, values: np.ndarray, alpha: float, n_steps: int = _DIFFUSION_STEPS
) -> np.ndarray:
    """Average `values` over random walks that restart with probability 1 - alpha."""
    diffused = values = values.astype(np.float32)
    for _ in range(n_steps):
        diffused = diffusion_step(graph, diffused, values, alpha)
    return diffused
