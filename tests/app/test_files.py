"""Sheets are read as people save them, and written back with nothing else changed."""

import datetime
import io
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.worksheet.table import Table

from skhet import SkhetWarning
from skhet.app._sheet import MAX_ROWS, read_sheet, render
from skhet.app._sheet._limits import MAX_BYTES

CLEAN = 'id,text,Topic\n007,"late, café",a\n008,lost,\n009,NA,b\n'
ROWS = [["007", "late, café", "a"], ["008", "lost", None], ["009", "NA", "b"]]
SEMICOLONS = "id;text;Topic\n007;late, café;a\n008;lost;\n009;NA;b\n"
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Tickets, March\n" + SEMICOLONS,
    "notes": "Exported by,Support\nFilter,Topic\n\n" + CLEAN,
    "empty rows": CLEAN.replace("008", "\n,,\n008") + ",,\n\n",
    "short row": CLEAN.replace("lost,", "lost"),
    "total": CLEAN + "Total,3,\n",
    "german total": SEMICOLONS + "Summe:;3;\n",
}


def saved(tmp_path, content, name="in.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    return book


def as_bytes(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("column", [None, "topic"])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_text_files_give_the_clean_table_and_come_back_whole(tmp_path, text, column):
    sheet = read_sheet(saved(tmp_path, text), column=column)
    assert sheet.names() == ["id", "text", "Topic"]
    assert sheet.table().to_numpy().tolist() == ROWS
    suffix = ".tsv" if "\t" in text else ".csv"
    assert render(sheet, {}, suffix)[0] == text.encode()


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", [["1,5", "2,5"], ["3,5", "4,5"]]),
        (
            "text\nlate, lost\nfine\nno, no, no\n",
            [["late, lost"], ["fine"], ["no, no, no"]],
        ),
        (",text\n0,late\n1,lost\n", [["0", "late"], ["1", "lost"]]),
        ('a,b,c\n1,"x&nbsp;",y\n2,z\n', [["1", "x&nbsp;", "y"], ["2", "z", None]]),
    ],
)
def test_the_first_row_is_not_taken_for_a_title(tmp_path, text, rows):
    assert read_sheet(saved(tmp_path, text)).table().to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (CLEAN, ROWS),
        (SEMICOLONS, ROWS),
        ("a, b, c\td\n1, 2, 3\t4\n", [["1, 2, 3", "4"]]),
        ("What, and why?\nlate, lost\nno, no\n", [["late, lost"], ["no, no"]]),
    ],
)
def test_a_tsv_file_without_tabs_may_have_another_separator(tmp_path, text, rows):
    sheet = read_sheet(saved(tmp_path, text, "in.tsv"))
    assert sheet.table().to_numpy().tolist() == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_and_not_guessed(tmp_path, encoding):
    path = saved(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(ValueError, match=f"--encoding {encoding}"):
        read_sheet(path)
    sheet = read_sheet(path, encoding=encoding)
    assert render(sheet, {}, ".csv")[0] == CLEAN.encode("utf-8-sig")


def test_a_result_that_gains_its_first_accent_is_marked_as_utf8(tmp_path):
    sheet = read_sheet(saved(tmp_path, "id,text\n1,fee\n"))
    data, _ = render(sheet, {"topic": {1: "Gebühr"}}, ".csv")
    assert data == "id,text,topic\n1,fee,Gebühr\n".encode("utf-8-sig")


@pytest.mark.parametrize("now", ["utf-8", "utf-8-sig"])
def test_a_file_that_is_now_utf8_is_not_garbled_by_its_old_encoding(tmp_path, now):
    path = saved(tmp_path, "id,text\n1,Grüße\n".encode(now))
    assert list(read_sheet(path, encoding="cp1252").table()["text"]) == ["Grüße"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "", "no rows"),
        ("in.csv", "id,text\n", "no rows"),
        ("in.csv", 'id,text\n1,"late\n2,lost\n', "Row 2 .* quotation mark"),
        ("in.csv", "id,text\n1,late\n2,lost, again\n", "Row 3 .* more cells"),
        ("in.csv", "text,text\nlate,lost\n", "several columns 'text'"),
        ("in.csv", "Tickets\n\ntext\nlate\n", "--header-row"),
        ("in.xlsx", CLEAN, "not an Excel workbook"),
        ("in.parquet", CLEAN, "not a Parquet file"),
        ("in.pkl", CLEAN, "must end in"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_sheet(saved(tmp_path, content, name))


def test_large_files_are_refused(tmp_path):
    with (tmp_path / "bytes.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    saved(tmp_path, "a\n" * (MAX_ROWS + 2), "rows.csv")
    pq.write_table(pa.table({"a": [0] * (MAX_ROWS + 1)}), tmp_path / "rows.parquet")
    with zipfile.ZipFile(tmp_path / "rows.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "<row></row>" * 2 * MAX_ROWS)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="over the limit"):
            read_sheet(path)


def test_the_sheet_is_found_by_its_name_or_its_column(tmp_path):
    book = workbook(Notes=[["Read me"], ["x"]], Data=[["text", "Topic"], ["late"]])
    path = saved(tmp_path, as_bytes(book), "in.xlsx")
    assert read_sheet(path, column="Topic").title == "Data"
    assert read_sheet(path, title="notes").title == "Notes"
    with pytest.raises(ValueError, match="--sheet: Notes, Data"):
        read_sheet(path, column="new")


def test_a_workbook_keeps_its_values_and_formats_and_gets_no_new_formula(tmp_path):
    day = datetime.datetime(2024, 3, 1)
    rows = [["id", "text", "sum", "day"], [7, "=1+1", "=2*3", day], ["008", "=A1", 1.5]]
    book = workbook(
        Data=[["Tickets"], [], *rows], Notes=[["kept", "=COUNTA(Data!E:E)"]]
    )
    book["Data"]["A4"].number_format = "000"
    book["Data"]["B4"].data_type = "s"
    data = io.BytesIO()
    # openpyxl stores no result with a formula, as Excel does.
    with (
        zipfile.ZipFile(io.BytesIO(as_bytes(book))) as old,
        zipfile.ZipFile(data, "w") as new,
    ):
        for name in old.namelist():
            part = old.read(name).replace(b"<v />", b"<v></v>")
            new.writestr(name, part.replace(b"2*3</f><v>", b"2*3</f><v>6"))
    with pytest.warns(SkhetWarning, match="no stored result .* B5"):
        sheet = read_sheet(saved(tmp_path, data.getvalue(), "in.xlsx"), title="Data")
    assert sheet.grid[3] == ["007", "=1+1", 6, day]

    written = render(sheet, {"Topic": {3: "=cmd", 4: 0.1 + 0.2}}, ".xlsx")[0]
    book = openpyxl.load_workbook(io.BytesIO(written))
    assert list(book["Data"].values) == [
        ("Tickets", None, None, None, None),
        (None,) * 5,
        ("id", "text", "sum", "day", "Topic"),
        (7, "=1+1", "=2*3", day, "=cmd"),
        ("008", "=A1", 1.5, None, 0.1 + 0.2),
    ]
    formulas = [c.coordinate for row in book["Data"] for c in row if c.data_type == "f"]
    assert formulas == ["C4", "B5"]
    results = openpyxl.load_workbook(io.BytesIO(written), data_only=True)
    assert results["Data"]["C4"].value == 6
    assert book["Data"]["A4"].number_format == "000"
    assert book["Notes"]["A1"].value == "kept"
    formula = book["Notes"]["B1"]
    assert (formula.value, formula.data_type) == ("=COUNTA(Data!E:E)", "f")


def test_a_text_file_gets_no_formula_but_keeps_signed_numbers(tmp_path):
    text = "=a,b\n=1+1,-5\n@SUM(A1),+1.5e3\n-2+3,-\n"
    written, n_guarded = render(read_sheet(saved(tmp_path, text)), {}, ".csv")
    assert n_guarded == 4
    assert written == b"'=a,b\n'=1+1,-5\n'@SUM(A1),+1.5e3\n'-2+3,-\n"


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".tsv"])
def test_texts_survive_a_change_of_format(tmp_path, suffix):
    text = 'id,text\n007,"a\rb\tc"\n008,\x1b[1m _x0041_\n009,#N/A\n'
    sheet = read_sheet(saved(tmp_path, text))
    path = saved(tmp_path, render(sheet, {}, suffix)[0], f"out{suffix}")
    assert read_sheet(path).grid == sheet.grid


def test_a_text_that_excel_would_cut_is_refused(tmp_path):
    sheet = read_sheet(saved(tmp_path, "text\n" + "x" * 200_000))
    with pytest.raises(ValueError, match="A2 has over 32,767"):
        render(sheet, {}, ".xlsx")


def test_parquet_keeps_its_types_and_index(tmp_path):
    columns = {
        "n": pd.array([2**60 + 1, None], "Int64"),
        "c": pd.Categorical(["a", "b"]),
    }
    frame = pd.DataFrame(columns, index=["x", "y"])
    frame.to_parquet(tmp_path / "in.parquet")
    sheet = read_sheet(tmp_path / "in.parquet")
    written = render(sheet, {"Topic": {1: "p", 2: "q"}}, ".parquet")[0]
    expected = frame.assign(Topic=["p", "q"])
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(written)), expected)


@pytest.mark.parametrize("area", ["A1:C4", "A:C", "a table"])
def test_a_filter_or_table_grows_to_cover_the_added_columns(area, tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "text", "Topic"], *ROWS]:
        book.active.append(row)
    if area == "a table":
        book.active.add_table(Table(displayName="Tickets", ref="A1:C4"))
    else:
        book.active.auto_filter.ref = area
    book.save(path := tmp_path / "in.xlsx")
    sheet = read_sheet(path, column="Topic")
    data, _ = render(sheet, {"labelled_by": {1: "person"}}, ".xlsx")
    page = openpyxl.load_workbook(io.BytesIO(data)).active
    if area == "a table":
        table = page.tables["Tickets"]
        assert table.column_names == ["id", "text", "Topic", "labelled_by"]
        assert table.ref == table.autoFilter.ref == "A1:D4"
    else:
        assert page.auto_filter.ref == "A1:D4"


def repeated(text):
    return pa.DictionaryArray.from_arrays([0] * 300, [text])


LONG = "a " * 500_000
PACKED = {
    "texts": lambda: repeated(LONG),
    "texts past 2 GB": lambda: repeated(LONG * 10),
    "a list": lambda: pa.ListArray.from_arrays([0, 300], repeated(LONG)),
    "records": lambda: pa.StructArray.from_arrays([repeated(LONG)], ["a"]),
    "gaps": lambda: pa.ListArray.from_arrays([0, 26 * 10**6], pa.nulls(26 * 10**6)),
}


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("column", PACKED.values(), ids=PACKED)
def test_a_small_parquet_file_may_unpack_past_the_limit(column, store_schema, tmp_path):
    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"cells": column()}), path, store_schema=store_schema)
    with pytest.raises(ValueError, match="over the limit"):
        read_sheet(path)


@pytest.mark.parametrize(
    "options",
    [{}, {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}],
)
def test_parquet_columns_of_any_type_pass_the_check_of_size(tmp_path, options):
    columns = {
        "text": ["a", None],
        "none": pa.array([None, None], pa.string()),
        "codes": pa.array([1, 2]).dictionary_encode(),
        "nested": [{"a": ["x"], "b": 1.5}, None],
        "map": pa.array([[("k", "v")], []], pa.map_(pa.string(), pa.string())),
        "json": pa.array(["{}", "[]"], pa.json_()),
        "view": pa.array(["a", "b"], pa.string_view()),
    }
    table = pa.table(columns)
    path = tmp_path / "in.parquet"
    pq.write_table(table, path, row_group_size=1, **options)
    assert read_sheet(path).grid[1:] == [list(r.values()) for r in table.to_pylist()]


def test_the_mark_of_utf_8_outranks_a_remembered_encoding(tmp_path):
    sheet = read_sheet(saved(tmp_path, SAVED["windows"]), encoding="cp1252")
    assert sheet.table().to_numpy().tolist() == ROWS


def test_too_many_cells_are_refused_before_the_end_of_the_file(tmp_path):
    rows = ("a" + "," * 10_000 + "\n") * 1100
    with pytest.raises(ValueError, match="over the limit"):
        read_sheet(saved(tmp_path, rows + '"not closed'))


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_a_stray_quotation_mark_swallows_no_rows(tmp_path, separator):
    text = 'label|text\na|"late\nb|lost\na|a screen of 15"\nb|fine\n'
    text = text.replace("|", separator)
    with pytest.raises(ValueError, match=r"quotation mark in row 2 .* next 2 rows"):
        read_sheet(saved(tmp_path, text))
    cured = read_sheet(saved(tmp_path, text.replace('"late', "late")))
    assert len(cured.table()) == 4


def test_a_text_of_several_lines_with_commas_is_one_cell(tmp_path):
    letter = "Hello\nit is late, again\nThanks, Ann"
    sheet = read_sheet(saved(tmp_path, f'label,text\na,"{letter}"\nb,lost\n'))
    assert list(sheet.table()["text"]) == [letter, "lost"]


def test_the_further_headings_of_a_survey_are_named(tmp_path):
    ids = '"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
    with pytest.raises(ValueError, match=r"headings .* row 3"):
        read_sheet(saved(tmp_path, f"Q1,Q2\nWhat?,Why?\n{ids}late,a\nlost,b\n"))
    assert len(read_sheet(saved(tmp_path, "Q1,Q2\n" + 3 * ids)).table()) == 3


def test_repeated_column_names_are_no_row(tmp_path):
    sheet = read_sheet(saved(tmp_path, CLEAN + CLEAN))
    assert sheet.table().to_numpy().tolist() == ROWS + ROWS
    assert render(sheet, {}, ".csv")[0] == (CLEAN + CLEAN).encode()


AMOUNTS = "text;amount\na;1,50\nb;2\nc;-1\nd;4\ne;3\n"


@pytest.mark.parametrize(
    ("end", "message", "skipped"),
    [
        ("Zusammen;9,5\n", "Row 7 .* sum", {6}),
        ("\nExported on Monday\n", "Row 8 .* note", {7}),
        (";9,50\n\nExported on Monday\n", "Row [79] ", {6, 8}),
    ],
)
def test_a_sum_or_a_note_below_the_table_is_no_row(tmp_path, end, message, skipped):
    with pytest.warns(SkhetWarning, match=message):
        sheet = read_sheet(saved(tmp_path, AMOUNTS + end))
    assert list(sheet.table()["text"]) == list("abcde")
    assert sheet.skipped == skipped


def test_a_note_that_looks_like_the_rows_is_pointed_out(tmp_path):
    text = AMOUNTS.replace("b;2", "b;") + "\nlike the second\n"
    with pytest.warns(SkhetWarning, match="Row 8 .* counts as data"):
        assert len(read_sheet(saved(tmp_path, text)).table()) == 6


@pytest.mark.parametrize(
    "text",
    [
        AMOUNTS + "f;9\n",
        AMOUNTS + "\nf;1\n",
        AMOUNTS + "no empty row above\n",
        AMOUNTS.replace("e;3", "moved up;9,5\ne;3"),
        AMOUNTS.replace("b;2", "\nb;") + "\nlike the second\n",
        "text;step\na;2\nb;-2\nc;1\nd;-1\ne;1\nf;1\n",
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_last_row_of_data_stays(tmp_path, text):
    sheet = read_sheet(saved(tmp_path, text))
    assert len(sheet.table()) == len(list(filter(None, text.splitlines()))) - 1


@pytest.mark.parametrize(
    ("labels", "new"),
    [
        (pd.array(["a", None], "string"), "b"),
        (pd.array([1, None], "Int8"), 2),
        (pd.Categorical(["b", None], ["z", "b", "a"]), "a"),
    ],
)
def test_a_parquet_column_of_labels_keeps_its_type(tmp_path, labels, new):
    prices = [Decimal("1.50"), Decimal("2.25")]
    frame = pd.DataFrame({"price": prices, "Topic": labels}, index=["x", "y"])
    frame.to_parquet(path := tmp_path / "in.parquet")
    written = render(read_sheet(path), {"Topic": {2: new}}, ".parquet")[0]
    assert pq.read_schema(io.BytesIO(written)).equals(pq.read_schema(path))
    frame.loc["y", "Topic"] = new
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(written)), frame)


def test_a_parquet_column_too_narrow_for_a_label_keeps_the_index(tmp_path):
    frame = pd.DataFrame({"Topic": pd.array([1, None], "Int64")}, index=["x", "y"])
    frame.to_parquet(path := tmp_path / "in.parquet")
    written = render(read_sheet(path), {"Topic": {2: "other"}}, ".parquet")[0]
    result = pd.read_parquet(io.BytesIO(written))
    assert result["Topic"].to_dict() == {"x": "1", "y": "other"}


def test_parquet_lists_of_tags_stay_lists(tmp_path):
    table = pa.table({"text": ["x", "y", "z"], "tags": [["a"], None, None]})
    pq.write_table(table, path := tmp_path / "in.parquet")
    written = render(read_sheet(path), {"tags": {2: "a, b", 3: ""}}, ".parquet")[0]
    tags = pq.read_table(io.BytesIO(written))["tags"]
    assert tags.to_pylist() == [["a"], ["a", "b"], []]
