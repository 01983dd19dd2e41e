"""Labels as people type them give the clean result, or an error with a cure."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skhet import Domain, HeteroEmbeddingClassifier, SkhetWarning

CODES = np.arange(30) % 3
X = np.eye(3)[CODES] + np.random.default_rng(0).normal(0, 0.05, (30, 3))
NAMES = ["café", "credit card", "sport"]


def fit(y, X=X, **parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters).fit(X, y)


def few(names, mark, n=6):
    return [names[code] if i < n else mark for i, code in enumerate(CODES)]


def assert_finds(model, names):
    assert model.predict(X).tolist() == [names[code] for code in CODES]


@pytest.mark.parametrize("names", [NAMES, [0, 1, 2]])
@pytest.mark.parametrize("mark", ["??", " - ", "\u2014", "n/a", "#N/A", "TBD", np.nan])
def test_marks_are_no_class(names, mark):
    model = fit(few(names, mark))
    assert_finds(model, names)
    assert model.score(X, few(names, mark)) == 1


@pytest.mark.parametrize(
    ("names", "mark"),
    [
        ([0, 1, 2], -1),
        ([1.0, 2.0, 3.0], -999.0),
        ([0, 1, 2], 99),
        (["0", "1", "2"], "-1"),
        (NAMES, "None"),
        (NAMES, "unknown"),
    ],
)
def test_doubtful_marks_need_settling(names, mark):
    y = few(names, mark)
    with pytest.raises(ValueError, match=f"missing_label={mark!r}.*classes="):
        fit(y)
    assert_finds(fit(y, missing_label=mark), names)
    assert_finds(fit(y, classes=names), names)
    assert mark in fit(y, classes=[*names, mark]).classes_


@pytest.mark.parametrize(
    "names",
    [[-1, 1, 1], ["-1", "1", "1"], ["+", "-", "-"], [-2, -1, 0], ["none", "a", "b"]],
)
def test_classes_that_only_look_like_marks(names):
    y = few(names, None, 30)
    model = fit(y)
    assert_finds(model, names)
    assert model.score(X, y[1:] + y[:1]) < 0.5


@pytest.mark.parametrize("names", [["N/A", "nan", "-1"], ["A", "a", "b"], [-1, 0, 1]])
def test_classes_are_taken_as_listed(names):
    model = fit(few(names, None), classes=names)
    assert_finds(model, names)
    assert model.score(X, np.array(names)[(CODES + (CODES == 0)) % 3]) == 2 / 3


def test_spellings_are_one_class():
    y = few(NAMES, None, 18)
    y[:6] = [
        "CAFE\u0301",
        "Credit_Card",
        " sport",
        "café\u200b",
        "credit\xa0 card",
        "Sport",
    ]
    model = fit(y, class_weight={"Sport": 1.0})
    assert_array_equal(
        model.predict_proba(X), fit(few(NAMES, None, 18)).predict_proba(X)
    )
    assert model.classes_.tolist() == NAMES
    assert model.score(X, y) == 1
    titles = [name.title() for name in NAMES]
    assert_finds(fit(y, classes=titles), titles)
    assert_finds(fit([0, "1", 2.0, "0", 1, "2.0", *[None] * 24]), [0, 1, 2])


def test_codes_whose_case_has_a_meaning():
    names = ["hAd", "hEd", "had", "hed"]
    assert fit(np.resize(names, 30)).classes_.tolist() == names


def test_a_source_may_spell_otherwise():
    frame = pd.DataFrame(X, columns=["age", "height", "weight"])
    theirs = few(["Café", "CreditCard", "SPORT "], None, 30)
    model = fit(None, frame, classes=NAMES, source=Domain(frame, theirs))
    assert model.predict(frame).tolist() == few(NAMES, None, 30)
    assert model.predict_source(frame).tolist() == theirs


def test_slips_are_pointed_out():
    y = ["sprot", "credit-card", *few(NAMES, None, 30)[2:]]
    with pytest.warns(
        SkhetWarning, match="'sprot' for 'sport', 'credit-card'"
    ) as caught:
        fit(y)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"Did you mean .*'sport' for 'sprot'"):
        fit(y, classes=NAMES)


def test_codes_need_names_in_one_order():
    assert_finds(fit(few([0, 1, 2], -1), classes=NAMES), [0, 1, 2])
    with pytest.raises(ValueError, match=r"factorize.*sorted\(names\)"):
        fit(CODES, classes=NAMES[::-1])
    with pytest.raises(ValueError, match="missing_label=-1"):
        fit(CODES - 1, classes=["negative", "neutral", "positive"])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([f"T-{i}" for i in range(60)], "identifiers"),
        (np.arange(300), "identifiers"),
        (-np.arange(20_000), "identifiers"),
        (np.arange(30_003) // 3, "limit is 10,000"),
    ],
)
def test_identifiers_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        fit(y, np.ones((len(y), 1)))


def test_multilabel_ends_the_guessing():
    nested = [[NAMES[code]] for code in CODES]
    assert_array_equal(fit(nested, multilabel=True).predict(X), np.eye(3)[CODES])
    pairs = [[code, (code + 1) % 3] for code in CODES]
    model = fit(pairs, multilabel=True)
    assert model.predict(X[:1]).tolist() == [[1, 1, 0]]
    assert model.score(X, pairs) == 1
    texts = [f"{NAMES[code]} news" for code in CODES]
    model = fit(None, texts, classes=NAMES, multilabel=True)
    assert model.predict(["sport news"]).tolist() == [[0, 0, 1]]
    with pytest.raises(ValueError, match="one label a row"):
        fit([{"a"}, {"b"}] * 15, multilabel=False)


def test_tags_are_read_as_labels_are():
    y = [["Sport"], ["café", "sport "], ["sport"], "?", "N/A", *[None] * 25]
    assert fit(y).classes_.tolist() == ["café", "sport"]
