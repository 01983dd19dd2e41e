"""Every Python block of the README and the manual runs, a page at a time."""

import os
import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # Enter accepts the first suggestion.
    monkeypatch.setattr("builtins.input", lambda prompt="": "")
    if not os.environ.get("SKHET_DOWNLOADS"):
        # "auto" then reads only the words.
        monkeypatch.setattr(
            "skhet.reading._encoder_choice.choose_encoders", lambda _: []
        )
    plt.switch_backend("Agg")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The padding makes a traceback's line numbers those of the page.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], str(page), "exec"), namespace)
    plt.close("all")
