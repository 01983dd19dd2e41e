"""The work on a set of rows that no label changes, done once for all rounds."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skhet.active._estimators import label_free_steps, last_step
from skhet.active._held_rows import Selection
from skhet.data._rows import Matrix, check_rows, is_texts
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import prepare
from skhet.preparation._cache import PreparationCache
from skhet.preparation._data import PreparedData, PreparedRows


class Survey:
    """A Pipeline's label-free steps, then LSA, graph and sources; each on demand.

    A HeteroEmbeddingClassifier trains on this work. For any other classifier it only
    serves the strategies, which need to know how the rows lie. Never saved.
    """

    def __init__(
        self, estimator: Any, rows: Any, previous: "Survey | None" = None
    ) -> None:
        self.estimator, self.rows = estimator, rows
        self._steps = label_free_steps(estimator)
        n_steps = len(estimator) - 1 if isinstance(estimator, Pipeline) else 0
        final = estimator[-1] if n_steps else estimator
        self.can_train = len(self._steps) == n_steps and isinstance(
            final, HeteroEmbeddingClassifier
        )
        self.trained: Any = None
        self._previous: PreparationCache | None = None
        if previous is not None:
            self._previous = vars(previous).get("cache", previous._previous)

    @cached_property
    def cache(self) -> PreparationCache:
        _, rows = self._front_and_output
        previous, self._previous = self._previous, None
        return previous.extended(rows, None) if previous else PreparationCache(rows)

    @cached_property
    def _front_and_output(self) -> tuple[Pipeline | None, Any]:
        if not self._steps:
            return None, self.rows
        front = clone(self.estimator[: len(self._steps)])
        return front, front.fit_transform(self.rows)

    @cached_property
    def groundwork(self) -> PreparedData:
        _, rows = self._front_and_output
        if self.can_train:
            classifier = clone(last_step(self.estimator))
        else:
            vectorizer = _stand_in_vectorizer(check_rows(rows))
            classifier = HeteroEmbeddingClassifier(vectorizer=vectorizer)
        return prepare(classifier, self.cache)

    def train(self, y: np.ndarray, parameters: dict[str, Any]) -> Any:
        """Return the estimator, fitted on all the rows with these `parameters`."""
        front, rows = self._front_and_output
        classifier = last_step(self.estimator)
        if classifier.warm_start and self.trained is not None:
            classifier = copy.copy(last_step(self.trained))
        else:
            classifier = clone(classifier)
        with self.cache.active():
            classifier.set_params(**parameters).fit(rows, y)
        self.trained = classifier
        if front is not None:
            self.trained = clone(self.estimator)
            self.trained.steps = [*front.steps, (self.trained.steps[-1][0], classifier)]
        return self.trained

    def prepared(self, selection: Selection) -> PreparedRows:
        """Return prepared rows, without vectorizing a surveyed row again."""
        if selection.rows is self.rows:
            return self.groundwork.take(selection.positions)
        front, _ = self._front_and_output
        rows = selection.take() if front is None else front.transform(selection.take())
        return self.groundwork.read(rows)

    def features(self, selection: Selection) -> Matrix:
        """Return the input features, which are the x of Eq. 1."""
        return self.groundwork.features(self.prepared(selection))

    def in_graph(self, selection: Selection) -> np.ndarray:
        """Return the mask of the rows whose diffused features are already known."""
        if selection.rows is not self.rows:
            return np.zeros(len(selection), dtype=bool)
        return np.isin(selection.positions, self.groundwork.sample)

    def diffused(self, selection: Selection) -> np.ndarray:
        """Return unit-length features, smoothed over the neighbour graph."""
        return self.groundwork.diffused(self.prepared(selection))


def _stand_in_vectorizer(rows: Any) -> Any:
    """Return what makes finite numbers of rows that the classifier reads by itself."""
    if is_texts(rows):
        return TfidfVectorizer(sublinear_tf=True)
    if sparse.issparse(rows):
        return None
    table = np.asarray(rows)
    if table.dtype.kind in "biuf":
        if table.ndim == 2 and np.isfinite(table).all():
            return None
        return make_pipeline(FunctionTransformer(_flattened), SimpleImputer())
    by_kind = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", max_categories=100),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    return make_pipeline(FunctionTransformer(_typed_frame), by_kind)


def _flattened(rows: Any) -> np.ndarray:
    return np.asarray(rows, dtype=float).reshape(len(rows), -1)


def _typed_frame(rows: Any) -> pd.DataFrame:
    table = np.asarray(rows, dtype=object)
    frame = pd.DataFrame(np.where(pd.isna(table), np.nan, table))
    return frame.infer_objects().add_prefix("x")
