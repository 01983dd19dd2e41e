import numpy as np
import pytest
from sklearn.utils import Bunch


@pytest.fixture(scope="session")
def topics():
    """Short documents on two topics, so short that few share a word."""
    rng = np.random.default_rng(0)
    n_words = 300
    probabilities = np.ones((2, n_words))
    probabilities[0, :100] = probabilities[1, 100:200] = 5
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    y = np.arange(600) % 2
    X = rng.multinomial(15, probabilities[y]).astype(float)
    words = np.array([f"w{column:03}" for column in range(n_words)])
    texts = [" ".join(np.repeat(words, row.astype(int))) for row in X]
    X.flags.writeable = False
    return Bunch(X=X, y=y, texts=texts, words=words)
