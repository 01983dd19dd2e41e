import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skhet import Domain, HeteroEmbeddingClassifier


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_any_librarys_frames_give_the_same_model(blobs, frame):
    def fitted(frame):
        X = frame(dict(zip("abcdef", blobs.X.T, strict=True)))
        source = Domain(X, frame({"label": blobs.y.tolist()}))
        model = HeteroEmbeddingClassifier(source=source, random_state=0)
        model.fit(X, frame({"label": blobs.few.tolist()}))
        assert model.feature_names_in_.tolist() == list("abcdef")
        assert model.evidence_weights_["source"] > 0.5
        return model.predict_proba(X)

    assert_array_equal(fitted(frame), fitted(pd.DataFrame))
