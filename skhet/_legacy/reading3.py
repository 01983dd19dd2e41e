"""How formats 2 and 3 read rows, as the records of format 4.

These formats numbered all of a featurizer's values in one run of positions: the
vectorizer's columns, then each text's embedding, then each text's word pairs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skhet._legacy import models3
from skhet._records import RECORD_KEY

State = dict[str, Any]
Columns = Sequence[str | int] | None


def featurizer(old: State, columns: Columns, reference_rows: object) -> State:
    """Return a branch's featurizer.

    `columns` are the names or else the positions of the domain's columns, and None for
    plain texts.
    """
    added = _added_blocks(old, columns)
    n_named = len(old["blocks"]) - len(added)
    if old["default_vectorizer"]:
        read = kinds_reader(old["default_vectorizer"], columns, reference_rows)
    else:
        texts = old["encoded_columns"]
        read = reader(old["vectorizer"], columns, reference_rows, texts)
    vectors = old["word_vectors"]
    return _record(
        "featurizer",
        reader=read,
        blocks=_blocks(old["blocks"], [None] * n_named + added),
        keeps_words=old["keeps_words"],
        word_vectors=vectors and _record("linear map", **vectors),
    )


def reader(
    vectorizer: object,
    columns: Columns,
    reference_rows: object,
    text_positions: Sequence[int] = (),
) -> State:
    """Return the reader of a user's vectorizer, or with None of plain numbers."""
    shared = _shared_fields(columns, reference_rows)
    if vectorizer is None:
        return _record("matrix reader", **shared)
    # Only the columns that an encoder read are known to be texts.
    kinds = ["text"]
    if columns is not None:
        kinds = [
            "text" if i in text_positions else "ignored" for i in range(len(columns))
        ]
    return _record("vectorizer reader", **shared, fitted=vectorizer, kind_names=kinds)


def kinds_reader(old: State, columns: Columns, reference_rows: object) -> State:
    """Return the reader for the state of a default vectorizer."""
    if columns is not None or old["columns"] != ["text"]:
        columns = old["columns"]
    return _record(
        "kinds reader",
        **_shared_fields(columns, reference_rows),
        kind_names=old["kinds"],
        kinds=[_KINDS[kind](state) for kind, state in old["readers"]],
    )


def _record(record: str, /, **fields: object) -> State:
    return {RECORD_KEY: record, **fields}


def _shared_fields(columns: Columns, reference_rows: object) -> State:
    names = None
    if columns is not None and len(columns) and isinstance(columns[0], str):
        names = np.array(columns, dtype=object)
    n_columns = None if columns is None else len(columns)
    return {"names": names, "n_columns": n_columns, "typical_rows": reference_rows}


def _added_blocks(old: State, columns: Columns) -> list[State | None]:
    names: Sequence[str | int] = ["text"] if columns is None else columns
    if old["default_vectorizer"]:
        names = old["default_vectorizer"]["columns"]
    encoder = models3.encoder(old["encoder"])
    embeddings = [
        _record(
            "text embedding",
            column=names[i],
            encoder=encoder,
            rank=0,
            centre=None,
            scales=None,
        )
        for i in old["encoded_columns"]
    ]
    pairs = [
        _record("word pairs", column=names[i], vocabulary=_vocabulary(vocabulary))
        for i, vocabulary in old["word_pairs"]
    ]
    return [*embeddings, *pairs]


def _blocks(old_blocks: list[State], added_blocks: list[State | None]) -> list[State]:
    """Return the blocks' records, with the columns that they had in the Features.

    Those were the sparse blocks, then their LSA, and then the dense columns.
    """
    sparse = [block for block in old_blocks if block["lsa_basis"] is not None]
    in_sparse = [i for block in sparse for i in block["positions"].tolist()]
    n_positions = sum(len(block["positions"]) for block in old_blocks)
    n_lsa = sum(block["lsa_basis"].shape[1] for block in sparse)
    column_of = np.full(n_positions, -1)
    column_of[in_sparse] = np.arange(len(in_sparse))
    column_of[column_of < 0] = n_lsa + np.arange(len(in_sparse), n_positions)

    blocks = []
    lsa_start = len(in_sparse)
    for old, added in zip(old_blocks, added_blocks, strict=True):
        basis = old["lsa_basis"]
        lsa_stop = lsa_start + (0 if basis is None else basis.shape[1])
        is_pairs = added is not None and added[RECORD_KEY] == "word pairs"
        positions = old["positions"]
        blocks.append(
            _record(
                "block",
                name=old["name"],
                content="word pairs" if is_pairs else old["kind"],
                positions=positions if added is None else np.arange(len(positions)),
                added=added,
                lsa_basis=basis,
                weight=old["weight"],
                scaler=_scaler(old["scaler"], is_sparse=basis is not None),
                columns=column_of[positions],
                lsa_columns=np.arange(lsa_start, lsa_stop),
            )
        )
        lsa_start = lsa_stop
    return blocks


def _scaler(old: State | None, *, is_sparse: bool) -> State | None:
    if old is None:
        return None
    if is_sparse:
        return _record("sparse scaler", scale=old["scale"])
    return _record("scaler", **old)


def _vocabulary(old: State) -> State:
    return _record(
        "hashed vocabulary" if old.get("has_digests") else "vocabulary",
        ngram_range=old["ngram_range"],
        lines=old["terms"],
        idf=old["idf"],
    )


def _text(old: State) -> State:
    vocabularies = [_vocabulary(vocabulary) for vocabulary in old["vocabularies"]]
    return _record("text column", columns=[old["column"]], vocabularies=vocabularies)


def _category(old: State) -> State:
    categories = list(old["categories"])
    record = "category column"
    if old["boolean"]:
        record = "boolean column"
    elif any(name.startswith("#") for name in categories):
        record = "hashed category column"
    return _record(
        record, columns=[old["column"]], categories=categories, gap=old.get("gap")
    )


def _numbers(old: State) -> State:
    points = old.get("decimal_points")
    marks = dict.fromkeys(old["columns"] if points is None else points, ".")
    marks |= dict.fromkeys(old.get("decimal_commas", ()), ",")
    units = dict(old.get("units", ()))
    formats = [(name, units.get(name, ""), marks.get(name)) for name in marks | units]
    return _record(
        "number columns",
        columns=old["columns"],
        means=old["means"],
        has_gaps=old["has_gaps"],
        formats=formats,
    )


def _date(old: State) -> State:
    day_first = old.get("day_first", False)
    if not isinstance(day_first, dict):  # one value held for every separator
        day_first = dict.fromkeys("-/.", day_first)
    written = _record(
        "date format",
        day_first=day_first,
        zone=old.get("zone", "UTC"),
        first_year=old.get("first_year"),
    )
    return _record(
        "date column",
        columns=[old["column"]],
        written=written,
        cycles=list(old["cycles"]),
        means=old["means"],
    )


def _vector(old: State) -> State:
    return _record("vector column", columns=[old["column"]], means=old["means"])


_KINDS = {
    "text": _text,
    "category": _category,
    "number": _numbers,
    "date": _date,
    "vector": _vector,
}
