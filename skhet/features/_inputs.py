"""Reading the transformers' rows and labels, and giving auxiliary rows X's columns."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from skhet.data._domain import Domain, domain_rows
from skhet.data._labels import read_row_labels
from skhet.data._rows import (
    MATRIX_FORMAT,
    Matrix,
    apply_vectorizer,
    as_matrix,
    check_rows,
    fit_vectorizer,
    frame_as_pandas,
    frame_columns,
    is_texts,
    match_columns,
    output_names,
    plain_frame,
    pooling_matrix,
    take_rows,
)
from skhet.features._contrastive import dense
from skhet.preparation._cells import without_outliers
from skhet.preparation._input import read_fit_input
from skhet.preparation._table import needs_vectorizer
from skhet.preparation._vectorizer import DefaultVectorizer

_AUXILIARY = "The auxiliary data"


def canonical(X: Matrix) -> Matrix:
    """Return dense `X` as it is, and sparse `X` as a copy with no redundant entry."""
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def read_matrix(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Validate `X`, and return it as a float ndarray or a canonical CSR array."""
    rows = frame_as_pandas(check_rows(X))
    if is_texts(rows):
        raise ValueError(
            "X holds texts where numbers are expected. Put a vectorizer such as "
            "TfidfVectorizer() before this step in a Pipeline."
        )
    return canonical(validate_data(estimator, rows, reset=reset, **MATRIX_FORMAT))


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
        values = without_outliers(dense(matrix[:, self._scaled]))
        # Average the two outermost values, as a saved model may hold no single row's.
        self._low = np.sort(values, axis=0)[:2].mean(axis=0)
        self._range = -np.sort(-values, axis=0)[:2].mean(axis=0) - self._low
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

    def _rescale(self, matrix: Matrix) -> Matrix:
        if self._scaled.size == 0:
            return matrix
        # Clipped, because the RBM's units may take nothing else.
        values = np.clip(
            (dense(matrix[:, self._scaled]) - self._low) / self._range, 0, 1
        )
        if not sparse.issparse(matrix):
            matrix[:, self._scaled] = values
            return matrix
        matrix.data[np.isin(matrix.indices, self._scaled)] = 0
        placing = sparse.eye(matrix.shape[1], format="csr")[self._scaled]
        return matrix + sparse.csr_matrix(values) @ placing


class SharedColumns(NamedTuple):
    """The target's rows and the auxiliary ones, ready for the RBM."""

    raw: Matrix  # X, as the output's first block
    vectorizer: Any  # gives `raw`
    visible: Matrix  # X, as the RBM reads it
    auxiliary: Matrix  # in the columns of `visible`
    rbm_vectorizer: Any  # gives `visible`; None if that is `raw`


def share_columns(
    rows: Any, names: np.ndarray | None, domains: list[Domain], vectorizer: Any
) -> SharedColumns:
    """Turn the target's validated `rows`, and the `domains`, into matrices."""
    if vectorizer is None:
        auxiliary = _match_matrices(domains, names, rows.shape[1]) if domains else rows
        return SharedColumns(rows, None, rows, auxiliary, None)
    if not domains:
        fitted, raw = fit_vectorizer(vectorizer, rows)
        return SharedColumns(raw, fitted, raw, raw, None)

    *parts, rows = _match_rows(domains, rows)
    both = _stack([*parts, rows])
    n_auxiliary = both.shape[0] - rows.shape[0]
    if isinstance(vectorizer, RangeVectorizer) and not sparse.issparse(both):
        shared = clone(vectorizer).fit(_without_overlap(both, n_auxiliary))
        matrix = apply_vectorizer(shared, both)
    else:
        shared, matrix = fit_vectorizer(vectorizer, both)
    raw = matrix[n_auxiliary:]
    try:
        # Columns that do not depend on X let one cached RBM serve every fold.
        own, auxiliary = fit_vectorizer(vectorizer, _stack(parts), _AUXILIARY)
        visible = apply_vectorizer(own, rows)
    except ValueError:
        # X has a category that the auxiliary rows lack, or they are too few alone.
        own, auxiliary, visible = None, matrix[:n_auxiliary], raw
    if any(domain.vectorizer is not None for domain in domains):
        reader = shared if own is None else own
        auxiliary = _stack(
            [
                apply_vectorizer(reader, part, _AUXILIARY)
                if domain.vectorizer is None
                else _vectorize_by_name(domain, output_names(reader))
                for domain, part in zip(domains, parts, strict=True)
            ]
        )
    return SharedColumns(raw, shared, visible, auxiliary, own)


def _without_overlap(both: Any, n_auxiliary: int) -> Any:
    """Drop the auxiliary rows that X has too.

    Otherwise identifiers would seem to recur, and be read and saved as categories.
    """
    cells = pd.DataFrame(both, dtype=object)
    spelled = cells.map(ascii).where(cells.notna(), "")
    keys = pd.util.hash_pandas_object(spelled, index=False)
    is_copy = keys.isin(keys.iloc[n_auxiliary:]).to_numpy(copy=True)
    is_copy[n_auxiliary:] = False
    return take_rows(both, np.flatnonzero(~is_copy))


def _match_matrices(
    domains: list[Domain], names: np.ndarray | None, width: int
) -> Matrix:
    matrices, reference = [], names
    for domain in domains:
        if domain.vectorizer is not None:
            matrices.append(_vectorize_by_name(domain, names))
            continue
        matrix = as_matrix(domain.X, _describe(domain))
        reference = domain.feature_names if reference is None else reference
        order = _column_order(domain, reference, width)
        matrices.append(matrix[:, order])
    return _stack(matrices)


def _match_rows(domains: list[Domain], rows: Any) -> list[Any]:
    """Return the rows of each domain and then `rows`, in a form that stacks."""
    for domain in domains:
        if is_texts(domain.X) != is_texts(rows):
            kinds = ("texts", "a table") if is_texts(rows) else ("a table", "texts")
            raise ValueError(
                f"X holds {kinds[0]}, but {_describe(domain)} holds {kinds[1]}. One "
                "vectorizer reads both, so give them the same form."
            )
    if len(rows.shape) == 1:
        return [*(domain.X for domain in domains), rows]
    names = reference = frame_columns(rows)
    parts = []
    for domain in domains:
        reference = domain.feature_names if reference is None else reference
        order = _column_order(domain, reference, rows.shape[1])
        if names is None:
            parts.append(domain.X[:, order])
        elif domain.feature_names is None or sparse.issparse(domain.X):
            values = dense(domain.X)[:, order]
            parts.append(pd.DataFrame(values, columns=names).infer_objects())
        else:
            parts.append(domain_rows(domain).iloc[:, order])
    return [*parts, rows if names is not None else Domain(rows).X]


def _column_order(domain: Domain, names: np.ndarray | None, width: int) -> Any:
    """Return the index that puts the columns of `domain` in the target's order."""
    if domain.X.shape[1] != width:
        raise ValueError(
            f"X has {width} columns, but {_describe(domain)} has {domain.X.shape[1]}. "
            "The RBM reads both, so they need the same columns. For texts, pass the "
            "texts themselves, so that one vectorizer gives them one vocabulary."
        )
    own = domain.feature_names
    if names is None or own is None or np.array_equal(own, names):
        return slice(None)
    positions = {name: position for position, name in enumerate(own)}
    if set(names) != set(own) or len(positions) < width:
        raise ValueError(
            f"Columns are matched by name, but {_describe(domain)} lacks "
            f"{sorted(set(names) - set(own))[:5]} and has "
            f"{sorted(set(own) - set(names))[:5]} instead. Give both the same names, "
            "each once."
        )
    return np.array([positions[name] for name in names])


def _vectorize_by_name(domain: Domain, names: np.ndarray | None) -> Matrix:
    """Apply the domain's own vectorizer, and keep the columns called `names`."""
    fitted, matrix = fit_vectorizer(
        domain.vectorizer, domain_rows(domain), _describe(domain)
    )
    groups = match_columns(output_names(fitted), names)
    if not any(groups):
        raise ValueError(
            f"The vectorizer of {_describe(domain)} gives no column with the name of "
            "one of X's, so they cannot be matched. Pass the vectorizer to "
            "RBMFeatureAugmenter instead, which fits it on both."
        )
    return matrix @ pooling_matrix(groups, matrix.shape[1])


def _stack(parts: list[Any]) -> Any:
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_matrix(part) for part in parts], format="csr")
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return np.concatenate(parts)


def _describe(domain: Domain) -> str:
    return "the auxiliary Domain" + ("" if domain.name is None else f" {domain.name!r}")
