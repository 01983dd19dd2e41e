"""Writing a grid as a new workbook of one sheet."""

import datetime
import re

from openpyxl.utils.datetime import WINDOWS_EPOCH

from skhet.app._sheet._grid import Grid, Place
from skhet.app._sheet._markup import attribute_text
from skhet.app._sheet._xlsx_cells import MAX_COLUMNS, cell_node, serial_number
from skhet.app._sheet._xlsx_package import (
    CONTENT_TYPES,
    SPREADSHEET_TYPE,
    WORKBOOK_TYPES,
    zipped,
)

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
# Excel takes fewer titles than an .ods file does.
_TITLE = re.compile(r"[^][*?:/\\']{1,31}")

# The indices in `cellXfs` below. A datetime is also a date, so it comes first.
_TIME_STYLES = {
    datetime.datetime: "1",
    datetime.date: "2",
    datetime.time: "3",
    datetime.timedelta: "4",
}
_STYLES = f"""<styleSheet xmlns="{_MAIN}">
<numFmts count="2">
<numFmt numFmtId="164" formatCode="yyyy-mm-dd h:mm:ss"/>
<numFmt numFmtId="165" formatCode="yyyy-mm-dd"/>
</numFmts>
<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>
<fills count="2">
<fill><patternFill patternType="none"/></fill>
<fill><patternFill patternType="gray125"/></fill>
</fills>
<borders count="1"><border/></borders>
<cellStyleXfs count="1"><xf/></cellStyleXfs>
<cellXfs count="5">
<xf numFmtId="0" xfId="0"/>
<xf numFmtId="164" xfId="0" applyNumberFormat="1"/>
<xf numFmtId="165" xfId="0" applyNumberFormat="1"/>
<xf numFmtId="21" xfId="0" applyNumberFormat="1"/>
<xf numFmtId="46" xfId="0" applyNumberFormat="1"/>
</cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
</styleSheet>"""


def new_workbook(grid: Grid, title: str, suffix: str) -> bytes:
    if max(map(len, grid)) > MAX_COLUMNS:
        raise ValueError(
            f"A workbook cannot hold over {MAX_COLUMNS:,} columns, so write a .csv or "
            ".parquet file."
        )
    if not _TITLE.fullmatch(title):
        title = "Sheet"
    parts = {
        CONTENT_TYPES: _content_types(suffix),
        "_rels/.rels": _links(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": _workbook(title),
        "xl/_rels/workbook.xml.rels": _links(
            worksheet="worksheets/sheet1.xml", styles="styles.xml"
        ),
        "xl/styles.xml": _STYLES,
        "xl/worksheets/sheet1.xml": _worksheet(grid),
    }
    return zipped({name: (_DECLARATION + xml).encode() for name, xml in parts.items()})


def _content_types(suffix: str) -> str:
    return f"""<Types xmlns="{_SCHEMAS}/package/2006/content-types">
<Default Extension="rels"
 ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Override PartName="/xl/workbook.xml" ContentType="{WORKBOOK_TYPES[suffix]}"/>
<Override PartName="/xl/styles.xml"
 ContentType="{SPREADSHEET_TYPE}.styles+xml"/>
<Override PartName="/xl/worksheets/sheet1.xml"
 ContentType="{SPREADSHEET_TYPE}.worksheet+xml"/>
</Types>"""


def _links(**targets: str) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), start=1)
    )
    namespace = f"{_SCHEMAS}/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{links}</Relationships>'


def _workbook(title: str) -> str:
    return f"""<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}">
<sheets><sheet name="{attribute_text(title)}" sheetId="1" r:id="rId1"/></sheets>
</workbook>"""


def _worksheet(grid: Grid) -> str:
    rows = []
    for line, row in enumerate(grid):
        cells = "".join(_cell((line, i), value) for i, value in enumerate(row))
        rows.append(f'<row r="{line + 1}">{cells}</row>')
    data = "".join(rows)
    return f'<worksheet xmlns="{_MAIN}"><sheetData>{data}</sheetData></worksheet>'


def _cell(place: Place, value: object) -> str:
    if value is None:
        return ""
    serial = serial_number(value, WINDOWS_EPOCH)
    if serial is None:
        return str(cell_node(place, value, None))
    style = next(s for kind, s in _TIME_STYLES.items() if isinstance(value, kind))
    return str(cell_node(place, serial, style))
