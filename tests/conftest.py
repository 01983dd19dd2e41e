import os

import pytest

from benchmarks import _data


@pytest.fixture(scope="session")
def real_data():
    """The loaders of the public data sets, if the data is here."""
    if "SKHET_DATA" not in os.environ:
        pytest.skip("SKHET_DATA is not set: see benchmarks/README.md for the data")
    return _data
