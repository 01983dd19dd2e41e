import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import skhet
from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner, Teacher
from skhet.data._fingerprint import model_fingerprint
from skhet.inspection import explain
from skhet.model_selection import LabeledKFold, mask_labels

CLASSES = np.array(["a", "b", "c"], dtype=object)
X, codes = make_classification(
    1300, 40, n_informative=20, n_classes=3, n_clusters_per_class=1, random_state=0
)
NAMES = [f"{a}{b}" for a in "pqrst" for b in "abcdefgh"]
TABLE, Y = pd.DataFrame(X, columns=NAMES), CLASSES[codes]
ROWS, TEST = TABLE[:150], TABLE[150:400]
FEW = mask_labels(Y[:150], 3, random_state=0)
OLD = LogisticRegression(max_iter=999).fit(TABLE[400:], Y[400:])


def classifier(source=None, **parameters):
    return HeteroEmbeddingClassifier(source=source, random_state=0, **parameters)


def accuracy(source, y=FEW, **parameters):
    return classifier(source, **parameters).fit(ROWS, y).score(TEST, Y[150:400])


@pytest.fixture(scope="module")
def alone():
    return accuracy(None)


class Counting:
    """A function teacher that counts its rows, and can fail after some."""

    def __init__(self):
        self.n_rows, self.limit = 0, np.inf

    def teacher(self, name=None):
        def guess(rows):
            if self.n_rows >= self.limit:
                raise ConnectionError("quota")
            self.n_rows += len(rows)
            return OLD.predict(rows)

        return Teacher(guess, name=name)


@pytest.mark.parametrize(
    "model",
    [
        OLD,
        LinearSVC().fit(TABLE[400:], Y[400:]),
        OLD.predict,
        OLD.predict_proba,
        lambda rows: [f" {label.upper()}" for label in OLD.predict(rows)],
        lambda rows: [f"{label.upper()}." for label in OLD.predict(rows)],
        lambda rows: pd.DataFrame(OLD.predict_proba(rows)[:, ::-1], columns=[*"cba"]),
        lambda rows: [
            {"labels": CLASSES, "scores": p} for p in OLD.predict_proba(rows)
        ],
        lambda rows: [{"label": label, "score": 0.9} for label in OLD.predict(rows)],
    ],
)
def test_every_form_of_teacher_serves_with_no_label(model):
    found = accuracy(Teacher(model), None, classes=CLASSES)
    assert found > OLD.score(TEST, Y[150:400]) - 0.04


def test_labels_tell_what_a_teacher_s_own_classes_mean():
    other = LogisticRegression().fit(TABLE[400:], np.array([7, 5, 6])[codes[400:]])
    y = mask_labels(Y[:150], 6, random_state=0)
    with pytest.warns(skhet.SkhetWarning, match=r"is a class: \[5, 6, 7\]"):
        assert accuracy(Teacher(other), y) > accuracy(None, y) + 0.1
        with pytest.raises(ValueError, match="A Teacher's label_terms"):
            accuracy(Teacher(other), None, classes=CLASSES)
    terms = {7: "a", 5: "b", 6: "c"}
    assert accuracy(Teacher(other, label_terms=terms), None, classes=CLASSES) > 0.7


def test_a_teacher_behind_a_step_reads_the_step_s_output():
    raw = TABLE + 100
    old = make_pipeline(StandardScaler(), LogisticRegression()).fit(raw[400:], Y[400:])
    scaler = StandardScaler().set_output(transform="pandas")
    with pytest.warns(skhet.SkhetWarning, match="same answer.*vectorizer="):
        make_pipeline(scaler, classifier(Teacher(old))).fit(raw[:150], FEW)
    cured = classifier(Teacher(old), vectorizer=scaler, classes=CLASSES).fit(raw[:150])
    assert cured.score(raw[150:400], Y[150:400]) > 0.7


def test_a_teacher_may_abstain(alone):
    def guess(rows):
        return np.where(rows["pa"] > 0, None, OLD.predict(rows))

    assert accuracy(Teacher(guess)) > alone + 0.05


def test_a_useless_teacher_does_no_harm(alone):
    random = np.random.RandomState(0)
    assert accuracy(Teacher(lambda rows: random.rand(len(rows), 3))) > alone - 0.03


def test_a_classifier_gets_the_columns_that_it_was_fitted_on():
    columns = list(TABLE)[:5:-1]
    teacher = Teacher(LogisticRegression().fit(TABLE[400:][columns], Y[400:]))
    model = classifier(teacher).fit(ROWS, FEW)
    with_extra = pl.from_pandas(TEST.assign(extra=1.0))
    np.testing.assert_allclose(
        model.predict_proba(with_extra), model.predict_proba(TEST)
    )
    with pytest.raises(ValueError, match=r"reads the columns \['th'\], which X lacks"):
        classifier(teacher).fit(ROWS.drop(columns="th"), FEW)


def test_a_text_pipeline_gets_the_text_of_a_table():
    texts = [f"the {w} thing is here {i}" for i in range(20) for w in ("good", "bad")]
    old = make_pipeline(CountVectorizer(), LogisticRegression())
    old.fit(["good", "bad"], ["yes", "no"])
    table = pd.DataFrame({"size": np.arange(40) % 7, "note": texts})
    model = classifier(Teacher(old), classes=["no", "yes"], evidence="source").fit(
        table
    )
    assert model.predict(table).tolist() == ["yes", "no"] * 20
    assert explain(model, table[:1])["feature"][0] == "good"


def test_a_row_is_scored_once_in_a_search():
    counting = Counting()
    search = GridSearchCV(
        classifier(counting.teacher()), {"alpha": [10, 30]}, cv=LabeledKFold(2)
    )
    search.fit(ROWS, FEW).predict(ROWS)
    assert counting.n_rows == len(ROWS)


def test_a_failure_loses_no_score_and_memory_keeps_them_for_good(tmp_path):
    counting = Counting()
    counting.limit = 60
    with pytest.raises(ConnectionError):
        classifier(counting.teacher(), memory=tmp_path).fit(ROWS, FEW)
    counting.limit = np.inf
    first, second = (
        classifier(counting.teacher(), memory=tmp_path).fit(ROWS, FEW) for _ in "12"
    )
    np.testing.assert_array_equal(first.predict_proba(ROWS), second.predict_proba(ROWS))
    assert counting.n_rows == len(ROWS)
    classifier(counting.teacher("another"), memory=tmp_path).fit(ROWS, FEW)
    assert counting.n_rows == 2 * len(ROWS)


def test_stored_scores_are_not_confused(tmp_path):
    def teacher(model):
        return Teacher(lambda rows: model.predict(rows))

    def above(column):
        return Teacher(
            lambda rows: np.where(rows[column] > ROWS[column].median(), "a", "b")
        )

    with pytest.raises(ValueError, match="Give each a name"):
        classifier([teacher(OLD), teacher(OLD)], memory=tmp_path).fit(ROWS, FEW)
    for column in ("pa", "pb"):
        stored = classifier(above(column), memory=tmp_path).fit(ROWS, FEW)
        fresh = classifier(above(column)).fit(ROWS, FEW)
        np.testing.assert_array_equal(
            stored.predict_proba(ROWS), fresh.predict_proba(ROWS)
        )


def test_stored_scores_follow_what_a_function_reads(monkeypatch):
    def above(limits):
        return model_fingerprint(lambda rows: rows["pa"] > limits["pa"], None)

    def guess(rows):
        return [OLD.predict(rows[i : i + 1])[0] for i in range(len(rows))]

    def through_helper():
        return model_fingerprint(lambda rows: guess(rows)[:], None)

    assert above({"pa": 22}) == above({"pa": 22}) != above({"pa": 32})
    before = through_helper()
    assert through_helper() == before
    monkeypatch.setitem(globals(), "OLD", clone(OLD).fit(ROWS, Y[:150]))
    assert through_helper() not in (before, None)


def test_teachers_mix_with_domains_and_survive_saving(tmp_path):
    domain = Domain(TABLE[400:500], Y[400:500])
    model = classifier([Teacher(OLD, name="old"), domain]).fit(ROWS, FEW)
    weights = model.evidence_weights_
    assert weights["source"] == pytest.approx(weights["old"] + weights["source 1"])
    assert weights["old"] > weights["source 1"] > 0
    assert len(model.predict_source(TEST)) == len(TEST)
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    ours = {name.rpartition(".")[2] for name in trusted if name.startswith("skhet.")}
    assert ours <= set(skhet.__all__)
    for copy in pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted):
        np.testing.assert_allclose(copy.predict_proba(TEST), model.predict_proba(TEST))


def test_a_later_refit_of_the_teacher_changes_nothing():
    old = clone(OLD).fit(TABLE[400:], Y[400:])
    teacher = Teacher(old)
    before = joblib.hash(teacher.model)
    old.fit(ROWS, Y[:150])
    assert joblib.hash(teacher.model) == before


def test_the_published_model_reads_a_teacher_as_columns():
    assert accuracy(Teacher(OLD), evidence=None) > accuracy(None, evidence=None)


def test_tags():
    def tags(rows):
        return [[t for t in ("pa", "pb") if row[t] > 0] for _, row in rows.iterrows()]

    model = classifier(Teacher(tags), classes=["pa", "pb"], multilabel=True)
    assert model.fit(ROWS).score(TEST, tags(TEST)) > 0.95


def test_the_learner_asks_about_a_row_once(alone):
    counting = Counting()
    learner = ProactiveLearner(classifier(counting.teacher()), random_state=0).fit(ROWS)
    for _ in range(2):
        indices, _ = learner.query(n_instances=6)
        learner.label(indices, Y[indices])
    results = learner.add_pool(TEST[:10]).results()
    assert counting.n_rows == len(ROWS) + 10
    assert np.mean(results["label"] == Y[:160]) > alone + 0.1


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (LogisticRegression(), NotFittedError, "not fitted"),
        (["a", "b"], TypeError, "weak_labels"),
        (" ", ValueError, "empty string"),
        (lambda rows: "a", ValueError, "one answer for each row"),
        (lambda rows: [None] * len(rows), ValueError, "0 different answers"),
        (lambda rows: [{"a": "high"}] * len(rows), ValueError, "must be numbers"),
    ],
)
def test_bad_teachers(model, error, message):
    with pytest.raises(error, match=message):
        classifier(Teacher(model)).fit(ROWS, FEW)


def test_a_bare_model_is_no_source():
    with pytest.raises(TypeError, match=r"source=Teacher\(model\)"):
        classifier(OLD).fit(ROWS, FEW)


@pytest.mark.parametrize("answers", [("low", "high"), (None, "high")])
def test_with_no_label_a_teacher_that_abstains_still_sorts_every_row(answers):
    rows = np.random.RandomState(0).normal(size=(300, 4))

    def rule(X):
        speaks = (X[:, 1] > 0) | (answers[0] is None)
        return np.where(speaks, np.where(X[:, 0] > 0, answers[1], answers[0]), None)

    model = classifier(Teacher(rule), classes=["high", "low"]).fit(rows)
    right = model.predict(rows) == np.where(rows[:, 0] > 0, "high", "low")
    assert right[rows[:, 1] < 0].mean() > 0.8


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_one_against_the_rest_teaches_tags(wrap):
    rows = np.random.RandomState(0).normal(size=(200, 3))
    teacher = Teacher(
        wrap(OneVsRestClassifier(LogisticRegression())).fit(rows, rows > 0)
    )
    model = classifier(teacher, classes=[*"abc"], multilabel=True).fit(rows)
    assert np.mean(model.predict(rows) == (rows > 0)) > 0.85


def test_stored_scores_are_no_pickles(tmp_path, monkeypatch):
    counting = Counting()
    classifier(counting.teacher(), memory=tmp_path).fit(ROWS, FEW)
    monkeypatch.delattr("pickle.loads")
    classifier(counting.teacher(), memory=tmp_path).fit(ROWS, FEW)
    assert counting.n_rows == len(ROWS)
