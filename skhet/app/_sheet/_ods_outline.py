"""The outlines of the sheets of an .ods file."""

import re
import zipfile
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from skhet.app._sheet._grid import Area
from skhet.app._sheet._limits import check_size
from skhet.app._sheet._outline import Outline

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_LEADING_ZEROS = re.compile(r"0\d+")
_FINAL_ZEROS = re.compile(r"-?\d+\.\d*[1-9]0+")


def outline_ods(path: Path) -> dict[str, Outline]:
    """Return the outlines by their titles. calamine loads all sheets at once."""
    outlines = {}
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        check_size(path, n_bytes=sum(part.file_size for part in archive.infolist()))
        for event, element in iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                outline = Outline(path, element.attrib[f"{_TABLE}name"])
                outlines[outline.title] = outline
                line = 0
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                lines = range(line, line + _count(element, "rows-repeated"))
                _note_row(outline, element, lines)
                line = lines.stop
                element.clear()
    return outlines


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _note_row(outline: Outline, row: Element, lines: range) -> None:
    """Note a row's cells. Equal neighbours, rows or cells, are stored once."""
    left = 0
    for cell in row:
        right = left + _count(cell, "columns-repeated") - 1
        if f"{_OFFICE}value-type" in cell.attrib:
            outline.reach(lines.stop, right + 1)
            _note_cell(outline, cell, Area(lines[0], left, lines[-1], right))
        left = right + 1


def _note_cell(outline: Outline, cell: Element, copies: Area) -> None:
    bottom = copies.top + _count(cell, "rows-spanned") - 1
    if bottom > copies.top:
        right = copies.left + _count(cell, "columns-spanned") - 1
        outline.merged.append(Area(copies.top, copies.left, bottom, right))
    if cell.get(f"{_OFFICE}value-type") != "float":
        return
    value = float(cell.attrib[f"{_OFFICE}value"])
    shown = cell.findtext("{*}p", "").replace(",", ".")
    if _LEADING_ZEROS.fullmatch(shown) and float(shown) == value:
        outline.exact |= dict.fromkeys(copies.places(), shown)
    elif _FINAL_ZEROS.fullmatch(shown) and float(shown) == value:
        outline.padded |= dict.fromkeys(copies.places(), shown)
