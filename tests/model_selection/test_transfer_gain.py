import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.transfer.sources import shuffled
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.model_selection import LabeledKFold, mask_labels, transfer_gain
from skhet.model_selection._controls import with_noise_rows
from skhet.model_selection._transfer_gain import corrected_interval

SOURCE_VARIANTS = ["no source evidence", "no source", "shuffled source", "noise source"]


def test_variants_share_the_folds(text_classifier, corpus):
    cv = LabeledKFold(2, random_state=0)
    options = {"cv": cv, "scoring": "neg_log_loss"}
    results = transfer_gain(text_classifier, corpus.X, corpus.few, **options)
    assert list(results["variant"]) == [
        "full",
        "no neighbors",
        "no names",
        *SOURCE_VARIANTS,
    ]
    assert {len(column) for column in results.values()} == {7}
    assert_allclose(results["gain"], results["mean_score"][0] - results["mean_score"])
    assert text_classifier.memory is None
    for row, change in [(0, {}), (4, {"source": None})]:
        text_classifier.set_params(**change)
        expected = cross_val_score(text_classifier, corpus.X, corpus.few, **options)
        assert_allclose([results[f"split{i}_score"][row] for i in (0, 1)], expected)


@pytest.mark.parametrize("is_real", [True, False])
def test_only_a_real_source_is_helpful(text_classifier, corpus, is_real):
    source = corpus.source if is_real else shuffled(corpus.source, 0)
    text_classifier.set_params(source=source, evidence="source", lsa_components=100)
    steps = make_pipeline(text_classifier)
    results = transfer_gain(steps, corpus.X, corpus.few, scoring="neg_log_loss", cv=2)
    assert list(results["variant"]) == ["full", *SOURCE_VARIANTS]
    assert results["helpful"].tolist() == [False] + [is_real] * 4


def test_numeric_labels_in_a_pipeline(blobs):
    steps = make_pipeline(StandardScaler(), HeteroEmbeddingClassifier())
    y = mask_labels(blobs.codes, 3, random_state=0)
    first, second = (transfer_gain(steps, blobs.X, y, scoring="f1_macro") for _ in "ab")
    assert first["mean_score"][0] > 0.8
    assert_array_equal(first["gain_high"], second["gain_high"])


def test_interval_widens_with_the_overlap():
    differences = np.random.default_rng(0).normal(0.1, 0.2, size=(1, 9))
    plain = stats.ttest_1samp(differences[0], 0)
    mean, half_width, p_value = corrected_interval(differences, 0, 0.95)
    assert_allclose(p_value, plain.pvalue)
    assert_allclose(mean + half_width, plain.confidence_interval(0.95).high)
    widened = corrected_interval(differences, 0.5, 0.95)[1]
    assert_allclose(widened, half_width * np.sqrt(1 + 9 * 0.5))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_noise_keeps_each_columns_values(blobs, container):
    domain = Domain(container(blobs.X), blobs.y, feature_names=list("abcdef"))
    noise = with_noise_rows(domain, np.random.RandomState(0))
    assert_allclose(noise.X.sum(axis=0), domain.X.sum(axis=0))
    assert (noise.X != domain.X).mean() > 0.5
    assert noise.feature_names is domain.feature_names


def test_errors(blobs):
    model = HeteroEmbeddingClassifier()
    with pytest.raises(TypeError, match="got LogisticRegression"):
        transfer_gain(LogisticRegression(), blobs.X, blobs.y)
    with pytest.raises(ValueError, match="no labelled test row"):
        transfer_gain(model, blobs.X, blobs.few, cv=KFold(30))
    with pytest.raises(ValueError, match="one scorer"):
        transfer_gain(model, blobs.X, blobs.few, scoring=["accuracy", "f1"])
