"""Featurizer: one domain's fitted way from rows to Features.

The columns fall into blocks, each scaled alone so that none drowns another.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd, row_norms

from skhet import _constants
from skhet._constants import EMBEDDING_WORTH, ONE_HOT_WEIGHT, WORDS_WORTH
from skhet.data._encoders import FittedEncoder, encode
from skhet.data._rows import BATCH_ROWS, Matrix, apply_vectorizer, fit_vectorizer
from skhet.preparation._features import (
    EMBEDDING,
    WORDS,
    Features,
    LinearMap,
    as_dense,
    sample_rows,
    take_columns,
    unit_rows,
)
from skhet.preparation._table import column_texts, one_hot_runs
from skhet.preparation._text import Vocabulary, fit_word_pairs, vectorize_word_pairs
from skhet.preparation._vectorizer import (
    DefaultVectorizer,
    phrase_matrix,
    text_columns,
    text_steps,
)

# With WORDS and EMBEDDING, the kinds of block.
NUMBERS, CATEGORIES, DATE = "numbers", "categories", "date"
_KIND_OF_READ_BLOCK = {"vector": NUMBERS, "category": CATEGORIES, "missing": CATEGORIES}
_DEFAULT_LSA_COMPONENTS = 200
# The 5% to 95% range of a normal distribution, in standard deviations.
_NORMAL_RANGE = 3.29
# No word holds this share of the squared length of the texts.
_MAX_WORD_ENERGY = 0.1


@dataclass(frozen=True)
class Scaler:
    """Soft-clips each column around its median, and then standardises it.

    With d = x - median, the result is
    ``(median + d / sqrt(1 + (softness * d)**2) - offset) / scale``.
    """

    median: np.ndarray
    softness: np.ndarray
    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, table: np.ndarray, strength: float) -> Self:
        """A `strength` of 1 standardises in full, and 0 changes nothing."""
        ordered, n_rows = np.sort(table, axis=0), len(table)
        # Always the mean of two values, as a saved model holds no single row's.
        middle = np.clip([n_rows // 2 - 1, (n_rows + 1) // 2], 0, n_rows - 1)
        median = ordered[middle].mean(axis=0)
        cut = -(-n_rows // 20) if n_rows > 4 else 0
        spreads = (ordered[-1 - cut] - ordered[cut]) / _NORMAL_RANGE
        # A column that is nearly constant is measured by its other values.
        for column in np.flatnonzero(spreads == 0):
            others = abs(table[:, column] - median[column])
            spreads[column] = np.median(others[others > 0]) if others.any() else 1.0
        softness = strength / (_constants.CLIP_DEVIATIONS * spreads)
        clipped = cls(median, softness, np.zeros(1), np.ones(1))(table)
        scale = np.where(np.ptp(clipped, axis=0) > 0, clipped.std(axis=0), 1)
        return cls(median, softness, strength * clipped.mean(axis=0), scale**strength)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        deviations = table - self.median
        clipped = self.median + deviations / np.hypot(1, self.softness * deviations)
        return (clipped - self.offset) / self.scale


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

    def scale(self, values: Matrix) -> Matrix:
        """Return its columns with the scaler, unit length and weight applied."""
        if self.is_sparse:
            values = _canonical_csr(values)
            if self.scaler is not None:  # only in older files
                values.data /= self.scaler.scale[values.indices]
        else:
            values = as_dense(values)
            values = values if self.scaler is None else self.scaler(values)
        if self.is_sparse or self.has_unit_rows:
            values = unit_rows(values)
        values *= self.weight
        return values


@dataclass(frozen=True, eq=False)
class Featurizer:
    """The vectorizer, the encoder, and one scale for each block of their output.

    The blocks' positions run through the vectorizer's columns, then the encoder's
    vectors of each text, then the word pairs of each text. The dense Features are the
    LSA of each sparse block, the dense columns in order, and the mean word vector.
    """

    vectorizer: Any
    blocks: list[Block]
    keeps_words: bool  # whether the network reads the sparse columns, and not their LSA
    encoder: FittedEncoder | None = None
    encoded_columns: tuple[int, ...] = ()  # the positions of the texts in a table
    word_pairs: dict[int, Vocabulary] = field(default_factory=dict)  # by such positions
    word_vectors: LinearMap | None = None

    @property
    def vectorized_blocks(self) -> list[Block]:
        """The blocks of the vectorizer's own columns."""
        n_added = len(self.encoded_columns) + len(self.word_pairs)
        return self.blocks[: len(self.blocks) - n_added]

    @property
    def encoded_blocks(self) -> list[Block]:
        """The blocks of the encoder's vectors."""
        return self.blocks[len(self.vectorized_blocks) :][: len(self.encoded_columns)]

    @property
    def n_vectorized(self) -> int:
        return sum(len(block.positions) for block in self.vectorized_blocks)

    @property
    def takes_texts(self) -> bool:
        """Whether `read_phrases` means anything."""
        if isinstance(self.vectorizer, DefaultVectorizer):
            return self.vectorizer.has_text
        return bool(text_steps(self.vectorizer) or self.encoded_columns)

    @cached_property
    def n_sparse(self) -> int:
        return sum(len(block.positions) for block in self.blocks if block.is_sparse)

    @cached_property
    def lsa_columns(self) -> list[np.ndarray]:
        """For each block, the columns of Features that hold its LSA."""
        widths = [
            0 if b.lsa_basis is None else b.lsa_basis.shape[1] for b in self.blocks
        ]
        return np.split(self.n_sparse + np.arange(sum(widths)), np.cumsum(widths)[:-1])

    @cached_property
    def columns(self) -> np.ndarray:
        """For each position, its column in Features."""
        n_positions = sum(len(block.positions) for block in self.blocks)
        words = [i for b in self.blocks if b.is_sparse for i in b.positions.tolist()]
        columns = np.full(n_positions, -1)
        columns[words] = np.arange(self.n_sparse)
        n_lsa = sum(map(len, self.lsa_columns))
        columns[columns < 0] = n_lsa + np.arange(self.n_sparse, n_positions)
        return columns

    @property
    def n_own_dense(self) -> int:
        """The number of dense Features before the mean word vector."""
        return sum(map(len, self.lsa_columns)) + len(self.columns) - self.n_sparse

    def vectorize(self, rows: Any, memory: Any = None, verbose: int = 0) -> list[Any]:
        """Return the unscaled output of the vectorizer, then of each later block."""
        matrix = apply_vectorizer(self.vectorizer, rows)
        texts = column_texts(rows, {*self.encoded_columns, *self.word_pairs})
        return [matrix, *self._later_parts(texts, memory, verbose)]

    def read_phrases(self, phrases: Sequence[str], memory: Any = None) -> Features:
        """Return rows that have a phrase as each of their texts.

        Only the blocks of words and embeddings mean anything in them.
        """
        matrix = phrase_matrix(self.vectorizer, phrases, self.n_vectorized)
        texts = dict.fromkeys([*self.encoded_columns, *self.word_pairs], phrases)
        return self.scale([matrix, *self._later_parts(texts, memory, 0)])

    def _later_parts(self, texts: Any, memory: Any, verbose: int) -> Iterator[Matrix]:
        for i in self.encoded_columns:
            yield encode(self.encoder, texts[i], memory=memory, verbose=verbose)
        for i, vocabulary in self.word_pairs.items():
            yield vectorize_word_pairs(texts[i], vocabulary)

    def scale(self, parts: Sequence[Matrix]) -> Features:
        """Return the Features of what `vectorize` returned."""
        matrix, *later = parts
        own = [take_columns(matrix, b.positions) for b in self.vectorized_blocks]
        dense, words = np.empty((matrix.shape[0], self.n_own_dense)), []
        blocks = zip(self.blocks, [*own, *later], self.lsa_columns, strict=True)
        for block, values, lsa_columns in blocks:
            values = block.scale(values)
            if block.is_sparse:
                words.append(values)
                lsa = unit_rows((values @ block.lsa_basis).astype(float))
                dense[:, lsa_columns - self.n_sparse] = block.weight * lsa
            else:
                dense[:, self.columns[block.positions] - self.n_sparse] = values
        if not words:
            features = Features.of_dense(dense)
        else:
            features = Features(sparse.hstack(words, format="csr"), dense)
        if self.word_vectors is None:
            return features
        return features.beside(self.word_vectors(features))

    def batches(self, parts: Sequence[Matrix]) -> Iterator[Features]:
        """Yield the same, a batch of rows at a time, to bound the memory."""
        is_long = parts[0].shape[0] > BATCH_ROWS
        for batch in gen_batches(parts[0].shape[0], BATCH_ROWS):
            yield self.scale([part[batch] for part in parts] if is_long else parts)

    def scale_compactly(self, parts: Sequence[Matrix]) -> Features:
        """Return the same in single precision."""
        return Features.stack([own.compact() for own in self.batches(parts)])

    def scale_columns(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Scale values of the vectorizer's dense columns at these positions."""
        scaled = np.empty(values.shape)
        for block in self.vectorized_blocks:
            if (own := np.isin(positions, block.positions)).any():
                within = np.searchsorted(block.positions, positions[own])
                whole = np.zeros((len(values), len(block.positions)))
                whole[:, within] = values[:, own]
                scaled[:, own] = block.scale(whole)[:, within]
        return scaled

    def input_columns(self, features: Features) -> np.ndarray:
        """Return the columns of Features that are the x of Eq. 1."""
        every = np.arange(features.n_columns)
        if not self.keeps_words:
            return every[self.n_sparse :]
        return np.r_[self.columns, every[self.n_sparse + self.n_own_dense :]]

    def inputs(self, features: Features) -> Matrix:
        """Return the x of Eq. 1."""
        if not self.keeps_words:
            return features.dense
        return features.select(self.input_columns(features))

    def to_state(self) -> dict[str, Any]:
        """Return plain containers, and the user's own vectorizer and encoder."""
        is_default = isinstance(self.vectorizer, DefaultVectorizer)
        return {
            "vectorizer": None if is_default else self.vectorizer,
            "default_vectorizer": self.vectorizer.to_state() if is_default else None,
            "blocks": [
                vars(block) | {"scaler": block.scaler and dict(vars(block.scaler))}
                for block in self.blocks
            ],
            "keeps_words": self.keeps_words,
            "encoder": self.encoder and self.encoder.to_state(),
            "encoded_columns": list(self.encoded_columns),
            "word_pairs": [[i, v.to_state()] for i, v in self.word_pairs.items()],
            "word_vectors": self.word_vectors and dict(vars(self.word_vectors)),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        default, vectors = state["default_vectorizer"], state["word_vectors"]
        return cls(
            DefaultVectorizer.from_state(default) if default else state["vectorizer"],
            [
                Block(**own | {"scaler": own["scaler"] and Scaler(**own["scaler"])})
                for own in state["blocks"]
            ],
            state["keeps_words"],
            FittedEncoder.from_state(state["encoder"]),
            tuple(state["encoded_columns"]),
            {i: Vocabulary.from_state(saved) for i, saved in state["word_pairs"]},
            vectors and LinearMap(**vectors),
        )


def fit_featurizer(
    rows: Any,
    vectorizer: Any,
    *,
    lsa_components: int | None,
    scale: str | bool,
    is_embedding: bool,
    name: str,
) -> tuple[Featurizer, Matrix]:
    """Fit the vectorizer and each of its blocks. Also return its unscaled output."""
    vectorizer, matrix = fit_vectorizer(vectorizer, rows, name)
    n_components = lsa_components or _DEFAULT_LSA_COMPONENTS
    sample = matrix[sample_rows(matrix.shape[0])]
    blocks = [Block(EMBEDDING, EMBEDDING, np.arange(matrix.shape[1]))]
    if not is_embedding:
        blocks = [
            part
            for block in _find_blocks(vectorizer, sample)
            for part in _split_numbers(block, sample, n_components)
        ]
    blocks = [_fit_block(block, sample, n_components, scale) for block in blocks]
    if len(blocks) == 1:
        # A single block is not reweighted, so its features keep their units.
        blocks = [replace(blocks[0], weight=1.0)]
    return Featurizer(vectorizer, blocks, lsa_components is None), matrix


def with_text_blocks(
    featurizer: Featurizer,
    rows: Any,
    encoder: Any,
    has_pairs: bool,
    memory: Any,
    verbose: int,
) -> tuple[Featurizer, list[Matrix]]:
    """Add the encoder's vectors and the word pairs of each text, and return them."""
    # With a vectorizer of their own, users have chosen which terms count.
    has_pairs &= isinstance(featurizer.vectorizer, DefaultVectorizer)
    names = text_columns(rows, featurizer.vectorizer)
    texts, blocks = column_texts(rows, names), list(featurizer.blocks)
    words = max(block.weight for block in blocks) or 1.0
    parts, vocabularies = [], {}

    def add(name: str, kind: str, part: Matrix, basis: Any, weight: float) -> None:
        positions = sum(len(b.positions) for b in blocks) + np.arange(part.shape[1])
        blocks.append(Block(name, kind, positions, basis, weight))
        parts.append(part)

    if encoder is not None and texts:
        encoder = FittedEncoder.of(encoder)
        featurizer = replace(featurizer, encoder=encoder, encoded_columns=tuple(texts))
    for i in featurizer.encoded_columns:
        vectors = encode(encoder, texts[i], memory=memory, verbose=verbose)
        weight = (EMBEDDING_WORTH / WORDS_WORTH) ** 0.5 * words
        add(f"{names[i]}:{EMBEDDING}", EMBEDDING, vectors, None, weight)
    for i in texts if has_pairs else ():
        vocabulary, pairs = fit_word_pairs(texts[i])
        if vocabulary.terms:
            vocabularies[i] = vocabulary
            # Their LSA would follow the commonest pairs, and lose the topics.
            no_lsa = np.zeros((pairs.shape[1], 0), dtype=np.float32)
            add(f"{names[i]}:pairs", WORDS, pairs, no_lsa, words)
    return replace(featurizer, blocks=blocks, word_pairs=vocabularies), parts


def _find_blocks(vectorizer: Any, sample: Matrix) -> Iterator[Block]:
    """Yield the blocks that a fitted vectorizer tells of, with the rest as numbers."""
    positions = np.arange(sample.shape[1])
    if isinstance(vectorizer, DefaultVectorizer):
        for name, kind, own in vectorizer.blocks_:
            yield Block(name, _KIND_OF_READ_BLOCK.get(kind, kind), positions[own])
        return
    rest = np.ones(len(positions), dtype=bool)
    for name, _, outputs in text_steps(vectorizer):
        own, rest[outputs] = sample[:, outputs], False
        # Hashed words have signs, but are mostly zeros. LSA is neither.
        is_bag = own.min() >= 0 or 2 * (own != 0).sum() < np.prod(own.shape)
        yield Block(name, WORDS if is_bag else EMBEDDING, positions[outputs])
    if rest.any():
        yield Block(NUMBERS, NUMBERS, positions[rest])


def _split_numbers(block: Block, sample: Matrix, max_dense: int) -> list[Block]:
    """Tell one-hot groups, bags of words and numbers apart by their values alone.

    Names cannot do it, as `pd.get_dummies` and most Pipelines give none that say so.
    Nor can the container, as sparse and dense input must agree.
    """
    if block.kind != NUMBERS:
        return [block]
    sample = take_columns(sample, block.positions)
    n_rows, n_columns = sample.shape
    low, high = (as_dense(own).ravel() for own in (sample.min(0), sample.max(0)))
    squared = sample.astype(float).power(2) if sparse.issparse(sample) else sample**2.0
    n_nonzero, n_ones, squares = (
        np.ravel(values.sum(axis=0, dtype=float))
        for values in (sample != 0, sample == 1, squared)
    )
    varies = low < high
    is_binary = (n_ones == n_nonzero) & varies
    binary = np.flatnonzero(is_binary)
    groups = [binary[run] for run in one_hot_runs(sparse.csc_matrix(sample[:, binary]))]
    rest = np.ones(n_columns, dtype=bool)
    for group in groups:
        rest[group] = False

    is_rare = rest & (2 * n_nonzero <= n_rows)
    is_weak = squares <= _MAX_WORD_ENERGY * squares[is_rare].sum()
    words = rest & is_weak & ((low >= 0) | is_rare)
    used = words & varies
    if used.sum() <= max_dense or 2 * n_nonzero[used].mean() >= n_rows:
        # A few texts use few words, so many rare or empty columns also count as words.
        words = rest & (rest.sum() > max_dense and (is_rare | ~varies)[rest].all())
    rest, positions = rest & ~words, block.positions
    blocks = [
        Block(WORDS, WORDS, positions[words]),
        Block(NUMBERS, NUMBERS, positions[rest & ~is_binary]),
        Block("flags", CATEGORIES, positions[rest & is_binary]),
        *(Block("one-hot", CATEGORIES, positions[group]) for group in groups),
    ]
    return [block for block in blocks if block.positions.size]


def _fit_block(block: Block, sample: Matrix, n_components: int, scale: Any) -> Block:
    sample = take_columns(sample, block.positions)
    if block.kind == WORDS:
        basis = lsa_basis(sample, n_components)
        return replace(block, lsa_basis=basis, weight=WORDS_WORTH**0.5)
    if block.kind == CATEGORIES:
        is_wide = sample.shape[1] > n_components
        reduced = lsa_basis(sample, n_components) if is_wide else None
        return replace(block, lsa_basis=reduced, weight=ONE_HOT_WEIGHT)
    table = as_dense(sample)
    if block.kind == EMBEDDING:
        scaler = Scaler.fit(table, 1.0) if scale is True else None
        return replace(block, scaler=scaler, weight=WORDS_WORTH**0.5)
    # A date has no units in common with anything, so it is always standardised.
    scale = block.kind == DATE or scale
    if strength := _mixed_units(table) if scale == "auto" else float(scale):
        scaler = Scaler.fit(table, strength)
        block, table = replace(block, scaler=scaler), scaler(table)
    # The mean numeric column, or a whole date, gets a variance of 1.
    variances = table.var(axis=0)[np.ptp(table, axis=0) > 0]
    if not variances.any():
        return replace(block, weight=0.0)
    variance = variances.sum() if block.kind == DATE else variances.mean()
    return replace(block, weight=float(variance**-0.5))


def _mixed_units(table: np.ndarray) -> float:
    """Return how far the widest column would drown the others, from 0 to 1."""
    ranges = np.ptp(table, axis=0)
    if not ranges.any():
        return 0.0
    # A low quantile, so that a few nearly constant columns do not look like a unit.
    ratio = ranges.max() / np.quantile(ranges[ranges > 0], 0.2, method="inverted_cdf")
    if 0.1 < row_norms(table).max() <= 1.001:
        ratio /= _constants.UNIT_BALL_ALLOWANCE
    bounds = np.log([_constants.SHARED_UNITS_RATIO, _constants.MIXED_UNITS_RATIO])
    return float(np.interp(np.log(ratio), bounds, [0, 1]))


def lsa_basis(columns: Matrix, n_components: int) -> np.ndarray:
    """Return the leading right singular vectors of the rows at unit length."""
    columns = _canonical_csr(columns)
    if columns.nnz == 0:
        return np.zeros((columns.shape[1], 1), dtype=np.float32)
    columns = unit_rows(columns[np.diff(columns.indptr) > 0])
    # A fixed seed lets `memory` serve estimators with any random_state.
    _, strengths, basis = randomized_svd(
        columns, min(n_components, *columns.shape), n_iter=5, random_state=0
    )
    return np.ascontiguousarray(basis[strengths >= 1e-4 * strengths[0]].T)


def _canonical_csr(matrix: Matrix) -> sparse.csr_matrix:
    """Return a float32 copy with sorted indices and no stored zero."""
    matrix = sparse.csr_matrix(matrix, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
