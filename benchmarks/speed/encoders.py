"""Texts a second on ONNX Runtime, against sentence-transformers."""

import time

import numpy as np
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks.common import datasets
from benchmarks.common.report import print_table, progress
from skhet.data._encoders import FittedEncoder, load_encoder
from skhet.pretrained._auto import ENGLISH
from skhet.pretrained._loaded import LoadedEncoder
from skhet.pretrained._onnx_encoder import OnnxEngine, PinnedEngine

# A title, a data set, and the number of its texts.
TEXTS = [("Short questions", "banking77", 512), ("News leads", "texts/ag-news", 160)]
N_REPEATS = 3


class UncachedEngine(PinnedEngine):
    """Bypasses the cache that other benchmarks of the same run put around `run`."""

    run = OnnxEngine.run


def by_skhet(encoders):
    """Return a function that reads texts as a fit does, but remembers none."""
    engines = [FittedEncoder.of(encoder).open().engine for encoder in encoders]
    for i, engine in enumerate(engines):
        if isinstance(engine, PinnedEngine):
            engines[i] = UncachedEngine(engine.pinned, engine.files, engine.config)

    def read(texts):
        return np.hstack(
            [LoadedEncoder(one).read(texts, one.prefix, True, 0) for one in engines]
        )

    return read


def race(readers, texts):
    """Return each one's vectors and best speed. They take turns, to share any load."""
    vectors = [None] * len(readers)
    seconds = np.empty((N_REPEATS, len(readers)))
    for repeat, i in np.ndindex(seconds.shape):
        start = time.process_time()
        vectors[i] = readers[i](texts)
        seconds[repeat, i] = time.process_time() - start
    return vectors, len(texts) / seconds.min(axis=0)


def run(quick):
    if quick:
        print("It needs torch and real models, so it has no quick form.")
        return
    import torch

    torch.set_num_threads(1)
    minilm = ENGLISH[0]
    readers = {
        "sentence-transformers, MiniLM": load_encoder(minilm).to("cpu").encode,
        "skhet, MiniLM by name": by_skhet([minilm.name]),
        'skhet, MiniLM in 8 bits, as part of "auto"': by_skhet([minilm]),
        'skhet, all of "auto"': by_skhet(ENGLISH),
    }
    rows = []
    for title, name, n_texts in progress(TEXTS, "texts"):
        every_text = np.unique(datasets.load_texts(name).X)
        texts = list(np.random.default_rng(0).choice(every_text, n_texts, False))
        with threadpool_limits(1):
            vectors, speeds = race(list(readers.values()), texts)
        for reader, ours, speed in zip(readers, vectors, speeds, strict=True):
            cosine = ""
            if ours.shape == vectors[0].shape:
                cosine = f"{(normalize(ours) * vectors[0]).sum(axis=1).min():.6f}"
            ratio = f"{speed / speeds[0]:.2f}"
            rows.append([title, reader, f"{speed:.0f}", ratio, cosine])
    print_table(
        "Encoding on one core",
        ["Texts", "Run by", "Texts a second", "Ratio", "Least cosine with the first"],
        rows,
        name="encoding",
    )
