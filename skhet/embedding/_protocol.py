"""All that a learner, which refits on the same rows, may use of the classifier's parts.

Each function takes the classifier itself, not a Pipeline or a search that holds it.
"""

import hashlib
import io
import os
import pickle
import warnings
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import normalize
from sklearn.utils import _safe_indexing

from skhet._persistence import restored_on_error
from skhet.data._domain import Domain, check_has_rows
from skhet.data._rows import Matrix, check_rows, count_rows, take_rows
from skhet.embedding._classifier import HeteroEmbeddingClassifier
from skhet.embedding._inputs import check_parameters, read_settings
from skhet.embedding._label_space import read_label_space
from skhet.embedding._models import Tuning, model_scores
from skhet.embedding._network import fitted_source, read_source_rows
from skhet.preparation._features import COLUMNS, Features
from skhet.preparation._input import fill_gaps, read_fit_input
from skhet.preparation._prepare import PreparedData, Settings, prepare
from skhet.preparation._table import as_table, infer_kinds

_INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_")
# The settings on which the prepared sources depend.
_SOURCE_SETTINGS = (
    "vectorizer",
    "lsa_components",
    "scale",
    "encoder",
    "column_kinds",
    "sources",
)


@dataclass(frozen=True, eq=False)
class Pool:
    """The work on some rows that no label changes. It is never saved."""

    _data: PreparedData
    _digests: dict[str, str]  # of each setting
    _n_fitted: int
    _attributes: dict[str, Any]  # what scikit-learn records of X
    _features: Features  # the target's own, unless these are other rows
    _positions: np.ndarray
    _given: tuple[Any, ...] = ()  # the same rows as they came, in parts, for teachers
    _tunings: list[Tuning] = field(default_factory=list)  # of the last fits

    @classmethod
    def prepare(
        cls,
        classifier: HeteroEmbeddingClassifier,
        rows: Any,
        previous: "Pool | None" = None,
        n_fitted: int | None = None,
    ) -> "Pool":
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
        classifier, n_rows = clone(classifier), count_rows(rows)
        n_fitted = min(n_fitted or n_rows, n_rows)
        check_parameters(classifier)
        digests, sources = _digests(read_settings(classifier, None)), None
        tunings = []
        if previous is not None:
            if (previous._digests, previous._n_fitted, len(previous)) == (
                digests,
                n_fitted,
                n_rows,
            ):
                return previous
            if all(
                previous._digests[name] == digests[name] for name in _SOURCE_SETTINGS
            ):
                sources, tunings = previous._data.sources, previous._tunings
        given = check_rows(rows)
        rows, vectorizer = read_fit_input(classifier, rows)
        data = prepare(
            rows if n_fitted == n_rows else take_rows(rows, slice(n_fitted)),
            getattr(classifier, "feature_names_in_", None),
            read_settings(classifier, vectorizer),
            classifier.memory,
            classifier.verbose,
            sources,
        )
        attributes = {
            k: v for k, v in vars(classifier).items() if k in _INPUT_ATTRIBUTES
        }
        pool = cls(
            data,
            digests,
            n_fitted,
            attributes,
            data.target.features,
            np.arange(n_fitted),
        )
        if n_fitted < n_rows:
            pool = pool.with_rows(take_rows(rows, slice(n_fitted, n_rows)))
        return replace(pool, _given=(given,), _tunings=tunings)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, positions: Any) -> Self:
        return replace(self, _positions=self._positions[positions])

    @property
    def _rows(self) -> Features:
        return self._features[self._positions]

    def _holding(self, features: Features) -> Self:
        return replace(self, _features=features, _positions=np.arange(len(features)))

    def read(self, X: Any) -> Self:
        """Return other rows, whose columns the caller has checked, prepared alike."""
        data, featurizer = self._data, self._data.target.featurizer
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature n")
            rows = fill_gaps(check_rows(X), featurizer.vectorizer, data.reference_rows)
            parts = featurizer.vectorize(rows, data.memory)
        return replace(self._holding(featurizer.scale_compactly(parts)), _given=(X,))

    def read_phrase(self, phrase: str) -> tuple[Any, np.ndarray] | None:
        """Return the `words_and_dense` of a row that has `phrase` as each of its texts.

        Its other features are the mean row's. The result is None if the rows have no
        text, or if neither their words nor an encoder know anything of the phrase.
        """
        data, featurizer = self._data, self._data.target.featurizer
        if not featurizer.takes_texts:
            return None
        row = data.once(
            ("phrase", phrase), lambda: featurizer.read_phrases([phrase], data.memory)
        )
        if not (row.sparse.nnz or featurizer.encoded_columns):
            return None
        words, dense = self._holding(row).words_and_dense()
        in_texts = [np.full(len(v.centre), v.name != COLUMNS) for v in data.views]
        return words, dense * np.concatenate(in_texts)

    def with_rows(self, X: Any) -> Self:
        """Return the pool with `X` appended. Nothing is refitted."""
        data = self._data.with_rows(self.read(X)._features)
        pool = replace(self, _data=data, _given=(*self._given, X))
        return pool._holding(data.target.features)

    def features(self) -> Matrix:
        """Return the x of Eq. 1."""
        return self._data.target.featurizer.inputs(self._rows)

    def words_and_dense(self) -> tuple[Any, np.ndarray]:
        """Return the CSR tf-idf of the words, or None, and centred dense features."""
        rows = self._rows
        dense = [view.share**0.5 * view.place(rows).dense for view in self._data.views]
        return normalize(rows.sparse) if rows.n_sparse else None, np.hstack(dense)

    def diffused(self) -> np.ndarray:
        """Return unit-length features, smoothed over each view's neighbour graph."""
        inside, parts = self.in_graph, []
        nodes = np.searchsorted(self._data.sample, self._positions[inside])
        for view in self._data.views:
            points = np.empty((len(self), view.diffused.shape[1]), dtype=np.float32)
            points[inside] = view.diffused[nodes]
            if not inside.all():
                points[~inside] = view.diffuse_others(self[~inside]._rows)
            parts.append(view.share**0.5 * points)
        return np.hstack(parts)

    @property
    def in_graph(self) -> np.ndarray:
        """The mask of the rows whose diffused features are already known."""
        is_own = self._features is self._data.target.features
        return np.isin(self._positions, self._data.sample) & is_own

    def fit(
        self, classifier: HeteroEmbeddingClassifier, y: Any, **fit_params: Any
    ) -> HeteroEmbeddingClassifier:
        """Fit in place, on a pool that `prepare` returned for the same parameters."""
        with restored_on_error(classifier):
            check_parameters(classifier)
            for name in _INPUT_ATTRIBUTES:
                classifier.__dict__.pop(name, None)
            classifier.__dict__.update(self._attributes)
            labels = read_label_space(classifier, y, len(self), **fit_params)
            classifier._fit(self._data, labels, self._given, self._tunings)
        return classifier

    def call(self, fitted: HeteroEmbeddingClassifier, method_name: str) -> np.ndarray:
        """Return `predict_proba`, `decision_function` or `transform` of these rows.

        `fitted` comes from `fit` of this pool, or of the pool that this one was made
        from by indexing, `read` or `with_rows`.
        """
        taught = model_scores(fitted, self._given, self._positions, is_pool=True)
        return getattr(fitted, method_name)(self._rows.beside(taught))


def _digests(settings: Settings) -> dict[str, str]:
    """Hash each setting by content, but what clones share by identity.

    Vectors and encoders can take gigabytes, and a lambda cannot be pickled.
    """
    large = (settings.label_embeddings, settings.feature_embeddings, settings.encoder)
    shared = {
        id(value) for value in large if not isinstance(value, str | os.PathLike | None)
    }

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            is_shared = isinstance(part, FunctionType | type | Domain | FrozenEstimator)
            return id(part) if is_shared or id(part) in shared else None

    def digest(value: Any) -> str:
        file = io.BytesIO()
        Pickler(file).dump(value)
        return hashlib.sha256(file.getvalue()).hexdigest()

    return {name: digest(value) for name, value in settings._asdict().items()}


def column_kinds(classifier: HeteroEmbeddingClassifier, table: Any) -> list[str]:
    """Return the kind of each of a frame's columns, were there no `vectorizer`.

    It is cheap, and neither warns nor needs anything to learn from.
    """
    return list(infer_kinds(as_table(table), classifier.column_kinds or {}).values())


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
    for source in [] if pool is None else pool._data.sources:
        if source.featurizer is branch.featurizer:
            return fitted._network.project(branch, source.features[positions])
    check_has_rows([domain], "source")
    rows = _safe_indexing(domain.X, positions)
    return fitted._network.project(branch, read_source_rows(rows, domain, branch))
