"""Putting the auxiliary rows and the target's rows in the same columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from skhet.data._domain import Domain, domain_rows
from skhet.data._rows import (
    Matrix,
    apply_vectorizer,
    as_matrix,
    fit_vectorizer,
    frame_columns,
    is_texts,
    match_columns,
    output_names,
    pooling_matrix,
    take_rows,
)
from skhet.features._inputs import RangeVectorizer

_AUXILIARY = "The auxiliary data"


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
        matrices.append(matrix if order is None else matrix[:, order])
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
            parts.append(domain.X if order is None else domain.X[:, order])
        elif domain.feature_names is None or sparse.issparse(domain.X):
            values = domain.X.toarray() if sparse.issparse(domain.X) else domain.X
            values = values if order is None else values[:, order]
            parts.append(pd.DataFrame(values, columns=names).infer_objects())
        else:
            frame = domain_rows(domain)
            parts.append(frame if order is None else frame.iloc[:, order])
    return [*parts, rows if names is not None else Domain(rows).X]


def _column_order(
    domain: Domain, names: np.ndarray | None, width: int
) -> np.ndarray | None:
    """Return where the target's columns are in `domain`, or None if in place."""
    if domain.X.shape[1] != width:
        raise ValueError(
            f"X has {width} columns, but {_describe(domain)} has {domain.X.shape[1]}. "
            "The RBM reads both, so they need the same columns. For texts, pass the "
            "texts themselves, so that one vectorizer gives them one vocabulary."
        )
    own = domain.feature_names
    if names is None or own is None or np.array_equal(own, names):
        return None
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
