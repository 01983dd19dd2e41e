import re
import shlex
from pathlib import Path

import joblib
import openpyxl
import pandas as pd
import pytest

from skhet.app._server import Server
from tests.app.command import export, learner_of, main


def test_export_works_from_the_labels_in_the_sheet(few, tickets, tmp_path, capsys):
    few.loc[3, "Topic"], few.loc[20, "Topic"] = " BILLING", "n/a"
    few.to_csv("in.csv", index=False)
    result = export("--model", "model.joblib", "--accuracy", "95%")
    tickets.loc[3, "Topic"] = " BILLING"
    assert result[list(tickets)].to_dict() == tickets.to_dict()
    assert list(result["labelled_by"]) == ["person"] * 12 + ["model"] * 78
    # Without an audit, nothing shows that the model is that accurate.
    assert list(result["review"]) == ["False"] * 12 + ["True"] * 78
    assert joblib.load("model.joblib").predict(tickets[-1:].iloc[:, :2])[0] == "login"
    printed = capsys.readouterr()
    assert "message    text" in printed.out
    assert "'n/a' in column 'Topic' counts as no label" in printed.err
    assert not list(tmp_path.glob("*.skhet.*"))


def test_an_exported_sheet_does_not_pass_the_model_off_as_a_person(few):
    few.rename(columns={"message": "review"}).to_csv("in.csv", index=False)
    first = export()
    added = ["confidence", "labelled_by", "review", "predicted"]
    assert list(first)[3:] == [f"Topic_{name}" for name in added]
    assert export(file="out.csv", out="again.csv").equals(first)


@pytest.mark.parametrize(
    ("suffix", "options", "respelt", "corrected"),
    [
        (".csv", [], " BILLING", "login"),
        (".xlsx", [], "billing", "a new class"),
        (".parquet", ["--tags"], "Billing;", "billing, login"),
    ],
)
def test_a_label_corrected_in_the_result_is_a_persons(
    few, suffix, options, respelt, corrected
):
    read, write = {
        ".csv": (pd.read_csv, pd.DataFrame.to_csv),
        ".xlsx": (pd.read_excel, pd.DataFrame.to_excel),
        ".parquet": (pd.read_parquet, pd.DataFrame.to_parquet),
    }[suffix]
    out, edited = f"out{suffix}", f"edited{suffix}"
    assert main(["export", "in.csv", "--column", "Topic", "--out", out, *options]) == 0
    sheet, rows = read(out), [30, 33, 36]
    assert set(sheet["labelled_by"][rows]) == {"model"}
    assert set(sheet["Topic"][rows]) == {"billing"}
    sheet.loc[rows, "Topic"] = [corrected, respelt, None]
    write(sheet, edited, index=False)
    for file, out in [(edited, "second.csv"), ("second.csv", "third.csv")]:
        result = export(*options, file=file, out=out)
        assert list(result["Topic"][rows]) == [corrected, "billing", "billing"]
        assert list(result.index[result["labelled_by"] == "person"]) == [*range(12), 30]


@pytest.mark.parametrize(
    ("edit", "n_people"),
    [
        (
            lambda s: s.assign(labelled_by=["Ana", *s["labelled_by"][1:-1], "Person"]),
            13,
        ),
        (lambda s: s.drop(columns="review"), 12),
        (lambda s: s.drop(columns="confidence"), 12),
        (lambda s: s[[*s.columns.drop("Topic"), "Topic"]], 12),
        (lambda s: s.drop(columns="labelled_by"), 12),
        (lambda s: s.drop(columns="predicted"), 12),
        (lambda s: s.sort_values("confidence"), 12),
        (lambda s: s.replace("billing", "invoices"), 12),
        (lambda s: s.replace({"Topic": {"billing": "invoices"}}), 12 + 26),
    ],
)
def test_only_a_changed_label_or_the_word_person_makes_a_row_a_persons(
    few, edit, n_people
):
    edit(export()).to_csv("in.csv", index=False)
    assert (export()["labelled_by"] == "person").sum() == n_people


@pytest.mark.parametrize("n_decimals", [2, 6])
def test_corrections_outlast_rounding(few, n_decimals):
    export()
    edited = pd.read_csv("out.csv").round(n_decimals)
    edited.loc[30, "Topic"] = "login"
    edited.to_csv("in.csv", index=False)
    result = export()
    assert list(result.index[result["labelled_by"] == "person"]) == [*range(12), 30]


def test_a_result_is_known_in_any_case_of_its_headings(few):
    export().rename(columns=str.upper).to_csv("in.csv", index=False)
    assert (export()["LABELLED_BY"] == "person").sum() == 12


def test_a_sheets_own_predictions_take_no_label_away(few, tickets):
    few.assign(predicted=tickets["Topic"], confidence=0.5).to_csv("in.csv", index=False)
    assert (export()["Topic_labelled_by"] == "person").sum() == 12


def test_an_export_of_0_3_is_read_with_its_corrections(few):
    old = pd.read_csv(Path(__file__).parents[1] / "saved" / "export3.csv", dtype=str)
    old.loc[30, "Topic"] = "login"
    old.to_csv("in.csv", index=False)
    result = export()
    assert list(result.index[result["labelled_by"] == "person"]) == [*range(12), 30]
    assert list(result) == [*old, "predicted"]


@pytest.mark.parametrize(
    ("cell", "cause"), [("['billing', 'login']", "brackets"), ("billing#login", "'#'")]
)
def test_tags_in_another_notation_are_refused(few, capsys, cell, cause):
    few.loc[0, "Topic"] = cell
    few.to_csv("in.csv", index=False)
    assert main(["export", "in.csv", "--column", "Topic", "--tags", "--out", "o.csv"])
    assert cause in capsys.readouterr().err


def test_an_earlier_model_is_kept(few, tmp_path):
    (tmp_path / "model.joblib").write_text("earlier")
    export("--model", "model.joblib")
    assert (tmp_path / "model.backup1.joblib").read_text() == "earlier"


@pytest.mark.parametrize("options", [[], ["--tags"]])
def test_a_mark_for_a_gap_can_be_named_as_a_class(few, options):
    few.replace({"Topic": {"login": "N/A"}}).to_csv("in.csv", index=False)
    result = export("--classes", "N/A", *options)
    assert list(result["Topic"]) == ["billing", "delivery", "N/A"] * 30
    assert list(result["labelled_by"]) == ["person"] * 12 + ["model"] * 78
    learner = learner_of("in.csv", "Topic", "--classes", "N/A,other", *options)
    learner.add_class("more", refit=False)
    learner.label([20], [["more"] if options else "more"], refit=False)
    assert export("--classes", "N/A", *options)["Topic"][20] == "more"


def test_a_warning_gives_no_advice_that_needs_python(few, capsys):
    few.loc[15, "Topic"] = "biling"
    few.to_csv("in.csv", index=False)
    export()
    warnings = capsys.readouterr().err
    assert "'biling' for 'billing'" in warnings and "classes=" not in warnings


def test_a_failed_write_leaves_the_old_file(few, tmp_path, monkeypatch, capsys):
    def fail(_):
        raise OSError("The disk is full.")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    assert main(["export", "in.csv", "--column", "Topic", "--out", "out.csv"]) == 1
    assert "disk is full" in capsys.readouterr().err
    left = {path.name: path.read_text() for path in tmp_path.glob("*out*")}
    assert left == {"out.csv": "old", "out.backup1.csv": "old"}


def test_numbers_stay_numbers_in_a_workbook(few, tickets):
    codes = {"billing": 1, "delivery": 2, "login": 3}
    few.assign(Topic=few["Topic"].map(codes)).to_excel("in.xlsx", index=False)
    assert main(["export", "in.xlsx", "--column", "Topic", "--out", "out.xlsx"]) == 0
    result = pd.read_excel("out.xlsx", dtype=object)
    assert list(result["Topic"]) == list(tickets["Topic"].map(codes))
    assert list(result["ticket_id"]) == list(tickets["ticket_id"])


def test_export_remembers_the_options_of_label(few, monkeypatch, capsys):
    few["Topic"] = few["Topic"].replace({"login": "login; urgent"})
    few.assign(email="a@example.com").to_csv("in.csv", index=False)
    monkeypatch.setattr(Server, "wait", Server.close)
    options = ["--tags", "--ignore", "email", "--id-column", "ticket_id"]
    assert main(["label", "in.csv", "--column", "Topic", "--no-browser", *options]) == 0
    result = export()
    assert "As before: --ignore email" in capsys.readouterr().out
    assert result["Topic"][2] == "login; urgent"
    assert list(result["Topic"][-3:]) == ["billing", "delivery", "login, urgent"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export gone.csv --out out.csv", "gone.csv: No such file"),
        ("export in.csv --column Topic --out ./in.csv", "would replace in.csv"),
        ("export in.csv --column Topic --out o.csv --model in.csv", "would replace"),
        ("export in.csv --out o.csv --model in.csv.topic.skhet.db", "own files"),
        ("export in.csv --column Topic --out gone/out.csv", "no folder gone"),
        ("export in.csv --column Topic --out out.pdf", "must end in"),
        ("export in.csv --column Topic --out out.ods", "must end in"),
        ("export in.csv --column Mood --out out.csv", "No row has a label"),
        ("export in.csv --column topci --out out.csv", "did you mean 'Topic'?"),
        ("export in.csv --column Topic2 --ignore Topic --out o.csv", "No row has a"),
        ("export in.csv --classes billing --out o.csv", "at least two classes"),
        ("label in.csv --id-column Topic", "Row 5 has no 'Topic' of its own"),
        ("label in.csv --column Topic --use body", "no column 'body'"),
        ("label in.csv --column Topic --use Topic", "no column is left"),
        ("label in.csv --column Topic --port 70000", "Cannot listen"),
    ],
)
def test_an_error_is_one_line_and_a_status(few, tmp_path, capsys, line, message):
    before = (tmp_path / "in.csv").read_bytes()
    assert main(line.split()) == 1
    [error] = capsys.readouterr().err.splitlines()
    assert message in error
    assert (tmp_path / "in.csv").read_bytes() == before


def test_columns_of_guesses_need_no_label(few, tickets, capsys):
    guesses = tickets["Topic"].where(tickets.index % 3 != tickets.index // 3 % 3)
    few.assign(Topic=None, LLM=guesses.str.upper()).to_csv("in.csv", index=False)
    classes = "billing,delivery,login"
    result = export("--weak-labels", "llm", "--classes", classes, "--model", "model")
    assert list(result["Topic"]) == list(tickets["Topic"])
    assert set(result["labelled_by"]) == {"model"}
    assert "LLM        guesses" in capsys.readouterr().out
    assert "LLM" not in joblib.load("model").feature_names_in_


@pytest.mark.parametrize("start", ["Does the customer mention a problem with ", "a"])
def test_columns_with_similar_names_have_their_own_answers(few, start):
    first, second = f"{start}+", f"{start}-"
    few.assign(**{first: None, second: None}).to_csv("in.csv", index=False)
    learner_of("in.csv", first).label(0, "yes", refit=False)
    assert learner_of("in.csv", second).answers().empty
    assert len(learner_of("in.csv", first.upper()).answers()) == 1


def test_the_answers_of_a_renamed_sheet_are_not_passed_over(few):
    with pd.ExcelWriter("in.xlsx") as writer:
        for title in ("Old", "Other"):
            few.to_excel(writer, sheet_name=title, index=False)
    learner_of("in.xlsx", "mood", "--sheet", "Old").label(0, "calm", refit=False)
    assert learner_of("in.xlsx", "mood", "--sheet", "Other").answers().empty
    book = openpyxl.load_workbook("in.xlsx")
    book["Old"].title = "New"
    book.save("in.xlsx")
    assert len(learner_of("in.xlsx", "mood", "--sheet", "New").answers()) == 1


def test_export_keeps_each_file_that_it_replaces(few, tmp_path):
    for text in ("edited", "edited again"):
        (tmp_path / "out.csv").write_text(text)
        export()
    export()
    backups = sorted(tmp_path.glob("out.backup*.csv"))
    assert [path.read_text() for path in backups] == ["edited", "edited again"]


def test_an_exported_apostrophe_is_no_part_of_a_class(few):
    signs = {"billing": "+ve", "delivery": "-ve", "login": "'twas"}
    few.assign(Topic=few["Topic"].map(signs)).to_csv("in.csv", index=False)
    assert export()["Topic"][0] == "'+ve"
    classes = learner_of("out.csv", "Topic", "--classes=+ve,-ve").classes_
    assert set(classes) == set(signs.values())


def write_codes(table, column, codes, name):
    """Save the texts `codes` in a column; in a workbook, as numbers that show so."""
    table = table.assign(**{column: codes})
    if name.endswith(".csv"):
        table.to_csv(name, index=False)
        return
    table.to_excel(name, index=False)
    book = openpyxl.load_workbook(name)
    position = list(table).index(column) + 1
    for line, code in enumerate(codes, start=2):
        if isinstance(code, str):
            cell = book.active.cell(line, position, float(code))
            if code.endswith("0"):
                cell.number_format = "0.00"
    book.save(name)


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
def test_labels_that_differ_in_a_final_zero_are_two_classes(few, name):
    codes = ["4.1", "4.10", "4.2"] * 30
    write_codes(few, "Topic", codes[:12] + [None] * 78, name)
    assert list(export(file=name)["Topic"]) == codes
    assert main(["export", name, "--column", "Topic", "--out", "out.xlsx"]) == 0
    assert list(export(file="out.xlsx", out="again.csv")["Topic"]) == codes


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
def test_cells_that_differ_in_a_final_zero_are_two_categories(few, tickets, name):
    codes = ["4.1", "4.10", "4.2"] * 30
    write_codes(few.drop(columns="message"), "clause", codes, name)
    result = export("--ignore", "ticket_id", file=name)
    assert list(result["clause"]) == codes
    assert list(result["Topic"]) == list(tickets["Topic"])


def test_prices_with_two_decimals_stay_numbers(few):
    write_codes(few, "price", ["4.10", "4.25", "7.50"] * 30, "in.xlsx")
    assert main(["export", "in.xlsx", "--column", "Topic", "--out", "out.parquet"]) == 0
    assert list(pd.read_parquet("out.parquet")["price"][:3]) == [4.1, 4.25, 7.5]


@pytest.mark.parametrize(
    ("others", "mark"),
    [
        (["0", "1"], "-1"),
        (["3", "4"], "-999"),
        (["+", "-"], "--"),
        (["a", "b"], "none"),
    ],
)
def test_a_mark_that_could_be_a_class_asks_and_both_cures_work(
    few, capsys, others, mark
):
    labels = [*others, mark] * 4 + [mark] * 78
    few.assign(Topic=labels).to_csv("in.csv", index=False)
    assert main(["export", "in.csv", "--column", "Topic", "--out", "out.csv"]) == 1
    [error] = capsys.readouterr().err.splitlines()
    assert f"{mark!r} in column 'Topic' could be a class" in error
    assert "missing_label" not in error

    [option] = shlex.split(re.search(r'--classes=".*"', error)[0])
    result = export(option)
    assert list(result["Topic"].str.lstrip("'")) == labels
    assert set(result["labelled_by"]) == {"person"}

    few.assign(Topic=labels).replace(mark, "").to_csv("in.csv", index=False)
    assert set(export()["Topic"]) == set(others)


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
@pytest.mark.parametrize(
    "scale",
    [[-2, -1, 0, 1, 2], ["-2", "-1", "0", "+1", "+2"], ["--", "-", "o", "+", "++"]],
)
def test_a_signed_scale_keeps_all_its_classes(few, scale, name):
    few["Topic"] = pd.Series(scale * 4 + [None] * 70, dtype=object)
    (few.to_csv if name == "in.csv" else few.to_excel)(name, index=False)
    result = export(file=name)
    assert list(result["labelled_by"]) == ["person"] * 20 + ["model"] * 70
    assert list(result["Topic"][:5].str.lstrip("'")) == list(map(str, scale))
