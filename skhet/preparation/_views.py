"""Views: the words, the embedding and the table columns, each as a space of its own.

One view may suit a task that another misses, so each has its own distances and its own
neighbour graph, and the labels decide between them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from skhet._constants import FEATURE_DIFFUSION, ONE_WAY_LINK
from skhet.data._cache import cached_call
from skhet.preparation._blocks import EMBEDDING, WORDS
from skhet.preparation._features import Features
from skhet.preparation._featurizer import Featurizer
from skhet.preparation._fitting import sample_rows
from skhet.preparation._graph import diffuse, neighbor_links, transitions

COLUMNS = "columns"
_ROWS_FOR_DISTANCES = 1000
_NEAR_NEIGHBOR = 10


@dataclass(frozen=True, eq=False)
class View:
    """Some columns of the rows, with each part at a mean squared length of 1.

    The dense part is also centred. Statistics and the graph are those of the first
    `n_sample` rows, to which any others are attached.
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

    @classmethod
    def fit(
        cls,
        name: str,
        columns: np.ndarray,
        features: Features,
        n_neighbors: int,
        memory: Any,
    ) -> Self:
        """Return the view of these columns of the sample."""
        own = _select(features, columns)
        variances = own.dense.var(axis=0, dtype=float)
        words = own.squares()[: own.n_sparse].sum() / len(own)
        scales = float(words or 1) ** -0.5, float(variances.sum() or 1) ** -0.5
        centre = own.dense.mean(axis=0, dtype=float).astype(np.float32)
        view = cls(name, columns, centre, scales, own, n_neighbors, memory)
        return replace(view, rows=view.place(features))

    def place(self, features: Features) -> Features:
        """Return other rows in this view."""
        own = _select(features, self.columns)
        dense = (own.dense.astype(np.float32) - self.centre) * self.scales[1]
        if self.name != COLUMNS:
            # Or else the rows that lack a text would be each other's neighbours.
            dense[~own.dense.any(axis=1)] = 0
        return Features(own.sparse * self.scales[0], dense)

    def with_rows(self, features: Features) -> Self:
        """Return the view of the sample followed by these rows."""
        rows = Features.stack([self.rows, self.place(features)])
        return replace(self, rows=rows, sample=self)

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

    def _on_sphere(self, dense: np.ndarray) -> np.ndarray:
        """Scale rows to unit length, for the cosines of the graph.

        An extra coordinate keeps the distance from the centre, which matters in few
        dimensions: without it, one column would collapse to two points.
        """
        lift = np.full((len(dense), 1), self.n_dimensions**-0.5, dtype=np.float32)
        return normalize(np.hstack([dense, lift]))

    @cached_property
    def _nodes(self) -> np.ndarray:
        return self._on_sphere(self.rows.dense)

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
        return transitions(self._links)

    @cached_property
    def _averaged(self) -> np.ndarray:
        return diffuse(self.steps, self._nodes, *FEATURE_DIFFUSION)

    @cached_property
    def diffused(self) -> np.ndarray:
        """The rows' features averaged over the graph, centred and of unit length."""
        return normalize(self._averaged - self._averaged.mean(axis=0))

    def diffuse_others(self, features: Features) -> np.ndarray:
        """Return the same for other rows, from their nearest rows of the sample."""
        own, alpha = self._on_sphere(self.place(features).dense), FEATURE_DIFFUSION[0]
        steps = transitions(neighbor_links(self._nodes, self.n_neighbors, own))
        averaged = alpha * (steps @ self._averaged) + (1 - alpha) * own
        return normalize(averaged - self._averaged.mean(axis=0))


def find_views(
    featurizer: Featurizer, sample: Features, n_neighbors: int, memory: Any
) -> list[View]:
    """Return the views in which the sample's rows differ, or else one in which not."""
    names = np.full(sample.n_columns, WORDS, dtype=object)
    for block, lsa in zip(featurizer.blocks, featurizer.lsa_columns, strict=True):
        name = block.kind if block.kind in (WORDS, EMBEDDING) else COLUMNS
        names[np.r_[featurizer.columns[block.positions], lsa]] = name
    if (vectors := featurizer.word_vectors) is not None:
        names[-len(vectors.intercept) :] = names[vectors.columns[0]]
    is_dense = np.arange(sample.n_columns) >= sample.n_sparse
    # Rounding would make noise of a constant column.
    is_used = ~is_dense
    is_used[is_dense] = np.ptp(sample.dense, axis=0) > 0
    if not is_used[is_dense].any():
        is_used[-1] = True
    views = [
        View.fit(
            name, np.flatnonzero(is_used & (names == name)), sample, n_neighbors, memory
        )
        for name in dict.fromkeys(names[is_used & is_dense])
    ]
    total = sum(view.scales[1] ** -2 for view in views)
    return [replace(view, share=view.scales[1] ** -2 / total) for view in views]


def _select(features: Features, columns: np.ndarray) -> Features:
    words, dense = np.split(columns, [np.searchsorted(columns, features.n_sparse)])
    own = (
        features.sparse
        if len(words) == features.n_sparse
        else features.sparse[:, words]
    )
    return Features(own, features.dense[:, dense - features.n_sparse])
