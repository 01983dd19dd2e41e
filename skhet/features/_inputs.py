"""Reading the `X` and `y` of the transformers."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import validate_data

from skhet.data._domain import Domain
from skhet.data._labels import read_row_labels
from skhet.data._rows import Matrix, check_rows, frame_as_pandas, is_texts, plain_frame
from skhet.features._visible import canonical
from skhet.preparation._cells import without_outliers
from skhet.preparation._input import read_fit_input
from skhet.preparation._table import needs_vectorizer
from skhet.preparation._vectorizer import DefaultVectorizer


class RangeVectorizer(DefaultVectorizer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The default vectorizer, with a mixed table's numbers and dates from 0 to 1.

    A price would otherwise drown the words beside it, in the RBM and in whatever
    classifier follows. A table of numbers alone keeps its units, gaps or not.
    """

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        matrix = super().fit_transform(X)
        is_mixed = {kind for _, kind, _ in self.blocks_} - {"numbers", "missing"}
        is_scaled = np.zeros(matrix.shape[1], dtype=bool)
        for _, kind, columns in self.blocks_ if is_mixed else []:
            is_scaled[columns] = kind in ("numbers", "date", "vector")
        self._scaled = np.flatnonzero(is_scaled)
        self._low, high = _limits(without_outliers(self._values(matrix)))
        self._range = high - self._low
        self._range[self._range == 0] = 1
        return self._rescale(matrix)

    def transform(self, X: Any) -> Any:
        return self._rescale(super().transform(X))

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"ranges": [self._scaled, self._low, self._range]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        vectorizer = super().from_state(state)
        vectorizer._scaled, vectorizer._low, vectorizer._range = state["ranges"]
        return vectorizer

    def _values(self, matrix: Matrix) -> np.ndarray:
        values = matrix[:, self._scaled]
        return values.toarray() if sparse.issparse(values) else values

    def _rescale(self, matrix: Matrix) -> Matrix:
        if self._scaled.size == 0:
            return matrix
        # Clipped, because the RBM's units may take nothing else.
        values = np.clip((self._values(matrix) - self._low) / self._range, 0, 1)
        if not sparse.issparse(matrix):
            matrix[:, self._scaled] = values
            return matrix
        matrix.data[np.isin(matrix.indices, self._scaled)] = 0
        placing = sparse.eye(matrix.shape[1], format="csr")[self._scaled]
        return matrix + sparse.csr_matrix(values) @ placing


def _limits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the two outermost values, as a saved model may hold no single row's."""
    low, high = np.sort(values, axis=0)[:2], -np.sort(-values, axis=0)[:2]
    return low.mean(axis=0), high.mean(axis=0)


def read_target(augmenter: Any, X: Any, domains: list[Domain]) -> tuple[Any, Any]:
    """Return the checked rows, and the vectorizer for them and the auxiliary rows."""
    X = plain_frame(X) if augmenter.vectorizer is None else frame_as_pandas(X)
    rows, vectorizer = read_fit_input(augmenter, X)
    if augmenter.vectorizer is not None or sparse.issparse(rows):
        return rows, vectorizer
    if vectorizer is None and not any(
        domain.vectorizer is None and needs_vectorizer(domain.X) for domain in domains
    ):
        return rows, None
    return (check_rows(X) if vectorizer is None else rows), RangeVectorizer()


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
    labels, labelled = read_row_labels(y, n_samples, missing_label)
    # Numbered as they appear, so that their names cannot affect any result.
    codes, classes = pd.factorize(labels)
    if len(classes) < 2:
        found = "only one class" if len(classes) else "no labelled row"
        raise ValueError(
            f"Kernel alignment needs labelled rows of at least two classes, but y has "
            f"{found}. Label more rows."
        )
    return codes, np.flatnonzero(labelled)
