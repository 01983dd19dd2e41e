"""Keeping a workbook's formulas sound when some cells get new values."""

from collections.abc import Container
from functools import partial
from html import unescape
from xml.sax.saxutils import escape

from openpyxl.formula.translate import Translator

from skhet.app._sheet._grid import Place, cell_name
from skhet.app._sheet._markup import Node, change_nodes, find_nodes
from skhet.app._sheet._xlsx_cells import area_of
from skhet.app._sheet._xlsx_package import Package


class Formulas:
    """Follows a sheet's formulas in the order of their cells.

    A formula that was filled down is stored once, in its first cell. If that cell is
    replaced, each of the others needs the formula for itself.
    """

    def __init__(self, replaced: Container[Place]) -> None:
        self._replaced = replaced
        self._orphaned: dict[str, Translator] = {}
        self._lost_any = False

    def visit(self, cell: Node, place: Place) -> None:
        """Note a cell before it is replaced, or repair one that stays."""
        if "f" not in cell.content:  # most cells need no search
            return
        for formula in find_nodes(cell.content, "f"):
            self._check_array(formula)
            if place in self._replaced:
                self._lose(formula, place)
            elif formula.attributes.get("si") in self._orphaned:
                unshare = partial(self._unshare, place=place)
                cell.content = change_nodes(cell.content, "f", unshare)

    def _check_array(self, formula: Node) -> None:
        if formula.attributes.get("t") not in ("array", "dataTable"):
            return
        reference = formula.attributes["ref"]
        places = area_of(reference).places()
        if len(places) > 1 and any(place in self._replaced for place in places):
            raise ValueError(
                f"One formula fills the cells {reference}, so they cannot take labels. "
                "Replace it by its values, or write a .csv file."
            )

    def _lose(self, formula: Node, place: Place) -> None:
        self._lost_any = True
        if formula.attributes.get("t") == "shared" and formula.content:
            text = "=" + unescape(formula.content)
            group = formula.attributes["si"]
            self._orphaned[group] = Translator(text, cell_name(*place))

    def _unshare(self, formula: Node, place: Place) -> None:
        translator = self._orphaned[formula.attributes.pop("si")]
        del formula.attributes["t"]
        text = translator.translate_formula(cell_name(*place))
        formula.content = escape(text.removeprefix("="))

    def update_workbook(self, package: Package) -> None:
        """Have Excel compute the formulas on opening, as some may count the labels."""

        def ask_to_compute(settings: Node) -> None:
            settings.attributes["fullCalcOnLoad"] = "1"

        # Excel does so unasked if the workbook has no such settings.
        xml = package.markup(package.workbook_part)
        package.write(
            package.workbook_part, change_nodes(xml, "calcPr", ask_to_compute)
        )
        if self._lost_any:
            # Excel rebuilds this list of formulas, but takes a wrong one for damage.
            package.remove_from_workbook("calcChain")
