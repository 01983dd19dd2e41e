"""The whole job in headless Chromium."""

import re
import subprocess
import sys

import pandas as pd
import pytest

from tests.app.command import main
from tests.app.page import answer, expect, press_class, read_row, shown

MARKUP = '<img src=x onerror="document.title=1">'
COMMAND = [sys.executable, "-m", "skhet.app"]


@pytest.fixture
def workbook(tickets, tmp_path, monkeypatch):
    """The name of a workbook in the working folder, which has no label."""
    monkeypatch.chdir(tmp_path)
    sheet = tickets.assign(Topic=None, message=tickets["message"] + f" {MARKUP}")
    sheet.to_excel("tickets.xlsx", index=False)
    return "tickets.xlsx"


@pytest.fixture
def start(workbook):
    """Return a function that runs the command, and gives its process and link."""
    processes = []

    def start(*options, encoder="none"):
        options = [*options, "--encoder", encoder]
        line = ["label", workbook, "--column", "Topic", "--no-browser"]
        process = subprocess.Popen([*COMMAND, *line, *options], stdout=subprocess.PIPE)
        processes.append(process)
        links = (re.search(r"http://127\S+", line.decode()) for line in process.stdout)
        return process, next(filter(None, links))[0]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_two_people_and_a_restart(start, serve, join, tickets):
    process, url = start()
    first = join(url, "First")
    expect(first.get_by_text("Which classes are there?")).to_be_visible()
    first.keyboard.type("billing\ndelivery")
    first.keyboard.press("Tab")
    first.keyboard.type("parcels and couriers\nlogin\n\n")
    expect(first.locator("#classes button")).to_have_count(3)
    second = join(url, "<b>Second</b>")
    assert shown(first)[0] != shown(second)[0]
    expect(first.locator("#texts")).to_contain_text(MARKUP)
    answered = {answer(page) for page in [first, second] * 4}
    assert len(answered) == 8

    # A reload keeps the row, and a double click answers it alone.
    number, topic = shown(first)
    first.reload()
    assert shown(first)[0] == number
    first.locator(f"#classes [value={topic}]").click()
    expect(first.locator("#status")).to_have_text(f"Saved row {number}: {topic}")
    read_row(first)
    first.mouse.down(click_count=2)
    first.mouse.up(click_count=2)
    first.reload()
    expect(first.locator("#count")).to_have_text("9 of 90 labelled")
    answered.add(number)

    number, topic = shown(first)
    first.keyboard.press("s")
    expect(first.locator("#status")).to_have_text(f"Skipped row {number}")
    first.keyboard.press("u")
    expect(first.locator("#number")).to_have_text(f"Row {number}")
    wrong = "login" if topic == "billing" else "billing"
    answer(first, wrong)
    answered.add(answer(second))
    first.keyboard.press("u")
    expect(first.locator("#number")).to_have_text(f"Row {number}")
    expect(first.locator("#count")).to_have_text("10 of 90 labelled")
    answered.add(answer(first, wrong))
    first.keyboard.press("a")
    expect(first.locator("#entries button").first).to_be_focused()
    first.keyboard.press("Enter")
    expect(first.locator("#badge")).to_have_text("Correcting your answer")
    press_class(first, topic)
    expect(first.locator("#answers .status")).to_have_text(
        f"Saved row {number}: {topic}, in place of {wrong}"
    )
    first.keyboard.press("l")

    number, topic = shown(first)
    process.kill()
    process.wait()
    press_class(first, topic)
    expect(first.locator("#problem")).to_contain_text("Not confirmed yet")
    assert shown(first)[0] == number
    url = serve(file="tickets.xlsx").url
    first.goto(url)
    second.goto(url)
    expect(first.locator("#count")).to_have_text("11 of 90 labelled")

    # The server gets this answer, but its reply is lost.
    number, topic = shown(second)
    second.route("**/label", lambda route: (route.fetch(), route.abort()), times=1)
    press_class(second, topic)
    expect(second.locator("#problem")).to_contain_text("Not confirmed yet")
    expect(second.locator("#status")).to_have_text(f"Saved row {number}: {topic}")
    answered.add(number)

    wrong = {
        "name": "Third",
        "row": number - 2,
        "labels": ["login" if topic == "billing" else "billing"],
    }
    assert first.request.post(f"{url}api/label", data=wrong).ok
    first.keyboard.press("p")
    people = first.locator("#by-person")
    expect(people).to_contain_text("First6")
    expect(people).to_contain_text("<b>Second</b>6")
    first.locator("#disagreements button").click()
    expect(first.locator("#badge")).to_contain_text("Third: ")
    press_class(first, topic)
    expect(first.locator("#disagreements")).to_have_text(
        "No row has differing answers."
    )

    first.get_by_text("Audit 50 rows").click()
    for n_left in range(50, 45, -1):
        expect(first.locator("#badge")).to_have_text(f"Audit: {n_left} rows to go")
        expect(first.locator("#classes")).not_to_contain_text("%")
        answered.add(answer(first))
    first.keyboard.press("p")
    expect(first.locator("#accuracy")).to_contain_text("100%")
    expect(first.locator("#by-class")).to_contain_text("Of all rows")
    with first.expect_download() as download:
        first.locator("#download").click()
    assert download.value.suggested_filename == "tickets-labelled.xlsx"

    assert main(["export", "tickets.xlsx", "--column", "Topic", "--out", "o.xlsx"]) == 0
    for path in (download.value.path(), "o.xlsx"):
        result = pd.read_excel(path, dtype=object, engine="openpyxl")
        assert list(result["Topic"]) == list(tickets["Topic"])
        assert list(result["ticket_id"]) == list(tickets["ticket_id"])
        assert set(result.index[result["labelled_by"] == "person"] + 2) == answered


def test_a_class_keeps_its_key_and_a_review_ends(workbook, serve, join):
    server = serve("--classes", "5,2,3", file=workbook)
    page = join(server.url, "First")
    for key in "532532":
        number, _ = shown(page)
        assert page.locator("#classes kbd").all_inner_texts() == ["5", "2", "3"]
        read_row(page)
        page.keyboard.press(key)
        expect(page.locator("#status")).to_have_text(f"Saved row {number}: {key}")

    page.keyboard.press("p")
    page.get_by_label("Which rows to review").select_option("0.95")
    page.get_by_text("Start the review").click()
    expect(page.locator("#step-review .error")).to_contain_text("95%")
    page.get_by_label("Which rows to review").select_option("")
    page.get_by_text("Start the review").click()
    expect(page.locator("#badge")).to_contain_text("Review: ")
    n_rows = int(page.locator("#badge").inner_text().split()[1])
    number, _ = shown(page)
    likeliest = page.locator(".likeliest").get_attribute("value")
    read_row(page)
    page.keyboard.type("\n\n")
    expect(page.locator("#status")).to_have_text(f"Saved row {number}: {likeliest}")
    page.reload()
    expect(page.locator("#badge")).to_have_text(f"Review: {n_rows - 1} rows to go")

    learner = server.desk.learner
    others = sorted(set(learner.review()[0]) - {shown(page)[0] - 2})
    assert len(others) == n_rows - 2
    learner.label(others, ["2"] * len(others), annotator="Second", refit=False)
    press_class(page, "2")
    expect(page.locator("#advice")).to_contain_text("The review is finished")
    with page.expect_download() as download:
        page.locator("#download").click()
    assert not pd.read_excel(download.value.path(), engine="openpyxl")["review"].any()


def test_many_tags_by_keyboard(workbook, serve, join):
    tags = ",".join(f"topic{i}" for i in range(12))
    page = join(serve("--tags", "--classes", f"{tags},Café", file=workbook).url)
    number, _ = shown(page)
    page.keyboard.type("cafe\ntopic11\n")
    page.keyboard.press("Escape")
    page.keyboard.type("nurgent\n")
    expect(page.locator("#status")).to_have_text("Added urgent")
    page.keyboard.press("Enter")
    saved = f"Saved row {number}: Café, topic11, urgent"
    expect(page.locator("#status")).to_have_text(saved)
    number, _ = shown(page)
    read_row(page)
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text(f"Saved row {number}: no tag")


def test_the_page_works_during_the_encoding_and_after(few, auto, join, while_serving):
    def visit(server):
        page = join(server.url, "First")
        notice = page.locator("#encoding")
        expect(notice).to_contain_text(re.compile(r"Reading the texts .* \d\d% done"))
        expect(notice.locator("progress")).to_be_visible()
        expect(page.locator("#classes")).to_contain_text("%")
        page.keyboard.press("1")
        expect(page.locator("#count")).to_have_text("13 of 90 labelled")
        before = page.locator("#label").inner_text()

        auto.go_on.set()
        expect(notice).to_have_text("The model now uses the meaning of the texts.")
        expect(notice.locator("progress")).to_be_hidden()
        # The row and its keys stay as they are, and the earlier answer can be undone.
        assert page.locator("#label").inner_text() == before
        page.keyboard.press("u")
        expect(page.locator("#count")).to_have_text("12 of 90 labelled")

    auto.go_on.clear()
    while_serving(visit)


def test_without_the_models_the_page_says_so_and_works(offline, start, join):
    _, url = start("--classes", "billing,delivery,login", encoder="auto")
    page = join(url, "First")
    expect(page.locator("#encoding")).to_contain_text("goes on with words alone")
    expect(page.locator("#encoding")).not_to_contain_text("encoder=")
    answer(page)
    expect(page.locator("#problem")).to_be_hidden()


def test_the_commands_warning_is_on_the_page_until_dismissed(few, join, while_serving):
    def visit(server):
        page = join(server.url)
        warnings = page.locator("#warnings")
        expect(warnings).to_contain_text("'n/a' in column 'Topic' counts as no label")
        page.get_by_text("Dismiss").click()
        expect(warnings).to_be_empty()

    few.loc[20, "Topic"] = "n/a"
    few.to_csv("in.csv", index=False)
    while_serving(visit, "--encoder", "none")
