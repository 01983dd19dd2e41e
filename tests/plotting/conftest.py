import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.utils import Bunch

from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels


@pytest.fixture(autouse=True)
def pyplot():
    pytest.importorskip("matplotlib").use("agg")
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")


def _blobs(names, n_features):
    X, codes = make_blobs(
        20 * len(names), n_features, centers=len(names), random_state=0
    )
    return X, np.array(names, dtype=object)[codes]


@pytest.fixture(scope="module")
def shop():
    """A fitted classifier with two sources, whose labels would upset mathtext."""
    X, y = _blobs(["$5-$10", "$\\frac$", "_free"], 5)
    sources = [
        Domain(*_blobs(["bargain", "luxury"], 4), label_terms={"luxury": "dear"}),
        Domain(*_blobs(["$1^$2", "gift"], 6), name="$b_$"),
    ]
    vectors = {
        "cheap": [1, 0, 0, 0],
        "dear": [0, 1, 0, 0],
        "_free": [0, 0, 1, 0],
        "bargain": [3, 0, 4, 0],
        "gift": [0, 0, 1, 1],
        "$1^$2": [1, 0, 0, 1],
    }
    few = mask_labels(y, 4, random_state=0)
    classifier = HeteroEmbeddingClassifier(
        source=sources,
        label_embeddings=vectors,
        label_terms={"$5-$10": "cheap", "$\\frac$": "dear"},
        evidence="neighbors",
        random_state=0,
    )
    return Bunch(X=X, y=y, few=few, classifier=classifier.fit(X, few))
