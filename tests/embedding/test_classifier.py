"""The published network, and the parameters that scikit-learn users expect."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_digits, load_wine, make_blobs
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skhet import Domain, HeteroEmbeddingClassifier
from skhet.data import _cache
from skhet.model_selection import LabeledKFold, mask_labels


@pytest.mark.parametrize("head", ["nearest", "softmax"])
@pytest.mark.parametrize("n_components", [320, 2, None])
def test_the_papers_networks(text_classifier, corpus, head, n_components):
    text_classifier.set_params(
        head=head, n_components=n_components, evidence=None, fit_intercept=False
    ).fit(corpus.X, corpus.y)
    assert text_classifier.score(corpus.X_test, corpus.y_test) > 0.95
    predicted = text_classifier.predict_source(corpus.source.X)
    assert np.mean(predicted == corpus.source.y) > 0.9
    assert text_classifier.evidence_weights_ == {}
    assert text_classifier.target_weights_.shape == (50, n_components or 20)
    assert not text_classifier.intercept_.any()


def test_prediction_is_equation_2(blobs, corpus):
    model = HeteroEmbeddingClassifier(
        label_embeddings=corpus.vectors, evidence=None, fit_intercept=False, scale=False
    ).fit(blobs.X, blobs.y)
    projection = blobs.X @ model.target_weights_ @ model.shared_weights_
    scores = projection @ model.label_vectors_.T
    assert_allclose(model.transform(blobs.X), projection)
    assert_allclose(model.decision_function(blobs.X), scores)
    assert_array_equal(model.predict(blobs.X), model.classes_[scores.argmax(axis=1)])


def test_sources_share_only_the_last_layer(blobs):
    wine, digits = load_wine(return_X_y=True), load_digits(return_X_y=True)
    sources = [Domain(*wine, name="wine"), Domain(*digits)]
    model = HeteroEmbeddingClassifier(source=sources, evidence=None, random_state=0)
    model.fit(blobs.X, blobs.few)
    assert [W.shape for W in model.source_weights_] == [(13, 320), (64, 320)]
    # 3 target labels and 10 digits, of which 0, 1 and 2 are also the wines.
    assert model.shared_weights_.shape == (320, 13)
    assert np.mean(model.predict_source(wine[0], "wine") == wine[1]) > 0.95
    assert np.mean(model.predict_source(digits[0], 1) == digits[1]) > 0.9
    with pytest.raises(ValueError, match=r"position below 2 or one of .*'wine'"):
        model.predict_source(wine[0], 2)
    with pytest.raises(ValueError, match="the source's rows have shape"):
        model.predict_source(wine[0], 1)


@pytest.mark.parametrize(("n_components", "reaches"), [(320, True), (None, False)])
def test_source_reaches_the_target_through_the_shared_layer(
    corpus, blobs, n_components, reaches
):
    X, codes = make_blobs(100, 4, cluster_std=8, random_state=1)
    labels = np.array(["medicine", "banking", "football"])
    model = HeteroEmbeddingClassifier(
        label_embeddings=corpus.vectors, evidence=None, n_components=n_components
    )
    scores = [
        model.set_params(source=Domain(X, y), random_state=0)
        .fit(blobs.X, blobs.few)
        .decision_function(blobs.X)
        for y in (labels[codes], labels[np.sort(codes)])
    ]
    assert np.allclose(*scores) != reaches


def test_one_label_per_class(text_classifier, corpus):
    text_classifier.fit(corpus.X, mask_labels(corpus.y, 1, random_state=0))
    assert text_classifier.score(corpus.X_test, corpus.y_test) > 0.95


def test_random_state_fixes_the_result(blobs):
    def scores(seed):
        model = HeteroEmbeddingClassifier(batch_size=8, random_state=seed)
        return model.fit(blobs.X, blobs.y).decision_function(blobs.X)

    assert_array_equal(scores(0), scores(0))
    assert not np.array_equal(scores(0), scores(1))


def test_weights_move_the_boundary():
    X, y = make_blobs(200, centers=[[0, 0], [1, 1]], random_state=0)

    def share_of_ones(sample_weight=None, **parameters):
        model = HeteroEmbeddingClassifier(random_state=0, **parameters)
        return model.fit(X, y, sample_weight).predict(X).mean()

    heavy = np.where(y == 1, 5.0, 1.0)
    assert share_of_ones() == pytest.approx(0.5, abs=0.1)
    assert share_of_ones(heavy) == share_of_ones(class_weight={1: 5}) > 0.75
    assert share_of_ones(heavy, class_weight="balanced") == pytest.approx(0.5, abs=0.1)


def test_a_row_of_zero_weight_teaches_nothing(blobs):
    weights = np.arange(90) >= 20
    wrong = np.where(weights, blobs.y, "sport")
    model = HeteroEmbeddingClassifier(random_state=0)
    expected = model.fit(blobs.X, blobs.y, weights).predict_proba(blobs.X)
    assert_array_equal(
        model.fit(blobs.X, wrong, weights).predict_proba(blobs.X), expected
    )


def test_warm_start_continues(blobs):
    model = HeteroEmbeddingClassifier(max_iter=3, tol=None, learning_rate=0.02)
    cold = model.fit(blobs.X, blobs.y).loss_curve_
    warm = model.set_params(warm_start=True).fit(blobs.X, blobs.y).loss_curve_
    assert warm[0] < cold[-1] < cold[0]
    assert model.fit(blobs.X[:, :3], blobs.y).target_weights_.shape == (3, 320)


def test_convergence_warning_and_progress_bar(blobs, capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        HeteroEmbeddingClassifier(max_iter=1).fit(blobs.X, blobs.y)
    assert capsys.readouterr().err == ""
    HeteroEmbeddingClassifier(verbose=True).fit(blobs.X, blobs.y)
    assert "Epochs" in capsys.readouterr().err


def test_clone_shares_vectors_and_sources(text_classifier):
    copy = clone(make_pipeline(text_classifier))[0]
    assert copy.label_embeddings is text_classifier.label_embeddings is not None
    assert copy.source is text_classifier.source
    assert copy.vectorizer is not text_classifier.vectorizer


def test_memory_reuses_work_and_is_never_stale(
    text_classifier, corpus, tmp_path, monkeypatch
):
    def proba(model):
        return model.fit(corpus.X, corpus.few).predict_proba(corpus.X_test)

    calls = []
    fit_transform = TfidfVectorizer.fit_transform

    def counted(vectorizer, texts):
        calls.append(1)
        return fit_transform(vectorizer, texts)

    monkeypatch.setattr(TfidfVectorizer, "fit_transform", counted)
    source = Domain(corpus.source.X.copy(), corpus.source.y)
    text_classifier.set_params(source=source)
    cached = clone(text_classifier).set_params(memory=tmp_path)
    proba(cached)
    proba(cached.set_params(margin=0.5, random_state=1))
    assert len(calls) == 2
    monkeypatch.setattr(_cache, "_code_version", lambda: "upgraded")
    proba(cached)
    assert len(calls) == 4
    cached.set_params(margin=0.1, random_state=0)
    for change in [
        {"vectorizer__min_df": 2},
        {"lsa_components": 9},
        {"n_neighbors": 3},
    ]:
        expected = proba(text_classifier.set_params(**change))
        assert_array_equal(proba(cached.set_params(**change)), expected)
    source.X[:] = source.X[::-1].copy()
    assert_array_equal(proba(cached), proba(text_classifier))


def test_cached_search_in_parallel_equals_serial(text_classifier, corpus, tmp_path):
    def scores(n_jobs, memory):
        search = GridSearchCV(
            text_classifier.set_params(memory=memory),
            {"margin": [0.1, 0.5]},
            cv=LabeledKFold(2, random_state=0),
            scoring="neg_log_loss",
            n_jobs=n_jobs,
            error_score="raise",
        )
        return search.fit(corpus.X, corpus.few).cv_results_["mean_test_score"]

    assert_allclose(scores(2, str(tmp_path)), scores(1, None), rtol=1e-2)


def test_plain_pipeline_with_a_text_source(corpus):
    source = Domain(corpus.source.X, corpus.source.y, vectorizer=TfidfVectorizer())
    classifier = HeteroEmbeddingClassifier(
        source=source, label_embeddings=corpus.vectors
    )
    steps = make_pipeline(
        TfidfVectorizer(), TruncatedSVD(10, random_state=0), classifier
    )
    with pytest.warns(UserWarning, match="little can transfer.*keep the names") as seen:
        steps.fit(corpus.X, corpus.few)
    assert len(seen) == 1
    assert steps.score(corpus.X_test, corpus.y_test) > 0.9
    assert classifier.evidence_weights_["source"] == 0
    assert np.mean(classifier.predict_source(source.X) == source.y) > 0.95


def test_numeric_source_for_a_text_target(text_classifier, corpus, blobs):
    text_classifier.set_params(source=Domain(blobs.X, blobs.y), evidence="names")
    text_classifier.fit(corpus.X, corpus.few)
    assert np.mean(text_classifier.predict_source(blobs.X) == blobs.y) > 0.95


def test_source_as_long_as_x_is_not_sliced(text_classifier, corpus):
    assert len(corpus.source.X) == len(corpus.X)
    labels = [*corpus.source.y[:-1], "sport"]
    text_classifier.set_params(source=Domain(corpus.source.X, labels))
    cv = LabeledKFold(2, random_state=0)
    results = cross_validate(
        text_classifier, corpus.X, corpus.few, cv=cv, return_estimator=True
    )
    for model in results["estimator"]:
        assert model.evidence_weights_["source"] > 0.2
        # The source's last row is the only one of its class.
        assert model.source_classes_[0].tolist() == sorted(set(labels))
        assert model.source.X.shape == (150,)


@pytest.mark.parametrize("reload", [False, True])
def test_each_source_keeps_its_own_weights_after_set_params(blobs, reload):
    X, y = load_wine(return_X_y=True)
    a, b = Domain(X, y, name="a"), Domain(X, (y + 1) % 3, name="b")
    model = HeteroEmbeddingClassifier(source=[a, b], evidence=None, random_state=0)
    expected = model.fit(blobs.X, blobs.few).predict_source(X, "b")
    assert np.mean(expected == b.y) > 0.95
    model.set_params(source=[b, Domain(X, y, name="c")])
    model = pickle.loads(pickle.dumps(model)) if reload else model
    for source in ("b", 0):
        assert_array_equal(model.predict_source(X, source), expected)
    with pytest.raises(ValueError, match="no source 'c' yet"):
        model.predict_source(X, "c")


def test_tools_that_recode_the_labels(text_classifier, corpus):
    X, y = np.array(corpus.X[:60]), corpus.y[:60]
    with pytest.raises(ValueError, match="integer labels that nothing names"):
        cross_val_predict(text_classifier, X, y, method="predict_proba", cv=2)
    text_classifier.set_params(classes=corpus.classes)
    proba = cross_val_predict(text_classifier, X, y, method="predict_proba", cv=2)
    assert np.mean(np.array(corpus.classes)[proba.argmax(axis=1)] == y) > 0.95
    members = [("skhet", text_classifier)]
    for ensemble in StackingClassifier(members, cv=2), VotingClassifier(members):
        assert ensemble.fit(X, y).score(corpus.X_test, corpus.y_test) > 0.95
        assert_allclose(
            ensemble.estimators_[0].label_vectors_[0],
            corpus.vectors["health"] / np.linalg.norm(corpus.vectors["health"]),
            rtol=1e-5,
        )


def test_bagging(blobs, corpus):
    model = HeteroEmbeddingClassifier(
        label_embeddings=corpus.vectors, classes=corpus.classes
    )
    bag = BaggingClassifier(model, 3, random_state=0).fit(blobs.X, blobs.y)
    assert bag.score(blobs.X, blobs.y) > 0.95


@pytest.mark.parametrize("lsa_components", [None, 20])
@pytest.mark.parametrize("labels", ["few", "y"])
def test_raw_counts_with_and_without_lsa(
    text_classifier, corpus, lsa_components, labels
):
    text_classifier.set_params(
        vectorizer=CountVectorizer(), lsa_components=lsa_components
    )
    text_classifier.fit(corpus.X, corpus[labels])
    assert text_classifier.score(corpus.X_test, corpus.y_test) > 0.95
    assert (len(text_classifier.target_weights_) > 300) == (lsa_components is None)


def test_mixed_frame_through_a_column_transformer(corpus):
    def frame(texts):
        prices = np.random.default_rng(0).normal(5e4, 1e4, len(texts))
        shops = pd.Categorical(np.arange(len(texts)) % 2)
        return pd.DataFrame({"body": texts, "price": prices, "shop": shops})

    vectorizer = make_column_transformer(
        (TfidfVectorizer(), "body"),
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        remainder="passthrough",
    )
    source_rows = frame(corpus.source.X)
    model = HeteroEmbeddingClassifier(
        vectorizer=vectorizer,
        source=Domain(source_rows, corpus.source.y),
        label_embeddings=corpus.vectors,
        random_state=0,
    ).fit(frame(corpus.X), corpus.few)
    assert model.score(frame(corpus.X_test), corpus.y_test) > 0.9
    assert min(model.evidence_weights_[kind] for kind in ("names", "source")) > 0.2
    assert np.mean(model.predict_source(source_rows) == corpus.source.y) > 0.9


def test_auto_scaling_is_for_mixed_units_only():
    def fitted(X, y, scale):
        model = HeteroEmbeddingClassifier(scale=scale, random_state=0)
        return model.fit(X, mask_labels(y, 5, random_state=0)).predict_proba(X)

    for loader, scale in [(load_wine, True), (load_digits, False)]:
        data = loader(return_X_y=True)
        assert_array_equal(fitted(*data, "auto"), fitted(*data, scale))
        assert not np.allclose(fitted(*data, "auto"), fitted(*data, not scale))
