"""Deciding, before a reader is fitted, which columns are read as pictures."""

from collections.abc import Iterator

import numpy as np

from skhet._exceptions import InputError, warn
from skhet.columns._image import Image, locate_picture
from skhet.columns._kinds import IGNORED, KindNames, infer_kinds
from skhet.columns._text import Text
from skhet.data._pictures import holds_pictures, is_picture, sample_pictures
from skhet.data._table import ColumnName, Form, Table
from skhet.pretrained._auto import is_auto

GIVE_AN_ENCODER = 'Pass encoder="auto", or an image_encoder.'
PUT_A_FEATURIZER_FIRST = 'Put Featurizer(encoder="auto") before this step.'


def picture_columns(table: Table) -> list[ColumnName]:
    """Return the columns whose cells show that they hold pictures."""
    return [column for column, cells in _object_columns(table) if holds_pictures(cells)]


def plain_kind(table: Table) -> str:
    """Return the kind of rows that came as one cell each, with no column."""
    return Image.name if picture_columns(table) else Text.name


def with_picture_kinds(table: Table, stated: KindNames, cure: str | None) -> KindNames:
    """Return the `stated` kinds, and those of the columns of pictures.

    `cure` is None if there is an encoder of pictures. Otherwise the pictures are
    ignored, and `cure` is the advice in the warning.
    """
    pictures = [c for c, kind in stated.items() if kind == Image.name]
    absent = []
    for column, cells in _object_columns(table):
        if column not in stated and holds_pictures(cells):
            pictures.append(column)
        elif column not in stated and sample_pictures(cells):
            absent.append(column)
    if cure is None:
        kinds = stated | dict.fromkeys(pictures, Image.name)
        if absent:
            _report_absent_files(table, absent, kinds)
        return kinds
    kinds = stated | dict.fromkeys(pictures, IGNORED)
    if pictures and set(pictures) <= set(table.columns):
        _report_no_encoder(table, pictures, kinds, cure)
    return kinds


def warn_of_no_pictures(image_encoder: object, domains: list[KindNames]) -> None:
    """Warn if the user chose a model of pictures, and no data set has any."""
    is_chosen = image_encoder is not None and not is_auto(image_encoder)
    if is_chosen and not any(Image.name in kinds.values() for kinds in domains):
        warn(
            "There is an image_encoder, but no column of pictures for it to encode. "
            "URLs are not fetched, so download such files first.",
            in_python="If paths have no suffix, give their column the kind 'image' in "
            "column_kinds.",
        )


def _object_columns(table: Table) -> Iterator[tuple[ColumnName, np.ndarray]]:
    if table.form is Form.SPARSE or len(table) == 0:
        return
    is_array = table.form is Form.ARRAY
    if is_array and not (table.has_columns and table.given.dtype.kind in "OUST"):
        return
    if table.form is Form.TEXTS:
        yield table.columns[0], table.given
        return
    for column, dtype in zip(table.columns, table.cells.dtypes, strict=True):
        if dtype.kind == "O":
            yield column, table.objects(column)


def _has_other_columns(table: Table, kinds: KindNames) -> bool:
    return set(infer_kinds(table.cells, kinds).values()) != {IGNORED}


def _subject(table: Table, columns: list[ColumnName]) -> str:
    if not table.has_columns:
        return table.name
    subject = f"Column {' and '.join(map(repr, columns))}"
    if table.name == "X":
        return subject
    return f"{subject} of {table.name[0].lower()}{table.name[1:]}"


def _report_no_encoder(
    table: Table, columns: list[ColumnName], kinds: KindNames, cure: str
) -> None:
    fact = f"{_subject(table, columns)} holds pictures, which only an encoder can read"
    if not _has_other_columns(table, kinds):
        raise InputError(
            f"{fact}, and there is nothing else to learn from.", in_python=cure
        )
    warn(
        f"{fact}, so it is ignored.",
        in_python=f"{cure} Or set column_kinds={{{columns[0]!r}: 'ignored'}}.",
    )


def _report_absent_files(
    table: Table, columns: list[ColumnName], kinds: KindNames
) -> None:
    """Warn of columns that name missing picture files, or raise if there is no other.

    They may be mere names, or else paths from another folder.
    """
    cells = table.objects(columns[0])
    row = next(row for row, cell in enumerate(cells) if is_picture(cell))
    fact = (
        f"{_subject(table, columns)} names pictures whose files are missing, such as "
        f"{locate_picture(table, columns[0], row)}"
    )
    advice = "Give full paths, or paths from the working folder."
    in_python = f"To read the names, set column_kinds={{{columns[0]!r}: 'text'}}."
    if not _has_other_columns(table, kinds | dict.fromkeys(columns, IGNORED)):
        raise InputError(f"{fact}. {advice}", in_python=in_python)
    warn(f"{fact}, so no picture is read. {advice}", in_python=in_python)
