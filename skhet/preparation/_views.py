"""Views of the Features, and their neighbour graphs.

The words, the embedding and the table columns are each a view, with its own distances
and neighbours. One may suit a task that another misses, and the labels decide.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from skhet._constants import FEATURE_DIFFUSION, ONE_WAY_LINK
from skhet._threads import map_columns, map_in_threads
from skhet.columns._base import COLUMNS, WORDS
from skhet.data._cache import cached_call
from skhet.data._rows import sample_rows
from skhet.reading._features import Features

# Larger batches would each get new pages of memory from the system, which is slow.
_SEARCH_BATCH_ROWS = 256
_GROUP_SIZE = 16
_ROWS_FOR_DISTANCES = 1000
_NEAR_NEIGHBOR = 10


def nearest_nodes(
    nodes: np.ndarray, n_neighbors: int, rows: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest nodes, or each node's, and the cosines to them.

    This is exact, and stays in float32, which NearestNeighbors does not.
    """
    queries = nodes if rows is None else rows
    n_groups = max(math.ceil(len(nodes) / _GROUP_SIZE), n_neighbors)

    def search(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        shape = (batch.stop - batch.start, _GROUP_SIZE * n_groups)
        block = np.empty(shape, dtype=np.float32)
        np.matmul(queries[batch], nodes.T, out=block[:, : len(nodes)])
        block[:, len(nodes) :] = -np.inf
        if rows is None:
            np.fill_diagonal(block[:, batch], -np.inf)
        return _largest_of_rows(block, n_neighbors)

    batches = list(gen_batches(len(queries), _SEARCH_BATCH_ROWS))
    found, cosines = zip(*map_in_threads(search, batches), strict=True)
    return np.vstack(found), np.vstack(cosines)


def _largest_of_rows(block: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and the values of each row's `k` largest entries.

    They lie in the `k` groups of columns with the largest maxima, so only those are
    partitioned. The columns' number is a multiple of the groups' size.
    """
    n_groups = block.shape[1] // _GROUP_SIZE
    maxima = block.reshape(len(block), _GROUP_SIZE, n_groups).max(axis=1)
    groups = np.argpartition(maxima, -k)[:, -k:]
    members = groups[:, :, None] + n_groups * np.arange(_GROUP_SIZE)
    members = members.reshape(len(block), -1)
    values = np.take_along_axis(block, members, axis=1)
    best = np.argpartition(values, -k)[:, -k:]
    columns = np.take_along_axis(members, best, axis=1)
    return columns, np.take_along_axis(values, best, axis=1)


def neighbor_links(
    nodes: np.ndarray, n_neighbors: int, rows: np.ndarray | None = None
) -> sparse.csr_matrix:
    """Return cosine weights from each row to its nearest nodes.

    Without `rows` this is the symmetric graph of the nodes themselves.
    """
    n_neighbors = min(n_neighbors, len(nodes) - 1)
    if n_neighbors == 0:
        n_rows = 1 if rows is None else len(rows)
        return sparse.csr_matrix(np.ones((n_rows, 1), dtype=np.float32))
    found, cosines = nearest_nodes(nodes, n_neighbors, rows)
    starts = np.arange(0, found.size + 1, n_neighbors)
    links = sparse.csr_matrix(
        (np.maximum(cosines, 1e-4).ravel(), found.ravel(), starts),
        shape=(len(found), len(nodes)),
    )
    if rows is not None:
        return links
    either = links.maximum(links.T)
    mutual = links.minimum(links.T)
    return ONE_WAY_LINK * either + (1 - ONE_WAY_LINK) * mutual


def diffuse(
    steps: sparse.csr_matrix, values: np.ndarray, alpha: float, n_steps: int
) -> np.ndarray:
    """Average `values` over random walks that restart with probability 1 - alpha."""
    onward = alpha * steps

    def walk(columns: np.ndarray) -> np.ndarray:
        diffused = columns.astype(np.float32, order="C")
        restart = (1 - alpha) * diffused
        for _ in range(n_steps):
            diffused = onward @ diffused
            diffused += restart
        return diffused

    return map_columns(walk, values, cost=n_steps * steps.nnz)


@dataclass(frozen=True, eq=False)
class View:
    """Some columns of the rows, with each part at a mean squared length of 1.

    The dense part is also centred. Statistics and the graph are those of the
    sample, to which any others are attached.
    """

    name: str
    columns: np.ndarray  # of the Features
    centre: np.ndarray
    scales: tuple[float, float]  # of the sparse part and of the dense part
    rows: Features
    n_neighbors: int
    memory: object
    share: float = 1.0  # of the variance of all views
    sample: "View | None" = None  # the view that this one extends
    words: "View | None" = None  # of an embedding's texts; its graph reads them too
    traits: tuple[str, ...] = ()  # what else the gate is told of it

    @classmethod
    def fit(
        cls,
        name: str,
        columns: np.ndarray,
        rows: Features,
        n_neighbors: int,
        memory: object,
    ) -> Self:
        """Return the view of these columns of the rows."""
        selected = _select(rows, columns)
        sparse_energy = selected.squares()[: selected.n_sparse].sum() / len(selected)
        dense_energy = selected.dense.var(axis=0, dtype=float).sum()
        scales = float(sparse_energy or 1) ** -0.5, float(dense_energy or 1) ** -0.5
        centre = selected.dense.mean(axis=0, dtype=float).astype(np.float32)
        view = cls(name, columns, centre, scales, selected, n_neighbors, memory)
        return replace(view, rows=view.place(rows))

    @property
    def has_unit_rows(self) -> bool:
        """Whether only a row's direction counts, as with words and embeddings."""
        return self.name != COLUMNS

    @property
    def is_embedding(self) -> bool:
        return self.name not in (COLUMNS, WORDS)

    def place(self, features: Features) -> Features:
        """Return other rows in this view."""
        selected = _select(features, self.columns)
        dense = (selected.dense.astype(np.float32) - self.centre) * self.scales[1]
        if self.has_unit_rows:
            # Rows without a text stay at 0, so that they are not near neighbours.
            dense[~selected.dense.any(axis=1)] = 0
        return Features(selected.sparse * self.scales[0], dense)

    def with_rows(self, features: Features) -> Self:
        """Return the view of the sample followed by these rows."""
        rows = Features.stack([self.rows, self.place(features)])
        words = self.words and self.words.with_rows(features)
        return replace(self, rows=rows, sample=self, words=words)

    @cached_property
    def _sampled_points(self) -> np.ndarray:
        dense = (self.sample or self).rows.dense
        return dense[sample_rows(len(dense), _ROWS_FOR_DISTANCES)]

    @cached_property
    def n_dimensions(self) -> float:
        """The effective dimension: the participation ratio of the variances."""
        points = self._sampled_points
        gram = points.T @ points if points.shape[1] < len(points) else points @ points.T
        return max(1.0, float(gram.trace() ** 2 / (np.vdot(gram, gram) or 1.0)))

    @cached_property
    def nearness(self) -> float:
        """The typical squared distance to a near row. Two random rows have 2."""
        distances = euclidean_distances(self._sampled_points, squared=True)
        rank = min(_NEAR_NEIGHBOR, len(distances) - 1)
        # The floor is for rows with many copies.
        return float(np.median(np.partition(distances, rank)[:, rank])) + 0.01

    def _on_sphere(self, rows_of: Callable[["View"], Features]) -> np.ndarray:
        """Scale rows to unit length, for the cosines of the graph.

        An extra coordinate keeps the distance from the centre, which matters in few
        dimensions: without it, one column would collapse to two points.
        """
        parts = [
            rows_of(view).dense * (view.share / self.share) ** 0.5
            for view in (self, self.words)
            if view is not None
        ]
        lift = np.full((len(parts[0]), 1), self.n_dimensions**-0.5, dtype=np.float32)
        return normalize(np.hstack([*parts, lift]))

    @cached_property
    def _nodes(self) -> np.ndarray:
        return self._on_sphere(lambda view: view.rows)

    @cached_property
    def _links(self) -> sparse.csr_matrix:
        if self.sample is None:
            return cached_call(
                self.memory, neighbor_links, self._nodes, self.n_neighbors
            )
        nodes = self.sample._nodes
        later = neighbor_links(nodes, self.n_neighbors, self._nodes[len(nodes) :])
        later *= ONE_WAY_LINK
        return sparse.bmat([[self.sample._links, later.T], [later, None]], format="csr")

    @cached_property
    def steps(self) -> sparse.csr_matrix:
        """The transitions of a random walk over the neighbour graph."""
        return normalize(self._links, norm="l1")

    @cached_property
    def _averaged(self) -> np.ndarray:
        return diffuse(self.steps, self._nodes, *FEATURE_DIFFUSION)

    @cached_property
    def diffused(self) -> np.ndarray:
        """The rows' features averaged over the graph, centred and of unit length."""
        return normalize(self._averaged - self._averaged.mean(axis=0))

    def diffuse_others(self, features: Features) -> np.ndarray:
        """Return `diffused` for other rows, from their nearest rows of the sample."""
        points = self._on_sphere(lambda view: view.place(features))
        links = neighbor_links(self._nodes, self.n_neighbors, points)
        steps = normalize(links, norm="l1")
        alpha = FEATURE_DIFFUSION[0]
        averaged = alpha * (steps @ self._averaged) + (1 - alpha) * points
        return normalize(averaged - self._averaged.mean(axis=0))


def _select(features: Features, columns: np.ndarray) -> Features:
    n_sparse = features.n_sparse
    words, dense = np.split(columns, [np.searchsorted(columns, n_sparse)])
    selected = features.sparse if len(words) == n_sparse else features.sparse[:, words]
    return Features(selected, features.dense[:, dense - n_sparse])
