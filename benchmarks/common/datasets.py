"""The data sets in the folder that SKHET_DATA names (see README.md)."""

import json
import os
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1, make_hastie_10_2
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import Bunch

# Target, then source.
TEXT_TASKS = [
    ("masakhanews-fra", "20news"),
    ("masakhanews-hau", "masakhanews-fra"),
    ("gnad", "20news"),
    ("r8", "20news"),
    ("20news", "r8"),
]


def data_path(file_name):
    if "SKHET_DATA" not in os.environ:
        raise SystemExit("Set SKHET_DATA to the folder in benchmarks/README.md.")
    return Path(os.environ["SKHET_DATA"]) / file_name


def cache_path(name):
    """A place for what is slow to compute, kept between runs."""
    default = Path(tempfile.gettempdir()) / "skhet-benchmarks"
    folder = Path(os.environ.get("SKHET_BENCHMARK_CACHE", default))
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def word_vectors():
    return str(data_path("word2vec-news-44k.bin.gz"))


@cache
def label_terms():
    return json.loads(data_path("label-terms.json").read_text(encoding="utf-8"))


def text_vectorizer():
    return TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.5)


def split(X, y, is_test, name=None):
    """`name` tells which gate to use. None is for data that no gate was fitted on."""
    test = {"X_test": X[is_test], "y_test": y[is_test]}
    return Bunch(name=name, X=X[~is_test], y=y[~is_test], **test)


@cache
def read_frame(name):
    """Every column and row of a `.jsonl.gz` file. It is shared: do not change it."""
    return pd.read_json(data_path(f"{name}.jsonl.gz"), lines=True)


@cache
def load_texts(name, quick=False):
    """Return X, y, X_test and y_test; `quick` keeps 25 rows a class of each split."""
    frame = read_frame(name).query("split != 'oos'")
    if quick:
        frame = frame.groupby(["split", "label"]).head(25)
    return split(
        frame["text"].to_numpy(dtype=object),
        frame["label"].to_numpy(dtype=object),
        frame["split"].to_numpy() == "test",
        name,
    )


@cache
def load_table(name, quick=False):
    """The same for a file of `tables/` or `pairs/`; `quick` keeps every tenth row."""
    table = pd.read_csv(data_path(f"{name}.csv.gz"))[:: 10 if quick else 1]
    return split(
        table.drop(columns=["label", "split"]),
        table["label"].astype(str).to_numpy(dtype=object),
        table["split"].to_numpy() == "test",
        name,
    )


def split_every_third(X, y, name=None):
    """The split of the data sets that come without one."""
    return split(X, y, np.arange(len(y)) % 3 == 0, name)


def _friedman_quartiles(n_samples, random_state):
    """Five columns of 20 set a noisy number, whose quartile is the class."""
    X, y = make_friedman1(n_samples, 20, noise=1.0, random_state=random_state)
    return X, pd.qcut(y, 4, labels=False)


GENERATORS = {
    "synthetic-clusters": partial(
        make_classification,
        n_features=30,
        n_informative=12,
        n_classes=10,
        n_clusters_per_class=3,
    ),
    "synthetic-unequal": partial(
        make_classification,
        n_features=50,
        n_informative=6,
        n_clusters_per_class=8,
        weights=[0.8],
        flip_y=0.1,
    ),
    "synthetic-friedman": _friedman_quartiles,
    "synthetic-hastie": make_hastie_10_2,
}


@cache
def load_synthetic(name, quick=False):
    """A table of 12,000 training rows and 6,000 test rows, or with `quick` 200."""
    X, y = GENERATORS[name](n_samples=300 if quick else 18_000, random_state=0)
    labels = np.array([f"class {code:.0f}" for code in y], dtype=object)
    return split_every_third(pd.DataFrame(X).add_prefix("x"), labels, name)


def load_heart_disease():
    return pd.read_csv(data_path("heart-disease.csv"))


def load_reuters(language):
    with np.load(data_path("reuters-multilingual.npz")) as arrays:
        return split_every_third(arrays[language], arrays["label"], "reuters")


def load_images(name):
    """Square roots of the SURF counts, at unit length."""
    with np.load(data_path("office-caltech-surf.npz")) as arrays:
        X, y = np.sqrt(arrays[name].astype(float)), arrays[f"{name}_label"]
    return split_every_third(X / np.linalg.norm(X, axis=1, keepdims=True), y, name)
