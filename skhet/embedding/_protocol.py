"""How a learner, which refits the classifier on the same rows, avoids repeated work.

The learner calls only the public `fit`, `predict_proba`, `decision_function` and
`transform`, so searches and subclasses work in it. What needs no label is reused::

    cache = PreparationCache(rows)
    with cache.active():
        estimator.fit(rows, y)  # prepares `rows` only if the cache has not yet
    X = prepared_rows(classifier, cache, positions)
    classifier.predict_proba(rows[positions] if X is None else X)

The three functions here are all else that the learner may use. Each takes the
classifier itself, not a Pipeline or search that holds it.
"""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from skhet.embedding._classifier import HeteroEmbeddingClassifier
from skhet.embedding._inputs import check_parameters, prepare_rows
from skhet.embedding._sources import fitted_source, read_source_rows
from skhet.preparation._cache import PreparationCache
from skhet.preparation._data import PreparedData, PreparedRows
from skhet.preparation._input import read_fit_input

_TAKE_PREPARED_ROWS = ("predict", "predict_proba", "decision_function", "transform")


def prepare(
    classifier: HeteroEmbeddingClassifier, cache: PreparationCache
) -> PreparedData:
    """Check the parameters and the cache's rows, and prepare them as `fit` would.

    No label is needed, and `classifier` stays as it is.
    """
    classifier = clone(classifier)
    check_parameters(classifier)
    rows, _ = read_fit_input(classifier, cache.rows)
    return prepare_rows(classifier, rows, cache)


def prepared_rows(
    fitted: Any, cache: PreparationCache, positions: Any
) -> PreparedRows | None:
    """Return what the prediction methods take as X in place of these cached rows.

    It spares vectorizing them again. The result is None if `fitted` was not trained
    on this cache, or is of a subclass whose own methods expect real rows.
    """
    base = HeteroEmbeddingClassifier
    if not (
        isinstance(fitted, base)
        and fitted.__sklearn_is_fitted__()
        and all(
            getattr(type(fitted), m) is getattr(base, m) for m in _TAKE_PREPARED_ROWS
        )
    ):
        return None
    for data in cache.contents:
        if data.target.feature_map is fitted._network.target.feature_map:
            return data.take(positions)
    return None


def source_projection(
    fitted: HeteroEmbeddingClassifier,
    index: int | str,
    positions: Any,
    cache: PreparationCache | None = None,
) -> np.ndarray:
    """Return x W_S W_f for some rows of the source with this position or name."""
    domain, branch = fitted_source(fitted, index)
    project = fitted._network.project
    for data in cache.contents if cache else []:
        for source in data.sources:
            if source.feature_map is branch.feature_map:
                return project(branch, branch.inputs(source.columns(positions)))
    rows = _safe_indexing(domain.X, positions)
    columns = read_source_rows(rows, domain, branch.feature_map)
    return project(branch, branch.inputs(columns))
