"""The parts of an .xlsx or .xlsm file, and how they refer to one another."""

import datetime
import io
import posixpath
import zipfile
from functools import cached_property
from typing import IO
from xml.etree.ElementTree import Element, fromstring

from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from skhet.app._sheet._markup import (
    Node,
    change_nodes,
    plain_markup,
    remove_nodes,
)

CONTENT_TYPES = "[Content_Types].xml"
SPREADSHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
WORKBOOK_TYPES = {
    ".xlsx": f"{SPREADSHEET_TYPE}.sheet.main+xml",
    ".xlsm": "application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}


def zipped(parts: dict[str, bytes]) -> bytes:
    """Return an archive that holds no time, so that equal results are equal files."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


class Package:
    """A workbook's archive, with the changes that are to be saved."""

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        # The names of parts ignore case.
        self._names = {name.lower(): name for name in self._archive.namelist()}
        self._changed: dict[str, bytes] = {}

    def xml_parts(self) -> list[str]:
        return [name for name in self._names if name.endswith((".xml", ".rels"))]

    def unpacked_size(self) -> int:
        return sum(part.file_size for part in self._archive.infolist())

    def open(self, part: str) -> IO[bytes]:
        if part.lower() in self._changed:
            return io.BytesIO(self._changed[part.lower()])
        return self._archive.open(self._names[part.lower()])

    def read(self, part: str) -> bytes:
        with self.open(part) as file:
            return file.read()

    def markup(self, part: str) -> str:
        return plain_markup(self.read(part).decode())

    def write(self, part: str, xml: str) -> None:
        self._changed[part.lower()] = xml.encode()

    def related(self, part: str, kind: str) -> dict[str, str]:
        """Return the parts of one kind that `part` refers to, by their identifiers."""
        if _links_of(part).lower() not in self._names:
            return {}
        folder = posixpath.join("/", posixpath.dirname(part))
        targets = {}
        for link in fromstring(self.read(_links_of(part))):
            if link.attrib["Type"].endswith(f"/{kind}"):
                target = posixpath.join(folder, link.attrib["Target"])
                targets[link.attrib["Id"]] = posixpath.normpath(target).lstrip("/")
        return targets

    @cached_property
    def workbook_part(self) -> str:
        [part] = self.related("", "officeDocument").values()
        return part

    @cached_property
    def _workbook(self) -> Element:
        return fromstring(self.read(self.workbook_part))

    def sheet_part(self, title: str) -> str:
        sheets = self._workbook.iterfind("{*}sheets/{*}sheet")
        [sheet] = (each for each in sheets if each.get("name") == title)
        [link] = (value for key, value in sheet.items() if key.endswith("}id"))
        return self.related(self.workbook_part, "worksheet")[link]

    def epoch(self) -> datetime.datetime:
        """Return the day from which the workbook counts its dates."""
        for settings in self._workbook.iterfind("{*}workbookPr"):
            if settings.get("date1904") in ("1", "true"):
                return MAC_EPOCH
        return WINDOWS_EPOCH

    def remove_from_workbook(self, kind: str) -> None:
        """Remove the workbook's parts of one kind, and what refers to them."""
        parts = self.related(self.workbook_part, kind)
        if not parts:
            return
        removed = {part.lower() for part in parts.values()}

        def is_link(link: Node) -> bool:
            return link.attributes["Id"] in parts

        def is_type(override: Node) -> bool:
            return override.attributes["PartName"].lower().lstrip("/") in removed

        links = _links_of(self.workbook_part)
        self.write(links, remove_nodes(self.markup(links), "Relationship", is_link))
        types = remove_nodes(self.markup(CONTENT_TYPES), "Override", is_type)
        self.write(CONTENT_TYPES, types)
        for part in removed:
            self._names.pop(part, None)
            self._names.pop(_links_of(part), None)

    def save(self, suffix: str) -> bytes:
        """Return the file. Excel opens it only if its type agrees with its suffix."""

        def set_type(entry: Node) -> None:
            if entry.attributes["ContentType"] in WORKBOOK_TYPES.values():
                entry.attributes["ContentType"] = WORKBOOK_TYPES[suffix]

        if suffix == ".xlsx":
            self.remove_from_workbook("vbaProject")
        types = change_nodes(self.markup(CONTENT_TYPES), "Override|Default", set_type)
        self.write(CONTENT_TYPES, types)
        return zipped({name: self.read(name) for name in self._names.values()})


def _links_of(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")
