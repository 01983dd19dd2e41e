"""Reading and using the page in Chromium. conftest.py has the fixtures."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def row_number(page):
    expect(page.locator("#number")).to_be_visible()
    return int(page.locator("#number").inner_text().split()[1])


def shown(page):
    """Return the number and the true topic of the ticket on the page."""
    number = row_number(page)
    return number, page.locator("#texts p").inner_text().split()[0]


def read_row(page):
    """Let a second pass for the page, which takes a hasty key for a double press."""
    page.evaluate("() => { clock.now += 1000; }")


def press_class(page, name):
    read_row(page)
    page.keyboard.press(page.locator(f"#classes [value='{name}'] kbd").inner_text())


def expect_status(page, text):
    expect(page.locator("main:visible .status")).to_have_text(text)


def answer(page, label=None):
    """Answer the row, by default with its true topic, and return its number."""
    number, topic = shown(page)
    press_class(page, label or topic)
    expect_status(page, f"Saved row {number}: {label or topic}")
    return number


def recorded(server):
    """Return the row's number, the person and the label of each standing answer."""
    answers = server.desk.learner.answers()[["row", "annotator", "label"]]
    return [(row + 2, name, label) for row, name, label in answers.to_numpy()]
