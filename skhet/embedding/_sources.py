"""The classifier's sources: their training sets, fitted branches and new rows."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skhet.data._domain import Domain, as_domains
from skhet.data._rows import check_rows, frame_columns
from skhet.embedding._network import Branch
from skhet.embedding._training_set import TrainingSet, source_training_set
from skhet.evidence._context import LabelSpace
from skhet.preparation._data import PreparedData
from skhet.preparation._features import FeatureMap
from skhet.preparation._matrix import MixedMatrix
from skhet.preparation._reference import fill_gaps


def source_sets(
    classifier: Any, data: PreparedData, labels: LabelSpace
) -> list[TrainingSet]:
    """Return what each source contributes to training."""
    domains = as_domains(classifier.source, "source")
    return [
        source_training_set(
            *source, margin=classifier.margin, fit_intercept=classifier.fit_intercept
        )
        for source in zip(
            domains, data.sources, labels.sources, labels.source_vectors, strict=True
        )
    ]


def fitted_source(classifier: Any, source: int | str) -> tuple[Domain, Branch]:
    """Return the source with this position or name, and the branch trained on it.

    `set_params` may have changed the list since `fit`, so positions do not pair them.
    """
    check_is_fitted(classifier)
    domains = as_domains(classifier.source, "source")
    domain = domains[_find_source(domains, source)]
    for branch in classifier._network.sources:
        if branch.domain is domain:
            return domain, branch
    raise ValueError(
        f"This model has no source {source!r} yet: {domain!r} was set after fit. Fit "
        "it again."
    )


def _find_source(domains: list[Domain], source: int | str) -> int:
    """Return the position of the source with this position or name."""
    if not domains:
        raise ValueError("This model has no source. Fit it with source=Domain(X, y).")
    names = [domain.name for domain in domains]
    if isinstance(source, str) and source in names:
        return names.index(source)
    if isinstance(source, Integral) and 0 <= int(source) < len(domains):
        return int(source)
    raise ValueError(
        f"source must be a position below {len(domains)} or one of the names "
        f"{[name for name in names if name]}; got {source!r}."
    )


def read_source_rows(X: Any, domain: Domain, feature_map: FeatureMap) -> MixedMatrix:
    """Check new rows of a source against its own, and return their scaled columns."""
    rows = check_rows(X)
    names, expected = frame_columns(rows), domain.feature_names
    if len(rows.shape) == 2 and rows.shape[1:] != domain.X.shape[1:]:
        raise ValueError(
            f"X has shape {rows.shape}, but the source's rows have shape "
            f"{domain.X.shape}."
        )
    if names is not None and expected is not None and list(names) != list(expected):
        raise ValueError(
            f"X has the columns {list(names)}, but the source has {list(expected)}. "
            "Pass the same columns in the same order."
        )
    is_table = isinstance(rows, np.ndarray) and rows.ndim == 2
    if is_table and expected is not None and feature_map.vectorizer is not None:
        rows = pd.DataFrame(rows, columns=expected).infer_objects()
    rows = fill_gaps(rows, feature_map.vectorizer, domain.X)
    return feature_map.columns(feature_map.vectorize(rows))
