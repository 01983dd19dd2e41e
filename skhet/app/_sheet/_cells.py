"""The text of a cell, whatever its type."""

import datetime
import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from skhet.data._spelling import spelling

_FORMULA = re.compile(r"\s*(=|[-+@]\s*\S)")
_SIGNED_NUMBER = re.compile(r"\s*[-+][$€£¥]?[\d.,'\s]+([eE][-+]?\d+)?\s?[%$€£¥]?\s*")


def as_text(cell: object) -> str:
    """Spell a cell as a spreadsheet shows it."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)


def tidy(cell: object) -> str:
    """Return a name or a label with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", as_text(cell)).split())


def folded(cell: object) -> str:
    """Return what all spellings of a name have in common."""
    return spelling(as_text(cell))


def looks_like_formula(text: str) -> bool:
    """Tell whether a spreadsheet would run this cell of a text file."""
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def unguarded(cell: object) -> object:
    """Remove the apostrophe with which a .csv result keeps a text from running."""
    if isinstance(cell, str) and cell[:1] == "'" and _FORMULA.match(cell, 1):
        return cell[1:]
    return cell


def is_filled(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(cell.strip())
    return cell is not None


def count_filled(row: Sequence[object]) -> int:
    return sum(map(is_filled, row))
