"""What the learner needs to know about the classifier that it wraps."""

import copy
import inspect
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import (
    LabelPropagation,
    LabelSpreading,
    SelfTrainingClassifier,
)
from sklearn.utils import check_random_state, get_tags

from skhet._pipelines import last_step, unwrap
from skhet.active._rows import (
    cell_columns,
    column_names,
    in_columns,
    is_frame,
    is_table,
)
from skhet.data._domain import Domain, check_label_terms
from skhet.data._embeddings import embed_labels, resolve_embeddings
from skhet.data._rows import as_matrix, check_rows, count_rows, is_texts
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import column_kinds


def check_classifier(estimator: Any) -> None:
    """Refuse anything but None or a scikit-learn classifier."""
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(
        estimator, type
    )
    if estimator is not None and not (is_estimator and is_classifier(estimator)):
        raise TypeError(
            "estimator must be None, a scikit-learn classifier such as "
            f"LogisticRegression(), or a Pipeline that ends in one; got {estimator!r}."
        )


def or_default(estimator: Any) -> Any:
    """Return the classifier that the `estimator` parameter stands for."""
    return HeteroEmbeddingClassifier() if estimator is None else estimator


def classifier_of(learner: Any) -> Any:
    """Return the classifier to fit, which is told to ignore the `id_column`."""
    estimator = or_default(learner.estimator)
    is_ours = isinstance(estimator, HeteroEmbeddingClassifier)
    if learner.id_column is None or not is_ours or estimator.vectorizer is not None:
        return estimator
    kinds = {**(estimator.column_kinds or {}), learner.id_column: "ignored"}
    return copy.copy(estimator).set_params(column_kinds=kinds)


def setting(learner: Any, name: str) -> Any:
    """Return `classes` or `missing_label`: the learner's, else the classifier's."""
    value = getattr(learner, name)
    if value is None and ends_in_embedding(learner.estimator):
        return getattr(last_step(learner.estimator), name)
    return value


def id_position(learner: Any, rows: Any) -> int | None:
    """Return where `id_column` stands among the columns, if there is one."""
    if learner.id_column is None:
        return None
    names = column_names(rows) if is_frame(rows) else []
    if names.count(learner.id_column) != 1:
        raise ValueError(
            f"id_column must name one column of a frame; got {learner.id_column!r}, "
            f"and the columns of X are {names[:20]}."
        )
    return names.index(learner.id_column)


def check_ids(learner: Any, rows: Any) -> None:
    """Refuse an `id_column` that does not tell all rows apart."""
    if (position := id_position(learner, rows)) is not None:
        ids = pd.Series(cell_columns(rows)[position])
        is_gap = ids.isna() | (ids.astype(str).str.strip() == "")
        if (faulty := np.flatnonzero(is_gap | ids.duplicated(keep=False))).size:
            raise ValueError(
                f"The id_column {learner.id_column!r} is empty or repeats a value in "
                f"the rows {faulty[:10].tolist()}. Give each row its own id."
            )


def column_kinds_of(learner: Any, rows: Any) -> dict[Any, str]:
    """Return how a frame's columns are read, or "used" where that is not known.

    Another classifier or vectorizer may read what looks like an identifier.
    """
    rows = in_columns(rows)
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "OU":
        rows = pd.DataFrame(rows).infer_objects()
    if not is_frame(rows):
        has_texts = not is_table(rows) and any(isinstance(row, str) for row in rows)
        return {"text": "text"} if has_texts else {}
    estimator = or_default(learner.estimator)
    is_ours = isinstance(estimator, HeteroEmbeddingClassifier)
    names = column_names(rows)
    if len(set(map(str, names))) < len(names):
        return dict.fromkeys(names, "used")
    kinds = column_kinds(estimator if is_ours else HeteroEmbeddingClassifier(), rows)
    if is_ours and isinstance(given := estimator.column_kinds, Mapping):
        kinds = [given.get(name, kind) for name, kind in zip(names, kinds, strict=True)]
    reader = estimator.vectorizer if is_ours else estimator
    if reader is not None:
        kinds = [
            "ignored" if kind == "ignored" and _drops(reader, name) else "used"
            for name, kind in zip(names, kinds, strict=True)
        ]
    if (position := id_position(learner, rows)) is not None:
        kinds[position] = "ignored"
    return dict(zip(names, kinds, strict=True))


def ignored_columns(learner: Any, rows: Any) -> tuple[int, ...]:
    """Return the positions of the columns that make no row differ from another."""
    check_ids(learner, rows)
    kinds = column_kinds_of(learner, rows) if count_rows(rows) else {}
    ignored = tuple(i for i, kind in enumerate(kinds.values()) if kind == "ignored")
    # Of a single row, every column is constant.
    return ignored if len(ignored) < len(kinds) else ()


def _drops(reader: Any, name: Any) -> bool:
    """Tell whether `reader` starts with a ColumnTransformer that omits a column."""
    while isinstance(reader, Pipeline):
        reader = reader[0]
    if not (isinstance(reader, ColumnTransformer) and reader.remainder == "drop"):
        return False
    read = [np.ravel(own) for _, step, own in reader.transformers if step != "drop"]
    return all(
        isinstance(other, str) and other != name for own in read for other in own
    )


def draw_seed(random_state: Any) -> int:
    """Return the integer that seeds every random choice of a learner."""
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return a clone that gives the same model whenever it sees the same labels."""
    fresh = clone(estimator)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    fresh.set_params(**dict.fromkeys(unseeded, seed))  # a frozen one returns None
    return fresh


def ends_in_embedding(estimator: Any) -> bool:
    """Tell whether `estimator` is, or ends in, a HeteroEmbeddingClassifier."""
    return isinstance(last_step(estimator), HeteroEmbeddingClassifier)


def domains_in(*estimators: Any) -> list[Domain]:
    """Return the sources and the auxiliary data of the estimators and their steps."""
    domains: list[Any] = []
    for parts in map(unwrap, estimators):
        for step, name in product(
            [*parts.steps, parts.last_step], ["source", "auxiliary"]
        ):
            value = getattr(step, name, None)
            domains += value if isinstance(value, list | tuple) else [value]
    return [domain for domain in domains if isinstance(domain, Domain)]


def is_frozen(estimator: Any) -> bool:
    """Tell whether no label can change the classifier."""
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if hasattr(step, "fit")]
        return all(map(is_frozen, steps))
    return isinstance(estimator, FrozenEstimator)


def is_semi_supervised(estimator: Any) -> bool:
    """Tell whether it is one of scikit-learn's, for which -1 means "no label"."""
    kinds = LabelPropagation | LabelSpreading | SelfTrainingClassifier
    parts = unwrap(estimator)
    is_plain = all(isinstance(part, Pipeline) for part in parts.wrappers)
    return is_plain and isinstance(parts.last_step, kinds)


def has_enough_rows(fitted: Any) -> bool:
    """Unlike others, k-NN accepts too few rows in `fit`, and fails later."""
    final = last_step(fitted)
    is_neighbors = isinstance(final, KNeighborsClassifier)
    return not (is_neighbors and final.n_samples_fit_ < final.n_neighbors)


def label_free_steps(estimator: Any) -> list[tuple[str, Any]]:
    """Return a Pipeline's first steps, up to one that may read the labels."""
    steps = estimator.steps[:-1] if isinstance(estimator, Pipeline) else []
    for count, (_, step) in enumerate(steps):
        if any(map(_reads_labels, _with_parts(step))):
            return steps[:count]
    return steps


def _with_parts(estimator: Any) -> list[Any]:
    if isinstance(estimator, FrozenEstimator):
        return []
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else []
    return [part for part in (estimator, *parts) if hasattr(part, "fit")]


def _reads_labels(step: Any) -> bool:
    # SelectKBest and most hand-written transformers do not set the tag.
    y = inspect.signature(step.fit).parameters.get("y")
    return (
        isinstance(step, SelectorMixin)
        or (y is not None and y.default is y.empty)
        or (hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required)
    )


def check_readable(estimator: Any, rows: Any, name: str = "X") -> None:
    """Refuse rows now that the classifier is sure to refuse once they are labelled."""
    tags = get_tags(estimator)
    needs_numbers = (
        type(estimator).__module__.startswith("sklearn.")
        and len(_with_parts(estimator)) == 1
        and not (tags.input_tags.allow_nan or tags.no_validation)
    )
    if not needs_numbers:
        return
    rows = check_rows(rows)
    if is_texts(rows):
        raise ValueError(
            f"{name} holds texts, but the classifier has no vectorizer. Use "
            "HeteroEmbeddingClassifier, or a Pipeline that starts with a vectorizer, "
            "as the learner's estimator."
        )
    as_matrix(rows, name)


def check_new_classes(estimator: Any, labels: list[Any]) -> None:
    """Refuse the classes that the classifier's `label_embeddings` cannot place."""
    if not labels or not ends_in_embedding(estimator) or is_frozen(estimator):
        return
    classifier = last_step(estimator)
    if (embeddings := resolve_embeddings(classifier.label_embeddings)) is not None:
        terms = check_label_terms(classifier.label_terms) or {}
        embed_labels(embeddings, labels, terms, "target")


def class_scores(fitted: Any, X: Any) -> np.ndarray:
    """Return the decision function with one column a class, even for two classes."""
    parts = unwrap(fitted)
    if getattr(parts.last_step, "decision_function_shape", None) == "ovo":
        fitted = copy.copy(parts.last_step).set_params(decision_function_shape="ovr")
        X = parts.transform(X)
    scores = fitted.decision_function(X)
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores


def class_probabilities(fitted: Any, X: Any) -> np.ndarray:
    """Return probabilities, or what comes closest for a classifier that has none."""
    if hasattr(fitted, "predict_proba"):
        # Label propagation gives 0 / 0 for a row that is far from all others.
        with np.errstate(invalid="ignore"):
            probabilities = fitted.predict_proba(X)
        return np.nan_to_num(probabilities, nan=1 / probabilities.shape[1])
    if hasattr(fitted, "decision_function"):
        return softmax(class_scores(fitted, X), axis=1)
    return (fitted.predict(X)[:, None] == fitted.classes_).astype(float)


def tag_probabilities(fitted: Any, X: Any) -> np.ndarray:
    """Return the same for tags, of shape (n_rows, n_tags)."""
    if hasattr(fitted, "predict_proba"):
        found = fitted.predict_proba(X)
        # Forests and k-NN give each tag a matrix of its own.
        is_list = isinstance(found, list)
        return np.column_stack([each[:, -1] for each in found]) if is_list else found
    if hasattr(fitted, "decision_function"):
        return expit(fitted.decision_function(X))
    return fitted.predict(X)
