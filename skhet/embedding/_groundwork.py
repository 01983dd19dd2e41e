"""The part of `fit` that no target label changes, so that it can be reused."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skhet.data._cache import cached_call
from skhet.data._embeddings import embed_phrases
from skhet.data._features import (
    ColumnMap,
    FeatureMap,
    centred_map,
    lsa_inflation,
    meaningful_names,
    sample_rows,
)
from skhet.data._rows import Matrix
from skhet.evidence import _graph, _names
from skhet.evidence._neighbors import FEATURE_DIFFUSION
from skhet.evidence._source import class_profiles, self_test, standardise

_WORD_BLOCK_LENGTH = 0.7
_LOW_COVERAGE = 0.01


@dataclass
class PreparedDomain:
    """A domain's rows, after its vectorizer, and the steps fitted on them."""

    feature_map: FeatureMap
    matrix: Matrix
    column_names: np.ndarray | None

    def columns(self, rows: Any = slice(None)) -> Matrix:
        return self.feature_map.columns(self.matrix[rows])

    @cached_property
    def features(self) -> Matrix:
        return self.feature_map.features(self.columns()).astype(np.float32)

    @cached_property
    def named_columns(self) -> dict[str, int]:
        return meaningful_names(self.column_names)


@dataclass(frozen=True)
class ColumnVectors:
    """Where the target's columns lie in label space."""

    positions: np.ndarray
    vectors: np.ndarray
    coverage: float
    are_words: bool


@dataclass(frozen=True)
class Bridge:
    """A source's class profiles on the target columns that it shares."""

    positions: np.ndarray
    profiles: np.ndarray
    skill: float


@dataclass
class Groundwork:
    """The prepared domains, and what follows from them; each part built on demand.

    Statistics and the graph are those of the `sample`, which is every row unless
    there are very many. Other rows are attached to their nearest sample rows.
    """

    target: PreparedDomain
    sources: list[PreparedDomain]
    embeddings: Any
    feature_embeddings: Any  # None when the names are not to be used
    n_neighbors: int
    memory: Any
    sample: np.ndarray = field(init=False)
    has_warned: bool = field(init=False, default=False)
    _bridges: dict[int, Bridge | None] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.sample = sample_rows(self.target.matrix.shape[0])

    @cached_property
    def sample_columns(self) -> Matrix:
        return self.target.columns(self.sample)

    @cached_property
    def column_vectors(self) -> ColumnVectors | None:
        if self.feature_embeddings is None:
            return None
        n_columns = self.target.matrix.shape[1]
        if not isinstance(self.feature_embeddings, str):
            vectors = check_array(self.feature_embeddings, dtype=np.float32)
            positions = np.flatnonzero(vectors.any(axis=1))
            vectors = vectors[positions]
        elif self.feature_embeddings == "identity":
            return ColumnVectors(np.arange(n_columns), np.eye(n_columns), 1.0, False)
        elif self.embeddings is None or not self.target.named_columns:
            return None
        else:
            named = self.target.named_columns
            known, vectors = embed_phrases(self.embeddings, list(named))
            positions = np.array(list(named.values()))[known]
        covered = _names.coverage(self.sample_columns, positions)
        if covered < _LOW_COVERAGE:
            warnings.warn(
                f"label_embeddings covers almost none of the columns ({len(positions)} "
                f"of {n_columns}), so the label names add little. Use vectors in the "
                "language of the columns, or set feature_embeddings=None.",
                stacklevel=2,
            )
        if covered == 0:
            return None
        are_words = self.target.feature_map.is_sparse or (
            self.target.feature_map.vectorizer is not None
            and self.sample_columns.min() >= 0
        )
        if are_words and len(positions) > 1:
            use = np.asarray(abs(self.sample_columns).sum(axis=0)).ravel()[positions]
            vectors = _names.centre_vectors(vectors, use)
        return ColumnVectors(positions, vectors.astype(np.float32), covered, are_words)

    @cached_property
    def word_map(self) -> ColumnMap | None:
        """Rows to their words' mean vector, which ties synonyms together."""
        found = self.column_vectors
        if found is None or not found.are_words:
            return None
        centred = centred_map(self.sample_columns, found.positions, found.vectors)
        return centred * (_WORD_BLOCK_LENGTH * found.coverage)

    def bridge(self, index: int, rows: np.ndarray, codes: np.ndarray) -> Bridge | None:
        """Return the bridge from a source, given its labelled rows and their codes."""
        if index not in self._bridges:
            self._bridges[index] = self._build_bridge(self.sources[index], rows, codes)
        return self._bridges[index]

    def _build_bridge(
        self, source: PreparedDomain, rows: np.ndarray, codes: np.ndarray
    ) -> Bridge | None:
        ours, theirs = self.target.named_columns, source.named_columns
        shared_names = [name for name in ours if name in theirs]
        if not shared_names:
            return None
        positions = np.array([ours[name] for name in shared_names])
        shared = source.columns(rows)[:, [theirs[name] for name in shared_names]]
        scales = np.ones(len(positions))
        if sparse.issparse(shared) or sparse.issparse(self.sample_columns):
            shared = sparse.csr_matrix(shared)
        else:
            shared, _ = standardise(shared)
            _, scales = standardise(self.sample_columns[:, positions])
        n_classes = codes.max() + 1
        profiles = class_profiles(shared, codes, n_classes) / scales[:, None]
        return Bridge(positions, profiles, self_test(shared, codes, n_classes))

    def _dense(self, columns: Matrix) -> np.ndarray:
        features = self.target.feature_map.dense_features(columns)
        if self.word_map is None:
            return features
        return np.hstack([features, self.word_map(columns)])

    @cached_property
    def sample_dense(self) -> np.ndarray:
        """The sample's dense features, followed by its mean word vectors."""
        return self._dense(self.sample_columns)

    @cached_property
    def _centre_and_length(self) -> tuple[np.ndarray, float]:
        dense = self.sample_dense
        return dense.mean(axis=0), np.sqrt(dense.var(axis=0).sum()) or 1.0

    def centred(self, columns: Matrix) -> np.ndarray:
        """Dense features with mean 0 and mean squared length 1 on the sample."""
        centre, length = self._centre_and_length
        return (self._dense(columns) - centre) / length

    @cached_property
    def sample_centred(self) -> np.ndarray:
        centre, length = self._centre_and_length
        return ((self.sample_dense - centre) / length).astype(np.float32)

    @cached_property
    def inflation(self) -> float:
        """How much larger a new row's scores are than a held-out fitted row's."""
        feature_map, n_rows = self.target.feature_map, self.target.matrix.shape[0]
        if feature_map.lsa_basis is None or feature_map.keeps_columns:
            return 1.0
        return lsa_inflation(self.sample_columns, feature_map.lsa_basis, n_rows)

    @cached_property
    def _nodes(self) -> np.ndarray:
        return _graph.on_sphere(self.sample_centred)

    @cached_property
    def graph(self) -> Any:
        return cached_call(
            self.memory, _graph.neighbor_links, self._nodes, self.n_neighbors
        )

    def links(self, columns: Matrix) -> Any:
        """Weights from rows outside the sample to their neighbours in it."""
        rows = _graph.on_sphere(self.centred(columns))
        return _graph.neighbor_links(self._nodes, self.n_neighbors, rows)

    @cached_property
    def _diffused(self) -> np.ndarray:
        return _graph.diffuse(self.graph, self._nodes, FEATURE_DIFFUSION)

    @cached_property
    def sample_diffused(self) -> np.ndarray:
        """The sample's diffused features, centred and of unit length."""
        return _graph.directions(self._diffused, self._diffused.mean(axis=0))

    def diffused(self, columns: Matrix, links: Any = None) -> np.ndarray:
        """The same for rows outside the sample."""
        links = self.links(columns) if links is None else links
        own = _graph.on_sphere(self.centred(columns))
        values = _graph.diffusion_step(links, self._diffused, own, FEATURE_DIFFUSION)
        return _graph.directions(values, self._diffused.mean(axis=0))
