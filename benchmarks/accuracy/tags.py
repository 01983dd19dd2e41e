"""Several tags a row: NLU++ banking, with one fold of twenty labelled."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from benchmarks.common import datasets
from benchmarks.common.encoder import MINILM, encoder
from benchmarks.common.features import class_names, words_and_characters
from benchmarks.common.protocol import named_classifier
from benchmarks.common.report import print_table, progress, spread


def one_against_the_rest(X, names, indicators, labelled, C):
    """Balanced logistic regression for each tag, with its name as a positive row."""
    rows = np.concatenate([np.flatnonzero(labelled), len(labelled) + names])
    targets = np.vstack([indicators[labelled], np.eye(len(names), dtype=int)])
    model = LogisticRegression(C=C, class_weight="balanced")
    unlabelled = X[np.flatnonzero(~labelled)]
    return np.transpose([model.fit(X[rows], y).predict(unlabelled) for y in targets.T])


def run(quick):
    frame = datasets.read_frame("nlupp-banking")[:: 7 if quick else 1]
    texts, binarizer = frame["text"].tolist(), MultiLabelBinarizer()
    indicators, tags = binarizer.fit_transform(frame["labels"]), binarizer.classes_
    with_names, names = texts + class_names(tags), np.arange(len(tags))
    rows = []
    for model in [MINILM] if quick else [None, MINILM]:
        if model:
            X = normalize(encoder(model, quick).encode(with_names))
        else:
            X = words_and_characters().fit(texts).transform(with_names)
        scores = []
        for fold in progress(range(0, 20, 20 if quick else 4), "folds"):
            labelled = frame["fold"].to_numpy() == fold
            pairs = zip(frame["labels"], labelled, strict=True)
            y = [list(given) if known else None for given, known in pairs]
            classifier = named_classifier(tags, model, quick).fit(texts, y)
            predictions = [
                classifier.predict(texts)[~labelled],
                *(
                    one_against_the_rest(X, names, indicators, labelled, C)
                    for C in ([1] if quick else [1, 10, 100])
                ),
            ]
            truth = indicators[~labelled]
            scores.append([f1_score(truth, p, average="micro") for p in predictions])
        ours, *stock = 100 * np.transpose(scores)
        rows.append([model or "None", spread(max(stock, key=np.mean)), spread(ours)])
    print_table(
        "Micro-F1 in % on the unlabelled folds",
        ["Encoder", "Logistic regression for each tag", "skhet"],
        rows,
        name="tags",
    )
