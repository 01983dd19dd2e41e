"""Finding the journal of a sheet that was copied, renamed or exported."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from skhet.active._finder import RowFinder, RowRecord
from skhet.active._identity import RowIndex
from skhet.active._journal import Journal
from skhet.app._options import beside, remembered_sources, short_name
from skhet.app._sheet import Sheet
from skhet.data._table import Table
from skhet.reading._featurizer import Featurizer


class SheetJournal(NamedTuple):
    """A journal's path, and the file for which it was begun."""

    path: Path
    file: Path


def find_journal(
    file: Path, column: str, sheet: Sheet, rows: pd.DataFrame
) -> SheetJournal:
    """Return the sheet's own journal, or else the one in its folder that has its rows.

    If there is neither, it is the own one, which does not exist yet.
    """
    own = SheetJournal(beside(file, column, ".db", sheet.title), file)
    if own.path.exists():
        return own
    ending = f".{short_name(column)}.skhet.db"
    other_sheets = set(map(short_name, sheet.titles)) - {short_name(sheet.title)}
    candidates = [
        SheetJournal(path, _file_of(path, ending, column))
        for path in sorted(file.parent.glob(f"*{ending}"))
        if path.name.removesuffix(ending).rpartition(".")[2] not in other_sheets
    ]
    if not candidates:
        return own
    # Rows are then known by their texts, as saving a copy may compute dates anew.
    kinds = Featurizer().infer_kinds(Table.of(rows))
    finder = RowFinder(RowIndex(rows), id_position=None, kinds=list(kinds.values()))
    found = []
    for journal in candidates:
        sources = remembered_sources(journal.file, column)
        if file.resolve() in sources:
            continue
        records = _records(journal.path)
        if sources:
            # Renaming a class also records the borrowed rows, which follow the sheet's.
            records = [record for record in records if record.position < len(rows)]
        if _is_mostly_held(records, finder):
            found.append(journal)
    if len(found) > 1:
        raise ValueError(
            f"Several journals hold answers for the rows of {file.name}: "
            f"{', '.join(each.path.name for each in found)}. Rename the right one "
            f"to {own.path.name}."
        )
    return found[0] if found else own


def _file_of(journal: Path, ending: str, column: str) -> Path:
    """Return the file for which a journal was begun, by the journal's name."""
    file = journal.with_name(journal.name.removesuffix(ending))
    if beside(file, column, ".json").exists():
        return file
    return file.with_suffix("")  # the rest is the name of a workbook's sheet


def _records(path: Path) -> list[RowRecord]:
    """Read a copy, as opening another job's journal would migrate it."""
    with TemporaryDirectory() as folder:
        copy = Path(folder) / path.name
        try:
            with (
                closing(sqlite3.connect(path)) as original,
                closing(sqlite3.connect(copy)) as target,
            ):
                original.backup(target)
            return Journal(copy).records()
        except (sqlite3.Error, OSError, ValueError) as error:
            raise ValueError(
                f"{path} may hold answers for this sheet, but cannot be read. Restore "
                "it, or move it to another folder."
            ) from error


def _is_mostly_held(records: list[RowRecord], finder: RowFinder) -> bool:
    """Tell whether over half of the recorded rows are held, each as often as then.

    Without the counts, any two tables of a few categories would match.
    """
    n_held = sum(
        position is not None and finder.is_held_as_often(record)
        for record, position in zip(records, finder.find(records), strict=True)
    )
    return 2 * n_held > len(records)
