"""The neighbour graph of rows of unit length, and diffusion over it."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from skhet._constants import ONE_WAY_LINK

_BATCH_ROWS = 512
_GROUP_SIZE = 16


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


def transitions(links: sparse.csr_matrix) -> sparse.csr_matrix:
    """Return the probabilities of one step of a random walk."""
    return normalize(links, norm="l1")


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
