"""Whole tables, Chinese, and the cost of useless columns and of empty texts."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils import Bunch

from benchmarks.accuracy._tasks import airline_tweets
from benchmarks.common import datasets
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import cache_folder, held_out_accuracy, keep_labels
from benchmarks.common.report import print_table, progress
from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels

FORMS = ["Raw", "`ColumnTransformer`", "`get_dummies`"]


def mean_accuracy(data, n_per_class, draws, vectorizer=None):
    """`n_per_class=None` keeps every label, and so needs one draw."""
    scores = [
        held_out_accuracy(
            HeteroEmbeddingClassifier(
                vectorizer=vectorizer, memory=cache_folder().name, random_state=draw
            ),
            data,
            mask_labels(data.y, n_per_class, random_state=draw)
            if n_per_class
            else data.y,
        )
        for draw in (draws if n_per_class else [0])
    ]
    return np.mean(scores)


def whole_table(draws, quick):
    data = airline_tweets(0, quick)

    def macro_f1(columns, draw):
        rows = np.random.RandomState(draw).permutation(len(data.y))[:30]
        classifier = HeteroEmbeddingClassifier(
            memory=cache_folder().name, random_state=draw
        )
        with gate_without(data.name):
            classifier.fit(data.X[columns], keep_labels(data.y, rows))
        proba = classifier.predict_proba(data.X_test[columns])
        shares = classifier.predict_proba(data.X[columns]).mean(axis=0)
        return [
            100 * f1_score(data.y_test, classifier.classes_[codes], average="macro")
            for codes in (proba.argmax(axis=1), (proba / shares).argmax(axis=1))
        ]

    whole, text = (
        np.mean([macro_f1(columns, draw) for draw in draws], axis=0)
        for columns in (data.X.columns, "text")
    )
    cases = [
        "Macro-F1 of the airline-tweets table, 30 random labels",
        "The same, with each probability divided by its mean on the training rows",
    ]
    yield from zip(cases, whole, ["Its text alone"] * 2, text, strict=True)


def chinese(draws, quick):
    data = datasets.load_texts("sib200-zho", quick)
    grams = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    stock = make_pipeline(grams, LinearSVC(random_state=0)).fit(data.X, data.y)
    yield (
        "sib200-zho, every label",
        mean_accuracy(data, None, draws),
        "LinearSVC on character 1- to 3-grams",
        100 * stock.score(data.X_test, data.y_test),
    )


def empty_texts(draws, quick):
    for name in ["sib200-eng"] if quick else ["sib200-eng", "masakhanews-fra", "gnad"]:
        data = datasets.load_texts(name, quick)
        n_empty = len(data.X) // 9
        padded = Bunch(**{**data, "X": np.append(data.X, [""] * n_empty)})
        scores = [
            held_out_accuracy(
                HeteroEmbeddingClassifier(
                    memory=cache_folder().name, random_state=draw
                ),
                padded,
                np.append(mask_labels(data.y, 5, random_state=draw), [None] * n_empty),
            )
            for draw in draws
        ]
        case = f"{name}, 5 a class, a tenth of the texts empty"
        yield case, np.mean(scores), "None empty", mean_accuracy(data, 5, draws)


def noise(kind, size, n_rows):
    """`size` is the number of a category's values, or of columns of numbers."""
    random = np.random.RandomState(0)
    if kind == "category":
        codes = random.permutation(n_rows) % size
        return pd.DataFrame({"city": pd.Categorical(f"city{code}" for code in codes)})
    if kind == "text":
        texts = datasets.load_texts("banking77", False).X
        return pd.DataFrame({"text": random.choice(texts, n_rows)})
    values = random.normal(size=(n_rows, size)) * (kind == "number")
    return pd.DataFrame(values).add_prefix("extra")


def load_table(name, quick):
    """Return a frame, its labels, and which rows are for testing."""
    if name == "masakhanews-fra":
        data = datasets.load_texts(name, quick)
        frame = pd.DataFrame({"text": np.append(data.X, data.X_test)})
        y = np.append(data.y, data.y_test)
        return frame, y, np.arange(len(y)) >= len(data.y)
    loaders = {"Breast cancer": load_breast_cancer, "Wine": load_wine}
    frame, y = loaders.get(name, load_digits)(return_X_y=True, as_frame=True)
    return frame, y.to_numpy(), np.arange(len(y)) % 3 == 0


def column_transformer(frame):
    cities = ["city"] if "city" in frame else []
    steps = [(datasets.text_vectorizer(), "text")] if "text" in frame else []
    steps.append((OneHotEncoder(handle_unknown="ignore"), cities))
    return make_column_transformer(*steps, remainder="passthrough")


def useless_columns(case, draws, quick=False):
    """Return the accuracies without and with the columns, for each of the FORMS."""
    name, n_per_class, kind, size = case
    frame, y, is_test = load_table(name, quick)

    def score(X, vectorizer=None):
        data = datasets.split(X, y, is_test, name.lower().replace(" ", "-"))
        return mean_accuracy(data, n_per_class, draws, vectorizer)

    noisy = frame.join(noise(kind, size, len(y)))
    plain = score(frame)
    # Each form is compared with the same form of the clean table.
    pairs = [
        (plain, score(noisy)),
        tuple(score(X, column_transformer(X)) for X in (frame, noisy)),
    ]
    if kind == "category":
        pairs.append((plain, score(pd.get_dummies(noisy, columns=["city"]))))
    return pairs


def table_row(case, pairs):
    name, n_per_class, kind, size = case
    added = {
        "category": f"A random category of {size} values",
        "number": "A random number",
        "text": "An unrelated short text",
        "zero": f"{size} columns of zeros",
    }
    cells = [f"{before:.1f} → {after:.1f}" for before, after in pairs]
    return [name, n_per_class or "All", added[kind], *cells, ""][: 3 + len(FORMS)]


CASES = [
    ("masakhanews-fra", 5, "category", 3),
    ("masakhanews-fra", 5, "number", 1),
    ("Breast cancer", 5, "category", 430),
    ("Breast cancer", None, "category", 430),
    ("Wine", 5, "zero", 250),
    ("Wine", 5, "text", 1),
    ("Wine", 2, "text", 1),
    ("Digits", 5, "category", 100),
]


def run(quick):
    draws = range(1 if quick else 5)
    print_table(
        "Test accuracy in %, without → with useless columns",
        ["Data", "Labels a class", "Added", *FORMS],
        [
            table_row(case, useless_columns(case, draws, quick))
            for case in progress(CASES[2:3] if quick else CASES, "tables")
        ],
        name="useless_columns",
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a class may draw no label
        rows = [
            [name, f"{ours:.1f}", other, f"{theirs:.1f}"]
            for case in progress([whole_table, chinese, empty_texts], "cases")
            for name, ours, other, theirs in case(draws, quick)
        ]
    print_table(
        "Test accuracy in %, unless the case names another measure",
        ["Case", "skhet", "Compared with", "Its figure"],
        rows,
        name="raw_inputs",
    )
