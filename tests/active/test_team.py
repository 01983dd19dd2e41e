"""Several people, with and without names, on one learner or on one journal."""

import threading
import time

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skhet import HeteroEmbeddingClassifier, ProactiveLearner


@pytest.fixture
def start(tmp_path, blobs, few):
    def start(y=few, **parameters):
        parameters = {"journal": tmp_path / "a.db", "random_state": 0} | parameters
        return ProactiveLearner(LogisticRegression(), **parameters).fit(blobs[0], y)

    return start


@pytest.fixture(params=["one learner", "names", "no names"])
def team(request, start):
    """Two people, each as a learner and the keywords that they call it with."""
    if request.param == "no names":
        return (start(), {}), (start(), {})
    first = start(journal=None) if request.param == "one learner" else start()
    second = first if request.param == "one learner" else start()
    return (first, {"annotator": "a"}), (second, {"annotator": "b"})


def test_they_get_different_rows_until_one_abandons_theirs(team, monkeypatch):
    (first, a), (second, b) = team
    rows = first.query(**a)[0]
    assert set(second.query(n_instances=90, **b)[0]) == {*first.pool_indices_} - {*rows}
    assert_array_equal(first.query(**a)[0], rows)
    later = time.time() + 16 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert_array_equal(second.query(**b)[0], rows)


def test_a_program_that_is_run_again_gets_the_same_rows(start):
    assert_array_equal(start().query()[0], start().query()[0])


def test_differing_answers_are_kept_and_the_likelier_counts(team):
    (first, a), (second, b) = team
    first.label([1, 2, 61], ["sport", "art", "sport"], **a)
    second.label([1, 2, 61], ["art", "art", "art"], **b)
    table = first.disagreements()
    assert table["row"].tolist() == [1, 1, 61, 61]
    assert table["label"].tolist() == ["sport", "art"] * 2
    assert table["annotator"].tolist() == [a.get("annotator"), b.get("annotator")] * 2
    results = first.results()
    assert results["label"][[1, 61]].tolist() == ["art", "sport"]
    assert first.labels_[[1, 61]].tolist() == ["art", "sport"]
    by_person = results[results["labelled_by"] == "person"]
    assert by_person.index[by_person["review"]].tolist() == [1, 61]

    first.label(1, "art", **a).label(61, "finance", settle=True, **a)
    assert second.disagreements().empty and second.labels_[61] == "finance"
    assert second.queried_indices_.tolist() == [1, 2, 61]


def test_a_majority_wins_over_the_model(start):
    learner = start().label(1, "art", annotator="a").label(1, "sport", annotator="b")
    assert learner.label(1, "sport", annotator="c").labels_[1] == "sport"
    assert learner.label(1, "art", annotator=" C ").labels_[1] == "art"


def test_undo_takes_back_only_ones_own_steps(team):
    (first, a), (second, b) = team
    first.label(1, "art", **a).skip(2, **a)
    second.label(1, "sport", **b).skip([2, 3], **b).unlabel(1, **b).unskip([2, 3], **b)
    second.unlabel(1, **b).unskip(2, **b)
    assert second.labels_[1] == "art" and second.skipped_indices_.tolist() == [2]


def test_a_later_run_corrects_an_earlier_one_without_a_name(start):
    start().label([1, 2], ["sport"] * 2).label(3, "art", annotator="a").skip(4)
    learner = start().label(1, "art").unlabel([2, 3]).unskip(4)
    assert learner.answers()[["row", "label"]].values.tolist() == [
        [3, "art"],
        [1, "art"],
    ]
    assert not learner.skipped_indices_.size


def test_a_seed_comes_back_when_its_correction_is_undone(start):
    learner = start().label(0, "sport", annotator="a").unlabel(0, annotator="a")
    assert learner.labels_[0] == start().labels_[0] == "art"


def test_two_terminals_keep_all_answers(start, monkeypatch):
    """The second person works, and undoes, while the first is at the prompt."""
    first, second = start(), start()
    own, other = iter(["art", "art", "art", "/quit"]), []

    def read(prompt):
        if other:
            return other.pop(0)
        if (line := next(own)) == "art":
            other.extend(["sport", "sport", "/undo", "/quit"])
            second.annotate()
        return line

    monkeypatch.setattr("builtins.input", read)
    answers = first.annotate().answers()
    assert answers["label"].tolist() == ["sport", "art"] * 3
    assert answers["row"].is_unique


def test_an_audit_is_shared_out(start):
    learner = start()
    drawn = learner.audit(10)[0]
    assert_array_equal(learner.audit(4, annotator="a")[0], drawn[:4])
    assert_array_equal(start().audit(6, annotator="b")[0], drawn[4:])


def test_an_answer_does_not_wait_for_a_refit(start):
    started, may_end = threading.Event(), threading.Event()

    class Slow(LogisticRegression):
        def fit(self, X, y):
            started.set()
            assert may_end.wait(30)
            return super().fit(X, y)

    learner = start().set_params(estimator=Slow()).label(1, "chess", refit=False)
    thread = threading.Thread(target=learner.query)
    thread.start()
    assert started.wait(30)
    learner.label(2, "golf", refit=False).skip(3).add_class("polo", refit=False)
    assert len(learner.classes_) == 6 and len(learner.answers()) == 2
    assert learner.suggestions([4, 5]).shape == (2, 3) and thread.is_alive()
    may_end.set()
    thread.join()
    assert learner.predict_proba(learner.rows_).shape == (90, 6)


@pytest.mark.parametrize("classes", [None, ["art", "finance", "sport"]])
def test_remove_class(classes, start):
    learner = start(classes=classes).add_class("sprot").add_class("golf")
    learner.label([61, 62], ["sprot", "golf"], annotator="a")
    learner.remove_class("sprot", merge_into="sport").remove_class("golf")
    learner.remove_class("art", merge_into="arts")
    for each in learner, start(classes=classes):
        assert each.classes_.tolist() == ["arts", "finance", "sport"]
        assert each.labels_[[0, 61, 62]].tolist() == ["arts", "sport", None]
        assert each.answers()["annotator"][0] == "a"
    with pytest.raises(ValueError, match="one of the classes"):
        learner.remove_class("golf")


def test_remove_a_tag(blobs):
    learner = ProactiveLearner(HeteroEmbeddingClassifier(multilabel=True)).fit(blobs[0])
    assert learner.multilabel_
    learner.label([0, 1], [["a", "b", "c"], ["b"]]).remove_class("b", merge_into="a")
    assert learner.remove_class("c").labels_[:2].tolist() == [["a"], ["a"]]


def test_a_description_finds_a_class_and_is_kept(texts, tmp_path):
    learner = ProactiveLearner(journal=tmp_path / "a.db").fit(texts)
    learner.add_class("x", description="arta artb artc", refit=False)
    learner.add_class("y", description="sporta sportb sportc")
    resumed = clone(learner).fit(texts)
    assert resumed.class_descriptions_["y"] == "sporta sportb sportc"
    assert resumed.predict([texts[0], texts[-1]]).tolist() == ["x", "y"]


def test_answers_are_read_as_people_type_them(start):
    learner = (
        start().label([1, 2, 3, 4], [" ART", "?", "Chess", "N/A"]).label(5, "chess")
    )
    assert learner.labels_[1:6].tolist() == ["art", None, "Chess", None, "Chess"]
