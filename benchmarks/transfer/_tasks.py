"""Targets and sources with each kind of link between them."""

import numpy as np
from sklearn.utils import Bunch

from benchmarks.common import datasets
from skhet import Domain


def hospitals(source, target, draw):
    """The source's rows and labels, and the target with a random third to test on."""
    table = datasets.load_heart_disease()
    X, y = table.drop(columns=["site", "label"]), table["label"].to_numpy(dtype=object)
    there = np.flatnonzero(table["site"] == source)
    here = np.flatnonzero(table["site"] == target)
    here = np.random.RandomState(draw).permutation(here)
    return (
        X.iloc[there],
        y[there],
        datasets.split_every_third(X.iloc[here], y[here], "heart-disease"),
    )


def translated_sentences(target, quick):
    """English even rows and the target's odd ones. Classes are codes, not words."""
    english, data = (datasets.load_texts(n, quick) for n in ("sib200-eng", target))
    classes = np.unique(data.y)
    source = Domain(english.X[::2], np.searchsorted(classes, english.y[::2]))
    return source, Bunch(
        name=target,
        X=data.X[1::2],
        y=np.searchsorted(classes, data.y[1::2]),
        X_test=data.X_test,
        y_test=np.searchsorted(classes, data.y_test),
    )


def paired_reuters(language, draw, n_pairs=150, *, mismatched=False):
    """A third of the documents each for the test, the English source and the target.

    The pairs are target rows, which the source has in English, with no label.
    """
    english, data = datasets.load_reuters("en"), datasets.load_reuters(language)
    pool, random = np.arange(1, len(data.y), 2), np.random.RandomState(draw)
    rows = random.permutation(pool)[:n_pairs]
    partners = random.permutation(rows) if mismatched else rows
    pairs = (english.X[rows], data.X[partners]) if n_pairs else None
    source = Domain(english.X[::2], english.y[::2], pairs=pairs)
    return source, Bunch(**{**data, "X": data.X[pool], "y": data.y[pool]})
