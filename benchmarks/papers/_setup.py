"""Moon and Carbonell's data sets, label budgets and networks, under their names."""

import warnings
from contextlib import contextmanager
from functools import cache

import numpy as np
from scipy import stats

from benchmarks.common import datasets
from benchmarks.common.protocol import as_lsa, cache_folder
from skhet import Domain, HeteroEmbeddingClassifier

REUTERS = {"FR": "fr", "SP": "es", "GR": "de", "IT": "it"}
ENGLISH = {"20NEWS": "20news", "R8": "r8"}
# 1% of 20NEWS's training rows and 0.1% of R8's. Our Reuters sample is too small
# for a share, so it gets about as many labels as 0.1% of the paper's collection.
N_LABELS = {"20NEWS": 113, "R8": 5, "FR": 24, "SP": 12, "GR": 24, "IT": 12}


def load(name, quick):
    if name in ENGLISH:
        return datasets.load_texts(ENGLISH[name], quick)
    return datasets.load_reuters(REUTERS[name])


def vectorizer(name):
    """The Reuters sample comes as tf-idf columns already."""
    return datasets.text_vectorizer() if name in ENGLISH else None


@cache
def load_lsa(name, quick):
    return as_lsa(load(name, quick), quick)


def draw_rows(name, quick, seed):
    """The rows that keep their label: a uniform draw, which may miss whole classes."""
    n_rows = len(load(name, quick).y)
    return np.random.RandomState(seed).permutation(n_rows)[: N_LABELS[name]]


def published_model(source, target, quick, **parameters):
    """Eq. 1 on LSA features, or Eq. 7 if `source` is None."""
    model = HeteroEmbeddingClassifier(
        label_embeddings=datasets.word_vectors(),
        label_terms=datasets.label_terms(),
        classes=np.unique(load(target, quick).y),
        evidence=None,
        fit_intercept=False,
    )
    if source is None:
        return model.set_params(n_components=None, **parameters)
    data = load_lsa(source, quick)
    return model.set_params(source=Domain(data.X, data.y), **parameters)


def default_model(source, target, quick, **parameters):
    """skhet's defaults, on the texts or tf-idf rows as they come."""
    model = HeteroEmbeddingClassifier(
        vectorizer=vectorizer(target),
        label_embeddings=datasets.word_vectors(),
        label_terms=datasets.label_terms(),
        classes=np.unique(load(target, quick).y),
        memory=cache_folder().name,
        **parameters,
    )
    data = load(source, quick)
    domain = Domain(data.X, data.y, vectorizer=vectorizer(source))
    return model.set_params(source=domain)


@contextmanager
def expected_warnings():
    """The protocol leaves classes unlabelled, and Reuters has no column names."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def accuracy(predicted, y):
    return 100 * np.mean(predicted == y)


def paired_gain(first, second):
    """The mean of `first - second`, and a two-sided paired t-test, as text."""
    differences = np.subtract(first, second)
    if np.ptp(differences) > 1e-9:
        p_value = stats.ttest_1samp(differences, 0).pvalue
    else:
        p_value = float(np.allclose(differences, 0))
    shown = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    return f"{differences.mean():+z.1f} ({shown})"
