"""Features: rows as sparse columns beside dense ones, their views and their graphs.

The words, the embedding and the table columns are each a view, with its own distances
and neighbours. One may suit a task that another misses, and the labels decide.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from skhet import _constants
from skhet._constants import FEATURE_DIFFUSION, ONE_WAY_LINK
from skhet.data._cache import cached_call
from skhet.data._rows import Matrix

WORDS, EMBEDDING, COLUMNS = "words", "embedding", "columns"
_SEARCH_BATCH_ROWS, _GROUP_SIZE = 512, 16
_ROWS_FOR_DISTANCES, _NEAR_NEIGHBOR = 1000, 10


@dataclass(frozen=True)
class Features:
    """The matrix ``[sparse, dense]``.

    Each part keeps its own format, as dense columns in CSR multiply slowly.
    """

    sparse: sparse.csr_matrix
    dense: np.ndarray

    @classmethod
    def of_dense(cls, dense: np.ndarray) -> Self:
        """Return rows that have no sparse column."""
        return cls(sparse.csr_matrix((len(dense), 0), dtype=np.float32), dense)

    @classmethod
    def stack(cls, parts: list[Self]) -> Self:
        """Join batches of rows."""
        words = sparse.vstack([part.sparse for part in parts], format="csr")
        return cls(words, np.vstack([part.dense for part in parts]))

    def beside(self, columns: np.ndarray) -> Self:
        """Return the rows with more dense columns."""
        if not columns.size:
            return self
        return type(self)(self.sparse, np.hstack([self.dense, columns]))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def n_sparse(self) -> int:
        return self.sparse.shape[1]

    @property
    def n_columns(self) -> int:
        return self.n_sparse + self.dense.shape[1]

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.sparse[rows], self.dense[rows])

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        product = self.dense @ coef[self.n_sparse :]
        if self.n_sparse:
            product += self.sparse @ coef[: self.n_sparse]
        return product

    def transposed_product(self, values: np.ndarray) -> np.ndarray:
        """Return ``self.T @ values``."""
        return np.vstack([self.sparse.T @ values, self.dense.T @ values])

    def mixed(self, mixing: sparse.csr_matrix) -> Self:
        """Return ``mixing @ self``."""
        if not self.n_sparse:
            return self.of_dense(mixing @ self.dense)
        return type(self)(mixing @ self.sparse, mixing @ self.dense)

    def select(self, columns: np.ndarray) -> Matrix:
        """Return these columns in this order, as CSR if any of them is sparse."""
        if (columns >= self.n_sparse).all():
            return self.dense[:, columns - self.n_sparse]
        if (columns < self.n_sparse).all():
            return take_columns(self.sparse, columns)
        return sparse.hstack([self.sparse, self.dense], format="csr")[:, columns]

    def squares(self) -> np.ndarray:
        """Return the sum of squares of each column."""
        words = self.sparse
        first = np.bincount(words.indices, words.data**2, self.n_sparse)
        return np.append(first, np.einsum("ij,ij->j", self.dense, self.dense))

    def compact(self) -> Self:
        """Return the rows in single precision, which is enough for training."""
        return type(self)(self.sparse, self.dense.astype(np.float32, copy=False))


@dataclass(frozen=True)
class LinearMap:
    """An affine function of some columns of Features."""

    columns: np.ndarray
    coef: np.ndarray  # (len(columns), n_outputs)
    intercept: np.ndarray

    def __call__(self, features: Features) -> np.ndarray:
        is_sparse = self.columns < features.n_sparse
        outputs = np.zeros((len(features), len(self.intercept)), features.dense.dtype)
        for part in filter(np.any, (is_sparse, ~is_sparse)):
            coef = self.coef if part.all() else self.coef[part]
            outputs += features.select(self.columns[part]) @ coef
        outputs += self.intercept
        return outputs

    def __matmul__(self, matrix: np.ndarray) -> "LinearMap":
        return LinearMap(self.columns, self.coef @ matrix, self.intercept @ matrix)

    def centred(self, features: Features) -> "LinearMap":
        """Return the map whose outputs have a mean of 0 on these rows."""
        shift = self(features).mean(axis=0)
        return LinearMap(self.columns, self.coef, self.intercept - shift)


def take_columns(matrix: Matrix, columns: np.ndarray) -> Matrix:
    """Return ``matrix[:, columns]``. A run of sparse columns is faster as a slice."""
    if sparse.issparse(matrix) and columns.size and (np.diff(columns) == 1).all():
        return matrix[:, columns[0] : columns[-1] + 1]
    return matrix[:, columns]


def unit_rows(matrix: Matrix) -> Matrix:
    """As `normalize` in place, without the checks that would outlast one row's work."""
    if sparse.issparse(matrix):
        inplace_csr_row_normalize_l2(matrix)
    else:
        norms = row_norms(matrix)[:, None]
        matrix /= np.where(norms < 10 * np.finfo(norms.dtype).eps, 1, norms)
    return matrix


def as_dense(matrix: Matrix) -> np.ndarray:
    """Return a float64 copy, the same however `matrix` was stored."""
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    return np.array(matrix, dtype=float, order="C")


def sample_rows(n_rows: int, n_kept: int | None = None) -> np.ndarray:
    """Return the positions of all rows, or of a fixed random sample of too many."""
    n_kept = n_kept or _constants.MAX_SAMPLE_ROWS
    if n_rows <= n_kept:
        return np.arange(n_rows)
    return np.sort(np.random.RandomState(0).permutation(n_rows)[:n_kept])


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
    buffer = np.full(
        (_SEARCH_BATCH_ROWS, _GROUP_SIZE * n_groups), -np.inf, dtype=np.float32
    )
    for batch in gen_batches(len(queries), _SEARCH_BATCH_ROWS):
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
    either, mutual = links.maximum(links.T), links.minimum(links.T)
    return ONE_WAY_LINK * either + (1 - ONE_WAY_LINK) * mutual


def diffuse(
    steps: sparse.csr_matrix, values: np.ndarray, alpha: float, n_steps: int
) -> np.ndarray:
    """Average `values` over random walks that restart with probability 1 - alpha."""
    diffused = values = values.astype(np.float32)
    restart, onward = (1 - alpha) * values, alpha * steps
    for _ in range(n_steps):
        diffused = onward @ diffused
        diffused += restart
    return diffused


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
    memory: Any
    share: float = 1.0  # of the variance of all views
    sample: "View | None" = None  # the view that this one extends
    words: "View | None" = None  # of an embedding's texts; its graph reads them too

    @classmethod
    def fit(cls, name: str, columns: np.ndarray, rows: Features, **graph: Any) -> Self:
        """Return the view of these columns. `graph` is `n_neighbors` and `memory`."""
        own = _select(rows, columns)
        variances = own.dense.var(axis=0, dtype=float)
        words = own.squares()[: own.n_sparse].sum() / len(own)
        scales = float(words or 1) ** -0.5, float(variances.sum() or 1) ** -0.5
        centre = own.dense.mean(axis=0, dtype=float).astype(np.float32)
        view = cls(name, columns, centre, scales, own, **graph)
        return replace(view, rows=view.place(rows))

    def place(self, features: Features) -> Features:
        """Return other rows in this view."""
        own = _select(features, self.columns)
        dense = (own.dense.astype(np.float32) - self.centre) * self.scales[1]
        if self.name != COLUMNS:
            # Rows without a text stay at 0, so that they are not near neighbours.
            dense[~own.dense.any(axis=1)] = 0
        return Features(own.sparse * self.scales[0], dense)

    def with_rows(self, features: Features) -> Self:
        """Return the view of the sample followed by these rows."""
        rows = Features.stack([self.rows, self.place(features)])
        words = self.words and self.words.with_rows(features)
        return replace(self, rows=rows, sample=self, words=words)

    @cached_property
    def _probe(self) -> np.ndarray:
        dense = (self.sample or self).rows.dense
        return dense[sample_rows(len(dense), _ROWS_FOR_DISTANCES)]

    @cached_property
    def n_dimensions(self) -> float:
        """The number of directions that share the variance, whatever the columns."""
        probe = self._probe
        gram = probe.T @ probe if probe.shape[1] < len(probe) else probe @ probe.T
        return max(1.0, float(gram.trace() ** 2 / (np.vdot(gram, gram) or 1.0)))

    @cached_property
    def nearness(self) -> float:
        """The typical squared distance to a near row. Two random rows have 2."""
        distances = euclidean_distances(self._probe, squared=True)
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
        """Return the same for other rows, from their nearest rows of the sample."""
        own = self._on_sphere(lambda view: view.place(features))
        steps = normalize(neighbor_links(self._nodes, self.n_neighbors, own), norm="l1")
        alpha = FEATURE_DIFFUSION[0]
        averaged = alpha * (steps @ self._averaged) + (1 - alpha) * own
        return normalize(averaged - self._averaged.mean(axis=0))


def _select(features: Features, columns: np.ndarray) -> Features:
    n_sparse = features.n_sparse
    words, dense = np.split(columns, [np.searchsorted(columns, n_sparse)])
    own = features.sparse if len(words) == n_sparse else features.sparse[:, words]
    return Features(own, features.dense[:, dense - n_sparse])
