"""Undo gives rows their earlier state, from any learner of the journal."""

import pytest
from sklearn.dummy import DummyClassifier

from skhet import ProactiveLearner


@pytest.fixture
def start(tmp_path, blobs, few):
    journal = tmp_path / "a.db"
    return lambda: ProactiveLearner(DummyClassifier(), journal=journal).fit(
        blobs[0], few
    )


def state(learner):
    answers = learner.answers()[["row", "annotator", "label"]]
    return (
        learner.labels_.tolist(),
        sorted(map(tuple, answers[answers["annotator"].notna()].to_numpy())),
        learner.skipped_indices_.tolist(),
        learner.classes_.tolist(),
        learner.class_descriptions_,
    )


STEPS = [
    lambda own, **who: own.skip(2, **who),
    lambda own, **who: own.label([1, 2], ["sport", "art"], **who),
    lambda own, **who: own.label(1, "finance", **who),
    lambda own, **who: own.label(0, "sport", **who),
    lambda own, **who: own.label(5, "art", settle=True, **who),
    lambda own, **who: own.unlabel([2, 15], **who),
    lambda own, **who: own.add_class("chess", description="a game", **who),
    lambda own, **who: own.label(3, "chess", **who),
    lambda own, **who: own.rename_class("chess", "games", **who),
    lambda own, **who: own.remove_class("sport", merge_into="games", **who),
    lambda own, **who: own.remove_class("games", **who),
]


@pytest.mark.parametrize("annotator", ["first", None])
def test_each_step_is_taken_back_after_a_restart(annotator, start):
    for name, label in zip("bcd", ["sport", "finance", "finance"], strict=True):
        start().label(5, label, annotator=name)
    states = []
    for step in STEPS:
        states.append(state(start()))
        step(start(), annotator=annotator)
    for earlier in reversed(states):
        learner = start()
        learner.undo(annotator=annotator)
        assert state(learner) == state(start()) == earlier
    with pytest.raises(ValueError, match="nothing to undo"):
        start().undo(annotator=annotator)


@pytest.mark.parametrize(("heir", "expected"), [(None, "chess"), ("games", "games")])
def test_an_answer_comes_back_though_its_class_has_gone(heir, expected, start):
    learner = start().label(1, "chess", annotator="a").add_class("chess", annotator="b")
    learner.label(1, "art", annotator="a")
    learner.remove_class("chess", merge_into=heir, annotator="b")
    assert start().undo(annotator="a").tolist() == [1]
    assert start().labels_[1] == expected


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_second_to_settle_a_row_is_told(is_shared, start):
    first = start().label(1, "art", annotator="a").label(1, "sport", annotator="b")
    second = first if is_shared else start()
    assert len(first.disagreements()) == len(second.disagreements()) == 2
    first.label(1, "art", settle=True, annotator="a")
    with pytest.raises(ValueError, match="since you looked"):
        second.label(1, "sport", settle=True, annotator="b")
    assert start().labels_[1] == "art"
    second.label(1, "sport", settle=True, annotator="b")
    assert start().labels_[1] == "sport" and start().settled_indices_.tolist() == [1]


def test_it_spares_what_others_have_answered_since(start):
    start().label(1, "sport", annotator="b").rename_class(
        "sport", "games", annotator="a"
    )
    start().label(1, "art", annotator="b")
    start().undo(annotator="a")
    assert start().labels_[[1, 60]].tolist() == ["art", "sport"]


def test_steps_on_rows_that_are_absent_wait_for_them(start, blobs):
    learner = start().label(1, "sport", annotator="a").label(89, "sport", annotator="a")
    learner.fit(blobs[0][:80]).rename_class("sport", "games", annotator="b")
    with pytest.raises(ValueError, match="rows that are not here"):
        learner.undo(annotator="a")
    assert learner.fit(blobs[0]).labels_[[1, 89]].tolist() == ["games", "games"]
    assert learner.undo(annotator="a").tolist() == [89]
