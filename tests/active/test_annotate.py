import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from skhet import ProactiveLearner

CLASSES = ["art", "finance", "fine_wine", "sport"]


@pytest.fixture
def typing(monkeypatch):
    """Have `input` give these lines, or raise these errors, and then reach its end."""

    def type_lines(*lines):
        left = list(lines)

        def read(prompt=""):
            line = left.pop(0) if left else EOFError
            if isinstance(line, str):
                return line
            raise line

        monkeypatch.setattr("builtins.input", read)
        return left

    return type_lines


@pytest.fixture
def learner(blobs):
    learner = ProactiveLearner(LogisticRegression(), classes=CLASSES, batch_size=4)
    return learner.set_params(random_state=0).fit(blobs[0])


def answers(learner):
    return learner.labels_[learner.queried_indices_].tolist()


def test_it_reads_any_case_and_prefixes_until_the_budget(learner, typing, capsys):
    left = typing("ART", " s ", "Fine W", "fina", "a", "unread")
    learner.set_params(budget=5).annotate()
    assert answers(learner) == ["art", "sport", "fine_wine", "finance", "art"]
    assert left == ["unread"]
    shown = capsys.readouterr().out
    assert "[1/5]" in shown and "Likeliest: " in shown.split("[5/5]")[1]


def test_enter_digits_and_parts_of_names(learner, typing, capsys):
    learner.label([0, 30, 60], ["art", "finance", "sport"])
    chances = learner.suggestions(learner.query(annotator="a")[0][:2])
    typing("", "2", "in", "wine", "ort")
    best, second = chances.iloc[0].idxmax(), chances.iloc[1].nlargest(2).index[1]
    given = learner.annotate(annotator="a").answers()[3:]
    assert given["label"].tolist() == [best, second, "fine_wine", "sport"]
    assert set(given["annotator"]) == {"a"}
    shown = capsys.readouterr().out
    assert f"[1] {best}" in shown and "'in' could be finance, fine_wine" in shown


def test_a_digit_that_is_a_class_picks_no_suggestion(learner, blobs, typing):
    typing("1", "2", "3")
    learner.set_params(classes=None).fit(blobs[0]).label([0, 30, 60], [3, 1, 2])
    assert answers(learner.annotate())[3:] == [1, 2, 3]


def test_it_asks_again_after_a_slip(learner, typing, capsys):
    first = learner.query()[0][0]
    typing("fin", "sprot", "sprot", "", "/what", "/add", "/undo", "/classes", "sport")
    assert learner.annotate().queried_indices_.tolist() == [first]
    assert answers(learner) == ["sport"]
    shown = capsys.readouterr().out
    assert "could be finance, fine_wine" in shown and "Did you mean sport?" in shown


def test_commands(learner, typing):
    rows = learner.query()[0]
    left = typing(
        *("art", "/undo", "sport"),
        *("/skip", "/u", "/add chess", "ch"),
        *("/add golf", "/undo", "/s", "/quit", "unread"),
    )
    learner.annotate()
    assert learner.labels_[rows].tolist() == ["sport", "chess", None, None]
    assert learner.skipped_indices_.tolist() == [rows[2]] and left == ["unread"]
    assert set(learner.classes_) == {*CLASSES, "chess"}


def test_ctrl_c_keeps_the_answers_and_the_journal_resumes(
    learner, typing, blobs, tmp_path
):
    typing("art", "sport", KeyboardInterrupt)
    learner.set_params(journal=tmp_path / "a.db", budget=3).annotate()
    assert set(learner.predict(blobs[0])) == {"art", "sport"}
    typing("finance", "art")
    resumed = clone(learner).fit(blobs[0]).annotate()
    assert answers(resumed) == ["art", "sport", "finance"]


@pytest.mark.parametrize(
    ("classes", "lines", "expected"),
    [
        ([-1, 1, 10], ["-1", "1", "2", "10"], [-1, 1, 10]),
        ([False, True], ["t", "FALSE", "1"], [True, False, True]),
        (None, ["cat", "dgo", "dog", "dog", "C"], ["cat", "dog", "cat"]),
    ],
)
def test_answers_take_the_type_of_the_classes(
    classes, lines, expected, learner, blobs, typing
):
    typing(*lines)
    given = answers(learner.set_params(classes=classes).fit(blobs[0]).annotate())
    assert given == expected and type(given[0]) is type(expected[0])


def test_an_oracle_may_type_numbers(learner, blobs):
    learner.set_params(classes=[-1, 1], budget=4, verbose=0).fit(blobs[0])
    assert answers(learner.run(lambda rows: ["-1", "1", " 1", "-1"])) == [-1, 1, 1, -1]
    with pytest.raises(ValueError, match="could be a class"):
        learner.set_params(classes=None).fit(blobs[0]).label([0, 1], ["a", "-1"])
    assert answers(learner.add_class("-1").label([0, 1], ["a", "-1"])) == ["a", "-1"]


def test_an_audit_comes_first_with_no_suggestion(learner, typing, capsys):
    audited = learner.label([0, 60], ["art", "sport"]).audit(2)[0]
    typing("art", "sport")
    learner.annotate()
    assert learner.audit_labels_[audited].tolist() == ["art", "sport"]
    during, after = capsys.readouterr().out.split("[3/")
    assert "Audit 2/2" in during and "Likeliest" not in during and "Likeliest" in after


def test_it_shows_the_advice_to_stop(learner, typing, capsys):
    X = np.random.RandomState(0).randn(200, 2) + 9 * (np.arange(200) % 2)[:, None]
    y = np.arange(200) % 2
    typing()
    for n_labels in (4, 60):
        learner.set_params(classes=None).fit(X).label(range(n_labels), y[:n_labels])
        learner.annotate()
        assert ("could stop" in capsys.readouterr().out) == (n_labels == 60)


def test_a_row_cannot_command_the_terminal(typing, capsys):
    text = "red \x1b[31m title \x1b]0;x\x07 \x9b2J back\x08 \u202e\r> café\nline"
    estimator = make_pipeline(TfidfVectorizer(), LogisticRegression())
    typing()
    ProactiveLearner(estimator, "random").fit([text]).annotate()
    shown = capsys.readouterr().out
    assert all(line.isprintable() for line in shown.split("\n"))
    assert r"\x1b[31m" in shown and "\n  > café\n" in shown


def test_a_tables_row_is_shown_by_column(typing, capsys):
    typing()
    frame = pd.DataFrame({"age": [41], "height": [1.75]})
    ProactiveLearner(LogisticRegression(), "random").fit(frame).annotate()
    assert "  age: 41\n  height: 1.75\n" in capsys.readouterr().out


def test_tags(learner, blobs, typing):
    learner.set_params(estimator=OneVsRestClassifier(LogisticRegression()))
    typing("S, art", "/none", "art, polo", "fina", "/add polo", "p,a", "s")
    learner.fit(blobs[0], np.full((90, 4), np.nan)).annotate()
    expected = [["art", "sport"], [], ["finance"], ["art", "polo"], ["sport"]]
    assert answers(learner) == expected


def test_commas_alone_are_no_answer(learner, blobs, typing):
    learner.set_params(estimator=OneVsRestClassifier(LogisticRegression()))
    typing(",", " , ,", "art,")
    assert answers(learner.fit(blobs[0], np.full((90, 4), np.nan)).annotate()) == [
        ["art"]
    ]


@pytest.mark.parametrize(
    ("wanted", "lines", "expected"),
    [
        ("include", ["i", "out", "out", "I"], ["include", "out", "include"]),
        (1, ["1", "0", "0", "1", "0"], [1, 0, 1, 0]),
        (1, ["0", "0", "1"], [0, 1]),
        (True, ["t", "false", "false"], [True, False]),
    ],
)
def test_pos_label_is_a_class_from_the_start(wanted, lines, expected, blobs, typing):
    typing(*lines)
    learner = ProactiveLearner(None, "search", pos_label=wanted, batch_size=2)
    given = answers(learner.fit(blobs[0]).annotate())
    assert given == expected and type(given[0]) is type(wanted)
