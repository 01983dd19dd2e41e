"""PreparedData: the rows as named blocks of features, with their graph and sources."""

import copy
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from skhet.data._rows import Matrix, apply_vectorizer, check_rows
from skhet.preparation._column_vectors import (
    ColumnVectors,
    embed_columns,
    mean_word_vectors,
)
from skhet.preparation._columns import ColumnMap, meaningful_names, stack_rows
from skhet.preparation._features import FeatureMap, lsa_inflation, sample_rows
from skhet.preparation._graph import NeighborGraph

_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class PreparedRows:
    """Some rows of a vectorized matrix. They are copied and scaled only on demand."""

    feature_map: FeatureMap
    matrix: Matrix
    positions: np.ndarray

    @classmethod
    def read(cls, feature_map: FeatureMap, rows: Any) -> Self:
        """Vectorize checked `rows` with steps that are already fitted."""
        matrix = apply_vectorizer(feature_map.vectorizer, rows)
        return cls(feature_map, matrix, np.arange(matrix.shape[0]))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, selection: Any) -> Self:
        return replace(self, positions=self.positions[selection])

    def columns(self) -> Matrix:
        """Return the scaled columns."""
        return self.feature_map.columns(self.matrix[self.positions])


@dataclass(eq=False)
class PreparedDomain:
    """A domain's rows, after its vectorizer, and the steps fitted on them."""

    feature_map: FeatureMap
    matrix: Matrix
    column_names: np.ndarray | None

    def columns(self, positions: Any = slice(None)) -> Matrix:
        """Return the scaled columns of some rows."""
        return self.feature_map.columns(self.matrix[positions])

    @cached_property
    def features(self) -> Matrix:
        """The x of Eq. 1, for every row."""
        return self.feature_map.features(self.columns()).astype(np.float32)

    @cached_property
    def named_columns(self) -> dict[str, int]:
        """The position of each column whose name means something."""
        return meaningful_names(self.column_names)


@dataclass(eq=False)
class PreparedData:
    """The target and its sources, and what follows from them; each built on demand.

    Statistics and the graph are those of the `sample`, which is every row that the
    steps were fitted on, unless there are very many. Other rows are attached to
    their nearest sample rows.
    """

    target: PreparedDomain
    sources: list[PreparedDomain]
    embeddings: Any
    feature_embeddings: Any  # None when the columns' names are not to be used
    n_neighbors: int
    memory: Any
    n_fitted: int = field(init=False)
    sample: np.ndarray = field(init=False)
    _results: dict[Hashable, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.n_fitted = self.target.matrix.shape[0]
        self.sample = sample_rows(self.n_fitted)

    def take(self, positions: Any) -> PreparedRows:
        """Return the target's rows at these positions."""
        target = self.target
        return PreparedRows(target.feature_map, target.matrix, np.asarray(positions))

    def read(self, X: Any) -> PreparedRows:
        """Return other rows, whose columns the caller has checked, prepared alike."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature n")
            return PreparedRows.read(self.target.feature_map, check_rows(X))

    def with_rows(self, X: Any) -> Self:
        """Return a copy with `X` appended, outside the sample. Nothing is refitted."""
        extended = copy.copy(self)
        matrix = stack_rows([self.target.matrix, self.read(X).matrix])
        extended.target = replace(self.target, matrix=matrix)
        return extended

    def features(self, rows: PreparedRows) -> Matrix:
        """Return the x of Eq. 1."""
        return self.target.feature_map.features(rows.columns())

    def diffused(self, rows: PreparedRows) -> np.ndarray:
        """Return unit-length features, smoothed over the neighbour graph."""
        known = self.graph.diffused_nodes
        inside = np.zeros(len(rows), dtype=bool)
        if rows.matrix is self.target.matrix:
            inside = np.isin(rows.positions, self.sample)
        points = np.empty((len(rows), known.shape[1]), dtype=np.float32)
        points[inside] = known[np.searchsorted(self.sample, rows.positions[inside])]
        if not inside.all():
            centred = self.centred(rows[~inside].columns())
            points[~inside] = self.graph.diffused(centred, self.graph.attach(centred))
        return points

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Keep a result that no label of the target changes, for later fits."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    @cached_property
    def sample_columns(self) -> Matrix:
        """The sample's scaled columns."""
        return self.target.columns(self.sample)

    @cached_property
    def column_vectors(self) -> ColumnVectors | None:
        """Where the target's columns lie in label space, if that is known."""
        if self.feature_embeddings is None:
            return None
        return embed_columns(
            self.sample_columns,
            self.target.named_columns,
            self.target.feature_map,
            self.embeddings,
            self.feature_embeddings,
        )

    @cached_property
    def extra_blocks(self) -> dict[str, ColumnMap]:
        """The blocks that stand beside the columns' own features, by name."""
        found = self.column_vectors
        if found is None or not found.are_words:
            return {}
        return {"word_vectors": mean_word_vectors(self.sample_columns, found)}

    def blocks(self, columns: Matrix) -> dict[str, np.ndarray]:
        """Return every dense block of features for these scaled columns, by name."""
        extra = {name: block(columns) for name, block in self.extra_blocks.items()}
        return {"features": self.target.feature_map.dense_features(columns), **extra}

    @cached_property
    def sample_dense(self) -> np.ndarray:
        """The sample's blocks, side by side."""
        return np.hstack([*self.blocks(self.sample_columns).values()])

    @cached_property
    def _centre_and_length(self) -> tuple[np.ndarray, float]:
        dense = self.sample_dense
        return dense.mean(axis=0), np.sqrt(dense.var(axis=0).sum()) or 1.0

    def centred(self, columns: Matrix) -> np.ndarray:
        """Return the blocks, with mean 0 and mean squared length 1 on the sample."""
        centre, length = self._centre_and_length
        return (np.hstack([*self.blocks(columns).values()]) - centre) / length

    @cached_property
    def sample_centred(self) -> np.ndarray:
        """The same for the sample."""
        centre, length = self._centre_and_length
        return ((self.sample_dense - centre) / length).astype(np.float32)

    @cached_property
    def graph(self) -> NeighborGraph:
        """The neighbour graph of the sample."""
        return NeighborGraph(self.sample_centred, self.n_neighbors, self.memory)

    @cached_property
    def inflation(self) -> float:
        """How much larger a new row's scores are than a held-out fitted row's."""
        feature_map = self.target.feature_map
        if feature_map.lsa_basis is None or feature_map.keeps_columns:
            return 1.0
        return lsa_inflation(self.sample_columns, feature_map.lsa_basis, self.n_fitted)
