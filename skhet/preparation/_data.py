"""PreparedData: the rows as named blocks of features, with their graph and sources."""

import copy
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.utils.extmath import row_norms

from skhet.data._column_names import name_positions
from skhet.data._rows import Matrix, check_rows
from skhet.preparation._column_vectors import (
    ColumnVectors,
    embed_columns,
    mean_word_vectors,
)
from skhet.preparation._columns import ColumnMap
from skhet.preparation._features import FeatureMap
from skhet.preparation._fitting import sample_rows
from skhet.preparation._graph import NeighborGraph
from skhet.preparation._matrix import MixedMatrix, stack_rows
from skhet.preparation._reference import fill_gaps
from skhet.preparation._space import FeatureSpace

_Result = TypeVar("_Result")
# Each holds several copies of the sample.
_MAX_GRAPHS = 3
# The share of the variance that must move between blocks before the graph follows.
_SAME_GRAPH_WITHIN = 0.3


@dataclass(frozen=True, eq=False)
class PreparedRows:
    """Some rows of a vectorized matrix. They are copied and scaled only on demand."""

    feature_map: FeatureMap
    matrix: Matrix
    positions: np.ndarray

    @classmethod
    def read(
        cls, feature_map: FeatureMap, rows: Any, memory: Any, verbose: int = 0
    ) -> Self:
        """Vectorize checked `rows` with steps that are already fitted."""
        matrix = feature_map.vectorize(rows, memory, verbose)
        return cls(feature_map, matrix, np.arange(matrix.shape[0]))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, selection: Any) -> Self:
        return replace(self, positions=self.positions[selection])

    def columns(self) -> MixedMatrix:
        """Return the scaled columns."""
        return self.feature_map.columns(self.matrix[self.positions])


@dataclass(eq=False)
class PreparedDomain:
    """A domain's rows, after its vectorizer, and the steps fitted on them."""

    feature_map: FeatureMap
    matrix: Matrix
    column_names: Any  # an array of strings, or None

    def columns(self, positions: Any = slice(None)) -> MixedMatrix:
        """Return the scaled columns of some rows."""
        return self.feature_map.columns(self.matrix[positions])

    @cached_property
    def features(self) -> Matrix:
        """The x of Eq. 1, for every row."""
        return self.feature_map.features(self.columns()).astype(np.float32)

    @cached_property
    def named_columns(self) -> dict[str, list[int]]:
        """The columns of each name that means something."""
        return name_positions(self.column_names)

    @cached_property
    def is_empty(self) -> np.ndarray:
        """The mask of the texts with no word, unless all are so."""
        blocks = self.feature_map.blocks
        only_texts = all(block.has_unit_rows for block in blocks)
        is_empty = only_texts & (row_norms(self.matrix) == 0)
        return is_empty & ~is_empty.all()


@dataclass(eq=False)
class PreparedData:
    """The target and its sources, and what follows from them; each built on demand.

    Statistics and the graph are those of the `sample`, which is every row that the
    steps were fitted on, bar empty texts, unless there are very many. Other rows are
    attached to their nearest sample rows.
    """

    target: PreparedDomain
    sources: list[PreparedDomain]
    pairs: list[tuple[MixedMatrix, MixedMatrix] | None]  # of each source
    embeddings: Any
    feature_embeddings: Any  # None when the columns' names are not to be used
    n_neighbors: int
    memory: Any
    reference_rows: Any  # typical values of the target's columns
    n_fitted: int = field(init=False)
    sample: np.ndarray = field(init=False)
    _results: dict[Hashable, Any] = field(init=False, default_factory=dict)
    _graphs: dict[Hashable, NeighborGraph] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.n_fitted = self.target.matrix.shape[0]
        filled = np.flatnonzero(~self.target.is_empty)
        self.sample = filled[sample_rows(len(filled))]

    def take(self, positions: Any) -> PreparedRows:
        """Return the target's rows at these positions."""
        target = self.target
        return PreparedRows(target.feature_map, target.matrix, np.asarray(positions))

    def read(self, X: Any) -> PreparedRows:
        """Return other rows, whose columns the caller has checked, prepared alike."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature n")
            steps = self.target.feature_map
            rows = fill_gaps(check_rows(X), steps.vectorizer, self.reference_rows)
            return PreparedRows.read(steps, rows, self.memory)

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
        # The last fit's graph, in which the blocks are weighed by its labels.
        graph = next(reversed(self._graphs.values()), None) or self.graph(self.space)
        known = graph.diffused_nodes
        inside = np.zeros(len(rows), dtype=bool)
        if rows.matrix is self.target.matrix:
            inside = np.isin(rows.positions, self.sample)
        points = np.empty((len(rows), known.shape[1]), dtype=np.float32)
        points[inside] = known[np.searchsorted(self.sample, rows.positions[inside])]
        if not inside.all():
            dense = self.dense(rows[~inside].columns())
            points[~inside] = graph.diffused(dense, graph.attach(dense))
        return points

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Keep a result that no label of the target changes, for later fits."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    @cached_property
    def sample_columns(self) -> MixedMatrix:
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

    def dense(self, columns: MixedMatrix) -> np.ndarray:
        """Return the dense features of these scaled columns, and the extra blocks."""
        features = self.target.feature_map.dense_features(columns)
        extra = [block(columns) for block in self.extra_blocks.values()]
        return np.hstack([features, *extra]) if extra else features

    def columns_and_dense(
        self, positions: np.ndarray
    ) -> tuple[MixedMatrix, np.ndarray]:
        """Return the scaled columns of these rows of X, and their `dense` features."""
        if not np.isin(positions, self.sample).all():
            columns = self.target.columns(positions)
            return columns, self.dense(columns)
        if np.array_equal(positions, self.sample):
            return self.sample_columns, self.sample_dense
        rows = np.searchsorted(self.sample, positions)
        return self.sample_columns[rows], self.sample_dense[rows]

    @cached_property
    def sample_dense(self) -> np.ndarray:
        """The same for the sample."""
        return self.dense(self.sample_columns)

    @cached_property
    def block_of_dense(self) -> np.ndarray:
        """For each column of `dense`, its block. Word vectors go with their words."""
        feature_map, found = self.target.feature_map, self.column_vectors
        extra = [
            np.full(
                len(block.intercept), feature_map.block_of_column[found.positions[0]]
            )
            for block in self.extra_blocks.values()
            if found is not None
        ]
        return np.concatenate([feature_map.block_of_feature, *extra])

    @cached_property
    def space(self) -> FeatureSpace:
        """The blocks' centres and weights, before any label is seen."""
        return FeatureSpace.fit(
            self.target.feature_map,
            self.block_of_dense,
            self.sample_columns,
            self.sample_dense,
        )

    def graph(self, space: FeatureSpace) -> NeighborGraph:
        """Return the sample's neighbour graph in `space`, or in one much like it.

        Small changes of weight move few links, and are not worth a new search.
        """
        if abs(space.shares - self.space.shares).sum() / 2 < _SAME_GRAPH_WITHIN:
            space = self.space
        octaves = np.log2(space.factors / space.factors.max()).round()
        key = tuple(octaves.tolist())
        graph = self._graphs.pop(key, None) or NeighborGraph(
            self.sample_dense,
            space.with_factors(2**octaves).centred,
            self.n_neighbors,
            self.memory,
        )
        self._graphs[key] = graph
        if len(self._graphs) > _MAX_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        return graph
