"""scikit-learn's record of an estimator's columns, and its check of later rows."""

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skhet.data._rows import Rows
from skhet.data._table import Form, Table
from skhet.reading._readers import Reader


def record_columns(estimator: BaseEstimator, reader: Reader) -> None:
    """Set `n_features_in_` and `feature_names_in_`, as far as the rows had them."""
    attributes = {"n_features_in_": reader.n_columns, "feature_names_in_": reader.names}
    for name, value in attributes.items():
        if value is None:
            vars(estimator).pop(name, None)
        else:
            setattr(estimator, name, value)


def check_columns(estimator: BaseEstimator, X: Rows, reader: Reader) -> Table:
    """Return the columns of `fit` from `X`, with scikit-learn's errors and warnings."""
    given = Table.of(X)
    table = reader.align(given)
    if reader.n_columns is None or len(given.given.shape) != 2:
        return table
    if given.form is not Form.FRAME:
        validate_data(estimator, given.given, reset=False, skip_check_array=True)
    elif table.renamed is not None:  # its columns were taken by position
        validate_data(estimator, _headings(given), reset=False, skip_check_array=True)
    elif table.columns != reader.columns:
        validate_data(estimator, _headings(table), reset=False, skip_check_array=True)
    return table


def _headings(table: Table) -> pd.DataFrame:
    return table.cells.iloc[:0]
