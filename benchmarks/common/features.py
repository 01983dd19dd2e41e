"""What a careful user would give a stock classifier.

Each `*_views` function returns a list of matrices, of which the first is dense. They
hold the training rows, the test rows and the class names, in that order. Every step
is fitted on the training rows, labelled or not.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler, normalize

from benchmarks.common import datasets
from benchmarks.common.encoder import encoder
from skhet import Featurizer

# Of unit-length words beside a unit-length sentence embedding.
_WORDS_WEIGHT = 0.65


def class_names(classes):
    terms = datasets.label_terms()
    return [terms.get(label, label).replace("_", " ") for label in classes]


def words_and_characters():
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2))
    characters = TfidfVectorizer(
        sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 4), min_df=2
    )
    return make_pipeline(make_union(words, characters), Normalizer())


def table_steps():
    """Standardised numbers with their gaps filled, and one-hot categories."""
    return make_column_transformer(
        (
            make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def text_views(data, names, quick, *, vectorizer=None, model=None):
    """LSA and tf-idf or, with a `model`, its embeddings alone and beside tf-idf."""
    texts, n_train = [*data.X, *data.X_test, *names], len(data.y)
    vectorizer = clone(vectorizer or words_and_characters())
    words = vectorizer.fit(texts[:n_train]).transform(texts)
    if model:
        encoded = normalize(encoder(model, quick).encode(texts))
        return [encoded, sparse.hstack([encoded, _WORDS_WEIGHT * words], format="csr")]
    lsa = TruncatedSVD(20 if quick else 200, random_state=0).fit(words[:n_train])
    return [normalize(lsa.transform(words)), words]


def scaled_views(scaler, data, names, quick):
    return [clone(scaler).fit(data.X).transform(np.vstack([data.X, data.X_test]))]


def table_views(data, names, quick):
    """The columns; with a text among them, also its own views and the two joined."""
    table, n_train = pd.concat([data.X, data.X_test]), len(data.y)
    others = table.drop(columns="text", errors="ignore")
    for column in others.select_dtypes("datetime"):
        others[column] = others[column].astype("int64")
    columns = table_steps().fit(others[:n_train]).transform(others)
    if "text" not in table:
        return [columns]
    texts = type(data)(X=data.X["text"], X_test=data.X_test["text"], y=data.y)
    lsa, words = text_views(texts, names, quick)
    columns = np.vstack([normalize(columns), np.zeros((len(names), columns.shape[1]))])
    return [lsa, words, sparse.hstack([words, 0.3 * columns], format="csr")]


def encoder_vectors(model, X, *other_texts):
    """Return the unit vectors that skhet gets from `model`, for each list of texts."""
    featurizer = Featurizer(encoder=model, lsa_components=1).fit(X)
    is_vector = [":embedding" in name for name in featurizer.get_feature_names_out()]
    return [normalize(featurizer.transform(own)[:, is_vector]) for own in other_texts]
