"""Widening a sheet's filter or table over the added columns.

Either sorts only its own range, which would part the labels from their `labelled_by`.
"""

import re
from dataclasses import dataclass

from openpyxl.utils import absolute_coordinate, range_boundaries

from skhet.app._sheet._grid import Sheet, cell_name
from skhet.app._sheet._markup import Node, attribute_text, change_nodes, find_nodes
from skhet.app._sheet._xlsx_cells import area_of, excel_text
from skhet.app._sheet._xlsx_package import Package

_LAST_RANGE = re.compile(r"(?<=!)\$[A-Z]+\$\d+:\$[A-Z]+\$\d+$")


@dataclass
class Widener:
    """Makes the ranges that start at the header reach the last of `names`."""

    package: Package
    sheet: Sheet
    names: list[str]

    def widen_filter(self, xml: str) -> str:
        """Return the XML of a sheet or a table, with its filter widened."""
        xml = change_nodes(xml, "autoFilter", self._widen)
        return change_nodes(xml, "sortState", self._widen_sort)

    def widen_filter_name(self) -> None:
        """Widen the hidden name under which the workbook repeats the filter's range."""
        position = str(list(self.sheet.titles).index(self.sheet.title))

        def widened(match: re.Match[str]) -> str:
            return absolute_coordinate(self._widened(match[0]))

        def widen(name: Node) -> None:
            is_filter = name.attributes["name"] == "_xlnm._FilterDatabase"
            if is_filter and name.attributes.get("localSheetId") == position:
                name.content = _LAST_RANGE.sub(widened, name.content)

        part = self.package.workbook_part
        xml = change_nodes(self.package.markup(part), "definedName", widen)
        self.package.write(part, xml)

    def widen_table(self, sheet_part: str) -> range:
        """Widen the table of the rows, if there is one. Return the columns it gains."""
        ends = {}
        for part in self.package.related(sheet_part, "table").values():
            [table] = find_nodes(self.package.markup(part), "table")
            area = area_of(table.attributes["ref"])
            if area.top == self.sheet.header:
                ends[part] = area.right
        if not ends:
            return range(0)
        # Tables may not overlap, so only the last of those side by side can grow.
        part = max(ends, key=ends.__getitem__)
        gained = range(ends[part] + 1, len(self.names))
        xml = self.widen_filter(self.package.markup(part))
        xml = change_nodes(xml, "table", self._widen)
        for column in gained:
            xml = self._with_column(xml, part, self.names[column])
        self.package.write(part, xml)
        return gained

    def _with_column(self, xml: str, table_part: str, name: str) -> str:
        taken = [int(each.attributes["id"]) for each in find_nodes(xml, "tableColumn")]
        number = str(max(taken) + 1)
        column = {"id": number, "name": attribute_text(excel_text(name))}
        for query in self.package.related(table_part, "queryTable").values():
            column["uniqueName"] = number
            column["queryTableFieldId"] = self._add_query_field(query, number)
        return _with_child(xml, "tableColumn", column)

    def _add_query_field(self, part: str, column_id: str) -> str:
        """Tell the query that fills a table of a column that is not its own."""
        xml = self.package.markup(part)
        [refresh] = find_nodes(xml, "queryTableRefresh")
        field_id = refresh.attributes.get("nextId", "1")

        def count_field(refresh: Node) -> None:
            n_unbound = int(refresh.attributes.get("unboundColumnsRight", 0))
            refresh.attributes["unboundColumnsRight"] = str(n_unbound + 1)
            refresh.attributes["nextId"] = str(int(field_id) + 1)

        field = {"id": field_id, "dataBound": "0", "tableColumnId": column_id}
        xml = _with_child(xml, "queryTableField", field)
        self.package.write(part, change_nodes(xml, "queryTableRefresh", count_field))
        return field_id

    def _widen(self, node: Node) -> None:
        if "ref" in node.attributes:
            node.attributes["ref"] = self._widened(node.attributes["ref"])

    def _widen_sort(self, node: Node) -> None:
        # The range of the last sort leaves out the header.
        node.attributes["ref"] = self._widened(node.attributes["ref"], below_header=1)

    def _widened(self, reference: str, below_header: int = 0) -> str:
        first_line = self.sheet.header + below_header
        # A filter on whole columns, as in "A:C", names no rows.
        left, top, right, bottom = range_boundaries(reference)
        if left is None or top not in (None, first_line + 1):
            return reference
        last_line = (bottom or len(self.sheet.grid)) - 1
        last_column = max(right, len(self.names)) - 1
        return f"{cell_name(first_line, left - 1)}:{cell_name(last_line, last_column)}"


def _with_child(xml: str, name: str, attributes: dict[str, str]) -> str:
    """Add an element to its list, such as a tableColumn to tableColumns."""

    def append(parent: Node) -> None:
        parent.content += str(Node(parent.prefix, name, attributes))
        parent.attributes["count"] = str(len(list(find_nodes(parent.content, name))))

    return change_nodes(xml, f"{name}s", append)
