"""Checking an estimator's `X`, and choosing what turns it into a matrix."""

from typing import Any

from sklearn.utils.validation import validate_data

from skhet.data._rows import (
    MATRIX_FORMAT,
    check_numeric,
    check_rows,
    check_vectorizer_input,
    frame_as_pandas,
)
from skhet.preparation._reference import fill_gaps
from skhet.preparation._vectorizer import choose_vectorizer


def read_fit_input(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Validate `X`, and record `n_features_in_` and `feature_names_in_` if it has any.

    Returns
    -------
    rows : what the vectorizer takes, or with none a `Matrix`
    vectorizer : transformer or None
        The estimator's parameter, or else an unfitted `DefaultVectorizer` unless `X`
        holds only numbers, with no gap and no identifier.
    """
    rows = check_rows(X)
    vectorizer = choose_vectorizer(
        estimator.vectorizer, rows, getattr(estimator, "column_kinds", None)
    )
    return _validate(estimator, rows, vectorizer, reset=True), vectorizer


def read_input(estimator: Any, X: Any, vectorizer: Any) -> Any:
    """Validate `X` for a fitted estimator, whose fitted `vectorizer` may be None.

    Where `fit` saw no gap, a gap takes the median of `estimator._reference_rows`.
    """
    rows = _validate(estimator, check_rows(X), vectorizer, reset=False)
    return fill_gaps(rows, vectorizer, getattr(estimator, "_reference_rows", None))


def column_kinds(estimator: Any, vectorizer: Any) -> dict[Any, str]:
    """Return how a fitted estimator reads each column; {} for a user's `vectorizer`."""
    if vectorizer is not None:
        return dict(getattr(vectorizer, "column_kinds_", {}))
    names = getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))
    return dict.fromkeys(names, "number")


def _validate(estimator: Any, rows: Any, vectorizer: Any, *, reset: bool) -> Any:
    if vectorizer is None:
        check_numeric(rows, "X")
        # The caller's `as_matrix` refuses any gap that cannot be filled.
        finite = True if reset else "allow-nan"
        return validate_data(
            estimator,
            frame_as_pandas(rows),
            reset=reset,
            ensure_all_finite=finite,
            **MATRIX_FORMAT,
        )
    check_vectorizer_input(vectorizer, rows, "X")
    if len(rows.shape) == 2:
        validate_data(
            estimator, frame_as_pandas(rows), reset=reset, skip_check_array=True
        )
    elif reset:
        vars(estimator).pop("n_features_in_", None)
        vars(estimator).pop("feature_names_in_", None)
    return rows
