"""The neighbour graph of the target rows, and diffusion over it."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

_DIFFUSION_STEPS = 10


def on_sphere(centred: np.ndarray) -> np.ndarray:
    """Scale rows of mean squared length 1 to unit length.

    An extra coordinate keeps the distance from the centre, which matters with few
    columns: without it, one column would collapse to two points.
    """
    lift = np.full((len(centred), 1), 1 / np.sqrt(centred.shape[1]))
    return normalize(np.hstack([centred, lift]).astype(np.float32))


def neighbor_links(
    nodes: np.ndarray, n_neighbors: int, rows: np.ndarray | None = None
) -> Any:
    """Return row-stochastic cosine weights to the nearest nodes, all of unit length.

    Without `rows` this is the symmetric graph of the nodes themselves.
    """
    n_neighbors = min(n_neighbors, len(nodes) - 1)
    if n_neighbors == 0:
        return sparse.csr_matrix(np.ones((1 if rows is None else len(rows), 1)))
    search = NearestNeighbors(n_neighbors=n_neighbors, algorithm="brute").fit(nodes)
    links = search.kneighbors_graph(rows, mode="distance").astype(np.float32)
    links.data = np.maximum(1 - links.data**2 / 2, 1e-4)
    if rows is None:
        # Hubs are many rows' neighbour but few rows are theirs: prefer mutual links.
        links = 0.3 * links.maximum(links.T) + 0.7 * links.minimum(links.T)
    return normalize(links, norm="l1")


def diffusion_step(
    links: Any, diffused: np.ndarray, own: np.ndarray, alpha: float
) -> np.ndarray:
    """Mix the rows' own values with their neighbours' diffused ones."""
    return alpha * (links @ diffused) + (1 - alpha) * own


def diffuse(graph: Any, values: np.ndarray, alpha: float) -> np.ndarray:
    """Average `values` over random walks that restart with probability 1 - alpha."""
    diffused = values = values.astype(np.float32)
    for _ in range(_DIFFUSION_STEPS):
        diffused = diffusion_step(graph, diffused, values, alpha)
    return diffused


def directions(diffused: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Centre diffused rows, and undo the shrinking that averaging causes."""
    return normalize(diffused - centre)
