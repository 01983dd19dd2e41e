"""Working together in Chromium: tabs, the lists, classes, the audit and pictures."""

from pathlib import Path

import pandas as pd
from PIL import Image

from tests.app.page import (
    answer,
    expect,
    expect_status,
    press_class,
    read_row,
    recorded,
    row_number,
)


def open_entry(page, number):
    """Open a row from the list of answers."""
    page.keyboard.press("a")
    page.locator("#entries button", has_text=f"Row {number}").first.click()
    expect(page.locator("#number")).to_be_visible()
    expect(page.locator("#number")).to_have_text(f"Row {number}")


def test_each_tab_and_browser_of_one_person_has_its_own_row(few, serve, join):
    server = serve()
    page = join(server.url)
    with page.context.expect_page() as opened:
        page.evaluate("() => { open(location.href); }")  # it copies the tab's storage
    pages = [page, opened.value, join(server.url)]
    numbers = [row_number(each) for each in pages]
    assert len(set(numbers)) == 3
    assert [answer(each) for each in pages] == numbers
    assert [number for number, *_ in recorded(server)] == numbers


def test_settling_is_done_once_and_undone_after_a_restart(few, serve, join):
    server = serve()
    learner = server.desk.learner
    learner.label([50], ["billing"], annotator="Ana", refit=False)
    learner.label([50], ["delivery"], annotator="Ben", refit=False)
    before = recorded(server)
    ana = join(server.url)
    ben = join(server.url, "Ben")
    for page in (ana, ben):
        open_entry(page, 52)
    press_class(ana, "login")
    expect_status(ana, "Saved row 52: login, in place of billing")
    press_class(ben, "delivery")
    expect(ben.locator("#badge")).to_contain_text("Ana: login")
    expect(ben.locator("#problem")).to_contain_text("Not saved. Someone else")
    assert recorded(server) == [(52, "Ana", "login")]

    server = serve()
    ana.goto(server.url)
    ana.locator("#undo").click()
    expect_status(ana, "Took back your last step, in row 52")
    assert recorded(server) == before


def test_the_list_has_all_answers_and_skips(few, serve, join):
    server = serve()
    for name in ("Ben", "Cy"):
        topics = ["billing", "delivery", "login"] * 22
        server.desk.learner.label(range(12, 78), topics, annotator=name, refit=False)
    page = join(server.url)
    skipped = row_number(page)
    page.keyboard.press("s")
    expect_status(page, f"Skipped row {skipped}")
    page.reload()
    row_number(page)

    page.keyboard.press("a")
    entries = page.locator("#entries button")
    expect(page.locator("#n-found")).to_contain_text("100 of 145 shown")
    page.get_by_text("Show more").click()
    expect(entries).to_have_count(145)
    page.get_by_label("Search the answers").fill("Row 57")
    expect(entries).to_contain_text(["Cy: delivery", "Ben: delivery"])
    expect(entries).to_have_count(2)
    page.get_by_label("Search the answers").fill("")
    page.locator("#filter-person").select_option("Ben")
    page.locator("#filter-class").select_option("login")
    expect(entries).to_have_count(22)

    page.locator("#filter-person").select_option("Everyone")
    page.locator("#filter-class").select_option("Skipped rows")
    expect(entries).to_contain_text(["Ana: skipped"])
    expect(entries).to_have_count(1)
    entries.click()
    assert row_number(page) == skipped
    press_class(page, "login")
    expect(page.locator("#n-found")).to_have_text("No answer or skip was found.")


def test_a_class_is_renamed_or_merged_and_the_keys_stay(few, serve, join):
    server = serve("--classes", "logn")
    server.desk.learner.label([50], ["logn"], annotator="Ben", refit=False)
    page = join(server.url)
    page.keyboard.press("p")
    for old, new, status in [
        ("logn", "Login", "Merged logn into login"),
        ("billing", "payment", "Renamed billing to payment"),
    ]:
        page.get_by_label(f"Rename or merge {old}").click()
        page.keyboard.type(f"{new}\n")
        expect_status(page, status)
    expect(page.locator("#by-class td:nth-child(2)")).to_have_text(["4", "4", "5"])
    assert (52, "Ben", "login") in recorded(server)

    # The sheet and the command still have the old names.
    page.goto(serve("--classes", "logn").url)
    names = page.locator("#classes bdi")
    expect(names).to_have_text(["payment", "delivery", "login"])
    expect(page.locator("#classes kbd")).to_have_text(["1", "2", "3"])
    page.keyboard.press("u")
    expect(names).to_have_text(["billing", "delivery", "login"])


def test_undo_goes_back_through_a_removed_class(few, serve, join):
    server = serve("--classes", "refund")
    page = join(server.url)
    number = answer(page, "refund")
    open_entry(page, number)
    press_class(page, "login")
    expect_status(page, f"Saved row {number}: login, in place of refund")
    page.keyboard.press("p")
    page.get_by_role("button", name="Remove").click()
    expect_status(page, "Removed refund")
    page.keyboard.press("u")
    expect_status(page, "Took back your last change to the classes")
    page.keyboard.press("u")
    expect_status(page, f"Took back your last step, in row {number}")
    assert recorded(server) == [(number, "Ana", "refund")]


def test_a_confirmed_label_is_no_suspect_after_a_restart(few, tickets, serve, join):
    topics = tickets["Topic"].where(tickets.index < 30)
    topics[[0, 1]] = "login"
    few.assign(Topic=topics).to_csv("in.csv", index=False)
    page = join(serve().url)
    page.keyboard.press("p")
    page.locator("#suspects button").filter(has_text="suggests billing").click()
    assert row_number(page) == 2
    press_class(page, "login")
    expect_status(page, "Saved row 2: login")

    page.goto(serve().url)
    row_number(page)
    page.keyboard.press("p")
    expect(page.locator("#suspects button > small")).to_have_text(["Row 3"])


def test_an_audit_leaves_out_an_open_row_and_anyone_can_end_it(few, serve, join):
    few[:16].to_csv("in.csv", index=False)
    server = serve()
    ana = join(server.url)
    ben = join(server.url, "Ben")
    seen = {row_number(ana), row_number(ben)}
    ana.keyboard.press("p")
    ana.get_by_text("Audit 50 rows").click()
    expect(ana.locator("#badge")).to_have_text("Audit: 2 rows to go")
    assert seen.isdisjoint(server.desk.learner.audit_indices_ + 2)

    answer(ben)
    expect(ben.locator("#badge")).to_contain_text("Audit")
    answer(ana)
    expect(ana.locator("#badge")).to_have_text("Audit: 1 row to go")
    assert row_number(ana) == row_number(ben)
    answer(ana)
    expect(ana.locator("#accuracy")).to_contain_text("100%")


def test_progress_without_labels_is_plain_and_outlasts_a_gap(few, serve, join):
    few.assign(Topic=None).to_csv("in.csv", index=False)
    page = join(serve("--classes", "x,y").url)
    page.keyboard.press("p")
    page.get_by_text("Audit 50 rows").click()
    expect(page.locator("#badge")).to_have_text("Audit: 50 rows to go")
    answer(page, "x")
    page.keyboard.press("p")
    expect(page.locator("#accuracy")).to_contain_text("There is no model to test yet")
    expect(page.locator("#suspects")).to_have_text("The model disputes no label.")

    page.context.set_offline(True)
    expect(page.locator("#problem")).to_contain_text("The server does not respond")
    page.context.set_offline(False)
    expect(page.locator("#problem")).to_be_hidden()


def test_a_folder_shows_its_pictures_and_no_other_file(few, serve, join):
    Path("photos").mkdir()
    for number in range(6):
        Image.new("RGB", (40 + number, 30)).save(f"photos/{number}.png")
    Image.new("RGB", (8, 8)).save("photos/.hidden.png")
    server = serve("--classes", "cat,dog", file="photos")
    page = join(server.url)
    picture = page.locator("#pictures img")
    for label in ("cat", "dog"):
        number = row_number(page)
        expect(picture).to_have_js_property("naturalWidth", 40 + number - 2)
        read_row(page)
        page.locator(f"#classes [value={label}]").click()
        expect_status(page, f"Saved row {number}: {label}")

    for address, status in [
        ("picture/5/0", 200),
        ("picture/6/0", 400),
        ("picture/0/1", 400),
        ("picture/photos/.hidden.png", 404),
        ("photos/0.png", 404),
        ("page/..%2F_server.py", 404),
    ]:
        assert page.request.get(server.url + address).status == status, address

    page.keyboard.press("p")
    with page.expect_download() as download:
        page.locator("#download").click()
    assert download.value.suggested_filename == "photos-labelled.csv"
    result = pd.read_csv(download.value.path())
    assert list(result["picture"]) == [f"photos/{number}.png" for number in range(6)]
