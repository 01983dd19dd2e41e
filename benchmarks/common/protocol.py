"""Few labels, many unlabelled rows, and the baseline to beat."""

import tempfile
import warnings
from functools import cache

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC
from sklearn.utils import Bunch

from benchmarks.common import datasets
from benchmarks.common.encoder import encoder
from benchmarks.common.folds import gate_without
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels


@cache
def cache_folder():
    return tempfile.TemporaryDirectory()


def text_classifier(target, source, quick, **parameters):
    """The defaults, given the classes, word vectors and a source's training rows."""
    if source is not None:
        data = datasets.load_texts(source, quick)
        parameters = {"source": Domain(data.X, data.y), **parameters}
    return HeteroEmbeddingClassifier(
        vectorizer=datasets.text_vectorizer(),
        label_embeddings=datasets.word_vectors(),
        label_terms=datasets.label_terms(),
        classes=np.unique(datasets.load_texts(target, quick).y),
        memory=cache_folder().name,
        **parameters,
    )


def named_classifier(classes, model=None, quick=False, **parameters):
    """The defaults, given the class names and perhaps the name of an encoder."""
    classes, terms = np.unique(classes), datasets.label_terms()
    return HeteroEmbeddingClassifier(
        classes=classes,
        label_terms={label: terms[label] for label in classes if label in terms},
        encoder=model and encoder(model, quick),
        memory=cache_folder().name,
        **{"random_state": 0, **parameters},
    )


def lsa_steps(is_text, quick):
    return make_pipeline(
        datasets.text_vectorizer() if is_text else Normalizer(),
        TruncatedSVD(20 if quick else 200, random_state=0),
        Normalizer(),
    )


def as_lsa(data, quick):
    """Replace texts or tf-idf rows by unit-length LSA features, fitted on X alone."""
    is_text = data.X.ndim == 1
    steps = lsa_steps(is_text, quick)
    X, X_test = (X if is_text else sparse.csr_matrix(X) for X in (data.X, data.X_test))
    return Bunch(
        name=data.name,
        X=steps.fit_transform(X),
        y=data.y,
        X_test=steps.transform(X_test),
        y_test=data.y_test,
    )


def baseline_accuracy(data, n_per_class, draws, baseline=None):
    """Accuracy in % for each draw, of a classifier that sees the labelled rows only."""
    baseline = LinearSVC() if baseline is None else baseline
    scores = []
    for draw in draws:
        kept = np.not_equal(mask_labels(data.y, n_per_class, random_state=draw), None)
        fitted = clone(baseline).fit(data.X[kept], data.y[kept])
        scores.append(100 * fitted.score(data.X_test, data.y_test))
    return np.array(scores)


def accuracy(classifier, data, n_per_class, draws):
    """Test accuracy in % for each draw of the labels."""
    return np.array(
        [
            held_out_accuracy(
                clone(classifier).set_params(random_state=draw),
                data,
                mask_labels(data.y, n_per_class, random_state=draw),
            )
            for draw in draws
        ]
    )


def held_out_accuracy(classifier, data, labels):
    """Fit on the training rows with these labels; return the test accuracy in %."""
    with warnings.catch_warnings(), gate_without(data.name):
        # Some benchmarks use a useless source, or leave a class out, on purpose.
        warnings.simplefilter("ignore", UserWarning)
        classifier.fit(data.X, labels)
    return 100 * np.mean(classifier.predict(data.X_test) == data.y_test)


def draw_naturally(y, n_per_class, seed):
    """Label the first row of each class in a random order, and then the next rows.

    So the classes have their natural sizes, and `n_per_class` labels on average.
    """
    order = np.random.RandomState(seed).permutation(len(y))
    firsts = np.unique(y[order], return_index=True)[1]
    rows = np.r_[order[firsts], np.delete(order, firsts)]
    return keep_labels(y, rows[: n_per_class * len(firsts)])


def keep_labels(y, rows):
    masked = np.full(len(y), None)
    masked[rows] = y[rows]
    return masked


def calibration_error(proba, is_right):
    """Expected calibration error of the top class, in ten bins of equal width."""
    confidence = proba.max(axis=1)
    bins = np.minimum((10 * confidence).astype(int), 9)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)
