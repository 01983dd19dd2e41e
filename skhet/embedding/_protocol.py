"""All that a learner, which refits on the same rows, may use of the classifier's parts.

Each function takes the classifier itself, not a Pipeline or a search that holds it.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from skhet.data._rows import Matrix, count_rows
from skhet.embedding._classifier import HeteroEmbeddingClassifier
from skhet.embedding._inputs import check_parameters, prepare_rows
from skhet.embedding._sources import fitted_source, read_source_rows
from skhet.preparation._cache import PreparationCache
from skhet.preparation._data import PreparedData, PreparedRows
from skhet.preparation._input import read_fit_input
from skhet.preparation._table import as_table, infer_kinds


@dataclass(frozen=True, eq=False)
class Pool:
    """The work on some rows that no label changes. It is never saved."""

    _cache: PreparationCache
    _data: PreparedData
    _rows: PreparedRows

    @classmethod
    def prepare(
        cls,
        classifier: HeteroEmbeddingClassifier,
        rows: Any,
        previous: "Pool | None" = None,
        n_fitted: int | None = None,
    ) -> Self:
        """Check the parameters and the rows, and prepare them as `fit` would.

        Parameters
        ----------
        classifier : HeteroEmbeddingClassifier
            It stays as it is.
        rows : array-like, sparse matrix, DataFrame or list of str
        previous : Pool, default=None
            A pool of these rows, or of the first of them. Its work is reused as far as
            the parameters allow.
        n_fitted : int, default=None
            Fit the features and the graph on this many first rows, and only transform
            the others. None is all rows.
        """
        n_rows = count_rows(rows)
        cache = PreparationCache(rows, n_fitted)
        if previous is not None:
            is_whole = len(previous) == n_rows
            cache = previous._cache.extended(rows, [], n_fitted if is_whole else -1)
            cache.n_fitted = n_fitted or n_rows
        data = prepare(classifier, cache)
        return cls(cache, data, data.take(np.arange(n_rows)))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, positions: Any) -> Self:
        return replace(self, _rows=self._rows[positions])

    def read(self, X: Any) -> Self:
        """Return other rows, whose columns the caller has checked, prepared alike."""
        return replace(self, _rows=self._data.read(X))

    def read_phrase(self, phrase: str) -> tuple[Any, np.ndarray] | None:
        """Return the `words_and_dense` of a row that has `phrase` as each of its texts.

        Its other features are the mean row's. The result is None if the rows have no
        text, or if neither their words nor an encoder know anything of the phrase.
        """
        data, steps = self._data, self._data.target.feature_map
        if not steps.takes_texts:
            return None
        matrix = data.once(
            ("phrase", phrase), lambda: steps.vectorize_phrases([phrase], data.memory)
        )
        if not abs(matrix[:, steps.in_texts(steps.block_of_column)]).sum():
            return None
        view = replace(self, _rows=PreparedRows(steps, matrix, np.arange(1)))
        words, dense = view.words_and_dense()
        return words, dense * steps.in_texts(data.block_of_dense)

    def with_rows(self, X: Any) -> Self:
        """Return the pool with `X` appended. Nothing is refitted."""
        cache = self._cache.extended(None, X, self._cache.n_fitted)
        data = cache.contents[self._cache.contents.index(self._data)]
        return type(self)(cache, data, data.take(np.arange(len(self) + count_rows(X))))

    def features(self) -> Matrix:
        """Return the x of Eq. 1."""
        return self._data.features(self._rows)

    def words_and_dense(self) -> tuple[Any, np.ndarray]:
        """Return the CSR tf-idf of the words, or None, and centred dense features."""
        columns = self._rows.columns()
        words = sparse.csr_matrix(columns.sparse) if columns.sparse.shape[1] else None
        return words, self._data.space.centred(self._data.dense(columns))

    def diffused(self) -> np.ndarray:
        """Return unit-length features, smoothed over the neighbour graph."""
        return self._data.diffused(self._rows)

    @property
    def in_graph(self) -> np.ndarray:
        """The mask of the rows whose diffused features are already known."""
        if self._rows.matrix is not self._data.target.matrix:
            return np.zeros(len(self), dtype=bool)
        return np.isin(self._rows.positions, self._data.sample)

    def fit(
        self, classifier: HeteroEmbeddingClassifier, y: Any, **fit_params: Any
    ) -> HeteroEmbeddingClassifier:
        """Fit in place, on a pool that `prepare` returned for the same parameters."""
        with self._cache.active():
            return classifier.fit(self._cache.rows, y, **fit_params)

    def call(self, fitted: HeteroEmbeddingClassifier, method_name: str) -> np.ndarray:
        """Return `predict_proba`, `decision_function` or `transform` of these rows.

        `fitted` comes from `fit` of this pool, or of the pool that this one was made
        from by indexing, `read` or `with_rows`.
        """
        return getattr(fitted, method_name)(self._rows)


def column_kinds(classifier: HeteroEmbeddingClassifier, table: Any) -> list[str]:
    """Return the kind of each of a frame's columns, were there no `vectorizer`.

    It is cheap, and neither warns nor needs anything to learn from.
    """
    return list(infer_kinds(as_table(table), {}).values())


def source_projection(
    fitted: HeteroEmbeddingClassifier,
    index: int | str,
    positions: Any,
    pool: Pool | None = None,
) -> np.ndarray:
    """Return x W_S W_f for some rows of the source with this position or name.

    `pool` is the one that fitted the classifier, which spares vectorizing them again.
    """
    domain, branch = fitted_source(fitted, index)
    project = fitted._network.project
    for source in [] if pool is None else pool._data.sources:
        if source.feature_map is branch.feature_map:
            return project(branch, branch.inputs(source.columns(positions)))
    rows = _safe_indexing(domain.X, positions)
    columns = read_source_rows(rows, domain, branch.feature_map)
    return project(branch, branch.inputs(columns))


def prepare(
    classifier: HeteroEmbeddingClassifier, cache: PreparationCache
) -> PreparedData:
    """Return what `Pool.prepare` holds."""
    classifier = clone(classifier)
    check_parameters(classifier)
    rows, _ = read_fit_input(classifier, cache.rows)
    return prepare_rows(classifier, rows, cache)
