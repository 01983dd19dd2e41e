"""A held row as text, for a person or the journal."""

import sys
import textwrap
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skhet.active._rows import Selection, column_names, columns_of, is_frame, is_table

_MAX_NUMBERS = 30
_WIDTH = 88
# They reverse the text that follows, beyond the row's own end.
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def row_text(rows: Any, position: int) -> str:
    """Return a text itself, and a table's row as one "column: value" a line."""
    row = Selection(rows, np.array([position])).take()
    if sparse.issparse(row):
        cells = list(zip(row.indices.tolist(), row.data.tolist(), strict=True))
    elif is_frame(row):
        values = [column[0] for column in columns_of(row)]
        cells = list(zip(column_names(row), values, strict=True))
    elif is_table(row):
        cells = list(enumerate(row.ravel().tolist()))
    elif isinstance(only := next(iter(row)), Mapping):
        cells = list(only.items())
    else:
        return _cell_text(only)
    shown = [
        f"{name}: {_cell_text(value)}"
        for count, (name, value) in enumerate(cells)
        if count < _MAX_NUMBERS or isinstance(value, str)
    ]
    n_more = len(cells) - len(shown)
    return "\n".join(shown + [f"({n_more} more columns)"] * (n_more > 0))


def _cell_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.10g}"
    return "" if value is None else str(value)


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey, or could not encode."""
    spelled = "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in ("Cc", "Cs")
        or unicodedata.bidirectional(character) in _DIRECTION_CONTROLS
        else character
        for character in text
    )
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return spelled.encode(encoding, "backslashreplace").decode(encoding)


def quoted(text: str) -> str:
    """Wrap and indent a row's text, so that no line of it passes for a prompt."""
    return "\n".join(
        textwrap.fill(
            printable(line.expandtabs()),
            _WIDTH,
            initial_indent="  ",
            subsequent_indent="  ",
        )
        for line in text.splitlines()
    )
