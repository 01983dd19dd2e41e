"""The wide panel's problems: functions from `quick` to a classifier and data."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.common import datasets
from benchmarks.common.encoder import AUTO, MINILM, encoder
from skhet import Domain, HeteroEmbeddingClassifier

TABLES = [
    "adult",
    "attrition",
    "blood",
    "car",
    "card-default",
    "clothing-reviews",
    "credit-scoring",
    "dry-bean",
    "ecoli",
    "gas-sensor",
    "german-credit",
    "glass",
    "lending-club",
    "letter",
    "mushroom",
    "penguins",
    "phoneme",
    "pima",
    "sonar",
    "splice",
    "steel-plates",
    "tissue-genes",
    "vowel",
    "weight-lifting",
    "wine-reviews",
    "yeast",
]
TEXTS = [
    "abstract-roles",
    "ade",
    "ag-news",
    "amazon-cf",
    "atis",
    "complaints",
    "emotion",
    "financial-phrasebank",
    "product-titles",
    "sst2",
    "sst5",
    "subj",
    "tweet-irony",
    "tweet-sentiment-de",
    "tweet-stance-abortion",
    "uci-amazon",
    "uci-imdb",
    "uci-yelp",
    "unfair-tos",
]
PAIRS = ["credit", "gas-drift", "student", "wine-quality"]
LARGE_TEXTS = ["r8", "20news", "hwu64", "banking77"]


def table(name, quick):
    data = datasets.load_table(f"tables/{name}", quick)
    # Some of vowel's classes differ only in case.
    classes = np.unique(data.y) if name == "vowel" else None
    return HeteroEmbeddingClassifier(classes=classes), data


def texts(path, model, quick):
    """The classifier knows the names of the classes, and perhaps an encoder."""
    data = datasets.load_texts(path, quick)
    classes, terms = np.unique(data.y), datasets.label_terms()
    classifier = HeteroEmbeddingClassifier(
        classes=classes,
        label_terms=None
        if "/" in path
        else {c: terms[c] for c in classes if c in terms},
        encoder=model and encoder(model, quick),
    )
    return classifier, data


def vectorized_texts(path, quick):
    """The classifier reads the texts through a user's own tf-idf."""
    classifier, data = texts(path, None, quick)
    return classifier.set_params(vectorizer=datasets.text_vectorizer()), data


def synthetic_table(name, quick):
    return HeteroEmbeddingClassifier(), datasets.load_synthetic(name, quick)


def table_pair(source, target, quick):
    """Every row of the source is labelled."""
    theirs, data = (datasets.load_table(f"pairs/{n}", quick) for n in (source, target))
    rows = pd.concat([theirs.X, theirs.X_test], ignore_index=True)
    domain = Domain(rows, np.r_[theirs.y, theirs.y_test])
    return HeteroEmbeddingClassifier(source=domain, classes=np.unique(data.y)), data


def text_pair(source, target, model, quick):
    classifier, data = texts(f"texts/{target}", model, quick)
    theirs = datasets.load_texts(f"texts/{source}", quick)
    return classifier.set_params(source=Domain(theirs.X, theirs.y)), data


TABLE_PROBLEMS = {name: partial(table, name) for name in TABLES}
ENCODED_PROBLEMS = {
    f"{name}+encoder": partial(texts, f"texts/{name}", MINILM) for name in TEXTS
}
AUTO_PROBLEMS = {
    f"{name}+auto": partial(texts, f"texts/{name}", AUTO) for name in TEXTS
}
WORD_PROBLEMS = {name: partial(texts, f"texts/{name}", None) for name in TEXTS}
SOURCE_PROBLEMS = {
    **{f"{n}-b from {n}-a": partial(table_pair, f"{n}-a", f"{n}-b") for n in PAIRS},
    **{
        f"{target}+encoder from {source}": partial(text_pair, source, target, MINILM)
        for source, target in [("uci-amazon", "uci-yelp"), ("sst2", "sst5")]
    },
}
LARGE_TEXT_PROBLEMS = {
    **{name: partial(texts, name, None) for name in LARGE_TEXTS},
    **{f"{name}+vectorizer": partial(vectorized_texts, name) for name in LARGE_TEXTS},
}
LARGE_TABLE_PROBLEMS = {
    name: partial(synthetic_table, name) for name in datasets.GENERATORS
}
LARGE_PROBLEMS = LARGE_TEXT_PROBLEMS | LARGE_TABLE_PROBLEMS
