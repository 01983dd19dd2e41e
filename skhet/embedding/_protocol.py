"""All that the rest of skhet, and above all the learner, may use of the classifier.

Beside the names here, that is the classifier's public methods, which also take a `Pool`
as `X`, and its fitted attribute `model_`. Each function takes the classifier itself,
not a Pipeline or a search that holds it.
"""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skhet.data._domain import check_has_rows
from skhet.data._table import Table
from skhet.data._teacher import source_domains
from skhet.embedding._classifier import HeteroEmbeddingClassifier
from skhet.embedding._fitted import FittedSource
from skhet.embedding._label_space import read_label_space
from skhet.embedding._pool import Pool
from skhet.embedding._settings import ClassifierSettings, source_keys
from skhet.reading._features import Features

__all__ = [
    "ClassifierSettings",
    "FittedSource",
    "HeteroEmbeddingClassifier",
    "Pool",
    "fitted_source",
    "prepare_for_labels",
    "source_keys",
    "source_projection",
]


def prepare_for_labels(
    classifier: HeteroEmbeddingClassifier, X: object, y: object
) -> Pool:
    """Prepare the rows as `fit` would with `y`, which only a vectorizer reads."""
    table = Table.of(X)
    settings = ClassifierSettings.of(classifier).for_rows(table)
    labels = read_label_space(settings, y, len(table), None, None)
    return Pool.for_labels(settings, table, labels)


def fitted_source(
    classifier: HeteroEmbeddingClassifier, key: int | str
) -> FittedSource:
    """Return what was learnt from the Domain with this position or name."""
    check_is_fitted(classifier)
    return classifier.model_.source(source_domains(classifier.source), key)


def source_projection(
    classifier: HeteroEmbeddingClassifier,
    key: int | str,
    positions: ArrayLike,
    pool: Pool | None = None,
) -> np.ndarray:
    """Return x W_S W_f for some rows of the Domain with this position or name.

    `pool` is the one that fitted the classifier, which spares reading them again.
    """
    source = fitted_source(classifier, key)
    features = _source_features(source, np.asarray(positions), pool)
    return classifier.model_.network.project(source.branch, source.inputs(features))


def _source_features(
    source: FittedSource, positions: np.ndarray, pool: Pool | None
) -> Features:
    if pool is not None:
        for prepared in pool.data.sources:
            if prepared.featurizer is source.inputs.featurizer:
                return prepared.features[positions]
    assert source.domain is not None
    check_has_rows([source.domain], "source")
    return source.read(source.domain.table.take(positions))
