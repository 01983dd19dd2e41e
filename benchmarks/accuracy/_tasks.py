"""Tasks beside the wide panel: news with a source, intents, and small arrays."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from benchmarks.common import datasets
from benchmarks.common.encoder import MINILM, MULTILINGUAL
from benchmarks.common.protocol import cache_folder, named_classifier, text_classifier
from skhet import HeteroEmbeddingClassifier


class Task(NamedTuple):
    load: Callable  # from (draw, quick) to X, y, X_test and y_test
    classifier: Callable  # from (data, quick) to the model


def plain(data, quick):
    return HeteroEmbeddingClassifier(memory=cache_folder().name)


def named(data, quick, model=None):
    return named_classifier(data.y, model, quick)


def news(target, source):
    return Task(
        lambda draw, quick: datasets.load_texts(target, quick),
        lambda data, quick: text_classifier(target, source, quick),
    )


def short_texts(name, model):
    return Task(
        lambda draw, quick: datasets.load_texts(name, quick),
        partial(named, model=model),
    )


def bundled(loader, draw, quick):
    name = loader.__name__.removeprefix("load_").replace("_", "-")
    return datasets.split_every_third(*loader(return_X_y=True), name)


def images(name, draw, quick):
    return datasets.load_images(name)


def heart_disease(draw, quick):
    table = datasets.load_heart_disease()
    return datasets.split_every_third(
        table.drop(columns="label"),
        table["label"].to_numpy(dtype=object),
        "heart-disease",
    )


def airline_tweets(draw, quick):
    path = datasets.data_path("airline-tweets.csv.gz")
    table = pd.read_csv(path, parse_dates=["created"])[:: 19 if quick else 1]
    return datasets.split(
        table.drop(columns=["label", "split"]),
        table["label"].to_numpy(dtype=object),
        table["split"].to_numpy() == "test",
        "airline-tweets",
    )


def rare_digit(draw, quick):
    """The digit `draw`, thinned to 2% of the rows, against the other nine."""
    X, digits = load_digits(return_X_y=True)
    rare, rest = (np.flatnonzero(m) for m in (digits == draw, digits != draw))
    rare = np.random.RandomState(draw).permutation(rare)[: round(len(rest) / 49)]
    rows = np.concatenate([rare, rest])
    y = np.where(digits[rows] == draw, "rare", "rest").astype(object)
    return datasets.split_every_third(X[rows], y, "rare-digit")


def across_clusters(draw, quick):
    """Eight distinct clusters, each of which one plane cuts into the two classes."""
    random = np.random.default_rng(0)
    centres, X = 3 * random.normal(size=(8, 10)), random.normal(size=(1500, 12))
    X[:, 2:] += centres[random.integers(8, size=len(X))]
    return datasets.split_every_third(
        X, (X[:, 0] + X[:, 1] > 0).astype(int), "across-clusters"
    )


TASKS = {
    **{target: news(target, source) for target, source in datasets.TEXT_TASKS},
    **{
        name + "+encoder" * bool(used): short_texts(name, used)
        for name, model in [
            ("banking77", MINILM),
            ("clinc150", MINILM),
            ("tweet-emotion", MINILM),
            ("sib200-spa", MULTILINGUAL),
        ]
        for used in (None, model)
    },
    "airline-tweets": Task(airline_tweets, named),
    "heart-disease": Task(heart_disease, plain),
    "iris": Task(partial(bundled, load_iris), plain),
    "wine": Task(partial(bundled, load_wine), plain),
    "breast-cancer": Task(partial(bundled, load_breast_cancer), plain),
    "amazon": Task(partial(images, "amazon"), plain),
    "caltech": Task(partial(images, "caltech"), plain),
    "digits": Task(partial(bundled, load_digits), plain),
    "rare-digit": Task(rare_digit, plain),
    "across-clusters": Task(across_clusters, plain),
}
