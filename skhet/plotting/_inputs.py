"""What the displays read from fitted estimators, scorers and result dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skhet._pipelines import Unwrapped, unwrap
from skhet.data._domain import Domain, check_label_terms
from skhet.embedding import HeteroEmbeddingClassifier


def unwrap_fitted(estimator: Any) -> Unwrapped:
    """Take apart a fitted estimator that is, or holds, the classifier."""
    check_is_fitted(estimator)
    parts = unwrap(estimator)
    if not isinstance(parts.last_step, HeteroEmbeddingClassifier):
        raise TypeError(
            "estimator must be a fitted HeteroEmbeddingClassifier, or a Pipeline, "
            "refitted search or ProactiveLearner that holds one; got "
            f"{type(parts.last_step).__name__}."
        )
    check_is_fitted(parts.last_step)
    return parts


def class_names(
    classifier: HeteroEmbeddingClassifier,
    classes: np.ndarray,
    domain: Domain | None,
    show_terms: bool,
) -> list[str]:
    """Return what to write for the classes of the target, or of a source `domain`."""
    terms = {}
    if show_terms:
        terms.update(check_label_terms(classifier.label_terms) or {})
        terms.update(getattr(domain, "label_terms", None) or {})
    return [str(terms.get(label, label)) for label in classes.tolist()]


def name_of_score(scoring: Any) -> str:
    """Return an axis title for the `scoring` argument."""
    if scoring is None:
        return "Accuracy"
    name = (
        scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
    )
    return name.replace("neg_", "negative ").replace("_", " ").capitalize()


def read_results(
    results: Mapping[str, Any], keys: Sequence[str], function: str
) -> list[np.ndarray]:
    """Return these columns of a result dict, or of a DataFrame made from one."""
    if missing := [key for key in keys if key not in results]:
        raise ValueError(
            f"results must be what {function} returns, but it lacks {missing}."
        )
    return [np.asarray(results[key]) for key in keys]
