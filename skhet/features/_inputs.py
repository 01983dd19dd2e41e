"""Reading the `X` and `y` of the transformers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from skhet.data._labels import read_labels, warn_about_labels
from skhet.data._rows import Matrix, check_rows, frame_as_pandas, is_texts
from skhet.features._visible import canonical


def check_not_texts(X: Any, owner: str) -> Any:
    """Return `X` as `check_rows` does, for an `owner` that has no `vectorizer`."""
    rows = check_rows(X)
    if is_texts(rows):
        raise ValueError(
            f"X holds texts, but {owner} takes numbers. Put a vectorizer such as "
            "TfidfVectorizer() before it in a Pipeline."
        )
    return rows


def read_matrix(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Validate `X`, and return it as a float ndarray or a canonical CSR array."""
    rows = frame_as_pandas(check_not_texts(X, type(estimator).__name__))
    dtypes = [np.float64, np.float32]
    return canonical(
        validate_data(estimator, rows, reset=reset, accept_sparse="csr", dtype=dtypes)
    )


def read_classes(
    y: Any, n_samples: int, missing_label: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return class numbers from 0 for the labelled rows, and those rows' positions."""
    if y is None:
        raise ValueError(
            "Kernel alignment requires y to be passed, but the target y is None."
        )
    labels, labelled = read_labels(y, missing_label)
    if len(labelled) != n_samples:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_samples} rows, but y "
            f"has {len(labelled)} labels."
        )
    # Numbered as they appear, so that their names cannot affect any result.
    codes, classes = pd.factorize(labels)
    if len(classes) < 2:
        found = "only one class" if len(classes) else "no labelled row"
        raise ValueError(
            f"Kernel alignment needs labelled rows of at least two classes, but y has "
            f"{found}. Label more rows."
        )
    warn_about_labels(labels, missing_label)
    return codes, np.flatnonzero(labelled)
