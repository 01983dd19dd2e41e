"""The labels in a sheet: which of them people gave, and which an export's model."""

import re
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skhet._exceptions import AmbiguousLabelError, InputError, warn
from skhet._legacy.export3 import corrected_rows, digits_of, stored_digits
from skhet.active._log import all_members
from skhet.app._sheet import Sheet, as_text, folded, tidy
from skhet.target._marks import MissingLabel
from skhet.target._reading import read_later_target

# What a cell of labels holds: a class, or a row's sorted tags.
SheetLabel: TypeAlias = str | tuple[str, ...]

_LISTED = re.compile(r"\[.*\]|\{.*\}")
_OTHER_SEPARATORS = "#|/+"
_ZERO_PADDED = re.compile(r"0\d+")
_TICKS = ("true", "1", "yes", "wahr", "vrai", "verdadero")


class AddedNames(NamedTuple):
    """The names of the columns that a result has beside the sheet's own."""

    confidence: str
    labelled_by: str
    review: str
    predicted: str


def added_names(sheet: Sheet, column: str) -> AddedNames:
    """Name the columns that a result adds.

    If the sheet is an earlier result for `column`, they are the ones that it has. If
    it uses the names for something else, they start with the name of `column`.
    """
    taken = sheet.names()
    spelt = {folded(name): name for name in taken}
    prefix = ""
    while True:
        wanted = (prefix + name for name in AddedNames._fields)
        names = AddedNames(*(spelt.get(folded(name), name) for name in wanted))
        present = set(names).intersection([*taken, column])
        if not present:
            return names
        is_result = len(present) > 1 or names.labelled_by in present
        may_be_own = is_result and column in taken and column not in names
        if may_be_own and _is_result_for(sheet.table(), column, names):
            return names
        prefix = f"{column}_{prefix}"


def _is_result_for(table: pd.DataFrame, column: str, added: AddedNames) -> bool:
    """Tell whether skhet added these columns, for this column of labels."""
    if added.labelled_by in table:
        makers = set(map(folded, table[added.labelled_by])) - {""}
        if not ("model" in makers or makers == {"person"}):
            return False
    digits = stored_digits(_texts(table, added.confidence))
    if added.predicted in table and table[added.predicted].notna().any():
        if added.labelled_by in table and digits.notna().any():
            raise ValueError(
                f"This result has a column {added.predicted!r} of its own, but skhet "
                "now uses that name for the model's labels. Rename the column."
            )
        if added.labelled_by not in table and not _looks_added(table, added):
            return False
        # The model's labels are more like their own column than like any other.
        predicted = table[added.predicted].dropna().map(as_text)
        others = table.loc[predicted.index, ~table.columns.isin(added)]
        n_equal = others.map(as_text).eq(predicted, axis=0).sum()
        return bool(n_equal[column] == n_equal.max())
    if added.labelled_by not in table:
        return False
    if table.columns.get_loc(column) < table.columns.get_loc(added.labelled_by):
        return True
    # The column was moved or added since, and only a 0.3 export's digits tell which.
    return any(
        (digits == _name_sets(table[column], tags).map(digits_of)).any()
        for tags in (False, True)
    )


def _looks_added(table: pd.DataFrame, added: AddedNames) -> bool:
    """Without `labelled_by`, a result shows by the two columns that are left."""
    if not {added.confidence, added.review} <= set(table):
        return False
    return table[added.review].dropna().map(folded).nunique() <= 2


def _texts(table: pd.DataFrame, column: str) -> pd.Series:
    return table.get(column, pd.Series("", table.index)).map(as_text).astype(object)


def _name_sets(cells: pd.Series, tags: bool) -> pd.Series:
    return cells.map(lambda cell: frozenset(map(folded, _names_in(cell, tags))))


def _is_by_person(
    table: pd.DataFrame, column: str, added: AddedNames, tags: bool
) -> pd.Series:
    """Tell which labels differ from the model's, or are marked as a person's."""
    makers = _texts(table, added.labelled_by).map(folded)
    labels = _name_sets(table[column], tags)
    if added.predicted in table:
        is_changed = labels != _name_sets(table[added.predicted], tags)
        return is_changed | (makers == "person")
    is_predicted = makers == "model"
    confidences = _texts(table, added.confidence)
    is_changed, is_certain = corrected_rows(labels, confidences, is_predicted)
    if not is_certain:
        warn(
            f"This result has no column {added.predicted!r}, so a corrected label may "
            f"count only where {added.labelled_by!r} says 'person'."
        )
    return is_changed | ~is_predicted


def _check_tag_cells(cells: pd.Series) -> None:
    """Refuse tags that are written as a list, or joined by another separator."""
    texts = {tidy(cell) for cell in cells.dropna() if not isinstance(cell, list)}
    known = {folded(tag) for text in texts for tag in split_tags(text)}
    for text in sorted(texts):
        problem = "is a list in brackets" if _LISTED.fullmatch(text) else ""
        for separator in _OTHER_SEPARATORS:
            parts = [folded(part) for part in text.split(separator)]
            if len(parts) > 1 and known.issuperset(parts):
                problem = f"joins tags by {separator!r}"
        if problem:
            raise ValueError(
                f"{text!r} in column {cells.name!r} {problem}. Write the tags with "
                "only commas or semicolons between them."
            )


def labels_of_people(
    table: pd.DataFrame, column: str, added: AddedNames, classes: list[str], tags: bool
) -> dict[int, SheetLabel]:
    """Return the labels in `column`, less those that are still as a model gave them."""
    cells = table.get(column, pd.Series(name=column, dtype=object))
    if added.labelled_by in table or added.predicted in table:
        cells = cells[_is_by_person(table, column, added, tags)]
    if tags:
        _check_tag_cells(cells[~cells.map(tidy).isin(classes)])
    try:
        # As in Python, a listed tag is never a mark for no label.
        return read_label_cells(cells, classes, tags, np.nan if tags else None)
    except AmbiguousLabelError as error:
        raise _class_or_empty(str(error.value), column) from None


def _class_or_empty(value: str, column: str) -> InputError:
    """Ask what a value such as -1 means, in the terms of the command."""
    # argparse drops a value that is just two hyphens.
    option = "--," if value == "--" else value
    return InputError(
        f"{value!r} in column {column!r} could be a class or a mark for no label. If "
        f'it is a class, add --classes="{option}". If it is a mark, empty those cells.'
    )


def read_label_cells(
    cells: pd.Series,
    classes: list[str],
    tags: bool,
    missing_label: MissingLabel = np.nan,
) -> dict[int, SheetLabel]:
    """Return the label, or the sorted tags, of each cell that has any."""
    # An empty cell stays as a null, as the rule for marks counts those.
    names = cells.map(lambda cell: _names_in(cell, tags)).explode()
    y = names.to_numpy(dtype=object)
    target = read_later_target(y, classes, missing_label=missing_label)
    marks = names[~target.is_labelled].dropna()
    if len(marks):
        warn(
            f"{marks.iloc[0]!r} in column {cells.name!r} counts as no label; name it "
            "in --classes if it is a class."
        )
    by_line: dict[int, set[str]] = {}
    for position, label in target.labels_by_row().items():
        by_line.setdefault(int(names.index[position]), set()).add(str(label))
    if tags:
        return {line: tuple(sorted(labels)) for line, labels in by_line.items()}
    return {line: labels.pop() for line, labels in by_line.items()}


def _names_in(cell: object, tags: bool) -> list[str]:
    if tags and isinstance(cell, list):  # as Parquet has them
        return [name for tag in cell for name in _names_in(tag, tags)]
    text = tidy(cell)
    return split_tags(text) if tags or not text else [text]


def split_tags(text: str) -> list[str]:
    return [part.strip() for part in re.split("[,;]", text) if part.strip()]


def marked_lines(table: pd.DataFrame, added: AddedNames) -> list[int]:
    """Return the lines that an earlier export marked for review."""
    is_marked = _texts(table, added.review).map(folded).isin(_TICKS)
    return table.index[is_marked].tolist()


def with_leading_zeros(
    labels: dict[int, SheetLabel], known: Iterable[object]
) -> dict[int, SheetLabel]:
    """Undo a spreadsheet's saving of the class 01 as 1, unless 1 is `known` too.

    >>> with_leading_zeros({0: "1", 1: "02", 2: "2", 3: "3"}, ["01", "03", "3"])
    {0: '01', 1: '02', 2: '02', 3: '3'}
    """
    classes = set(map(str, known))
    seen = classes.union(all_members(labels.values()))
    padded = [name for name in seen if _ZERO_PADDED.fullmatch(name)]
    plain = [str(int(name)) for name in padded]
    names = {
        number: name
        for number, name in zip(plain, padded, strict=True)
        if plain.count(number) == 1 and not {number, name} <= classes
    }
    return {
        line: tuple(sorted({names.get(tag, tag) for tag in label}))
        if isinstance(label, tuple)
        else names.get(label, label)
        for line, label in labels.items()
    }
