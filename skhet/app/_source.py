"""An earlier sheet's labelled rows, from which a new sheet is labelled."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from skhet import Domain
from skhet.active._log import all_members, members
from skhet.app._labels import SheetLabel
from skhet.app._sheet import folded
from skhet.app._vectors import ModelInput, SheetVectors
from skhet.data._pictures import is_blank_picture


@dataclass(frozen=True)
class Source:
    """The rows of a `--source` that people labelled, in the columns that were read."""

    file: Path
    vectors: SheetVectors  # of all its rows
    labels: dict[int, SheetLabel]  # by position
    id_column: str | None

    @property
    def classes(self) -> list[str]:
        return sorted(set(all_members(self.labels.values())))

    def heirs(self, classes: list[str]) -> dict[str, str] | None:
        """Map its classes to the target's, leaving out those that were dropped.

        A class that is gone goes to the one new class whose name begins like its own,
        or else to the only new class that is left, as after a renaming or a merge. If
        several new classes are left, return None.
        """
        heirs: dict[str, str] = {}
        for is_alike in (_is_same, _begins_alike):
            new = [name for name in classes if name not in heirs.values()]
            for old in set(self.classes) - heirs.keys():
                alike = [name for name in new if is_alike(old, name)]
                if len(alike) == 1:
                    heirs[old] = alike[0]
        gone = [name for name in self.classes if name not in heirs]
        new = [name for name in classes if name not in heirs.values()]
        if not (gone and new):
            return heirs
        return heirs | dict.fromkeys(gone, new[0]) if heirs and len(new) == 1 else None

    def borrow(
        self,
        target: SheetVectors,
        id_column: str | None,
        classes: list[str],
        folder: Path,
    ) -> tuple[pd.DataFrame, list[SheetLabel]] | None:
        """Return the rows and labels that can stand below the target's.

        Rows that are pasted so teach the model more than a `domain` does. Return None
        if it is unclear what has become of a class, or if most columns are gone.
        """
        heirs = self.heirs(classes)
        if heirs is None:
            return None
        columns = self._shared_columns(target, id_column)
        n_columns = self.vectors.words.rows.shape[1] - bool(self.id_column)
        if 2 * len(columns) < n_columns or not self._is_kept_in(columns):
            return None
        labels: dict[int, SheetLabel] = {}
        for row, label in self.labels.items():
            kept = [heirs[name] for name in members(label) if name in heirs]
            if isinstance(label, tuple):
                labels[row] = tuple(sorted(set(kept)))
            elif kept:
                labels[row] = kept[0]
        rows = self.vectors.words.rows.loc[list(labels), list(columns)]
        for name in rows.columns.intersection(self.vectors.paths):
            rows[name] = [self._path_from(folder, cell) for cell in rows[name]]
        rows = rows.rename(columns=columns)
        if id_column:
            rows[id_column] = [f"{self.file}, row {row}" for row in labels]
        return rows, list(labels.values())

    def domain(self, reading: ModelInput) -> Domain | None:
        """Return the rows as a source of their own, or None if none can be read yet."""
        rows = self.vectors.table.cells.iloc[list(self.labels)]
        unread = [] if reading.image_encoder else self.vectors.paths
        rows = rows.drop(columns=[*unread, *filter(None, [self.id_column])])
        if rows.columns.empty:
            return None
        return Domain(rows, list(self.labels.values()), name=str(self.file))

    def _shared_columns(
        self, target: SheetVectors, id_column: str | None
    ) -> dict[str, str]:
        """Pair its columns with the target's: by name, or as the one text left over."""
        theirs = {folded(name): name for name in target.words.rows if name != id_column}
        pairs = {
            name: theirs[folded(name)]
            for name in self.vectors.words.rows
            if folded(name) in theirs and name != self.id_column
        }
        for own, other in (
            (self.vectors.text_columns, target.text_columns),
            (self.vectors.paths, target.paths),
        ):
            lost = [name for name in own if name not in pairs]
            new = [name for name in other if name not in pairs.values()]
            if len(lost) == len(new) == 1:
                pairs[lost[0]] = new[0]
        return pairs

    def _is_kept_in(self, columns: dict[str, str]) -> bool:
        """Tell whether some text or picture is among the columns, if it has any."""
        rich = [*self.vectors.text_columns, *self.vectors.paths]
        return not rich or any(name in columns for name in rich)

    def _path_from(self, folder: Path, cell: object) -> object:
        """Respell a picture's path so that it starts at the target's `folder`."""
        if not isinstance(cell, str) or is_blank_picture(cell):
            return cell
        path = self.file.parent / os.path.expanduser(cell.strip())
        return os.path.relpath(path, folder)


def _is_same(one: str, other: str) -> bool:
    return folded(one) == folded(other)


def _begins_alike(one: str, other: str) -> bool:
    """Tell whether one name is the other with further words."""
    words = (re.split(r"[\s_]+", name) for name in (one, other))
    return all(map(_is_same, *words))
