"""The check that values given for each row come in the order of the rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def index_of(values: object) -> pd.Index | None:
    """Return the index of a pandas frame or series, and None for anything else."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.index
    return None


def check_row_order(index: pd.Index | None, /, **given: object) -> None:
    """Refuse an argument whose pandas index is `index`, that of X, in another order.

    Rows are matched by position, so one of the two was most likely sorted or shuffled
    alone. Indexes with other values say nothing about the order, and pass.

    >>> check_row_order(pd.Index([7, 8]), y=pd.Series(["a", "b"]), groups=None)
    """
    if index is None:
        return
    for name, values in given.items():
        if isinstance(values, Mapping):
            columns = {f"{name}[{key!r}]": column for key, column in values.items()}
            check_row_order(index, **columns)
        elif _is_reordered(index, index_of(values)):
            raise ValueError(
                f"The index of {name} holds the same values as the index of X, in "
                "another order, but rows are matched by position. To match them by "
                f"index, pass {name}.loc[X.index]. If they are in the right order, "
                f"pass {name}.set_axis(X.index)."
            )


def _is_reordered(index: pd.Index, other: pd.Index | None) -> bool:
    if other is None or len(other) != len(index) or other.equals(index):
        return False
    both = np.concatenate([index.to_numpy(object), other.to_numpy(object)])
    codes, other_codes = np.split(pd.factorize(both)[0], 2)
    if np.array_equal(codes, other_codes):
        return False
    return np.array_equal(np.sort(codes), np.sort(other_codes))
