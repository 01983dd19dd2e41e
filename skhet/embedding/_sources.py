"""A fitted classifier's sources: finding their branches, and reading new rows."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skhet.data._domain import Domain
from skhet.data._rows import check_rows, frame_columns
from skhet.data._teacher import source_domains
from skhet.embedding._network import Branch
from skhet.preparation._features import Features
from skhet.preparation._input import fill_gaps

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier


def fitted_source(
    classifier: "HeteroEmbeddingClassifier", source: int | str
) -> tuple[Domain, Branch]:
    """Return the source with this position or name, and the branch trained on it.

    `set_params` may have changed the list since `fit`, so positions do not pair them.
    """
    check_is_fitted(classifier)
    domains = source_domains(classifier.source)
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


def read_source_rows(X: Any, domain: Domain, branch: Branch) -> Features:
    """Check new rows of a source against its own, and return their Features."""
    rows, featurizer = check_rows(X), branch.featurizer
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
    if is_table and expected is not None and featurizer.vectorizer is not None:
        rows = pd.DataFrame(rows, columns=expected).infer_objects()
    rows = fill_gaps(rows, featurizer.vectorizer, branch.reference_rows)
    return featurizer.scale(featurizer.vectorize(rows))
