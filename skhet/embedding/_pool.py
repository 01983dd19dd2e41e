"""Features and neighbour graphs of the rows.

They do not depend on the labels, so a learner computes them once.
"""

import hashlib
import io
import os
import pickle
import warnings
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import normalize

from skhet.columns._base import COLUMNS
from skhet.data._domain import Domain
from skhet.data._rows import Matrix
from skhet.data._table import Table
from skhet.embedding._settings import ClassifierSettings
from skhet.embedding._tuning import RecentTunings
from skhet.evidence._task import LabelSpace
from skhet.preparation._prepared import PreparationSettings, PreparedData, prepare
from skhet.reading._features import Features

# The settings on which the prepared sources depend.
_SOURCE_SETTINGS = (
    "vectorizer",
    "lsa_components",
    "scale",
    "encoders",
    "image_encoder",
    "column_kinds",
    "sources",
)


@dataclass(frozen=True, eq=False)
class Pool:
    """Prepared rows, which the classifier's methods take as `X`. It is never saved.

    `fit` takes a pool that `prepare` made for the same parameters. The other methods
    then take that pool, or one made from it by indexing, `read` or `with_rows`.

    Attributes
    ----------
    data : PreparedData
        The fitted steps and graphs, of the target and the sources.
    tables : tuple of Table
        The rows as they came, for teachers and a tuned encoder.
    table_features : Features
        Those of all rows of `tables`.
    positions : ndarray
        The rows of `tables` that this pool holds.
    n_fitted : int
        The steps and graphs were fitted on this many first rows of `data`.
    digests : dict
        A hash of each setting of `data`.
    tunings : RecentTunings
        Those of the last fits.
    """

    data: PreparedData
    tables: tuple[Table, ...]
    table_features: Features
    positions: np.ndarray
    n_fitted: int
    digests: dict[str, str] = field(default_factory=dict)
    tunings: RecentTunings = field(default_factory=RecentTunings)

    @classmethod
    def of(cls, data: PreparedData, table: Table) -> Self:
        """Return the pool of the rows from which `data` was prepared."""
        features = data.target.features
        return cls(data, (table,), features, np.arange(len(features)), len(features))

    @classmethod
    def for_labels(
        cls, settings: ClassifierSettings, table: Table, labels: LabelSpace
    ) -> Self:
        """Prepare the rows, and give these labels to any step that reads labels."""
        data = prepare(
            table,
            settings.preparation(),
            settings.memory,
            settings.verbose,
            targets=[labels.target, *labels.sources],
        )
        return cls.of(data, table)

    @classmethod
    def prepare(
        cls,
        classifier: BaseEstimator,
        rows: object,
        previous: Self | None = None,
        n_fitted: int | None = None,
    ) -> Self:
        """Check the parameters and the rows, and prepare them as `fit` would.

        Parameters
        ----------
        classifier : HeteroEmbeddingClassifier
            Only its parameters are read.
        rows : Table, or any `X` of `fit`
        previous : Pool, default=None
            A pool of these rows, or of the first of them. Its work is reused as far as
            the parameters allow.
        n_fitted : int, default=None
            Fit the features and the graph on this many first rows, and only transform
            the others. None is all rows.
        """
        settings = ClassifierSettings.of(classifier)
        table = Table.of(rows)
        n_rows = len(table)
        n_fitted = min(n_fitted or n_rows, n_rows)
        digests = _digests(settings.preparation())
        sources = None
        tunings = RecentTunings()
        if previous is not None:
            has_same_rows = previous.n_fitted == n_fitted and len(previous) == n_rows
            if has_same_rows and previous.digests == digests:
                return previous
            if all(previous.digests[key] == digests[key] for key in _SOURCE_SETTINGS):
                sources = previous.data.sources
                tunings = previous.tunings

        fitted_rows = table if n_fitted == n_rows else table.take(slice(n_fitted))
        preparation = settings.for_rows(fitted_rows).preparation()
        data = prepare(
            fitted_rows, preparation, settings.memory, settings.verbose, sources=sources
        )
        pool = cls.of(data, fitted_rows)
        if n_fitted < n_rows:
            pool = pool.with_rows(table.take(slice(n_fitted, n_rows)))
        return replace(pool, digests=digests, tunings=tunings)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, positions: np.ndarray | list[int] | slice) -> Self:
        return replace(self, positions=self.positions[positions])

    @property
    def selected_features(self) -> Features:
        """The Features of this pool's rows."""
        return self.table_features[self.positions]

    def _holding(self, features: Features, tables: tuple[Table, ...]) -> Self:
        """Return a pool of other rows, with the same fitted steps and graphs."""
        positions = np.arange(len(features))
        return replace(
            self, tables=tables, table_features=features, positions=positions
        )

    def read(self, X: object) -> Self:
        """Return other rows, whose columns the caller has checked, prepared alike."""
        table = Table.of(X)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature n")
            features = self.data.target.featurizer.features(table, self.data.memory)
        return self._holding(features, (table,))

    def with_rows(self, X: object) -> Self:
        """Return the pool with `X` appended. Nothing is refitted."""
        added = self.read(X)
        data = self.data.with_rows(added.table_features)
        pool = replace(self, data=data)
        return pool._holding(data.target.features, (*self.tables, *added.tables))

    def read_phrase(
        self, phrase: str
    ) -> tuple[sparse.csr_matrix | None, np.ndarray] | None:
        """Return the `words_and_dense` of a row that has `phrase` as each of its texts.

        Its other features are the mean row's. The result is None if the rows have no
        text, or if neither their words nor an encoder know anything of the phrase.
        """
        data = self.data
        featurizer = data.target.featurizer
        if not featurizer.phrase_blocks:
            return None
        row = data.once(("phrase", phrase), lambda: data.read_phrases([phrase]))
        if not row.sparse.nnz and featurizer.encoder is None:
            return None
        words, dense = self._holding(row, ()).words_and_dense()
        is_text = [
            np.full(len(view.centre), view.name != COLUMNS) for view in data.views
        ]
        return words, dense * np.concatenate(is_text)

    def features(self) -> Matrix:
        """Return the rows as the network's inputs, the x of Eq. 1."""
        return self.data.target.featurizer.inputs(self.selected_features)

    def words_and_dense(self) -> tuple[sparse.csr_matrix | None, np.ndarray]:
        """Return the tf-idf of the words, or None, and centred dense features."""
        rows = self.selected_features
        dense = np.hstack(
            [view.share**0.5 * view.place(rows).dense for view in self.data.views]
        )
        if not rows.n_sparse:
            return None, dense
        return normalize(rows.sparse), dense

    def diffused(self) -> np.ndarray:
        """Return unit-length features, smoothed over each view's neighbour graph."""
        in_graph = self.in_graph
        nodes = np.searchsorted(self.data.sample, self.positions[in_graph])
        parts = []
        for view in self.data.views:
            points = np.empty((len(self), view.diffused.shape[1]), dtype=np.float32)
            points[in_graph] = view.diffused[nodes]
            if not in_graph.all():
                points[~in_graph] = view.diffuse_others(
                    self[~in_graph].selected_features
                )
            parts.append(view.share**0.5 * points)
        return np.hstack(parts)

    @property
    def in_graph(self) -> np.ndarray:
        """The mask of the rows whose diffused features are already known."""
        holds_prepared_rows = self.table_features is self.data.target.features
        return np.isin(self.positions, self.data.sample) & holds_prepared_rows


class _IdentityPickler(pickle.Pickler):
    """Pickles what clones share by its identity, and all else by its content.

    Vectors and encoders can take gigabytes, and a lambda cannot be pickled.
    """

    def __init__(self, file: io.BytesIO, shared_ids: set[int]) -> None:
        super().__init__(file)
        self.shared_ids = shared_ids

    def persistent_id(self, part: object) -> int | None:
        has_shared_type = isinstance(
            part, FunctionType | type | Domain | FrozenEstimator
        )
        if has_shared_type or id(part) in self.shared_ids:
            return id(part)
        return None


def _digests(settings: PreparationSettings) -> dict[str, str]:
    """Return a hash of each setting, which is the same for a classifier's clones."""
    large = [settings.label_embeddings, settings.feature_embeddings]
    large += [*settings.encoders, settings.image_encoder]
    shared_ids = {
        id(value) for value in large if not isinstance(value, str | os.PathLike | None)
    }
    digests = {}
    for name, value in settings._asdict().items():
        file = io.BytesIO()
        _IdentityPickler(file, shared_ids).dump(value)
        digests[name] = hashlib.sha256(file.getvalue()).hexdigest()
    return digests
