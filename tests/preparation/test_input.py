import numpy as np
import pandas as pd
import polars as pl
import pytest

from skhet.data._rows import as_matrix, check_rows


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
def test_a_gap_among_texts_is_an_empty_text(container):
    assert check_rows(container(["a", None, "b"])).tolist() == ["a", "", "b"]


def test_a_message_starts_with_whose_rows_they_are():
    with pytest.raises(ValueError, match=r"^The source's X contains NaN\."):
        as_matrix(np.array([[np.nan]]), "The source's X")
