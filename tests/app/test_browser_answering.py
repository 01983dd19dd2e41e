"""Keys and taps in Chromium: none is dropped in silence, or answers an unseen row."""

import pytest

from tests.app.page import (
    answer,
    expect,
    expect_status,
    press_class,
    read_row,
    recorded,
    row_number,
    shown,
)

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True}
LAPTOP = {"viewport": {"width": 1280, "height": 800}, "has_touch": True}


@pytest.fixture
def unlabelled(few):
    few.assign(Topic=None).to_csv("in.csv", index=False)


def test_undo_gives_the_row_back_as_it_was(few, serve, join):
    server = serve()
    page = join(server.url)
    number, topic = shown(page)
    before = page.locator("#classes").inner_text()
    assert "%" in before
    answer(page, "login" if topic == "billing" else "billing")
    server.desk.learner.rank(1)  # the model has learnt the wrong label
    page.keyboard.press("u")
    expect(page.locator("#number")).to_have_text(f"Row {number}")
    assert page.locator("#classes").inner_text() == before
    assert recorded(server) == []


def test_the_class_that_enter_accepts_is_in_view(few, serve, join):
    few[~few["Topic"].isna() | (few.index % 3 == 2)].to_csv("in.csv", index=False)
    page = join(serve().url, viewport={"width": 1000, "height": 420})
    expect(page.locator(".likeliest bdi")).to_have_text("login")
    expect(page.locator(".likeliest")).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#classes [value=billing]")).not_to_be_in_viewport(ratio=0.9)


def test_a_double_press_and_other_layouts(few, serve, join):
    server = serve()
    page = join(server.url)
    first = answer(page, "login")
    page.keyboard.press("3")
    expect(page.locator("#problem")).to_contain_text("before you could see this row")
    page.keyboard.press("7")
    expect(page.locator("#problem")).to_have_text("No class has the key 7.")

    second = row_number(page)
    read_row(page)
    page.dispatch_event("body", "keydown", {"key": "&", "code": "Digit1"})  # AZERTY
    expect_status(page, f"Saved row {second}: billing")
    third = row_number(page)
    read_row(page)
    page.dispatch_event("body", "keydown", {"key": "س", "code": "KeyS"})
    expect_status(page, f"Skipped row {third}")
    assert recorded(server) == [(first, "Ana", "login"), (second, "Ana", "billing")]


def test_during_a_slow_save_an_answer_is_refused_and_undo_waits(few, serve, join):
    server = serve()
    page = join(server.url)
    number = row_number(page)
    held = []
    page.route("**/label", lambda route: held.append(route), times=1)
    with page.expect_request("**/label"):
        press_class(page, "login")
    expect_status(page, "Saving…")
    press_class(page, "billing")
    expect(page.locator("#problem")).to_contain_text("was not used")
    page.keyboard.press("u")
    expect_status(page, "Saving, and then undoing…")

    held[0].continue_()
    expect_status(page, f"Took back your last step, in row {number}")
    assert row_number(page) == number
    assert recorded(server) == []


def test_after_lost_replies_the_status_agrees_with_the_journal(few, serve, join):
    server = serve()
    page = join(server.url)

    def lose_reply(route):
        route.fetch()
        route.abort()

    first = answer(page, "billing")
    second = row_number(page)
    page.route("**/label", lose_reply)
    press_class(page, "login")
    expect(page.locator("#problem")).to_contain_text("Not confirmed yet")
    page.keyboard.press("s")
    page.unroute_all(behavior="wait")
    expect_status(page, f"Saved row {second}: login")
    expect(page.locator("#problem")).to_contain_text("was not used")
    assert recorded(server) == [(first, "Ana", "billing"), (second, "Ana", "login")]
    assert not server.desk.learner.skipped_indices_.size

    # An undo that is sent twice takes back one step.
    page.route("**/undo", lose_reply, times=1)
    page.keyboard.press("u")
    expect_status(page, f"Took back your last step, in row {second}")
    assert recorded(server) == [(first, "Ana", "billing")]


def test_the_search_among_many_classes(unlabelled, serve, join):
    names = ["card_shipping", "pin_blocked", "top_up_failed", "unsupported"]
    names += [f"other {number}" for number in range(73)]
    server = serve("--classes", ",".join(names))
    page = join(server.url)
    expect(page.locator("#classes button")).to_have_count(77)
    expected = []
    # "unsu" holds the keys of Undo, New class and Skip.
    for query, label in [
        ("top-up", "top_up_failed"),
        ("unsu", "unsupported"),
        ("topup", "top_up_failed"),
        ("pin", "pin_blocked"),
    ]:
        number = row_number(page)
        read_row(page)
        page.keyboard.type(f"{query}\n")
        expect_status(page, f"Saved row {number}: {label}")
        expected.append((number, "Ana", label))
    assert recorded(server) == expected

    page.keyboard.press("Escape")
    page.keyboard.press("u")
    expect_status(page, f"Took back your last step, in row {number}")


def test_keys_scroll_a_long_text_and_do_not_answer_it(few, serve, join):
    few.assign(message=few["message"] + "\nand so on" * 99).to_csv(
        "in.csv", index=False
    )
    server = serve()
    page = join(server.url)
    position = 0
    for key in ["PageDown", "ArrowDown", "ArrowDown", "Space"]:
        page.keyboard.press(key)
        before = position
        position = page.locator("#cells").evaluate("cells => cells.scrollTop")
        assert position > before, key
    expect_status(page, "")
    assert recorded(server) == []


@pytest.mark.parametrize("device", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_tags_by_touch(unlabelled, serve, join, device):
    server = serve("--tags", "--classes", "a,b,c,d,e,f,g,h,i,j")
    page = join(server.url, **device)
    number = row_number(page)
    expect(page.locator("#save")).to_be_in_viewport(ratio=1)
    for tag in "abj":
        page.locator(f"#classes [value={tag}]").tap()
    ticked = page.locator("#classes [aria-pressed=true] bdi")
    expect(ticked).to_have_text(["a", "b", "j"])
    expect(page.locator("#save")).to_be_in_viewport(ratio=1)
    page.locator("#save").tap()
    expect_status(page, f"Saved row {number}: a, b, j")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("was not used")
    assert len(recorded(server)) == 1

    page.locator("#undo").tap()
    expect(page.locator("#save span")).to_have_text("Save a, b, j")
    expect(ticked).to_have_count(3)
