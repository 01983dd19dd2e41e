"""Blocks: the groups of columns that are scaled, reduced and weighed together."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skhet.data._rows import Matrix
from skhet.preparation._scaling import Scaler
from skhet.preparation._steps import text_steps
from skhet.preparation._table import one_hot_runs
from skhet.preparation._vectorizer import DefaultVectorizer

WORDS, EMBEDDING, NUMBERS, CATEGORIES = "words", "embedding", "numbers", "categories"
# A date has no units in common with anything, so it is always standardised.
DATE = "date"
_KIND_OF_READ_BLOCK = {
    "words": WORDS,
    "characters": WORDS,
    "numbers": NUMBERS,
    "vector": NUMBERS,
    "date": DATE,
    "category": CATEGORIES,
    "missing": CATEGORIES,
}
# No word holds this share of the squared length of the texts.
_MAX_WORD_ENERGY = 0.1


@dataclass(frozen=True)
class Block:
    """Some of a domain's columns."""

    name: str
    kind: str
    positions: np.ndarray
    lsa_basis: np.ndarray | None = None  # (len(positions), n_components), if sparse
    weight: float = 1.0  # the factor on its columns
    scaler: Scaler | None = None

    @property
    def is_sparse(self) -> bool:
        return self.lsa_basis is not None

    @property
    def has_unit_rows(self) -> bool:
        return self.kind in (WORDS, EMBEDDING)


def find_blocks(vectorizer: Any, sample: Matrix, max_dense_columns: int) -> list[Block]:
    """Return the blocks of the output of a fitted vectorizer, which may be None."""
    if isinstance(vectorizer, DefaultVectorizer):
        known = _blocks_of_default(vectorizer)
    else:
        known = _blocks_of_text_steps(vectorizer, sample)
    blocks = []
    for block in known:
        if block.kind != NUMBERS:
            blocks.append(block)
            continue
        own = block.positions
        numbers = sample if len(known) == 1 else sample[:, own]
        blocks += [
            replace(part, positions=own[part.positions])
            for part in _blocks_by_values(numbers, max_dense_columns)
        ]
    return blocks


def _blocks_of_default(vectorizer: DefaultVectorizer) -> list[Block]:
    """Return a DefaultVectorizer's blocks, with a text's words and n-grams as one."""
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for name, read_as, columns in vectorizer.blocks_:
        kind = _KIND_OF_READ_BLOCK[read_as]
        if kind == WORDS:
            name = f"{name.rpartition(':')[0]}:{WORDS}"
        groups[name, kind].extend(range(columns.start, columns.stop))
    return [Block(name, kind, np.array(own)) for (name, kind), own in groups.items()]


def _blocks_of_text_steps(vectorizer: Any, sample: Matrix) -> list[Block]:
    """Return a block for each of the user's text vectorizers, and one for the rest."""
    blocks, positions = [], np.arange(sample.shape[1])
    rest = np.ones(len(positions), dtype=bool)
    for name, _, outputs in text_steps(vectorizer):
        own = sample[:, outputs]
        # Hashed words have signs, but are mostly zeros. LSA is neither.
        is_bag = own.min() >= 0 or 2 * (own != 0).sum() < np.prod(own.shape)
        kind = WORDS if is_bag else EMBEDDING
        blocks.append(Block(f"{name}:{kind}", kind, positions[outputs]))
        rest[outputs] = False
    if rest.any():
        blocks.append(Block(NUMBERS, NUMBERS, positions[rest]))
    return blocks


def _blocks_by_values(sample: Matrix, max_dense_columns: int) -> list[Block]:
    """Tell one-hot groups, bags of words and numbers apart by their values alone.

    Names cannot do it, as `pd.get_dummies` and most Pipelines give none that say so.
    Nor can the container, as sparse and dense input must agree.
    """
    n_rows, n_columns = sample.shape
    low, high, n_nonzero, squares, is_binary = _column_statistics(sample)
    varies = low < high
    binary = np.flatnonzero(is_binary & varies)
    groups = [binary[run] for run in one_hot_runs(sparse.csc_matrix(sample[:, binary]))]
    rest = np.ones(n_columns, dtype=bool)
    for group in groups:
        rest[group] = False

    is_rare = rest & (2 * n_nonzero <= n_rows)
    is_foreign = (squares > _MAX_WORD_ENERGY * squares[is_rare].sum()) | (
        (low < 0) & ~is_rare
    )
    words = rest & ~is_foreign
    used = words & varies
    if used.sum() <= max_dense_columns or 2 * n_nonzero[used].mean() >= n_rows:
        # A few texts have few words, but a wide vocabulary still gives them away.
        is_bag = rest.sum() > max_dense_columns and (is_rare | ~varies)[rest].all()
        words = rest & is_bag
    flags = rest & ~words & is_binary & varies
    blocks = [
        Block(WORDS, WORDS, np.flatnonzero(words)),
        Block(NUMBERS, NUMBERS, np.flatnonzero(rest & ~words & ~flags)),
        Block("flags", CATEGORIES, np.flatnonzero(flags)),
        *(Block(f"one-hot {group[0]}", CATEGORIES, group) for group in groups),
    ]
    return [block for block in blocks if block.positions.size]


def _column_statistics(sample: Matrix) -> tuple[np.ndarray, ...]:
    if sparse.issparse(sample):
        low, high = (m(axis=0).toarray().ravel() for m in (sample.min, sample.max))
        squares = sample.astype(float).power(2)
    else:
        low, high, squares = sample.min(axis=0), sample.max(axis=0), sample**2.0
    n_nonzero, n_ones, squares = (
        np.asarray(values.sum(axis=0, dtype=float)).ravel()
        for values in (sample != 0, sample == 1, squares)
    )
    return low, high, n_nonzero, squares, n_ones == n_nonzero
