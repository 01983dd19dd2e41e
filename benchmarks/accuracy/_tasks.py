"""The panel's tasks: rows as skhet gets them, and features as the baselines do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.preprocessing import Normalizer, StandardScaler

from benchmarks.common import datasets, features
from benchmarks.common.encoder import MINILM, MULTILINGUAL
from benchmarks.common.protocol import cache_folder, named_classifier, text_classifier
from skhet import HeteroEmbeddingClassifier


@dataclass(frozen=True)
class Task:
    """`load(draw, quick)` gives X, y, X_test and y_test, and `classifier(data, quick)`
    the model. `features(data, names, quick)` gives matrices of the training, test and
    name rows, of which the first is dense. `draws` is for 2, 5, 10 and 50 labels a
    class, and for all."""

    load: Callable
    classifier: Callable
    features: Callable
    draws: tuple = (10, 10, 10, 5, 1)
    has_names: bool = False
    rare_class: str | None = None


def plain(data, quick):
    return HeteroEmbeddingClassifier(memory=cache_folder().name)


def named(data, quick, model=None):
    return named_classifier(data.y, model, quick)


def news(target, source):
    return Task(
        lambda draw, quick: datasets.load_texts(target, quick),
        lambda data, quick: text_classifier(target, source, quick),
        partial(features.text_views, vectorizer=datasets.text_vectorizer()),
        draws=(10, 10, 3, 2, 1),
        has_names=True,
    )


def short_texts(name, model, draws):
    return Task(
        lambda draw, quick: datasets.load_texts(name, quick),
        partial(named, model=model),
        partial(features.text_views, model=model),
        draws=draws,
        has_names=True,
    )


def arrays(load, scaler, classifier=plain, **options):
    return Task(load, classifier, partial(features.scaled_views, scaler), **options)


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


_FEW, _SOME, _MANY = (2, 2, 1, 1, 1), (5, 5, 3, 2, 1), (10, 10, 5, 3, 1)
NEWS = [target for target, _ in datasets.TEXT_TASKS]
TASKS = {
    **{target: news(target, source) for target, source in datasets.TEXT_TASKS},
    **{
        name + "+encoder" * bool(used): short_texts(name, used, draws)
        for name, model, draws in [
            ("banking77", MINILM, _FEW),
            ("clinc150", MINILM, _FEW),
            ("tweet-emotion", MINILM, _SOME),
            ("sib200-spa", MULTILINGUAL, _MANY),
        ]
        for used in (None, model)
    },
    "airline-tweets": Task(
        airline_tweets, named, features.table_views, _SOME, has_names=True
    ),
    "heart-disease": Task(heart_disease, plain, features.table_views),
    "iris": arrays(partial(bundled, load_iris), StandardScaler()),
    "wine": arrays(partial(bundled, load_wine), StandardScaler()),
    "breast-cancer": arrays(partial(bundled, load_breast_cancer), StandardScaler()),
    "amazon": arrays(partial(images, "amazon"), Normalizer(), draws=_MANY),
    "caltech": arrays(partial(images, "caltech"), Normalizer(), draws=_MANY),
    "digits": arrays(partial(bundled, load_digits), Normalizer(), draws=_MANY),
    "rare-digit": arrays(rare_digit, Normalizer(), draws=(10,) * 5, rare_class="rare"),
    "across-clusters": arrays(across_clusters, StandardScaler()),
}
