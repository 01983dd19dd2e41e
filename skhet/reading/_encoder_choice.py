"""Turning the parameters `encoder` and `image_encoder` into the models of a fit."""

from collections.abc import Sequence
from typing import NamedTuple

from skhet.columns._kinds import KindNames, infer_kinds
from skhet.columns._text import Text, column_texts
from skhet.data._encoders import as_encoders
from skhet.data._rows import sample_rows
from skhet.data._table import Form, Table
from skhet.pretrained._auto import choose_encoders, is_auto
from skhet.reading._picture_columns import plain_kind

_SAMPLE_TEXTS = 300


class Encoders(NamedTuple):
    """The values of the two parameters, with the encoders of texts as a list."""

    encoder: list[object]
    image_encoder: object


def resolve_encoders(
    encoder: object, image_encoder: object, tables: Sequence[Table], stated: KindNames
) -> Encoders:
    """Make one choice for all these tables, so that their vectors mean the same."""
    if not is_auto(encoder):
        return Encoders(as_encoders(encoder), image_encoder)
    samples = [_sample_texts(table, stated) for table in tables]
    return Encoders(
        list(choose_encoders(samples)),
        encoder if image_encoder is None else image_encoder,
    )


def _sample_texts(table: Table, stated: KindNames) -> list[str]:
    if table.holds_only_numbers:
        return []
    if table.form is Form.TEXTS:
        kinds = dict.fromkeys(table.columns, plain_kind(table)) | stated
    else:
        kinds = infer_kinds(table.cells, stated)
    sample = table.take(sample_rows(len(table), _SAMPLE_TEXTS))
    columns = [column for column in sample.columns if kinds.get(column) == Text.name]
    return [text for column in columns for text in column_texts(sample, column) if text]
