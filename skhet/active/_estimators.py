"""What a learner can tell about the estimator that it wraps, before any fit."""

import copy
from itertools import takewhile

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import (
    LabelPropagation,
    LabelSpreading,
    SelfTrainingClassifier,
)
from sklearn.utils import get_tags

from skhet._pipelines import last_step
from skhet.active._rows import holds_texts
from skhet.active._types import HeldRows, RowLabel
from skhet.data._domain import check_label_terms
from skhet.data._embeddings import embed_labels, resolve_embeddings
from skhet.data._table import Table
from skhet.embedding._protocol import HeteroEmbeddingClassifier
from skhet.reading._steps import reads_labels
from skhet.target._family import Family
from skhet.target._shares import shares_of_classes


def ends_in_embedding(estimator: BaseEstimator) -> bool:
    """Tell whether `estimator` is, or ends in, a HeteroEmbeddingClassifier."""
    return isinstance(last_step(estimator), HeteroEmbeddingClassifier)


def is_frozen(estimator: BaseEstimator) -> bool:
    """Tell whether no label can change the classifier."""
    if isinstance(estimator, Pipeline):
        return all(is_frozen(s) for _, s in estimator.steps if hasattr(s, "fit"))
    return isinstance(estimator, FrozenEstimator)


def is_semi_supervised(estimator: BaseEstimator) -> bool:
    """Tell whether it is one of scikit-learn's, for which -1 means "no label"."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    kinds = LabelPropagation | LabelSpreading | SelfTrainingClassifier
    return isinstance(estimator, kinds)


def check_readable(estimator: BaseEstimator, rows: HeldRows, name: str = "X") -> None:
    """Refuse rows now that the classifier is sure to refuse once they are labelled."""
    tags = get_tags(estimator)
    is_stock = type(estimator).__module__.startswith("sklearn.")
    takes_anything = tags.input_tags.allow_nan or tags.no_validation
    if takes_anything or not is_stock or len(_with_parts(estimator)) != 1:
        return
    if holds_texts(rows):
        raise ValueError(
            f"{name} holds texts, but the classifier has no vectorizer. Use "
            "HeteroEmbeddingClassifier, or a Pipeline that starts with a vectorizer, "
            "as the learner's estimator."
        )
    Table.of(rows, name).matrix()


def check_new_classes(estimator: BaseEstimator, labels: list[RowLabel]) -> None:
    """Refuse the classes that the classifier's `label_embeddings` cannot place."""
    if not labels or not ends_in_embedding(estimator) or is_frozen(estimator):
        return
    classifier = last_step(estimator)
    embeddings = resolve_embeddings(classifier.label_embeddings)
    if embeddings is not None:
        terms = check_label_terms(classifier.label_terms) or {}
        embed_labels(embeddings, labels, terms, "target")


def check_prior_of_classes(
    estimator: BaseEstimator,
    classes: list[RowLabel],
    names: list[RowLabel],
    family: Family,
) -> None:
    """Refuse a `class_prior` that does not suit a complete list of classes."""
    if ends_in_embedding(estimator) and not is_frozen(estimator):
        shares_of_classes(last_step(estimator).class_prior, classes, names, family)


def drops_column(reader: BaseEstimator, name: object) -> bool:
    """Tell whether `reader` starts with a ColumnTransformer that omits a column."""
    while isinstance(reader, Pipeline):
        reader = reader[0]
    if not (isinstance(reader, ColumnTransformer) and reader.remainder == "drop"):
        return False
    read_columns = [
        column
        for _, step, columns in reader.transformers
        if step != "drop"
        for column in np.ravel(columns)
    ]
    return all(isinstance(column, str) and column != name for column in read_columns)


def label_free_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Return a Pipeline's first transformers, up to one that may read the labels."""
    if not isinstance(estimator, Pipeline):
        return []
    steps = [step for _, step in estimator.steps[:-1]]
    return list(takewhile(_is_label_free, steps))


def vectorizer_reads_labels(classifier: HeteroEmbeddingClassifier) -> bool:
    """Tell whether the classifier's features change with its labels."""
    return not _is_label_free(classifier.vectorizer)


def with_label_free_vectorizer(
    classifier: HeteroEmbeddingClassifier,
) -> HeteroEmbeddingClassifier:
    """Return the classifier, with its vectorizer cut off where it reads labels."""
    if not vectorizer_reads_labels(classifier):
        return classifier
    n_steps = len(label_free_steps(classifier.vectorizer))
    first_steps = classifier.vectorizer[:n_steps] if n_steps else None
    return copy.copy(classifier).set_params(vectorizer=first_steps)


def _is_label_free(step: BaseEstimator | None) -> bool:
    return not reads_labels(step)


def label_free_parameters(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Return the label-free steps and their parameters, to tell if any is replaced."""
    return [
        part for step in label_free_steps(estimator) for part in _with_parameters(step)
    ]


def _with_parameters(step: BaseEstimator) -> list[BaseEstimator]:
    """Return the step, followed by the values of its parameters at any depth."""
    return [step, *getattr(step, "get_params", dict)().values()]


def _with_parts(step: BaseEstimator) -> list[BaseEstimator]:
    """Return the estimators in `step`, itself included, that a fit would fit."""
    parts = [] if isinstance(step, FrozenEstimator) else _with_parameters(step)
    return [part for part in parts if hasattr(part, "fit")]
