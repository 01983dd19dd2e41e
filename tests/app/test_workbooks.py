"""Workbooks are read as their programs show them, and only the label cells change."""

import datetime
import io
import re
import shutil
import subprocess
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.drawing.image import Image
from openpyxl.styles import Font
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table
from PIL import Image as Picture

from skhet import SkhetWarning
from skhet.app._server import create_app
from skhet.app._sheet import Sheet, output_format, read_sheet, render, result_format

ROWS = [["text", "n", "Topic"], ["late", 777, "a"], ["lost", 2, None], ["ok", 3, None]]
CHANGES = {"Topic": {2: "b", 3: "=c"}, "by": {1: "person", 2: "model", 3: "model"}}
RESULT = [
    ["text", "n", "Topic", "by"],
    ["late", 777, "a", "person"],
    ["lost", 2, "b", "model"],
    ["ok", 3, "=c", "model"],
]
SHEET = "xl/worksheets/sheet1.xml"
LINKS = "xl/_rels/workbook.xml.rels"
TYPES = "[Content_Types].xml"
LINK_TYPES = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
needs_libreoffice = pytest.mark.skipif(
    not shutil.which("soffice"), reason="LibreOffice is not installed"
)


def book_of(rows=ROWS):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def parts_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def save(tmp_path):
    """Save a workbook, with its XML changed to what another program writes."""

    def save(book, *replacements, name="in.xlsx", more_parts=None):
        book.save(file := io.BytesIO())
        parts = parts_of(file.getvalue())
        for pattern, text in replacements:
            changed = {
                part: re.sub(pattern.encode(), text.encode(), data)
                for part, data in parts.items()
            }
            assert changed != parts, pattern
            parts = changed
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for part, data in (parts | (more_parts or {})).items():
                archive.writestr(part, data)
        return tmp_path / name

    return save


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    """Open files in LibreOffice, and save them in another format."""
    profile = tmp_path_factory.mktemp("profile").as_uri()

    def convert(paths, suffix):
        folder = tmp_path_factory.mktemp("converted")
        command = ["soffice", f"-env:UserInstallation={profile}", "--headless"]
        options = ["--convert-to", suffix[1:], "--outdir", folder, *paths]
        subprocess.run([*command, *options], check=True, capture_output=True)
        return [folder / path.with_suffix(suffix).name for path in paths]

    return convert


def labelled(path, changes=CHANGES, suffix=".xlsx"):
    out = path.with_name(f"from-{path.suffix[1:]}{suffix}")
    out.write_bytes(render(read_sheet(path, column="Topic"), changes, suffix)[0])
    return out


def xml_of(path, part=SHEET):
    return parts_of(path.read_bytes())[part].decode()


def typed(grid):
    return [[(type(cell), cell) for cell in row] for row in grid]


def with_link(kind, target):
    link = f'<Relationship Id="more" Type="{LINK_TYPES}/{kind}" Target="{target}"/>'
    return r'(?=<Relationship [^>]*"styles\.xml")', link


# Reading


STRICT = (
    r"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
    "(main|relationships)",
    r"http://purl.oclc.org/ooxml/\1/\2",
)
WRITERS = {
    "plain": [],
    "strict": [STRICT],
    "empty fill": [("<fill><patternFill ?/></fill>", "<fill/>")],
    "wrong dimension": [('<dimension ref="A1:C4"', '<dimension ref="A1"')],
    "no references": [(r'<(c|row) r="\w+"', r"<\1")],
    "single quotes": [(r'<c r="(\w+)"', r"<c r='\1'")],
    "indented": [("<(c|row) ", r"\n  <\1 ")],
    "comment": [("<sheetData>", "<sheetData><!-- <row r='9'></row> -->")],
    "cdata": [(">late<", "><![CDATA[late]]><")],
    "prefix": [
        ('<worksheet xmlns=("[^"]*")', r"<worksheet xmlns=\1 xmlns:x=\1"),
        (r"<(/?)(sheetData|row|c|v|is|t)\b(?!:)", r"<\1x:\2"),
    ],
}


@pytest.mark.parametrize("replacements", WRITERS.values(), ids=WRITERS)
def test_the_xml_of_any_writer_is_read_and_changed(save, replacements):
    path = save(book_of(), *replacements)
    assert typed(read_sheet(path).grid) == typed(ROWS)
    assert typed(read_sheet(labelled(path)).grid) == typed(RESULT)


@pytest.mark.parametrize(
    ("stored", "number_format", "value"),
    [
        ("7", "000", "007"),
        ("4.1", "0.00", 4.1),
        ("1234567890123456789", "General", 1234567890123456789),
        ("1E+20", "General", 1e20),
        ("20240131", "yyyy-mm-dd", 20240131),
        ("45352", "yyyy-mm-dd", datetime.datetime(2024, 3, 1)),
        ("-5", "yyyy-mm-dd", datetime.datetime(1899, 12, 25)),
        ("0.5", "h:mm", datetime.time(12)),
        ("1.25", "[h]:mm", datetime.timedelta(hours=30)),
    ],
)
def test_a_number_is_read_by_its_format_and_kept(save, stored, number_format, value):
    book = book_of()
    book.active["B2"].number_format = number_format
    path = save(book, ("<v>777</v>", f"<v>{stored}</v>"))
    cell = read_sheet(path).grid[1][1]
    assert (type(cell), cell) == (type(value), value)
    assert f"<v>{stored}</v>" in xml_of(labelled(path))


def test_escapes_and_errors_are_read_as_texts(save):
    rows = [["text", "Topic"], ["_xD83D__xDE00_", "#N/A"], ["_x005F_x0041_", True]]
    assert read_sheet(save(book_of(rows))).grid[1:] == [
        ["\N{GRINNING FACE}", "#N/A"],
        ["_x0041_", True],
    ]


def test_a_formula_without_a_result_is_empty_and_keeps_its_column(save):
    book = book_of()
    book.active["D2"] = "=B2"
    with pytest.warns(SkhetWarning, match="no stored result .* D2"):
        out = labelled(save(book))
    assert list(openpyxl.load_workbook(out).active.values)[1][3:] == ("=B2", "person")


@needs_libreoffice
def test_each_format_gives_the_same_cells(save, convert):
    day = datetime.datetime(2024, 3, 1)
    rows = [["id", "n", "day", "Topic"], ["007", "=1+1", day, "a"], [None, 2.5, day]]
    book = book_of(rows)
    book.active.merge_cells("A2:A3")
    expected = [rows[0], ["007", 2, day, "a"], ["007", 2.5, day, None]]
    results = []
    for suffix in [".xlsm", ".xls", ".ods"]:
        [path] = convert([save(book)], suffix)
        assert typed(read_sheet(path).grid) == typed(expected), suffix
        results.append(labelled(path, {"Topic": {2: "b"}}, result_format(suffix)))

    expected[2][3] = "b"
    for path in convert(results, ".xlsx"):
        assert typed(read_sheet(path).grid) == typed(expected), path.name


@needs_libreoffice
def test_codes_in_an_ods_file_are_read_as_shown(save, convert):
    book = book_of([["id", "Topic"], [7, 4.1], [7, 4.1], [7, 4.1]])
    for row in (2, 3):
        book.active.cell(row, 1).number_format = "000"
        book.active.cell(row, 2).number_format = "0.00"
    [path] = convert([save(book)], ".ods")
    assert read_sheet(path).grid[1:] == [["007", "4.10"], ["007", "4.10"], [7, "4.1"]]


@needs_libreoffice
def test_the_page_gives_an_ods_sheet_back_as_xlsx(few, convert, serve):
    few.to_excel("in.xlsx", index=False)
    [path] = convert([Path("in.xlsx")], ".ods")
    app = create_app(serve(file=str(path)).desk, "token")
    reply = app.test_client().post("/token/api/download")
    assert '"in-labelled.xlsx"' in reply.headers["Skhet-File"]
    result = openpyxl.load_workbook(io.BytesIO(reply.data)).active
    assert result["C91"].value == "login"


def test_formats_that_are_only_read_give_an_xlsx_result():
    suffixes = [".xls", ".ODS", ".xlsm", ".csv"]
    assert list(map(result_format, suffixes)) == [".xlsx", ".xlsx", ".xlsm", ".csv"]
    with pytest.raises(ValueError, match="must end in"):
        output_format(Path("out.ods"))
    with pytest.raises(ValueError, match=r"write an \.xlsx"):
        render(Sheet(ROWS), {}, ".xls")


@pytest.mark.parametrize(
    "suffix", [".xlsx", pytest.param(".ods", marks=needs_libreoffice)]
)
def test_a_cell_far_from_the_table_is_refused(save, convert, suffix):
    paths = []
    for far in ["XFD1048576", "XFD5000", "A1000000"]:
        book = book_of()
        book.active[far] = "x"
        paths.append(save(book, name=f"{far}.xlsx"))
    if suffix == ".ods":
        paths = convert(paths, suffix)
    for path in paths:
        with pytest.raises(ValueError, match=r"over the limit .* far from the table"):
            read_sheet(path)


def test_a_far_cell_that_has_only_a_style_is_no_matter(save):
    book = book_of()
    book.active["XFD1048576"].font = Font(bold=True)
    assert read_sheet(labelled(save(book))).grid == RESULT


def test_entities_are_refused(save):
    doctype = ("<worksheet ", '<!DOCTYPE worksheet [<!ENTITY a "b">]><worksheet ')
    with pytest.raises(ValueError, match="damaged"):
        read_sheet(save(book_of(), doctype))


def test_a_merged_cell_belongs_to_all_its_rows(save):
    book = book_of([["Tickets"], *ROWS])
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:B5")
    path = save(book)
    assert list(read_sheet(path).table()["n"]) == [777] * 3
    out = labelled(path, {"Topic": {3: "b"}})
    assert len(openpyxl.load_workbook(out).active.merged_cells.ranges) == 2


@pytest.mark.parametrize("line", [2, 3])
def test_a_merged_cell_takes_no_label_of_one_row(save, line):
    book = book_of()
    book.active.merge_cells("C3:C4")
    path = save(book)
    with pytest.raises(ValueError, match=f"C{line + 1} is merged"):
        labelled(path, {"Topic": {line: "b"}})
    assert (
        read_sheet(labelled(path, {"Topic": {line: "b"}}, ".csv")).grid[line][2] == "b"
    )


def test_headings_merged_over_two_rows_ask_for_the_row(save):
    book = book_of([["text", "Details", None], [None, "n", "Topic"], *ROWS[1:]])
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("B1:C1")
    path = save(book)
    with pytest.raises(ValueError, match=r"A1 .* --header-row 2"):
        read_sheet(path)
    assert read_sheet(path, header_row=2).names() == ROWS[0]


# Changing a workbook


def furnished_book():
    book = book_of()
    page = book.active
    page["C1"].font = Font(bold=True)
    page["C3"].font = Font(italic=True)
    page["A2"].comment = Comment("Call back", "Ann")
    Picture.new("RGB", (4, 4)).save(picture := io.BytesIO(), "png")
    page.add_image(Image(picture), "F2")
    chart = BarChart()
    chart.add_data(Reference(page, 2, 2, 2, 4))
    page.add_chart(chart, "F9")
    page.add_data_validation(DataValidation("list", '"a,b"', sqref="C2:C4"))
    book.create_sheet("Counts").append(["=COUNTA(Sheet!C:C)"])
    return book


@pytest.mark.filterwarnings("ignore:Unknown extension")
def test_all_but_the_new_cells_stays_as_it_was(save):
    extension = '<extLst><ext uri="any" xmlns:x14="urn:x14"><x14:list/></ext></extLst>'
    path = save(
        furnished_book(),
        ("<v>777</v>", "<f>7*111</f><v>777</v>"),
        ("</worksheet>", extension + "</worksheet>"),
        ('fullCalcOnLoad="1"', ""),
    )
    out = labelled(path)
    before = parts_of(path.read_bytes())
    after = parts_of(out.read_bytes())
    assert list(after) == list(before)
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {SHEET, "xl/workbook.xml"}
    assert 'fullCalcOnLoad="1"' in xml_of(out, "xl/workbook.xml")

    def without_new_cells(xml):
        return re.sub(r'<c r="(C[34]|D\d)"[^>]*?(/>|>.*?</c>)|<dimension.*?>', "", xml)

    assert without_new_cells(xml_of(out)) == without_new_cells(xml_of(path))
    page = openpyxl.load_workbook(out).active
    assert page["D1"].font.bold
    assert page["C3"].font.italic
    assert page["C4"].data_type == "s"
    first = out.read_bytes()
    assert labelled(path).read_bytes() == first


@needs_libreoffice
def test_libreoffice_opens_the_result(save, convert):
    book = furnished_book()
    book.active.add_table(Table(displayName="Tickets", ref="A1:C4"))
    [path] = convert([save(book)], ".xlsx")
    [reopened] = convert([labelled(path)], ".xlsx")
    assert read_sheet(reopened, column="Topic").grid == RESULT
    book = openpyxl.load_workbook(reopened)
    assert book.active.tables["Tickets"].ref == "A1:D4"
    assert book.active.data_validations.count == 1
    assert book["Counts"]["A1"].value == "=COUNTA(Sheet!C:C)"
    names = " ".join(parts_of(reopened.read_bytes()))
    assert "xl/media/" in names
    assert "xl/charts/" in names


def test_a_shared_formula_outlasts_its_first_cell(save):
    book = book_of([ROWS[0], ["x", 1, 901], ["y", 2, 902], ["z", 3, 902]])
    first = '<f t="shared" ref="C2:C4" si="0">IF(B2&lt;$B$3,"","a")</f><v></v>'
    path = save(
        book,
        ('t="n"><v>901</v>', f't="str">{first}'),
        ('t="n"><v>902</v>', 't="str"><f t="shared" si="0"/><v>a</v>'),
        with_link("calcChain", "calcChain.xml"),
        (
            "</Types>",
            '<Override PartName="/xl/calcChain.xml" ContentType="x"/></Types>',
        ),
        more_parts={"xl/calcChain.xml": "<calcChain/>"},
    )
    assert "xl/calcChain.xml" in parts_of(labelled(path, {"by": {1: "x"}}).read_bytes())

    out = labelled(path, {"Topic": {1: "b"}})
    assert [cell.value for cell in openpyxl.load_workbook(out).active["C"][1:]] == [
        "b",
        '=IF(B3<$B$3,"","a")',
        '=IF(B4<$B$3,"","a")',
    ]
    assert list(read_sheet(out).table()["Topic"]) == ["b", "a", "a"]
    assert "xl/calcChain.xml" not in parts_of(out.read_bytes())
    assert "calcChain" not in xml_of(out, LINKS) + xml_of(out, TYPES)


@pytest.mark.filterwarnings("ignore:.*no stored result")
def test_part_of_an_array_formula_is_not_replaced(save):
    book = book_of()
    book.active["C2"] = ArrayFormula("C2:C4", "=A2:A4")
    with pytest.raises(ValueError, match="One formula fills the cells C2:C4"):
        labelled(save(book))


def test_the_filters_hidden_name_grows_too(save):
    book = book_of()
    book.active.auto_filter.ref = "A1:C4"
    assert "!$A$1:$D$4<" in xml_of(labelled(save(book)), "xl/workbook.xml")


def test_the_query_of_a_table_learns_of_the_added_columns(save):
    book = book_of()
    book.active.add_table(Table(displayName="Tickets", ref="A1:C4"))
    fields = "".join(f'<queryTableField id="{i}"/>' for i in (1, 2, 3))
    more_parts = {
        "xl/tables/_rels/table1.xml.rels": '<Relationships><Relationship Id="a" '
        f'Type="{LINK_TYPES}/queryTable" Target="../query.xml"/></Relationships>',
        "xl/query.xml": '<queryTable><queryTableRefresh nextId="7"><queryTableFields '
        f'count="3">{fields}</queryTableFields></queryTableRefresh></queryTable>',
    }
    out = labelled(save(book, more_parts=more_parts))
    query = xml_of(out, "xl/query.xml")
    assert 'nextId="8" unboundColumnsRight="1"><queryTableFields count="4"' in query
    assert '<queryTableField id="7" dataBound="0" tableColumnId="4"/>' in query
    assert 'queryTableFieldId="7"' in xml_of(out, "xl/tables/table1.xml")


def test_macros_stay_only_in_an_xlsm_result(save):
    with_macros = "application/vnd.ms-excel.sheet.macroEnabled.main+xml"
    path = save(
        book_of(),
        (r"application/[\w.-]*\.sheet\.main\+xml", with_macros),
        with_link("vbaProject", "vbaProject.bin"),
        name="in.xlsm",
        more_parts={"xl/vbaProject.bin": "macros"},
    )
    kept = labelled(path, suffix=".xlsm")
    assert xml_of(kept, "xl/vbaProject.bin") == "macros"
    assert with_macros in xml_of(kept, TYPES)
    plain = labelled(path)
    assert "xl/vbaProject.bin" not in parts_of(plain.read_bytes())
    assert with_macros not in xml_of(plain, TYPES)
    assert read_sheet(plain).grid == read_sheet(kept).grid == RESULT


def test_a_class_that_is_a_date_is_written_as_one(save):
    day = datetime.datetime(2024, 3, 1)
    book = book_of()
    book.epoch = openpyxl.utils.datetime.MAC_EPOCH
    book.active["C2"] = day
    out = labelled(save(book), {"Topic": {2: day}})
    assert list(read_sheet(out).table()["Topic"]) == [day, day, None]


# New workbooks


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (Decimal("0.25"), 0.25),
        (Decimal("1234567890.1234567"), "1234567890.1234567"),
        (10**18 + 1, "1000000000000000001"),
        (datetime.date(1850, 1, 1), "1850-01-01"),
        (datetime.date(1950, 1, 1), datetime.datetime(1950, 1, 1)),
        (datetime.time(1, 2), datetime.time(1, 2)),
        (float("inf"), "inf"),
        (False, False),
        (" <b> & ", " <b> & "),
        pytest.param("word\r\n" * 4000, "word\r\n" * 4000, id="line breaks"),
    ],
)
def test_a_new_workbook_holds_a_value_exactly_or_as_text(tmp_path, value, stored):
    path = tmp_path / "out.xlsx"
    path.write_bytes(render(Sheet([["cell"], [value]]), {}, ".xlsx")[0])
    assert typed(read_sheet(path).grid[1:]) == typed([[stored]])


def test_excel_counts_an_emoji_as_two_characters():
    sheet = Sheet([["text"], ["\N{GRINNING FACE}" * 17_000]])
    with pytest.raises(ValueError, match="A2 has over 32,767"):
        render(sheet, {}, ".xlsx")
