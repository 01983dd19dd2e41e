"""What a careful user would give a stock classifier."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler, normalize

from benchmarks.common import datasets
from skhet import Featurizer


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


def encoder_vectors(model, X, *other_texts):
    """Return the unit vectors that skhet gets from `model`, for each list of texts."""
    featurizer = Featurizer(encoder=model, lsa_components=1).fit(X)
    is_vector = [":embedding" in name for name in featurizer.get_feature_names_out()]
    return [normalize(featurizer.transform(own)[:, is_vector]) for own in other_texts]
