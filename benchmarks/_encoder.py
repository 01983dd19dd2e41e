"""Sentence embeddings of the text data sets. Needs sentence-transformers."""

import tempfile
from functools import cache
from pathlib import Path

from joblib import Memory
from sklearn.utils import Bunch

from benchmarks._data import load_texts

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@cache
def encoder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL)


def _encode(texts, model):
    """`model` is part of the cache key."""
    return encoder().encode(list(texts))


def load_encoded(name):
    """As `load_texts`, with each text encoded; kept on disk between runs."""
    folder = Path(tempfile.gettempdir()) / "skhet-benchmark-embeddings"
    encode = Memory(folder, verbose=0).cache(_encode)
    data = load_texts(name)
    return Bunch(
        X=encode(data.X, MODEL),
        y=data.y,
        X_test=encode(data.X_test, MODEL),
        y_test=data.y_test,
    )
