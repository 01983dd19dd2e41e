"""Which models "auto" chooses."""

import pandas as pd
import pytest

from skhet.data._table import Table
from skhet.pretrained import _auto
from skhet.pretrained._auto import ENGLISH, MULTILINGUAL, choose_encoders
from skhet.reading._encoder_choice import resolve_encoders

CARD = "Where is my card? It never arrived."


@pytest.fixture
def few_words(monkeypatch):
    words = {"where", "card", "never", "arrived", "die", "ist", "python", "pandas"}
    monkeypatch.setattr(_auto, "_vocabulary", lambda _: words)


@pytest.mark.parametrize(
    "text",
    [CARD, CARD.upper(), "ok 42 \ud83d", "card @xqzt #blorp http://qwrt.zzzz/abcd"],
)
def test_english(few_words, text):
    assert choose_encoders([[text], []]) == list(ENGLISH)


@pytest.mark.parametrize(
    "text",
    [
        "Wo ist die Karte?",
        "Где моя card?",
        "使用python的pandas库读取",
        "บัตรของฉันอยู่ที่ไหน#card",
        "मेरा card कहाँ है",
    ],
)
def test_one_data_set_in_another_language_decides(few_words, text):
    assert choose_encoders([[CARD] * 50, [text]]) == list(MULTILINGUAL)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (
            "Wo ist die Karte? Sie ist nie angekommen, und ich warte seit Wochen.",
            MULTILINGUAL,
        ),
        ("Grzegorz Brzeczyszczykiewicz", ENGLISH),
    ],
)
def test_a_column_of_sentences_decides_but_not_one_of_names(few_words, other, expected):
    frame = pd.DataFrame({"body": [CARD * 9] * 5, "other": other})
    kinds = dict.fromkeys(frame, "text")
    chosen = resolve_encoders("auto", None, [Table.of(frame)], kinds)
    assert chosen.encoder == list(expected)


def test_without_texts_nothing_is_fetched(monkeypatch):
    monkeypatch.delattr(_auto, "_vocabulary")
    assert choose_encoders([[], []]) == []
