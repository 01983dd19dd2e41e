"""Sentence encoders that encode each text once, and keep the vector on disk."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from benchmarks.common.datasets import cache_path

MINILM = "all-MiniLM-L6-v2"
AUTO = "auto"
MULTILINGUAL = "paraphrase-multilingual-MiniLM-L12-v2"


def encoder(name=MINILM, quick=False):
    """An object with `encode(texts)`. The quick one needs no torch and no download."""
    if quick:
        return HashingEncoder()
    if name != AUTO:
        return CachedEncoder(name)
    _cache_pinned_encoders()
    return AUTO


@cache
def _cache_pinned_encoders():
    """Keep the vectors of the models that "auto" chooses on disk too."""
    from skhet.pretrained._onnx_encoder import PinnedEngine

    run = PinnedEngine.run

    def run_cached(engine, texts):
        pinned = engine.pinned
        name = f"{pinned.name.rpartition('/')[2]} in 8 bits, layers {pinned.layers}"
        return _cached_vectors(name, texts, lambda new: run(engine, new))

    PinnedEngine.run = run_cached


@dataclass(frozen=True)
class CachedEncoder:
    """A sentence-transformers model, which is loaded only for a text not yet seen."""

    name: str

    def encode(self, texts, **options):
        return _cached_vectors(
            self.name, texts, lambda new: _load_model(self.name).encode(new)
        )


@dataclass(frozen=True)
class HashingEncoder:
    """Hashed words: enough to check that a benchmark runs."""

    def encode(self, texts, **options):
        words = HashingVectorizer(n_features=64, dtype=np.float32)
        return words.transform([str(text)[:200] for text in texts]).toarray()


def _cached_vectors(name, texts, compute):
    texts = [str(text) for text in texts]
    known = _read_vectors(name)
    new = [text for text in dict.fromkeys(texts) if text not in known]
    if new:
        _store(name, new, compute(new))
    return np.array([known[text] for text in texts])


def _store(name, texts, vectors):
    vectors = np.asarray(vectors, dtype=np.float32)
    with closing(_connect(name)) as connection, connection:
        connection.executemany(
            "INSERT OR REPLACE INTO vectors VALUES (?, ?)",
            zip(texts, map(np.ndarray.tobytes, vectors), strict=True),
        )
    _read_vectors(name).update(zip(texts, vectors, strict=True))


def _connect(name):
    connection = sqlite3.connect(cache_path(f"{name}.sqlite"), timeout=60)
    connection.execute("CREATE TABLE IF NOT EXISTS vectors (text PRIMARY KEY, vector)")
    return connection


@cache
def _read_vectors(name):
    with closing(_connect(name)) as connection:
        rows = connection.execute("SELECT text, vector FROM vectors")
        return {text: np.frombuffer(vector, np.float32) for text, vector in rows}


@cache
def _load_model(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(f"sentence-transformers/{name}")
