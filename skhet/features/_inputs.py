"""The rows and labels of the transformers that take only numbers."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skhet.data._rows import Matrix, frame_as_pandas
from skhet.data._table import Form, Table
from skhet.target._marks import MissingLabel
from skhet.target._reading import read_target


def canonical(X: Matrix) -> Matrix:
    """Return dense `X` as it is, and sparse `X` as a copy with no redundant entry."""
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def validated_matrix(estimator: BaseEstimator, table: Table, *, reset: bool) -> Matrix:
    """Return a float array or a canonical CSR array, after scikit-learn's checks.

    With `reset` the estimator records the columns, and otherwise it compares them.
    """
    if table.form is Form.TEXTS and not table.holds_only_numbers:
        raise ValueError(
            "X holds texts where numbers are expected. Put a vectorizer such as "
            "TfidfVectorizer() before this step in a Pipeline."
        )
    matrix = validate_data(
        estimator,
        frame_as_pandas(table.given),
        reset=reset,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
    )
    return canonical(matrix)


def labelled_codes(
    y: ArrayLike | None, table: Table, missing_label: MissingLabel
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the labelled rows, and their class numbers from 0."""
    if y is None:
        raise ValueError(
            "Kernel alignment requires y to be passed, but the target y is None."
        )
    target = read_target(
        y, len(table), missing_label=missing_label, multilabel=False, index=table.index
    )
    # Numbered as they appear, so that their names cannot affect any result.
    codes, classes = pd.factorize(target.codes[target.labelled])
    if len(classes) < 2:
        has = "only one class" if len(classes) else "no labelled row"
        raise ValueError(
            "Kernel alignment needs labelled rows of at least two classes, but y has "
            f"{has}. Label more rows."
        )
    return target.labelled, codes
