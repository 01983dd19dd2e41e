"""Answers such as -1 and "--" are never lost in silence, nor matched to other rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from skhet import HeteroEmbeddingClassifier, ProactiveLearner

SCALES = [[-2, -1, 0, 1, 2], ["-2", "-1", "0", "+1", "+2"], ["+", "-", "o", "++", "--"]]


@pytest.fixture
def learner(blobs):
    return ProactiveLearner(DummyClassifier(), verbose=0, random_state=0).fit(blobs[0])


@pytest.mark.parametrize("scale", SCALES)
def test_a_signed_scale_keeps_all_its_classes(scale, blobs):
    learner = ProactiveLearner(HeteroEmbeddingClassifier(tol=0.3))
    seeded = learner.fit(blobs[0], scale + [None] * 85).labels_
    in_a_batch = learner.fit(blobs[0]).label(range(5), scale).labels_
    learner.fit(blobs[0])
    for row, answer in enumerate(scale):
        learner.label(row, answer)
    for labels in (seeded, in_a_batch, learner.labels_):
        assert labels[:5].tolist() == scale
    assert sorted(learner.estimator_.classes_) == sorted(scale)


@pytest.mark.parametrize(
    "answers", [[0, 1, -1], ["0", "1", "-1"], ["+", "-", "--"], ["0", "1", "--"]]
)
def test_a_mark_that_could_be_a_class_asks_and_both_cures_work(answers, learner, blobs):
    mark = answers[-1]
    with pytest.raises(ValueError, match=r"could be a class or a mark.*add_class"):
        learner.label(range(3), answers)
    assert learner.answers().empty
    learner.add_class(mark).label(range(3), answers)
    assert learner.labels_[:3].tolist() == answers
    learner.set_params(missing_label=mark).fit(blobs[0]).label(range(3), answers)
    assert learner.answers()["label"].tolist() == answers[:2]


def test_an_oracles_doubtful_answer_asks_and_costs_no_other(learner):
    with pytest.raises(ValueError, match="-1 could be a class"):
        learner.set_params(batch_size=4).run(lambda rows: [-1, 0, 1, 2])
    assert learner.answers()["label"].tolist() == [0, 1, 2]


def test_the_terminal_asks_with_a_cure_of_its_own(learner, monkeypatch, capsys):
    typed = iter(["-1", "-1", "/add -1", "-1", "/quit"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    learner.label([0, 1], [0, 1]).annotate()
    assert "Type /add -1 first" in capsys.readouterr().out
    assert learner.answers()["label"].tolist() == [0, 1, -1]


def test_a_word_that_fills_one_batch_is_a_class(learner):
    answers = ["none"] * 4 + ["low", "high"]
    assert learner.label(range(6), answers).labels_[:6].tolist() == answers


def test_codes_that_differ_in_a_final_zero_are_two_classes(learner):
    learner.label(0, "4.1").label(1, "4.10").label([2, 3], ["4.2", "4.20"])
    assert learner.classes_.tolist() == ["4.1", "4.10", "4.2", "4.20"]


@pytest.mark.parametrize("method", ["fit", "teach", "score"])
def test_labels_whose_index_is_in_another_order_are_refused(method, blobs):
    X, y = pd.DataFrame(blobs[0]), pd.Series(blobs[1])
    call = getattr(ProactiveLearner(DummyClassifier()).fit(X, y), method)
    shuffled = X.iloc[np.random.RandomState(0).permutation(90)]
    with pytest.raises(ValueError, match="another order"):
        call(shuffled, y)
    call(shuffled, y.loc[shuffled.index])
