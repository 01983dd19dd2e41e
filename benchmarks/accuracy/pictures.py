"""Photographs of five kinds of flower, from a few labels or from labelled texts."""

import zipfile

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.common import datasets
from benchmarks.common.protocol import draw_naturally, held_out_accuracy
from benchmarks.common.report import print_table, progress, spread
from skhet import Domain, Featurizer, HeteroEmbeddingClassifier

# Labels, or captioned pictures, a class on average. None is all.
SHOTS = [2, 8, None]
N_DRAWS = 3
# No sentence is both a labelled text and a caption.
TEXTS = ["I planted a {} last spring", "she bought one {}", "the {} needs water"]
TEXTS += ["how to grow a {}", "this {} smells sweet", "a {} for the garden"]
CAPTIONS = ["a photo of a {}", "close-up of one {}", "{} in bloom"]


class Thumbnails:
    """A few pixels: enough to check that the benchmark runs."""

    def encode(self, images):
        return [np.ravel(image.resize((4, 4))) / 255 for image in images]


def load(quick):
    with zipfile.ZipFile(datasets.data_path("flowers.zip")) as archive:
        table = pd.read_csv(archive.open("flowers.csv"))[:: 6 if quick else 1]
        photos = np.array([archive.read(name) for name in table["photo"]], dtype=object)
    labels = table["label"].to_numpy(dtype=object)
    return datasets.split(photos, labels, table["split"].to_numpy() == "test")


def captioned_source(data, labels):
    """Return labelled texts, paired with the training pictures that have `labels`."""
    classes = np.unique(data.y)
    texts = [text.format(name) for name in classes for text in TEXTS]
    rows = np.flatnonzero(pd.notna(labels))
    captions = [CAPTIONS[row % len(CAPTIONS)].format(labels[row]) for row in rows]
    return Domain(texts, classes.repeat(len(TEXTS)), pairs=(captions, data.X[rows]))


def run(quick):
    data = load(quick)
    reading = {
        "image_encoder": Thumbnails() if quick else "auto",
        "memory": datasets.cache_path("pictures"),
    }
    featurizer = Featurizer(**reading)
    vectors = featurizer.fit_transform(data.X)
    test_vectors = featurizer.transform(data.X_test)
    scaler = StandardScaler().fit(vectors)

    def from_labels(labels, draw):
        classifier = HeteroEmbeddingClassifier(**reading, random_state=draw)
        return held_out_accuracy(classifier, data, labels)

    def logistic_regression(labels, draw):
        kept = pd.notna(labels)
        model = LogisticRegression(max_iter=1000)
        model.fit(scaler.transform(vectors[kept]), data.y[kept])
        return 100 * model.score(scaler.transform(test_vectors), data.y_test)

    def from_captions(labels, draw):
        classifier = HeteroEmbeddingClassifier(
            **reading,
            source=captioned_source(data, labels),
            classes=np.unique(data.y),
            random_state=draw,
        )
        return held_out_accuracy(classifier, data, None)

    methods = {
        'skhet, `encoder="auto"`': from_labels,
        "Logistic regression on the same vectors, standardised": logistic_regression,
        "skhet, with captions in place of the labels": from_captions,
    }
    rows = []
    for title, method in progress(methods.items(), "methods"):
        row = [title]
        for n_labels in SHOTS:
            if n_labels is None:
                row.append(f"{method(data.y, 0):.1f}")
                continue
            draws = range(1 if quick else N_DRAWS)
            scores = [method(draw_naturally(data.y, n_labels, d), d) for d in draws]
            row.append(spread(scores))
        rows.append(row)
    print_table(
        "Test accuracy in % on flowers, by labels a class",
        ["Model", *(n_labels or "All" for n_labels in SHOTS)],
        rows,
        name="pictures",
    )
