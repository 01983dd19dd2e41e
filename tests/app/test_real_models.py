"""The command with the models that "auto" really downloads."""

from pathlib import Path

import pandas as pd
import pytest

from skhet.app.__main__ import main

pytestmark = pytest.mark.usefixtures("downloads")

# No text without a label shares a telling word with one that has a label.
TEXTS = {
    "food": [
        "We baked bread and cooked soup",
        "Spicy noodles taste delicious",
        "My favourite dessert: chocolate cake",
        "Grilled salmon served with lemon",
    ],
    "sport": [
        "Our striker scored two goals",
        "She won the tennis tournament",
        "Marathon runners train every morning",
        "A basketball coach called timeout",
    ],
}


def test_export_labels_by_meaning_and_keeps_no_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [(text, topic) for topic, texts in TEXTS.items() for text in texts]
    truth = pd.DataFrame(rows, columns=["text", "label"])
    few = truth.assign(label=truth["label"].where(truth.index % 4 == 0))
    few.to_csv("in.csv", index=False)
    assert main(["export", "in.csv", "--out", "out.csv"]) == 0
    assert "not available" not in capsys.readouterr().err
    assert list(pd.read_csv("out.csv")["label"]) == list(truth["label"])
    kept = [path for path in Path("in.csv.skhet-cache").rglob("*") if path.is_file()]
    assert {path.suffix for path in kept} == {".sqlite"}
    assert not any(b"salmon" in path.read_bytes() for path in kept)
