"""Turning the parameters `encoder` and `image_encoder` into the models of a fit."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from skhet.columns._kinds import KindNames, infer_kinds
from skhet.columns._text import Text, column_texts
from skhet.data._encoders import as_encoders
from skhet.data._rows import sample_rows
from skhet.data._table import Form, Table
from skhet.pretrained._auto import choose_encoders, is_auto
from skhet.reading._picture_columns import plain_kind

_SAMPLE_TEXTS = 300
# Shorter texts are often names or titles, which look foreign in any language. Bytes
# are counted, as Chinese says as much in a third of the characters.
_SENTENCE_BYTES = 64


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
    samples = [sample for table in tables for sample in _sample_texts(table, stated)]
    return Encoders(
        list(choose_encoders(samples)),
        encoder if image_encoder is None else image_encoder,
    )


def _sample_texts(table: Table, stated: KindNames) -> list[list[str]]:
    """Return a sample of all the table's texts, and one of each column of sentences."""
    if table.holds_only_numbers:
        return []
    if table.form is Form.TEXTS:
        kinds = dict.fromkeys(table.columns, plain_kind(table)) | stated
    else:
        kinds = infer_kinds(table.cells, stated)
    sample = table.take(sample_rows(len(table), _SAMPLE_TEXTS))
    columns = [column for column in sample.columns if kinds.get(column) == Text.name]
    texts = [list(filter(None, column_texts(sample, column))) for column in columns]
    return [list(chain.from_iterable(texts)), *filter(_are_sentences, texts)]


def _are_sentences(texts: list[str]) -> bool:
    n_bytes = sum(len(text.encode(errors="replace")) for text in texts)
    return n_bytes > _SENTENCE_BYTES * len(texts)
