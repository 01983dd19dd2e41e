"""Reading and writing .csv and .tsv files."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skhet.app._sheet._cells import as_text, count_filled, looks_like_formula
from skhet.app._sheet._grid import Grid, Sheet
from skhet.app._sheet._header import N_TOP_ROWS, find_header
from skhet.app._sheet._limits import MAX_BYTES, check_size


def read_delimited(path: Path, encoding: str, header_row: int | None) -> Sheet:
    data = path.read_bytes()
    if _is_clearly_utf8(data):
        encoding = "utf-8"  # --encoding may be meant for a source, or an earlier save
    text = _decoded(data, encoding, path)
    start = re.match(r"\ufeff?(?:sep=(.)(?:\r\n|\r|\n))?", text)
    assert start is not None
    text = text[start.end() :]
    preamble = start[0]
    if encoding != "utf-8":
        # The output is UTF-8, which Excel knows only by the mark.
        preamble = "\ufeff" + preamble.lstrip("\ufeff")
    csv.field_size_limit(MAX_BYTES)
    separator = start[1] or _find_separator(text, path, header_row)
    _check_rows(text, separator, path)
    grid: Grid = [[*row] for row in csv.reader(_lines(text), delimiter=separator)]
    newline = "\r\n" if "\r" in text.partition("\n")[0] else "\n"
    return Sheet(grid, separator=separator, preamble=preamble, newline=newline)


def _is_clearly_utf8(data: bytes) -> bool:
    """Beyond ASCII, text in another encoding is hardly ever valid UTF-8 too."""
    try:
        return not data.decode().isascii()
    except UnicodeError:
        return False


def _decoded(data: bytes, encoding: str, path: Path) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding named {encoding!r}.") from None
    except UnicodeError:
        raise ValueError(
            f'{path} is not {encoding} text: save it as "CSV UTF-8", or name its '
            "encoding, as with --encoding cp1252 (Windows) or --encoding utf-16."
        ) from None


def _check_rows(text: str, separator: str, path: Path) -> None:
    """Check the size and the quotation marks, and keep no cell in memory."""
    n_lines = 0
    n_cells = 0
    try:
        for row in csv.reader(_lines(text), delimiter=separator, strict=True):
            if n_lines:  # the column names do not count
                n_cells += len(row)
            n_lines += 1
            check_size(path, n_lines=n_lines, n_cells=n_cells)
    except csv.Error:
        raise ValueError(
            f"Row {n_lines + 1} of {path} has a quotation mark that is not closed at "
            "the end of its cell, so correct it or save the file as .xlsx."
        ) from None


def _lines(text: str) -> Iterator[str]:
    """Yield the lines with their ends. StringIO would first copy the whole text."""
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def _find_separator(text: str, path: Path, header_row: int | None) -> str:
    """Take the separator under which most rows are as long as the header."""
    separators = ",;\t|"
    if path.suffix.lower() == ".tsv":
        # With no tab, it is one column unless its name shows another separator. In
        # prose, a space would follow that.
        first_line = "" if "\t" in text else next(_lines(text), "")
        separators = "\t" + "".join(re.findall("[,;|](?! )", first_line)[:1])
    ranks = {}
    for separator in separators:
        reader = csv.reader(_lines(text), delimiter=separator)
        top: Grid = [[*row] for row in islice(reader, N_TOP_ROWS + (header_row or 0))]
        header = (header_row or 1) - 1
        with suppress(ValueError):
            header = header if header_row else find_header(top, None)
        lengths = [len(row) for row in top[header:] if count_filled(row)] or [1]
        n_even = lengths.count(lengths[0])
        is_even = n_even >= max(0.8 * len(lengths), 2)
        # A single column of texts with commas would give uneven rows, and its name
        # would be taken for a title above them.
        splits = lengths[0] > 1 and (
            is_even or not any(map(count_filled, top[:header]))
        )
        ranks[separator] = (splits, n_even, -header, lengths[0])
    return max(ranks, key=ranks.__getitem__)


def check_lengths(sheet: Sheet, path: Path) -> None:
    n_names = len(sheet.grid[sheet.header])
    for i in range(sheet.header + 1, len(sheet.grid)):
        if count_filled(sheet.grid[i][n_names:]):
            raise ValueError(
                f"Row {i + 1} of {path} has more cells than the {n_names} column names "
                f"in row {sheet.header + 1}: put quotation marks around a text with "
                f"{sheet.separator!r} in it, or give the right row with --header-row."
            )


def check_stray_quotes(sheet: Sheet, path: Path) -> None:
    """Refuse a file whose cells with line breaks all hold what look like whole rows.

    A text that starts with a quotation mark takes in the rows up to the next mark.
    """
    n_separators = len(sheet.grid[sheet.header]) - 1
    # In prose, a space follows a comma or a semicolon.
    between_cells = re.compile(re.escape(sheet.separator) + "(?! )")
    suspects = []
    for line in range(sheet.header + 1, len(sheet.grid)):
        parts = re.split(r"\r\n?|\n", sheet.separator.join(map(str, sheet.grid[line])))
        if len(parts) == 1:
            continue
        if any(len(between_cells.findall(part)) != n_separators for part in parts):
            return
        if len(parts) > 2:  # a text of two lines may split so by chance
            suspects.append((line, len(parts) - 1))
    if suspects and n_separators:
        line, n_taken = suspects[0]
        raise ValueError(
            f"A quotation mark in row {line + 1} of {path} makes one cell of the next "
            f"{n_taken:,} rows, so remove it. If that is one text, save the file as "
            ".xlsx."
        )


def write_delimited(sheet: Sheet, grid: Grid, suffix: str) -> tuple[bytes, int]:
    """Return the file, and how many of its cells got an apostrophe to stay text."""
    separator = sheet.separator
    if suffix == ".tsv":
        separator = "\t"
    elif separator == "\t":
        separator = ","
    lines = [re.sub("sep=.", f"sep={separator}", sheet.preamble)]
    n_guarded = 0
    for row in grid:
        texts = [as_text(cell) for cell in row]
        for i, text in enumerate(texts):
            if isinstance(row[i], float) and separator == ";":
                texts[i] = text.replace(".", ",")
            elif looks_like_formula(text):
                texts[i] = f"'{text}"
                n_guarded += 1
        # csv quotes only those line breaks that are in its own line ending.
        line = io.StringIO()
        csv.writer(line, delimiter=separator).writerow(texts)
        lines.append(line.getvalue().removesuffix("\r\n") + sheet.newline)
    text = "".join(lines)
    if not (text.isascii() or text.startswith("\ufeff")) and _is_ascii(sheet.grid):
        text = "\ufeff" + text  # Excel would garble the accents of a new class
    return text.encode(), n_guarded


def _is_ascii(grid: Grid) -> bool:
    return all(as_text(cell).isascii() for row in grid for cell in row)
