"""A job goes on from a copy of its sheet, from its export, or from last month's."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from tests.app.command import export, learner_of, main, task_of


def answer(tickets, rows, file="in.csv", **options):
    learner = learner_of(file, "Topic")
    learner.label(rows, list(tickets["Topic"][rows]), annotator="Ana", **options)
    return learner


def rows_by_people(result):
    return list(result.index[result["labelled_by"] == "person"])


@pytest.mark.parametrize("copy", ["in (1).csv", "other.xlsx"])
def test_a_copy_finds_the_answers_and_says_so(few, tickets, capsys, copy):
    answer(tickets, [20, 21])
    (few.to_csv if copy.endswith("csv") else few.to_excel)(copy, index=False)
    assert rows_by_people(export(file=copy)) == [*range(12), 20, 21]
    assert "have answers in in.csv.topic.skhet.db" in capsys.readouterr().out


def test_a_copy_with_another_date_and_order_finds_the_answers(few, tickets):
    few.assign(number=range(90), today="2024-03-01").to_csv("in.csv", index=False)
    answer(tickets, [20, 21])
    copy = few[::-1].assign(number=range(90), today="2024-03-02")
    copy.to_csv("copy.csv", index=False)
    assert rows_by_people(export(file="copy.csv")) == [68, 69, *range(78, 90)]


def test_other_rows_do_not_take_a_journal(few, tickets):
    answer(tickets, [20, 21])
    few.assign(message=few["message"] + " again").drop(columns="ticket_id").to_csv(
        "other.csv", index=False
    )
    assert rows_by_people(export(file="other.csv")) == list(range(12))


def test_two_journals_for_the_same_rows_are_an_error(few, tickets, capsys):
    answer(tickets, [20, 21])
    shutil.copy("in.csv.topic.skhet.db", "b.csv.topic.skhet.db")
    shutil.copy("in.csv", "c.csv")
    assert main(["export", "c.csv", "--column", "Topic", "--out", "out.csv"]) == 1
    assert "Rename the right one to c.csv.topic.skhet.db" in capsys.readouterr().err


def test_an_export_goes_on_with_the_audit_and_the_review(few, tickets):
    learner = learner_of("in.csv", "Topic")
    rows, _ = learner.audit(30)
    learner.label(rows, list(tickets["Topic"][rows]), annotator="Ana")
    learner.review(0.99)
    first = export()
    marked = first.index[first["review"] == "True"]
    assert len(marked) > 5

    first.loc[marked[:5], "labelled_by"] = "person"
    first.to_csv("checked.csv", index=False)
    again = learner_of("checked.csv", "Topic")
    assert again.in_review_
    assert list(again.audit_labels_) == list(learner.audit_labels_)
    second = export(file="checked.csv", out="again.csv")
    assert list(second.index[second["review"] == "True"]) == list(marked[5:])


def test_a_result_with_apostrophes_has_the_same_rows_and_columns(few, tickets):
    tweets = few.assign(message="@shop " + few["message"], **{"@from": "Jo"})
    tweets.drop(columns="ticket_id").to_csv("in.csv", index=False)
    learner = learner_of("in.csv", "Topic")
    rows, _ = learner.audit(10)
    learner.label(rows, list(tickets["Topic"][rows]), annotator="Ana")
    assert export()["message"][0].startswith("'@shop")
    again = learner_of("out.csv", "Topic")
    assert again.rows_.equals(learner.rows_)
    assert list(again.audit_labels_) == list(learner.audit_labels_)


def test_marks_stand_until_their_rows_are_checked(few):
    first = export("--accuracy", "95%")
    first.loc[12:19, "labelled_by"] = "person"
    first.to_csv("checked.csv", index=False)
    second = export(file="checked.csv", out="again.csv")
    assert list(second["review"]) == ["False"] * 20 + ["True"] * 70


def test_a_label_typed_against_an_answer_is_a_disagreement(few, tickets):
    answer(tickets, [20])
    few.loc[20, "Topic"] = "billing"
    few.to_csv("in.csv", index=False)
    assert list(export().loc[20, ["Topic", "review"]]) == ["billing", "True"]
    learner = learner_of("in.csv", "Topic")
    assert set(learner.disagreements()["label"]) == {"login", "billing"}

    learner.label([20], ["login"], annotator="Ana", settle=True)
    assert learner_of("in.csv", "Topic").disagreements().empty
    assert list(export().loc[20, ["Topic", "review"]]) == ["login", "False"]


def test_a_class_that_is_no_longer_listed_stays_away(few):
    assert "refund" in learner_of("in.csv", "Topic", "--classes", "refund").classes_
    assert "refund" not in learner_of("in.csv", "Topic", "--classes", "").classes_
    assert "refund" not in learner_of("in.csv", "Topic").classes_


def test_classes_that_lost_their_leading_zero_are_the_same(few):
    codes = {"billing": "01", "delivery": "02", "login": "03"}
    few.assign(Topic=few["Topic"].map(codes)).to_csv("in.csv", index=False)
    learner_of("in.csv", "Topic").label([20], ["03"])
    export()
    pd.read_csv("out.csv", dtype={"ticket_id": str}).to_csv("saved.csv", index=False)
    result = export(file="saved.csv", out="again.csv")
    assert rows_by_people(result) == [*range(12), 20]
    assert list(result["Topic"]) == ["01", "02", "03"] * 30


def test_a_download_tells_that_the_file_has_changed(few):
    task = task_of("in.csv", "Topic")
    assert "has changed" not in task.result(".csv", None)[1]
    os.utime("in.csv", (0, 0))
    assert "in.csv has changed" in task.result(".csv", None)[1]


def test_a_column_with_one_marked_class_is_an_error(few, tickets, capsys):
    marks = tickets["Topic"].map({"billing": "x"})
    few.assign(Topic=marks).to_csv("in.csv", index=False)
    assert main(["export", "in.csv", "--column", "Topic", "--out", "out.csv"]) == 1
    assert "two classes" in capsys.readouterr().err


def test_a_folder_of_pictures_is_a_sheet(few):
    names = [f"{kind}/{kind} {n}.png" for kind in ("cat", "dog") for n in range(4)]
    for name in [*names, ".hidden/a.png"]:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(Path("photos", name))
    Path("photos/notes.txt").touch()
    learner_of("photos", "topic").label([0, 4], ["cat", "dog"])
    result = export(file="photos")
    assert list(result["picture"]) == [f"photos/{name}" for name in names]
    assert rows_by_people(result) == [0, 4]


@pytest.fixture
def november(few, tickets):
    """The last thirty tickets without a label; in.csv has the sixty before."""
    few[:60].to_csv("in.csv", index=False)
    november = tickets[60:].reset_index(drop=True)
    november.assign(Topic=None).to_csv("november.csv", index=False)
    return november


def test_a_source_gives_what_pasting_the_sheets_together_gives(few, november):
    few.to_csv("pasted.csv", index=False)
    pasted = export(file="pasted.csv")[60:]
    result = export("--source", "in.csv", file="november.csv")
    assert list(result["Topic"]) == list(pasted["Topic"]) == list(november["Topic"])
    assert rows_by_people(result) == []


def test_a_source_brings_its_journal_and_not_its_models_labels(few, november, capsys):
    answer(few.assign(Topic="refund"), [30])
    export(out="october.csv")
    learner = learner_of("november.csv", "Topic", "--source", "october.csv")
    assert "Learning from 13 labels" in capsys.readouterr().out
    assert "refund" in learner.classes_
    assert len(learner.labels_) == len(learner.results()) == 30
    assert sorted(learner.query(n_instances=30)[0]) == list(range(30))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.rename(columns={"message": "body"}),
        lambda rows: rows.drop(columns="ticket_id").assign(shop="North"),
    ],
)
def test_a_source_may_have_other_columns(november, change):
    change(november.assign(Topic=None)).to_csv("november.csv", index=False)
    result = export("--source", "in.csv", file="november.csv")
    assert list(result["Topic"]) == list(november["Topic"])


@pytest.mark.parametrize(
    "classes",
    [
        "billing,delivery",
        "billing,delivery,login,weather",
        "billing,delivery,account,password",
    ],
)
def test_a_source_may_have_other_classes(november, classes):
    result = export("--source", "in.csv", "--classes", classes, file="november.csv")
    assert set(result["Topic"]) <= set(classes.split(","))
    is_kept = november["Topic"] != "login"
    assert list(result["Topic"][is_kept]) == list(november["Topic"][is_kept])


@pytest.mark.parametrize("kept", ["billing,delivery", "billing issue,delivery issue"])
def test_a_new_class_takes_the_place_of_one_that_is_gone(november, capsys, kept):
    classes = f"{kept},access"
    result = export("--source", "in.csv", "--classes", classes, file="november.csv")
    assert list(result["Topic"]) == classes.split(",") * 10
    assert "'login' is gone, so those rows count as 'access'" in capsys.readouterr().out


@pytest.mark.parametrize("option", ["--use=message", "--ignore=ticket_id,a,b"])
def test_columns_that_are_left_out_do_not_count_as_gone(november, capsys, option):
    for file in ("in.csv", "november.csv"):
        pd.read_csv(file).assign(a="x", b="y").to_csv(file, index=False)
    export("--source", "in.csv", option, file="november.csv")
    assert "Learning from 12 labels of in.csv.\n" in capsys.readouterr().out


def test_a_source_of_another_kind_lacks_the_ignored_columns(november):
    classes = "--classes=billing,delivery,account,password"
    options = ["--source=in.csv", "--ignore=ticket_id", classes]
    source = learner_of("november.csv", "Topic", *options).estimator.source
    assert source.X.shape == (12, 1)


def test_a_source_is_read_with_the_encoding_and_the_classes(few, november):
    codes = {"billing": "Gebühr", "delivery": "N/A"}
    few[:60].replace({"Topic": codes}).to_csv("in.csv", index=False, encoding="cp1252")
    options = ["--source=in.csv", "--encoding=cp1252", "--classes=Gebühr,N/A,login"]
    result = export(*options, file="november.csv")
    assert list(result["Topic"]) == ["Gebühr", "N/A", "login"] * 10


def test_renaming_a_sources_class_does_not_hide_the_journal(november, while_serving):
    def visit(server):
        server.desk.act("label", "Ana", row=0, labels=["billing"])
        server.desk.act("rename_class", "Ana", label="login", new="access")

    while_serving(visit, "--source=in.csv", "--encoder=none", file="november.csv")
    shutil.copy("november.csv", "copy.csv")
    result = export(file="copy.csv")
    assert rows_by_people(result) == [0]
    assert list(result["Topic"]) == ["billing", "delivery", "access"] * 10


def test_a_source_never_takes_its_sheets_journal(november, while_serving):
    def visit(server):
        server.desk.act("rename_class", "Ana", label="login", new="access")

    while_serving(visit, "--source=in.csv", "--encoder=none", file="november.csv")
    assert set(export()["Topic"]) == {"billing", "delivery", "login"}


def test_a_source_may_have_tags(few, november):
    tags = few.replace({"Topic": {"login": "login; urgent"}})
    tags[:60].to_csv("in.csv", index=False)
    result = export("--source", "in.csv", "--tags", file="november.csv")
    assert list(result["Topic"][:3]) == ["billing", "delivery", "login, urgent"]
