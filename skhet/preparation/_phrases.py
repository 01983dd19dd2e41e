"""Comparing rows with short phrases, such as the names of the classes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from skhet.preparation._blocks import WORDS, Block
from skhet.preparation._columns import ColumnMap
from skhet.preparation._data import PreparedData
from skhet.preparation._text import NGRAM_PREFIX

# Any two words share shorter runs of characters by chance.
_TELLING_NGRAM = 4


def read_phrases(data: PreparedData, phrases: Sequence[str]) -> ColumnMap | None:
    """Return the map from rows to their likeness to each phrase; None if not texts.

    A phrase that matches nothing gets coefficients of zero.
    """
    feature_map = data.target.feature_map
    blocks = [block for block in feature_map.blocks if block.has_unit_rows]
    if not (blocks and feature_map.takes_texts):
        return None
    columns = feature_map.columns(feature_map.vectorize_phrases(phrases, data.memory))
    parts = []
    for block in blocks:
        own = columns.select(block.positions).joined()
        own = own.toarray() if sparse.issparse(own) else own
        if block.kind == WORDS:
            own = own * _is_found(data, block, own, phrases)[:, None]
            own = _with_related_words(data, block, own)
        parts.append(own)
    positions = np.concatenate([block.positions for block in blocks])
    coef = np.hstack(parts).T.astype(np.float32)
    return ColumnMap(positions, np.ascontiguousarray(coef), np.zeros(len(phrases)))


def _is_found(
    data: PreparedData, block: Block, own: np.ndarray, phrases: Sequence[str]
) -> np.ndarray:
    """Tell which phrases share a word with the rows, or a telling part of one."""
    is_used = data.sample_columns.select(block.positions).squares() > 0
    names, found = data.target.column_names, []
    for phrase, row in zip(phrases, own, strict=True):
        shared = block.positions[is_used & (row != 0)]
        needed = min([_TELLING_NGRAM, *map(len, phrase.split())])
        lengths = [needed if names is None else _matched(names[i]) for i in shared]
        found.append(max(lengths, default=-1) >= needed)
    return np.array(found)


def _matched(name: str) -> int:
    if not name.startswith(NGRAM_PREFIX):
        return _TELLING_NGRAM
    return len(name.removeprefix(NGRAM_PREFIX).strip())


def _with_related_words(
    data: PreparedData, block: Block, own: np.ndarray
) -> np.ndarray:
    """Average the cosine of the words themselves with that of their LSA."""
    if (basis := block.lsa_basis) is None:
        return own
    rows = data.sample_columns[:1000].select(block.positions).sparse
    kept = row_norms(rows @ basis).sum() / (row_norms(rows).sum() or 1.0)
    related = block.weight * normalize(own @ basis) @ basis.T / (kept or 1.0)
    return (own + related) / 2
