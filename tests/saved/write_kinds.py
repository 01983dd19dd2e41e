"""Save every kind of estimator, with what it predicts, for tests/test_old_files.py.

Run this once with the release that closes a format, and never again for that format:

    python -m tests.saved.write_kinds tests/saved/kinds4

Run it on the lower bounds too, as `kinds4-oldest`, and of those keep the joblib file.
"""

import gzip
import io
import pickle
import sys
from contextlib import suppress
from functools import partial

import joblib
import numpy as np
import pandas as pd
import skops.io
from modAL.uncertainty import margin_sampling
from PIL import Image
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skhet
from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner, Teacher, active
from skhet.model_selection import LabeledKFold
from tests.saved.encoder import LetterEncoder
from tests.saved.image_encoder import ColourEncoder

CLASSES = ["health", "money", "sport"]
N_ROWS = 24


def make_data():
    rng = np.random.default_rng(0)
    codes = np.arange(N_ROWS) % 3
    y = np.array(CLASSES, dtype=object)[codes]
    axes = rng.normal(size=(3, 4))
    vectors = dict(zip(CLASSES, axes, strict=True))
    for code, name in enumerate(CLASSES):
        vectors |= {name + end: axes[code] + rng.normal(size=4) / 3 for end in "ab"}

    def texts():
        ends = rng.choice(list("abcdefgh"), (N_ROWS, 5))
        words = y[:, None] + ends.astype(object)
        return [" ".join(row) + " the" for row in words]

    table = axes[codes] + rng.normal(size=(N_ROWS, 4)) / 2
    return y, vectors, texts(), texts(), table


def plain_picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (4, 4), tuple(colour)).save(file, "PNG")
    return file.getvalue()


def make_estimators():
    """Return name to (fitted estimator, the X and y of its fit)."""
    y, vectors, texts, other_texts, table = make_data()
    few = np.where(np.arange(N_ROWS) < 6, y, None)
    frame = pd.DataFrame(table, columns=list("abcd"))
    mixed = pd.DataFrame({"body": texts, "a": table[:, 0], "shop": list("xy") * 12})
    source = Domain(other_texts, y, name="other", label_terms={"sport": "sporta"})
    small = {"n_components": 4, "lsa_components": 5, "random_state": 0}

    def classifier(**parameters):
        return HeteroEmbeddingClassifier(**small | parameters)

    def on_texts(**parameters):
        given = {"label_embeddings": vectors, "source": source, "classes": CLASSES}
        return classifier(vectorizer=TfidfVectorizer(), **given | parameters)

    def learner(estimator, *strategy, **parameters):
        return ProactiveLearner(estimator, *strategy, random_state=0, **parameters)

    by_column = make_column_transformer(
        (TfidfVectorizer(), "body"),
        (StandardScaler(), ["a"]),
        (OneHotEncoder(), ["shop"]),
    )
    two_sources = [source, Domain(table, y)]
    in_label_space = classifier(label_embeddings=vectors, feature_embeddings="identity")
    search = GridSearchCV(
        classifier(), {"margin": [0.1, 0.5]}, cv=LabeledKFold(2, random_state=0)
    )
    rbm = {"hidden_layer_sizes": (6, 3), "learning_rate": 0.05, "random_state": 0}
    augmenter = skhet.RBMFeatureAugmenter(source, vectorizer=TfidfVectorizer(), **rbm)
    pipeline = make_pipeline(TfidfVectorizer(), classifier())
    narrow = partial(active.density_overlap, bandwidth=0.5)
    tags = [label and [label] + ["sport"] * (label == "health") for label in few]
    gaps = mixed.assign(a=mixed["a"].mask(mixed.index == 9), day="2024-03-01")
    gaps.loc[::5, "day"] = "2024-05-17"
    paired = Domain(table, y, pairs=(table, texts))
    encoded = classifier(encoder=LetterEncoder(), source=source, classes=CLASSES)
    rarer_kinds = gaps.assign(flag=table[:, 1] > 0, vector=table.tolist())
    colours = np.uint8(np.clip(128 + 50 * table[:, :3], 0, 255))
    pictured = frame.assign(photo=list(map(plain_picture, colours)))
    cases = {
        "rarer kinds": (classifier(), rarer_kinds, few),
        "pictures": (classifier(image_encoder=ColourEncoder()), pictured, few),
        "prior": (classifier(class_prior={"sport": 0.4}), table, few),
        "featurizer": (skhet.Featurizer(lsa_components=5), gaps, None),
        "reviewed learner": (learner(classifier()), gaps, few),
        "raw texts": (classifier(classes=CLASSES), texts, few),
        "raw table": (classifier(), gaps, few),
        "encoder": (encoded, texts, few),
        "pairs": (classifier(source=paired), texts, few),
        "relu": (classifier(activation="relu", n_components=8), table, few),
        "tags": (classifier(), texts, tags),
        "teacher": (
            classifier(source=Teacher(LogisticRegression().fit(table, y))),
            table,
            few,
        ),
        "raw augmenter": (skhet.RBMFeatureAugmenter(**rbm), gaps, y),
        "audited learner": (learner(classifier()), gaps, few),
        "search learner": (learner(None, "search", pos_label="sport"), texts, few),
        "word vectors": (on_texts(source=None), texts, few),
        "two sources": (on_texts(source=two_sources, evidence="names"), texts, few),
        "no label": (on_texts(), texts, [None] * N_ROWS),
        "every label": (on_texts(warm_start=True), texts, y),
        "softmax head": (on_texts(head="softmax", n_components=None), texts, few),
        "published": (on_texts(evidence=None, fit_intercept=False), texts, few),
        "no lsa": (on_texts(lsa_components=None), texts, few),
        "identity": (in_label_space, table, few),
        "frame source": (classifier(source=Domain(frame, y)), frame, few),
        "column transformer": (classifier(vectorizer=by_column), mixed, few),
        "pipeline": (pipeline, texts, few),
        "search": (search, table, few),
        "rbm": (skhet.StackedRBM(**rbm), table, y),
        "selector": (skhet.KernelAlignmentSelector(), table, y),
        "augmenter": (make_pipeline(augmenter, LogisticRegression()), texts, y),
        "text learner": (learner(on_texts(), budget=9), texts, few),
        "table learner": (learner(classifier(vectorizer=by_column)), mixed, few),
        "function learner": (learner(classifier(), active.coverage), frame, few),
        "partial learner": (learner(on_texts(), narrow), texts, few),
        "pipeline learner": (learner(pipeline, active.projection_entropy), texts, few),
        "stock learner": (learner(LogisticRegression(), margin_sampling), table, few),
        "cold learner": (learner(classifier(), classes=CLASSES), table, None),
        "simulated learner": (learner(None, simulate=True, budget=5), table, y),
        "interrupted learner": (learner(None, batch_size=2, verbose=0), table, few),
    }
    fitted = {name: (clone(e).fit(X, y), X, y) for name, (e, X, y) in cases.items()}
    for name, estimator in [
        ("weak labels", classifier()),
        ("guided learner", learner(None)),
    ]:
        fitted[name] = estimator.fit(table, few, weak_labels=y), table, few
    for name in ["text", "table", "function", "partial", "pipeline", "stock"]:
        working = fitted[f"{name} learner"][0]
        working.label([7, 9], ["sport", y[9]]).skip([8]).label([7], [y[7]])
    audited = fitted["audited learner"][0]
    indices, _ = audited.audit(4)
    audited.label(indices[:3], y[indices[:3]])
    reviewed = fitted["reviewed learner"][0]
    reviewed.label([7, 8], y[[7, 8]], annotator="first").review()
    with suppress(ZeroDivisionError):
        fitted["interrupted learner"][0].run(lambda rows: fail_after(y[rows[0]]))
    return fitted


def fail_after(answer):
    yield answer
    raise ZeroDivisionError


def record(name, estimator, X, y):
    """Return plain data beside the estimator, as skops stores no DataFrame."""
    expected = {}
    if name not in ("cold learner", "interrupted learner"):  # they have yet to fit
        methods = ["predict", "predict_proba", "decision_function", "transform"]
        methods += ["score_samples"]
        has_source = getattr(estimator, "source", None) and name not in (
            "pairs",
            "teacher",
        )
        methods += ["predict_source"] * bool(has_source)  # whose rows are like X's
        for method in filter(partial(hasattr, estimator), methods):
            result = getattr(estimator, method)(X[:4])
            result = result.toarray() if sparse.issparse(result) else result
            expected[method] = np.asarray(result).tolist()
    attributes = {
        name: np.asarray(getattr(estimator, name)).tolist()
        for name in ("labels_", "queried_indices_", "pool_indices_", "skipped_indices_")
        if hasattr(estimator, name)
    }
    return {
        "estimator": estimator,
        "X": X.to_dict("list") if isinstance(X, pd.DataFrame) else X,
        "y": None if y is None else list(y),
        "methods": expected,
        "attributes": attributes,
    }


if __name__ == "__main__":
    stem = sys.argv[1]
    saved = {name: record(name, *case) for name, case in make_estimators().items()}
    with gzip.open(f"{stem}.pickle.gz", "xb") as file:
        pickle.dump(saved, file)
    joblib.dump(saved, f"{stem}.joblib", compress=9)
    skops.io.dump(saved, f"{stem}.skops", compression=8)
