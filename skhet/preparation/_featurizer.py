"""Featurizer: one domain's fitted way from rows to Features."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd, row_norms

from skhet._constants import (
    CLIP_DEVIATIONS,
    EMBEDDING_WORTH,
    MIXED_UNITS_RATIO,
    ONE_HOT_WEIGHT,
    SHARED_UNITS_RATIO,
    UNIT_BALL_ALLOWANCE,
    WORDS_WORTH,
)
from skhet.data._encoders import FittedEncoder, encode
from skhet.data._rows import (
    BATCH_ROWS,
    Matrix,
    apply_vectorizer,
    as_matrix,
    fit_vectorizer,
    output_names,
    reads_texts,
)
from skhet.preparation._cells import read_texts
from skhet.preparation._features import (
    EMBEDDING,
    WORDS,
    Features,
    LinearMap,
    as_dense,
    canonical_csr,
    sample_rows,
)
from skhet.preparation._table import as_table, infer_kinds, is_table, one_hot_runs
from skhet.preparation._text import Vocabulary, fit_word_pairs, vectorize_word_pairs
from skhet.preparation._vectorizer import (
    DefaultVectorizer,
    first_steps,
    is_dropped,
    phrase_matrix,
    text_steps,
)

# The 5% to 95% range of a normal distribution, in standard deviations.
_NORMAL_RANGE = 3.29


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
        # Always the mean of two values, as a saved model holds no single row's.
        n_rows = len(table)
        middle = np.clip([n_rows // 2 - 1, (n_rows + 1) // 2], 0, n_rows - 1)
        median = np.sort(table, axis=0)[middle].mean(axis=0)
        softness = strength / (CLIP_DEVIATIONS * robust_deviations(table, median))
        clipped = soft_clip(table, median, softness)
        deviations = np.where(np.ptp(clipped, axis=0) > 0, clipped.std(axis=0), 1)
        offset = strength * clipped.mean(axis=0)
        return cls(median, softness, offset, deviations**strength)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return (soft_clip(table, self.median, self.softness) - self.offset) / self.scale


def soft_clip(
    table: np.ndarray, centre: np.ndarray, softness: np.ndarray
) -> np.ndarray:
    """Pull the values to within ``1 / softness`` of the centre."""
    deviations = table - centre
    return centre + deviations / np.hypot(1, softness * deviations)


def robust_deviations(table: np.ndarray, median: np.ndarray) -> np.ndarray:
    """Return each column's spread, which its most extreme value does not affect."""
    ordered = np.sort(table, axis=0)
    cut = -(-len(table) // 20) if len(table) > 4 else 0
    deviations = (ordered[-1 - cut] - ordered[cut]) / _NORMAL_RANGE
    # A column that is nearly constant is measured by its other values.
    for column in np.flatnonzero(deviations == 0):
        others = abs(table[:, column] - median[column])
        deviations[column] = np.median(others[others > 0]) if others.any() else 1.0
    return deviations


def mixed_units(table: np.ndarray) -> float:
    """Return how far the widest column would drown the others, from 0 to 1."""
    ranges = np.ptp(table, axis=0)
    ranges = ranges[ranges > 0]
    if ranges.size == 0:
        return 0.0
    # A low quantile, not the minimum: border pixels and dead units are not units.
    ratio = ranges.max() / np.quantile(ranges, 0.2, method="inverted_cdf")
    if 0.1 < row_norms(table).max() <= 1.001:
        ratio /= UNIT_BALL_ALLOWANCE
    bounds = np.log([SHARED_UNITS_RATIO, MIXED_UNITS_RATIO])
    return float(np.interp(np.log(ratio), bounds, [0, 1]))


NUMBERS, CATEGORIES = "numbers", "categories"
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
            return "text" in self.vectorizer.column_kinds_.values()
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

    def vectorize(
        self, rows: Any, memory: Any = None, verbose: int = 0
    ) -> list[Matrix]:
        """Return the unscaled output of the vectorizer, then of each later block."""
        matrix = apply_vectorizer(self.vectorizer, rows)
        return [matrix, *self.read_texts(rows, memory, verbose)]

    def read_texts(self, rows: Any, memory: Any, verbose: int) -> list[Matrix]:
        """Return the encoder's vectors and the word pairs of each column of texts."""
        positions = {*self.encoded_columns, *self.word_pairs}
        texts = {i: read_texts(as_table(rows).iloc[:, i]) for i in positions}
        vectors = [
            encode(self.encoder, texts[i], memory=memory, verbose=verbose)
            for i in self.encoded_columns
        ]
        pairs = [vectorize_word_pairs(texts[i], v) for i, v in self.word_pairs.items()]
        return [*vectors, *pairs]

    def read_phrases(self, phrases: Sequence[str], memory: Any = None) -> Features:
        """Return rows that have a phrase as each of their texts.

        Only the blocks of words and embeddings mean anything in them.
        """
        if isinstance(self.vectorizer, DefaultVectorizer):
            matrix = self.vectorizer.from_texts(phrases)
        else:
            matrix = phrase_matrix(self.vectorizer, phrases, self.n_vectorized)
        vectors = [
            encode(self.encoder, phrases, memory=memory) for _ in self.encoded_columns
        ]
        pairs = [vectorize_word_pairs(phrases, v) for v in self.word_pairs.values()]
        return self.scale([matrix, *vectors, *pairs])

    def scale(self, parts: Sequence[Matrix]) -> Features:
        """Return the Features of what `vectorize` returned."""
        matrix, *later = parts
        n_rows, n_sparse = matrix.shape[0], self.n_sparse
        dense = np.empty((n_rows, self.n_own_dense))
        words = [sparse.csr_matrix((n_rows, 0), dtype=np.float32)]
        own = [matrix[:, block.positions] for block in self.vectorized_blocks]
        for block, values, lsa_columns in zip(
            self.blocks, [*own, *later], self.lsa_columns, strict=True
        ):
            values = _scaled(block, values)
            if block.lsa_basis is None:
                dense[:, self.columns[block.positions] - n_sparse] = values
                continue
            words.append(values)
            if lsa_columns.size:
                lsa = normalize((values @ block.lsa_basis).astype(float))
                dense[:, lsa_columns - n_sparse] = block.weight * lsa
        features = Features(sparse.hstack(words, format="csr"), dense)
        if self.word_vectors is None:
            return features
        return replace(features, dense=np.hstack([dense, self.word_vectors(features)]))

    def batches(self, parts: Sequence[Matrix]) -> Iterator[Features]:
        """Yield the same, a batch of rows at a time, to bound the memory."""
        for batch in gen_batches(parts[0].shape[0], BATCH_ROWS):
            yield self.scale([part[batch] for part in parts])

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
                scaled[:, own] = _scaled(block, whole)[:, within]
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
                Block(
                    **saved | {"scaler": saved["scaler"] and Scaler(**saved["scaler"])}
                )
                for saved in state["blocks"]
            ],
            state["keeps_words"],
            FittedEncoder.from_state(state["encoder"]),
            tuple(state["encoded_columns"]),
            {i: Vocabulary.from_state(saved) for i, saved in state["word_pairs"]},
            vectors and LinearMap(**vectors),
        )


def _scaled(block: Block, values: Matrix) -> Matrix:
    """Return one block's columns with its scaler, unit length and weight applied."""
    if block.is_sparse:
        values = canonical_csr(values)
        if block.scaler is not None:
            values.data /= block.scaler.scale[values.indices]
    else:
        values = as_dense(values)
        if block.scaler is not None:
            values = block.scaler(values)
    if block.is_sparse or block.has_unit_rows:
        values = normalize(values, copy=False)
    values *= block.weight
    return values


_DEFAULT_LSA_COMPONENTS = 200


def fit_featurizer(
    rows: Any,
    vectorizer: Any,
    *,
    lsa_components: int | None,
    scale: str | bool,
    is_embedding: bool,
    name: str,
) -> tuple[Featurizer, Matrix, np.ndarray | None]:
    """Fit the vectorizer, and the scale and LSA of each of its blocks.

    Returns
    -------
    featurizer : Featurizer
    matrix : the rows after the vectorizer, before scaling
    names : the vectorizer's column names, or None
    """
    if vectorizer is None:
        matrix, names = as_matrix(rows, name), None
    else:
        vectorizer, matrix = fit_vectorizer(vectorizer, rows, name)
        names = output_names(vectorizer)
    n_components = lsa_components or _DEFAULT_LSA_COMPONENTS
    sample = matrix[sample_rows(matrix.shape[0])]
    if is_embedding:
        blocks = [Block(EMBEDDING, EMBEDDING, np.arange(matrix.shape[1]))]
    else:
        blocks = find_blocks(vectorizer, sample, n_components)
    blocks = [
        _fit_block(block, sample[:, block.positions], n_components, scale)
        for block in blocks
    ]
    if len(blocks) == 1:
        # Alone, it keeps its units, and W_T multiplies what the user gave.
        blocks = [replace(blocks[0], weight=1.0)]
    return Featurizer(vectorizer, blocks, lsa_components is None), matrix, names


def _fit_block(
    block: Block, sample: Matrix, n_components: int, scale: str | bool
) -> Block:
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
    strength = mixed_units(table) if scale == "auto" else float(scale)
    if strength := 1.0 if block.kind == DATE else strength:
        scaler = Scaler.fit(table, strength)
        block, table = replace(block, scaler=scaler), scaler(table)
    # The mean numeric column, or a whole date, gets a variance of 1.
    variances = table.var(axis=0)[np.ptp(table, axis=0) > 0]
    if not variances.any():
        return replace(block, weight=0.0)
    variance = variances.sum() if block.kind == DATE else variances.mean()
    return replace(block, weight=float(variance**-0.5))


def with_text_blocks(
    featurizer: Featurizer,
    rows: Any,
    encoder: Any,
    *,
    word_pairs: bool,
    memory: Any,
    verbose: int,
) -> tuple[Featurizer, list[Matrix]]:
    """Add the encoder's vectors and the word pairs of each text, and return them."""
    texts = text_columns(rows, featurizer.vectorizer)
    encoded = {} if encoder is None else texts
    vocabularies = {}
    # With a vectorizer of their own, users have chosen which terms count.
    if word_pairs and isinstance(featurizer.vectorizer, DefaultVectorizer):
        for i in texts:
            sample = as_table(rows).iloc[sample_rows(len(rows)), i]
            if (vocabulary := fit_word_pairs(read_texts(sample))).positions:
                vocabularies[i] = vocabulary
    featurizer = replace(
        featurizer,
        encoder=FittedEncoder.of(encoder) if encoded else None,
        encoded_columns=tuple(encoded),
        word_pairs=vocabularies,
    )
    parts = featurizer.read_texts(rows, memory, verbose)
    blocks = list(featurizer.blocks)
    words = max(block.weight for block in blocks) or 1.0
    for i, part in zip([*encoded, *vocabularies], parts, strict=True):
        positions = sum(len(b.positions) for b in blocks) + np.arange(part.shape[1])
        if sparse.issparse(part):
            # Their LSA would follow the commonest pairs, and lose the topics.
            no_lsa = np.zeros((len(positions), 0), dtype=np.float32)
            blocks.append(Block(f"{texts[i]}:pairs", WORDS, positions, no_lsa, words))
        else:
            name, weight = (
                f"{texts[i]}:{EMBEDDING}",
                (EMBEDDING_WORTH / WORDS_WORTH) ** 0.5,
            )
            blocks.append(Block(name, EMBEDDING, positions, None, weight * words))
    return replace(featurizer, blocks=blocks), parts


def text_columns(rows: Any, vectorizer: Any) -> dict[int, Any]:
    """Return the name of each column of texts, by its position."""
    if vectorizer is None or sparse.issparse(rows):
        return {}
    if not is_table(rows):
        return {0: "text"}
    if isinstance(vectorizer, DefaultVectorizer):
        kinds = vectorizer.column_kinds_
    else:
        table = as_table(rows)
        # What the vectorizer leaves out, the encoder must not bring back in.
        given = {
            name: "text" if reads_texts(step) else "ignored"
            for name, (step, _) in first_steps(vectorizer, list(table)).items()
            if reads_texts(step) or is_dropped(step) or hasattr(step, "categories_")
        }
        kinds = infer_kinds(table, given)
    return {i: name for i, name in enumerate(kinds) if kinds[name] == "text"}


def lsa_basis(columns: Matrix, n_components: int) -> np.ndarray:
    """Return the leading right singular vectors of the rows at unit length."""
    columns = canonical_csr(columns)
    if columns.nnz == 0:
        return np.zeros((columns.shape[1], 1), dtype=np.float32)
    columns = normalize(columns[np.diff(columns.indptr) > 0], copy=False)
    # A fixed seed lets `memory` serve estimators with any random_state.
    _, strengths, basis = randomized_svd(
        columns, min(n_components, *columns.shape), n_iter=5, random_state=0
    )
    return np.ascontiguousarray(basis[strengths >= 1e-4 * strengths[0]].T)
