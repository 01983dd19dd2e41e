"""Several tags a row: NLU++ banking, with one fold of twenty labelled."""

import warnings
from collections import defaultdict

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from benchmarks.common import datasets
from benchmarks.common.encoder import MINILM, encoder
from benchmarks.common.features import class_names, words_and_characters
from benchmarks.common.folds import gate_without
from benchmarks.common.protocol import named_classifier
from benchmarks.common.report import print_table, progress, spread

BASELINE = "Logistic regression for each tag"


def one_against_the_rest(X, indicators, labelled, C):
    """Balanced logistic regression for each tag, with its name as a positive row.

    `X` holds the texts and then the names.
    """
    n_rows, n_tags = indicators.shape
    train = X[np.r_[np.flatnonzero(labelled), n_rows : n_rows + n_tags]]
    targets = np.vstack([indicators[labelled], np.eye(n_tags, dtype=int)])
    # The solution lies in the span of the training rows, where it is quick to find.
    values, vectors = np.linalg.eigh((train @ train.T).toarray())
    basis = vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
    train, test = (
        (rows @ train.T) @ basis for rows in (train, X[np.flatnonzero(~labelled)])
    )
    model = LogisticRegression(C=C, class_weight="balanced")
    return np.transpose([model.fit(train, y).predict(test) for y in targets.T])


def stock_features(texts, names, model, quick):
    """Words; or with an encoder its embeddings, alone and beside the words."""
    words = words_and_characters().fit(texts).transform(texts + names)
    if not model:
        return {"words": words}
    encoded = sparse.csr_matrix(normalize(encoder(model, quick).encode(texts + names)))
    return {"encoder": encoded, "both": sparse.hstack([encoded, words], format="csr")}


def our_predictions(classifier, texts, y, labelled):
    """Predict the unlabelled rows, by the defaults and with one help taken away."""
    nameless = clone(classifier).set_params(evidence="neighbors")
    with warnings.catch_warnings():
        # A fold may lack a tag, and its few texts may lack a name's words.
        warnings.simplefilter("ignore", UserWarning)
        models = {
            "skhet": clone(classifier).fit(texts, y),
            "skhet without the names": nameless.fit(texts, y),
            "skhet without the pool": clone(classifier).fit(
                texts[labelled], y[labelled]
            ),
        }
    return {name: model.predict(texts[~labelled]) for name, model in models.items()}


def measure(frame, model, quick):
    """Return each method's micro-F1 in %, for each choice of the labelled fold."""
    texts, binarizer = frame["text"].to_numpy(object), MultiLabelBinarizer()
    indicators, tags = binarizer.fit_transform(frame["labels"]), binarizer.classes_
    classifier = named_classifier(tags, model, quick)
    views = stock_features(texts.tolist(), class_names(tags), model, quick)
    scores = defaultdict(list)
    for fold in progress(range(1 if quick else 20), "folds"):
        labelled = frame["fold"].to_numpy() == fold
        y = np.where(labelled[:, None], indicators, -1)
        predictions = our_predictions(classifier, texts, y, labelled) | {
            (view, C): one_against_the_rest(X, indicators, labelled, C)
            for view, X in views.items()
            for C in ([1] if quick else [1, 10, 100])
        }
        for name, predicted in predictions.items():
            f1 = f1_score(indicators[~labelled], predicted, average="micro")
            scores[name].append(100 * f1)
    stock = [scores.pop(key) for key in list(scores) if isinstance(key, tuple)]
    predicted = classifier.fit(texts, np.full(indicators.shape, -1)).predict(texts)
    no_label = 100 * f1_score(indicators, predicted, average="micro")
    return {
        BASELINE: spread(max(stock, key=np.mean)),
        **{name: spread(own) for name, own in scores.items()},
        "skhet with no label": f"{no_label:.1f}",
    }


@gate_without("nlupp-banking")
def run(quick):
    frame = datasets.read_frame("nlupp-banking")[:: 7 if quick else 1]
    models = [MINILM] if quick else [None, MINILM]
    columns = [measure(frame, model, quick) for model in models]
    print_table(
        "Micro-F1 in % on the unlabelled folds",
        ["Method", *(model or "No encoder" for model in models)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
        name="tags",
    )
