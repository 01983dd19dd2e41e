import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from skhet import Domain, KernelAlignmentSelector, RBMFeatureAugmenter, StackedRBM
from skhet.features._alignment import SelectionRule
from skhet.features._weight import validated_weight


def small(auxiliary=None, **parameters):
    settings = {"hidden_layer_sizes": 8, "max_iter": 3, "random_state": 0}
    return RBMFeatureAugmenter(auxiliary, **settings | parameters)


@pytest.fixture
def trainings(monkeypatch):
    """The number of rows of each RBM trained in this process."""
    sizes, fit = [], StackedRBM.fit

    def counted_fit(self, X):
        sizes.append(X.shape[0])
        return fit(self, X)

    monkeypatch.setattr(StackedRBM, "fit", counted_fit)
    return sizes


def test_the_published_method_is_equation_4(topics):
    X, y = topics.X[:40], topics.y[:40]
    augmenter = small(Domain(topics.X[40:]), k=3, centered=False, weight="alignment")
    features = StackedRBM(8, max_iter=3, random_state=0).fit(topics.X[40:]).transform(X)
    ideal = np.outer(2 * y - 1, 2 * y - 1)

    def align(columns):
        kernel = columns @ columns.T
        return np.sum(kernel * ideal) / np.linalg.norm(kernel) / np.linalg.norm(ideal)

    best = np.argsort([align(column[:, np.newaxis]) for column in features.T])[-3:]
    selected = features[:, np.sort(best)]
    expected = np.hstack([X, align(selected) / align(X) * selected])
    assert_allclose(augmenter.fit_transform(X, y), expected)


def test_a_number_is_the_spread_relative_to_the_raw_columns(topics):
    raw, block = np.hsplit(small(weight=0.6).fit_transform(topics.X, topics.y), [300])
    assert_array_equal(raw, topics.X)
    assert_allclose(block.mean(axis=0), 0, atol=1e-12)
    assert_allclose(block.var(axis=0).sum(), 0.6**2 * raw.var(axis=0).sum())


@pytest.mark.parametrize("centered", [True, False])
def test_unlabelled_rows_raise_the_accuracy(topics, centered):
    X, y = topics.X, topics.y
    augmenter = RBMFeatureAugmenter(Domain(X[:400]), centered=centered, random_state=0)
    plain, augmented = (
        make_pipeline(step, LinearSVC()).fit(X[:10], y[:10]).score(X[400:], y[400:])
        for step in ("passthrough", augmenter.set_params(hidden_layer_sizes=32))
    )
    assert augmented > plain + 0.05


def test_the_automatic_weight_is_not_fooled_by_selection():
    selector, weights = KernelAlignmentSelector(20), []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = np.arange(40) % 2
        raw, noise = rng.normal(y[:, None], 3, (40, 80)), rng.normal(size=(40, 1000))
        selected_on_all_rows = selector.fit_transform(noise, y)
        useful = noise + y[:, None] * (np.arange(1000) < 50) * 2
        weights.append(
            [
                validated_weight(raw, features, y, SelectionRule(20, True, "rank"))
                for features in (noise, selected_on_all_rows, useful)
            ]
        )
    honest, biased, deserved = np.median(weights, axis=0)
    assert honest <= 0.1
    assert min(biased, deserved) >= 0.7


def test_features_of_unrelated_rows_are_turned_down(topics):
    rng = np.random.default_rng(0)
    related, unrelated = (
        small(Domain(rows), max_iter=60).fit(topics.X[:100], topics.y[:100]).weight_
        for rows in (topics.X, topics.X[:, rng.permutation(300)])
    )
    assert unrelated <= 0.15 < 0.45 <= related


def test_one_label_a_class_gives_a_small_weight(topics):
    assert small(Domain(topics.X)).fit(topics.X[:2], [0, 1]).weight_ == 0.2


def test_without_auxiliary_rows_all_of_x_trains(topics, trainings):
    y = np.where(np.arange(600) < 20, topics.y, -1)
    augmenter = small(missing_label=-1).fit(topics.X, y)
    labelled_only = small(Domain(topics.X)).fit(topics.X[:20], y[:20])
    assert trainings == [600, 600]
    assert_array_equal(augmenter.selector_.scores_, labelled_only.selector_.scores_)
    assert augmenter.weight_ == labelled_only.weight_


def test_domains_are_stacked_and_their_labels_unused(topics):
    X, y = topics.X, topics.y
    parts = [Domain(sparse.coo_array(X[:100]), y[:100]), Domain(X[100:])]
    assert_array_equal(
        small(parts).fit_transform(X, y), small(Domain(X)).fit_transform(X, y)
    )


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array])
def test_the_sparse_raw_block_keeps_the_columns_beyond_the_cap(topics, container):
    augmenter = small(max_features=50)
    output = augmenter.fit_transform(container(topics.X), topics.y)
    assert type(output) is container
    assert output.indices.dtype == np.int32
    assert augmenter.rbm_.coefs_[0].shape == (50, 8)
    assert_array_equal(output[:, :300].toarray(), topics.X)


def test_texts_share_one_vocabulary(topics):
    auxiliary = Domain([*topics.texts[40:], "auxiliaryonly"])
    texts = [*topics.texts[:38], "targetonly", ""]
    augmenter = small(auxiliary, vectorizer=CountVectorizer())
    output = augmenter.fit_transform(texts, topics.y[:40])
    names = augmenter.get_feature_names_out().tolist()
    assert names[:-4] == ["auxiliaryonly", "targetonly", *topics.words]
    kept = augmenter.selector_.get_support(indices=True)
    assert names[-4:] == [f"stackedrbm{unit}" for unit in kept]
    assert output.shape == (40, len(names))
    assert output[38, 1] == 1
    assert not hasattr(augmenter.vectorizer, "vocabulary_")


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pl.Series])
def test_texts_equal_their_counts(topics, container):
    texts, y = container(topics.texts[:40]), topics.y[:40]
    augmenter = small(Domain(container(topics.texts)), vectorizer=CountVectorizer())
    expected = small(Domain(topics.X)).fit_transform(topics.X[:40], y)
    assert_allclose(augmenter.fit_transform(texts, y).toarray(), expected, atol=1e-9)


def test_texts_may_repeat_a_word_though_no_auxiliary_text_does():
    auxiliary = Domain(["late goal", "shares fell", "late shares"])
    augmenter = small(auxiliary, vectorizer=CountVectorizer())
    assert augmenter.fit(["goal", "fell"], [0, 1]).transform(["goal goal"]).max() == 2


@pytest.mark.parametrize("vectorizer", [None, StandardScaler()])
def test_auxiliary_frames_are_matched_to_each_other(topics, vectorizer):
    frame = pd.DataFrame(topics.X, columns=topics.words)
    parts = [Domain(frame.iloc[:300]), Domain(frame.iloc[300:, ::-1])]
    X, y = topics.X[:20], topics.y[:20]
    assert_allclose(
        small(parts, vectorizer=vectorizer).fit_transform(X, y),
        small(Domain(topics.X), vectorizer=vectorizer).fit_transform(X, y),
        atol=1e-6,
    )


def test_a_vectorizer_without_names(topics):
    vectorizer = HashingVectorizer(n_features=64, alternate_sign=False)
    augmenter = small(vectorizer=vectorizer).fit(topics.texts, topics.y)
    names = augmenter.get_feature_names_out()
    assert (names[63], len(names)) == ("x63", 68)


def test_a_domains_own_vectorizer_is_matched_by_name(topics):
    own = CountVectorizer(stop_words=["w000"])
    auxiliary = Domain(topics.texts, vectorizer=own)
    rbm = StackedRBM(8, max_iter=3, random_state=0).fit(topics.X * (np.arange(300) > 0))
    frame = pd.DataFrame(topics.X, columns=topics.words)
    for X, vectorizer in [(topics.texts, CountVectorizer()), (frame, None)]:
        augmenter = small(auxiliary, vectorizer=vectorizer).fit(X[:20], topics.y[:20])
        assert_array_equal(augmenter.rbm_.coefs_[0], rbm.coefs_[0])
    with pytest.raises(ValueError, match="cannot be matched"):
        small(auxiliary).fit(topics.X, topics.y)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_column_name(topics, frame_type):
    frame = frame_type(dict(zip(topics.words.tolist(), topics.X.T, strict=True)))
    rotated = frame[np.roll(topics.words, 7).tolist()]
    assert_allclose(
        small(Domain(rotated)).fit_transform(frame[:40], topics.y[:40]),
        small(Domain(topics.X)).fit_transform(topics.X[:40], topics.y[:40]),
        atol=1e-9,
    )


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_a_table_with_a_category_that_the_auxiliary_rows_lack(topics, frame_type):
    auxiliary = frame_type({"body": topics.texts, "kind": ["a", "b"] * 300})
    X = frame_type({"kind": ["a", "c"] * 10, "body": topics.texts[:20]})
    vectorizer = make_column_transformer(
        (CountVectorizer(), "body"), (OneHotEncoder(), ["kind"])
    )
    augmenter = small(Domain(auxiliary), vectorizer=vectorizer).fit(X, topics.y[:20])
    assert augmenter.transform(X).shape == (20, 300 + 3 + 4)
    assert augmenter.get_feature_names_out()[302] == "onehotencoder__kind_c"


def test_auxiliary_rows_that_do_not_match_are_refused(topics, trainings):
    frame = pd.DataFrame(topics.X, columns=topics.words)
    for auxiliary, X, vectorizer, message in [
        (topics.X[:, :9], topics.X, None, "X has 300 columns, but .*'old' has 9"),
        (frame.rename(columns={"w001": "z"}), frame, None, r"lacks \['w001'\]"),
        (topics.texts, topics.X, None, "X holds a table, but .* holds texts"),
        (topics.X, topics.texts, CountVectorizer(), "X holds texts, but .* a table"),
        (topics.X + np.inf, topics.X, None, "Domain 'old' contains infinity"),
        (topics.X, topics.X - 1, None, "X is unlike the auxiliary rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            small(Domain(auxiliary, name="old"), vectorizer=vectorizer).fit(X, topics.y)
    assert not trainings


def test_set_output(topics):
    frame = pd.DataFrame(topics.X, columns=topics.words, index=np.arange(600) + 5)
    frame, y = frame.iloc[:40], topics.y[:40]
    output = small().set_output(transform="pandas").fit_transform(frame, y)
    assert_array_equal(output.index, frame.index)
    assert_array_equal(output.columns[:300], topics.words)
    with config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(small().fit_transform(frame, y), output)


def search(auxiliary, memory, n_jobs=None, **parameters):
    augmenter = small(auxiliary, memory=memory, **parameters)
    grid = {
        "rbm__k": [2, 6],
        "rbm__weight": ["auto", 1.0],
        "model": [LinearSVC(random_state=0), LogisticRegression()],
    }
    pipeline = Pipeline([("rbm", augmenter), ("model", LinearSVC())])
    return GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs, error_score="raise")


@pytest.mark.parametrize("vectorizer", [None, CountVectorizer()])
def test_a_cached_search_trains_the_rbm_once(topics, tmp_path, trainings, vectorizer):
    rows = topics.X if vectorizer is None else topics.texts
    searcher = search(Domain(rows[40:100]), str(tmp_path), vectorizer=vectorizer)
    searcher.set_params(estimator__rbm__random_state=None).fit(rows[:40], topics.y[:40])
    assert trainings == [60]


def test_the_cache_is_safe_in_parallel(topics, tmp_path):
    serial, parallel = (
        search(Domain(topics.X), memory, n_jobs).fit(topics.X[:40], topics.y[:40])
        for memory, n_jobs in [(None, None), (str(tmp_path), 2)]
    )
    scores = serial.cv_results_["mean_test_score"]
    assert_array_equal(parallel.cv_results_["mean_test_score"], scores)
    assert_array_equal(
        parallel.decision_function(topics.X), serial.decision_function(topics.X)
    )


def test_the_cache_is_never_stale(topics, tmp_path, trainings, monkeypatch):
    rows, X, y = topics.X.copy(), topics.X[:20], topics.y[:20]
    augmenter = small(Domain(rows), memory=tmp_path)

    def assert_trains_anew():
        trainings.clear()
        cached = augmenter.fit_transform(X, y)
        assert len(trainings) == 1
        fresh = clone(augmenter).set_params(memory=None).fit_transform(X, y)
        assert_array_equal(cached, fresh)

    assert_trains_anew()
    rows[300, 150] += 1
    assert_trains_anew()
    for change in [{"random_state": 1}, {"max_iter": 2}, {"visible": "gaussian"}]:
        augmenter.set_params(**change)
        assert_trains_anew()
    monkeypatch.setattr("skhet.data._cache._code_version", lambda: "a later release")
    assert_trains_anew()


def test_a_model_is_saved_without_its_auxiliary_rows(topics):
    X, y, auxiliary = topics.texts[:20], topics.y[:20], Domain(topics.texts[20:])
    augmenter = pickle.loads(pickle.dumps(small([auxiliary]))).fit(X, y)
    saved = pickle.dumps(copy.deepcopy(augmenter).fit(X, y))
    assert not any(text.encode() in saved for text in topics.texts)
    loaded = pickle.loads(saved)
    assert (loaded.transform(X) != augmenter.transform(X)).nnz == 0
    with pytest.raises(ValueError, match=r"set_params\(auxiliary=Domain"):
        clone(loaded).fit(X, y)
    loaded.set_params(auxiliary=auxiliary).fit(X, y)
