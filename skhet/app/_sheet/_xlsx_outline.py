"""The outline of a sheet of an .xlsx or .xlsm file."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring, iterparse

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from skhet.app._sheet._grid import Place
from skhet.app._sheet._outline import Outline
from skhet.app._sheet._xlsx_cells import N_EXACT_DIGITS, area_of, column_of
from skhet.app._sheet._xlsx_package import Package

_LEADING_ZEROS = re.compile("00+")
_FIXED_DECIMALS = re.compile(r"[#,0]*0\.(0+)")
_WHOLE_NUMBER = re.compile(r"-?\d+")


class XlsxOutliner:
    """Reads the XML of a workbook's sheets, one row at a time."""

    def __init__(self, package: Package, path: Path) -> None:
        self._package = package
        self._path = path
        self._formats = _number_formats(package)
        self._epoch = package.epoch()

    def outline(self, title: str) -> Outline:
        outline = Outline(self._path, title)
        line = -1
        with self._package.open(self._package.sheet_part(title)) as xml:
            for _, element in iterparse(xml):
                if element.tag.endswith("}row"):
                    # A row or a cell with no reference follows the one before it.
                    line = int(element.get("r", line + 2)) - 1
                    self._note_row(outline, element, line)
                    element.clear()
                elif element.tag.endswith("}mergeCell"):
                    outline.merged.append(area_of(element.attrib["ref"]))
        return outline

    def _note_row(self, outline: Outline, row: Element, line: int) -> None:
        # Strict workbooks have another namespace.
        namespace = row.tag.removesuffix("row")
        column = -1
        width = 0
        for cell in row:
            column = column_of(cell.get("r"), previous=column)
            if len(cell) == 0:  # it has only a style
                continue
            width = max(width, column + 1)
            if cell.get("t", "n") != "n":
                continue
            stored = cell.findtext(namespace + "v")
            if stored:
                number_format = self._formats.get(cell.get("s", "0"), "General")
                self._note_number(outline, (line, column), stored, number_format)
            elif cell.find(namespace + "f") is not None:
                outline.uncomputed.append((line, column))
        if width:
            outline.reach(line + 1, width)

    def _note_number(
        self, outline: Outline, place: Place, stored: str, number_format: str
    ) -> None:
        if stored.startswith("-") and _is_day(number_format):
            # LibreOffice stores a date before 1900 so, and calamine drops its day.
            with suppress(OverflowError):
                outline.exact[place] = from_excel(float(stored), self._epoch)
        elif not _WHOLE_NUMBER.fullmatch(stored):
            shown = _with_final_zeros(stored, number_format)
            if shown is not None:
                outline.padded[place] = shown
        elif _LEADING_ZEROS.fullmatch(number_format):
            outline.exact[place] = str(int(stored)).zfill(len(number_format))
        elif len(stored) > N_EXACT_DIGITS:
            outline.exact[place] = int(stored)


def _number_formats(package: Package) -> dict[str, str]:
    """Return the number format of each style, by the style's index."""
    formats = {}
    for part in package.related(package.workbook_part, "styles").values():
        styles = fromstring(package.read(part))
        codes = dict(BUILTIN_FORMATS)
        for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
            codes[int(custom.attrib["numFmtId"])] = custom.get("formatCode", "")
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            formats[str(index)] = codes.get(int(style.get("numFmtId", 0)), "General")
    return formats


@cache
def _is_day(number_format: str) -> bool:
    return is_date_format(number_format) and not is_timedelta_format(number_format)


def _with_final_zeros(stored: str, number_format: str) -> str | None:
    """Return "4.10" for 4.1 in the format 0.00, and None if the format adds no zero."""
    decimals = _FIXED_DECIMALS.fullmatch(number_format)
    if decimals is None:
        return None
    value = float(stored)
    shown = f"{value:.{len(decimals[1])}f}"
    if shown.endswith("0") and float(shown) == value and not value.is_integer():
        return shown
    return None
