import joblib
import numpy as np
import pandas as pd
import pytest
from joblib.parallel import ThreadingBackend
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.transfer.sources import shuffled
from skhet import Domain, HeteroEmbeddingClassifier, Teacher
from skhet.model_selection import LabeledKFold, mask_labels, transfer_gain
from skhet.model_selection._statistics import (
    corrected_interval,
    permutation_p_value,
    verdicts,
)
from skhet.model_selection._variants import noise_rows

SOURCE_VARIANTS = ["no source evidence", "no source", "shuffled source", "noise source"]
TOO_FEW = "too few labels to tell"


@pytest.fixture
def text_classifier(text_classifier):
    """With a narrow network, as each comparison takes dozens of fits."""
    return text_classifier.set_params(n_components=16)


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


@pytest.mark.parametrize("is_real", [True, False])
def test_only_real_evidence_is_informative(text_classifier, corpus, is_real):
    if not is_real:
        terms = dict(zip(corpus.classes, np.roll(corpus.classes, 1), strict=True))
        text_classifier.set_params(source=shuffled(corpus.source, 0), label_terms=terms)
    cv = LabeledKFold(2, random_state=0)
    results = transfer_gain(text_classifier, corpus.X, corpus.few, cv=cv)
    assert results["informative"].tolist() == [False, False] + [is_real] * 5
    p_values = results["informative_p_value"]
    assert np.isnan(p_values[:2]).all()
    # Six labels of three classes have 90 orders, of which one is right.
    assert np.allclose(p_values[2:], 1 / 90, atol=0.005) == is_real


def test_numeric_labels_in_a_pipeline(blobs):
    steps = make_pipeline(
        StandardScaler(), HeteroEmbeddingClassifier(n_components=16, tol=0.3)
    )
    y = mask_labels(blobs.codes, 8, random_state=0)
    first, second = (transfer_gain(steps, blobs.X, y, scoring="f1_macro") for _ in "ab")
    assert first["mean_score"][0] > 0.8
    assert_array_equal(first["gain_high"], second["gain_high"])


def test_interval_widens_with_the_overlap():
    differences = np.random.default_rng(0).normal(0.1, 0.2, size=(1, 9))
    plain = stats.ttest_1samp(differences[0], 0)
    mean, half_width, p_value = corrected_interval(differences, 0, 0.95, np.inf)
    assert_allclose(p_value, plain.pvalue)
    assert_allclose(mean + half_width, plain.confidence_interval(0.95).high)
    widened = corrected_interval(differences, 0.5, 0.95, np.inf)[1]
    assert_allclose(widened, half_width * np.sqrt(1 + 9 * 0.5))


@pytest.mark.parametrize(("n_rows", "expected"), [(30, TOO_FEW), (300, "harms")])
def test_folds_that_tie_prove_no_more_than_their_rows(n_rows, expected):
    found = corrected_interval(np.full((1, 3), -0.1), 0.5, 0.95, n_rows)
    assert verdicts(*found, np.array([0.9]), n_rows, 0.05).tolist() == [expected]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_noise_keeps_each_columns_values(blobs, container):
    domain = Domain(container(blobs.X), blobs.y, feature_names=list("abcdef"))
    noise = noise_rows(domain, np.random.RandomState(0))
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


def p_value(scores, codes, groups=None):
    indicators = np.eye(scores.shape[1], dtype=bool)[codes]
    groups = np.arange(len(codes)) if groups is None else np.asarray(groups)
    return permutation_p_value(scores, indicators, groups, np.random.RandomState(0))


def test_the_permutation_test_agrees_with_fishers():
    codes, predicted = np.repeat([0, 1], 6), np.array([0] * 5 + [1, 0, 0] + [1] * 4)
    exact = stats.fisher_exact([[5, 1], [2, 4]], alternative="greater").pvalue
    assert p_value(np.eye(2)[predicted], codes) == pytest.approx(exact, abs=0.01)
    assert p_value(np.ones((12, 2)), codes) == 1


def test_copies_in_a_group_count_once():
    codes = np.repeat([0, 0, 1, 1], 5)
    scores, groups = np.eye(2)[codes], np.arange(20) // 5
    assert p_value(scores, codes) < 0.001
    assert p_value(scores, codes, groups) == pytest.approx(1 / 6, abs=0.01)


def test_a_mixed_group_is_shuffled_within_itself():
    codes, groups = np.tile([0, 1], 3), [0, 0, 1, 1, 2, 2]
    assert p_value(np.eye(2)[codes], codes, groups) == pytest.approx(1 / 8, abs=0.01)
    # Scores that only tell the groups apart say nothing of the labels.
    codes, groups = np.array([0] * 9 + [1, 0] + [1] * 9), np.repeat([0, 1], 10)
    assert p_value(np.eye(2)[groups], codes, groups) == 1


def test_folds_keep_groups_whole(blobs):
    groups = np.array([f"author {row % 30}" for row in range(90)])
    X, seen = np.column_stack([blobs.X, np.arange(90)]), []

    def note_rows(X):
        seen.append(X[:, -1].astype(int))
        return X[:, :-1]

    model = HeteroEmbeddingClassifier(evidence=None, tol=0.3)
    steps = make_pipeline(FunctionTransformer(note_rows), model)
    for cv, n_folds in [(3, 9), (GroupKFold(2), 2)]:
        seen.clear()
        transfer_gain(steps, X, blobs.few, groups=groups, cv=cv)
        assert len(seen) == 2 * n_folds
        for train, test in zip(seen[::2], seen[1::2], strict=True):
            assert pd.notna(blobs.few[test]).all()
            assert set(groups[train]).isdisjoint(groups[test])
    with pytest.raises(ValueError, match="from the 1 group"):
        transfer_gain(model, blobs.X, blobs.few, groups=np.zeros(90))
    with pytest.raises(ValueError, match="groups has a gap in row 0"):
        transfer_gain(model, blobs.X, blobs.few, groups=[None, *groups[1:]])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        transfer_gain(model, blobs.X, blobs.few, groups=groups[1:])


def test_a_step_that_needs_labels_does_not_leak_them():
    # Noise columns that were chosen for matching the labels would confirm the source.
    rng = np.random.default_rng(0)
    y, names = np.arange(40) % 2, [f"gene {i}" for i in range(1000)]
    X = pd.DataFrame(rng.normal(size=(40, 1000)), columns=names)
    source = Domain(
        pd.DataFrame(rng.normal(y[:, None], size=X.shape), columns=names), y
    )
    select = SelectKBest(lambda X, y: X[y == 1].mean(0) - X[y == 0].mean(0))
    steps = make_pipeline(
        select.set_output(transform="pandas"), HeteroEmbeddingClassifier(source=source)
    )
    results = transfer_gain(steps, X, y, cv=LabeledKFold(2, random_state=0))
    assert results["informative_p_value"][results["variant"] == "no source"] > 0.05


def test_a_lambda_tokenizer(text_classifier, corpus):
    text_classifier.set_params(
        vectorizer=TfidfVectorizer(tokenizer=lambda t: t.split(), token_pattern=None),
        source=None,
    )
    cv = LabeledKFold(2, random_state=0)
    results = transfer_gain(text_classifier, corpus.X, corpus.few, cv=cv)
    assert results["mean_score"][0] > 0.8


def test_workers_are_sent_no_folder_of_the_client(blobs):
    sent = []

    class Recording(ThreadingBackend):
        def submit(self, batch, callback=None):
            sent.extend(arguments[0].memory for _, arguments, _ in batch.items)
            return self._get_pool().apply_async(batch, callback=callback)

        apply_async = submit

    with joblib.parallel_config(backend=Recording()):
        model, cv = HeteroEmbeddingClassifier(), LabeledKFold(2, random_state=0)
        transfer_gain(model, blobs.X, blobs.few, cv=cv, n_jobs=2)
    assert sent == [None, None]


@pytest.mark.parametrize(
    ("gain", "half_width", "informative", "n_labels", "expected"),
    [
        (0.15, 0.10, 0.01, 30, "adds"),
        (0.15, 0.10, np.nan, 30, "adds"),
        (0.15, 0.30, 0.20, 10, TOO_FEW),
        (0.15, 0.14, 0.60, 30, TOO_FEW),
        (0.15, 0.03, 0.60, 300, "adds"),
        (0.00, 0.00, 0.01, 10, TOO_FEW),
        (0.00, 0.01, 0.01, 300, "real but adds nothing"),
        (0.00, 0.01, 0.60, 300, "adds nothing"),
        (-0.10, 0.05, 0.60, 30, "harms"),
    ],
)
def test_verdicts(gain, half_width, informative, n_labels, expected):
    p_value = 2 * stats.norm.sf(1.96 * abs(gain) / (half_width or 1))
    columns = np.array([[gain], [half_width], [p_value], [informative]])
    assert verdicts(*columns, n_labels, 0.05).tolist() == [expected]


def test_each_teacher_and_guesser_is_judged_apart():
    random = np.random.RandomState(0)
    X = random.normal(size=(120, 4))

    def parity(rows):
        return (rows[:, :3] > 0).sum(axis=1) % 2

    teachers = [
        Teacher(parity, name="expert"),
        Teacher(lambda rows: random.randint(2, size=len(rows)), name="coin"),
    ]
    guesses = pd.DataFrame({"dice": random.randint(2, size=120), "copy": parity(X)})
    classifier = HeteroEmbeddingClassifier(source=teachers, evidence="source")
    results = transfer_gain(
        make_pipeline(classifier.set_params(n_components=64)),
        X,
        mask_labels(parity(X), 40, random_state=0),
        weak_labels=guesses,
        cv=LabeledKFold(5, random_state=0),
    )
    found = pd.DataFrame(results).set_index("variant")
    names = ["no source", "no expert", "no coin", "no dice", "no copy"]
    assert found.index.tolist() == ["full", *names]
    assert found["informative"][names].tolist() == [True, True, False, False, True]
    assert found["verdict"].tolist() == ["", "adds", "adds", *[TOO_FEW] * 3]


def test_a_vectorizer_that_reads_labels_shows_the_source_none():
    X, y = load_wine(return_X_y=True, as_frame=True)
    few = mask_labels(y[1::2], 6, missing_label=-1, random_state=0)
    halves = LabeledKFold(2, missing_label=-1, random_state=0)

    def is_informative(source_labels):
        classifier = HeteroEmbeddingClassifier(
            source=Domain(X[::2], source_labels),
            vectorizer=SelectKBest(k=10),
            evidence="source",
            missing_label=-1,
        )
        results = transfer_gain(classifier, X[1::2], few, cv=halves)
        return results["informative"][results["variant"] == "no source"].item()

    assert is_informative(y[::2])
    assert not is_informative(np.random.RandomState(0).permutation(y[::2]))
