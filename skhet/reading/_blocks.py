"""The second stage of reading: each block is scaled alone, so none drowns another."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from skhet import _constants
from skhet._constants import EMBEDDING_WORTH, ONE_HOT_WEIGHT, WORDS_WORTH
from skhet._records import saved_as
from skhet.columns._base import COLUMNS, EMBEDDING, WORDS, AddedBlock, Content
from skhet.columns._category import one_hot_runs
from skhet.columns._image import ImageEmbedding
from skhet.data._rows import Matrix
from skhet.reading._features import as_dense, take_columns, unit_rows
from skhet.reading._lsa import canonical_csr, lsa_basis
from skhet.reading._readers import Span

# The 5% to 95% range of a normal distribution, in standard deviations.
_NORMAL_RANGE = 3.29
# A column with more than this share of the rare columns' sum of squares is no word.
_MAX_WORD_ENERGY = 0.1
_VIEW_OF_CONTENT: dict[str, str] = {
    Content.WORDS: WORDS,
    Content.EMBEDDING: EMBEDDING,
}


@saved_as("scaler", "median", "softness", "offset", "scale")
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
    def fit(cls, values: np.ndarray, strength: float) -> Self:
        """Fit the scaler. A `strength` of 1 standardises in full, and 0 not at all."""
        ordered = np.sort(values, axis=0)
        n_rows = len(values)
        # Always the mean of two values, as a saved model holds no single row's.
        middle = np.clip([n_rows // 2 - 1, (n_rows + 1) // 2], 0, n_rows - 1)
        median = ordered[middle].mean(axis=0)
        n_cut = int(np.ceil(n_rows / 20)) if n_rows > 4 else 0
        spreads = (ordered[-1 - n_cut] - ordered[n_cut]) / _NORMAL_RANGE
        # A column that is nearly constant is measured by its other values.
        for column in np.flatnonzero(spreads == 0):
            others = abs(values[:, column] - median[column])
            spreads[column] = np.median(others[others > 0]) if others.any() else 1.0
        softness = strength / (_constants.CLIP_DEVIATIONS * spreads)
        clipped = cls(median, softness, np.zeros(1), np.ones(1))(values)
        scale = np.where(np.ptp(clipped, axis=0) > 0, clipped.std(axis=0), 1)
        return cls(median, softness, strength * clipped.mean(axis=0), scale**strength)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        deviations = values - self.median
        clipped = self.median + deviations / np.hypot(1, self.softness * deviations)
        return (clipped - self.offset) / self.scale


def _no_columns() -> np.ndarray:
    return np.empty(0, dtype=np.int32)


@saved_as(
    "block",
    "name",
    "content",
    "positions",
    "added",
    "lsa_basis",
    "weight",
    "scaler",
    "columns",
    "lsa_columns",
)
@dataclass(frozen=True, eq=False)
class Block:
    """Some features of a domain, and how they are scaled.

    Attributes
    ----------
    name : str
    content : str
        The value of a `Content`.
    positions : ndarray
        Its columns in the reader's matrix, or in the matrix of `added`.
    added : AddedBlock or None
        What gives its values, if the reader does not.
    lsa_basis : ndarray of shape (len(positions), n_components) or None
        None for a dense block.
    weight : float
        The factor on its columns.
    scaler : function or None
    columns, lsa_columns : ndarray
        Where it and its LSA stand in the Features.
    """

    name: str
    content: str
    positions: np.ndarray
    added: AddedBlock | None = None
    lsa_basis: np.ndarray | None = None
    weight: float = 1.0
    scaler: Callable[[Matrix], Matrix] | None = None
    columns: np.ndarray = field(default_factory=_no_columns)
    lsa_columns: np.ndarray = field(default_factory=_no_columns)

    @property
    def view(self) -> str:
        """The name of the view that it belongs to."""
        if self.added is not None:
            return self.added.view
        return _VIEW_OF_CONTENT.get(self.content, COLUMNS)

    @property
    def space(self) -> str | None:
        """Blocks with the same space mean the same in any data set."""
        return None if self.added is None else self.added.space

    @property
    def is_sparse(self) -> bool:
        return self.lsa_basis is not None

    @property
    def has_unit_rows(self) -> bool:
        """Whether only a row's direction counts, as with words and embeddings."""
        return self.view != COLUMNS

    def scale(self, values: Matrix) -> Matrix:
        """Return its columns with the scaler, unit length and weight applied."""
        values = canonical_csr(values) if self.is_sparse else as_dense(values)
        if self.scaler is not None:
            values = self.scaler(values)
        if self.is_sparse or self.has_unit_rows:
            values = unit_rows(values)
        if self.added is not None:
            values = self.added.fill_blanks(values)
        values *= self.weight
        return values


def fit_named_blocks(
    spans: list[Span],
    sample: Matrix,
    n_components: int,
    scale: str | bool,
    *,
    beside_pictures: bool = False,
) -> list[Block]:
    """Fit the blocks of a reader's matrix on a sample of its rows."""
    blocks = [
        _fit_block(span, take_columns(sample, span.positions), n_components, scale)
        for span in spans
    ]
    if len(blocks) == 1 and not beside_pictures:
        # A single block is not reweighted, so its features keep their units.
        return [replace(blocks[0], weight=1.0)]
    return blocks


def fit_added_block(added: AddedBlock, matrix: Matrix, named: list[Block]) -> Block:
    """Return the block of an embedding or of word pairs, with its weight.

    That is set relative to the heaviest of the `named` blocks.
    """
    weight = max((block.weight for block in named), default=0.0) or 1.0
    positions = np.arange(matrix.shape[1], dtype=np.int32)
    name = f"{added.column}:{added.content if added.view == WORDS else added.view}"
    block = Block(name, added.content.value, positions, added, weight=weight)
    if added.content is Content.WORD_PAIRS:
        return replace(block, lsa_basis=np.zeros((len(positions), 0), dtype=np.float32))
    if named and isinstance(added, ImageEmbedding):
        # There may be no words, and the weight of numbers only undoes their units.
        weight = WORDS_WORTH**0.5
    return replace(block, weight=(EMBEDDING_WORTH / WORDS_WORTH) ** 0.5 * weight)


def place_blocks(blocks: list[Block]) -> list[Block]:
    """Give each block its columns in the Features.

    First come the sparse blocks, then their LSA, then the reader's dense columns in
    their own order, and then the added dense blocks.
    """
    placed = list(blocks)
    start = 0

    def next_columns(count: int) -> np.ndarray:
        nonlocal start
        start += count
        return np.arange(start - count, start, dtype=np.int32)

    for i, block in enumerate(placed):
        if block.is_sparse:
            placed[i] = replace(block, columns=next_columns(len(block.positions)))
    for i, block in enumerate(placed):
        if block.lsa_basis is not None:
            n_components = block.lsa_basis.shape[1]
            placed[i] = replace(block, lsa_columns=next_columns(n_components))
    named = [i for i, b in enumerate(placed) if not b.is_sparse and b.added is None]
    positions = np.sort(np.concatenate([[], *(placed[i].positions for i in named)]))
    columns = next_columns(len(positions))
    for i in named:
        ranks = np.searchsorted(positions, placed[i].positions)
        placed[i] = replace(placed[i], columns=columns[ranks])
    for i, block in enumerate(placed):
        if not block.is_sparse and block.added is not None:
            placed[i] = replace(block, columns=next_columns(len(block.positions)))
    return placed


def split_numbers(span: Span, sample: Matrix, max_dense: int) -> list[Span]:
    """Tell one-hot groups, bags of words and numbers apart by their values alone.

    Names cannot do it, as `pd.get_dummies` and most Pipelines give none that say so.
    Nor can the container, as sparse and dense input must agree.
    """
    if span.content is not Content.NUMBERS:
        return [span]
    values = take_columns(sample, span.positions)
    low = as_dense(values.min(axis=0)).ravel()
    varies = low < as_dense(values.max(axis=0)).ravel()
    n_nonzero = _column_sums(values != 0)
    is_binary = (_column_sums(values == 1) == n_nonzero) & varies
    binary = np.flatnonzero(is_binary)
    groups = [binary[run] for run in one_hot_runs(sparse.csc_matrix(values[:, binary]))]
    is_left = np.ones(len(low), dtype=bool)
    for group in groups:
        is_left[group] = False

    n_rows = values.shape[0]
    squared = values.astype(float).power(2) if sparse.issparse(values) else values**2.0
    energy = _column_sums(squared)
    is_rare = is_left & (2 * n_nonzero <= n_rows)
    is_weak = energy <= _MAX_WORD_ENERGY * energy[is_rare].sum()
    is_word = is_left & is_weak & ((low >= 0) | is_rare)
    is_used = is_word & varies
    if is_used.sum() <= max_dense or 2 * n_nonzero[is_used].mean() >= n_rows:
        # A few texts use few words, so many rare or empty columns also count as words.
        are_all_rare = (is_rare | ~varies)[is_left].all()
        is_word = is_left & (is_left.sum() > max_dense and are_all_rare)
    is_left &= ~is_word

    positions = span.positions
    spans = [
        Span("words", Content.WORDS, positions[is_word]),
        Span("numbers", Content.NUMBERS, positions[is_left & ~is_binary]),
        Span("flags", Content.CATEGORIES, positions[is_left & is_binary]),
        *(Span("one-hot", Content.CATEGORIES, positions[group]) for group in groups),
    ]
    return [part for part in spans if part.positions.size]


def _column_sums(values: Matrix) -> np.ndarray:
    return np.ravel(values.sum(axis=0, dtype=float))


def _fit_block(
    span: Span, sample: Matrix, n_components: int, scale: str | bool
) -> Block:
    """Fit one span's block: its LSA or scaler, and its weight."""
    block = Block(span.name, span.content.value, span.positions.astype(np.int32))
    if span.content is Content.WORDS:
        basis = lsa_basis(sample, n_components)
        return replace(block, lsa_basis=basis, weight=WORDS_WORTH**0.5)
    if span.content is Content.CATEGORIES:
        if sample.shape[1] > n_components:
            block = replace(block, lsa_basis=lsa_basis(sample, n_components))
        return replace(block, weight=ONE_HOT_WEIGHT)
    values = as_dense(sample)
    if span.content is Content.EMBEDDING:
        if scale is True:
            block = replace(block, scaler=Scaler.fit(values, 1.0))
        return replace(block, weight=WORDS_WORTH**0.5)
    # A date has no units in common with anything, so it is always standardised.
    is_date = span.content is Content.DATE
    if is_date or scale != "auto":
        strength = float(is_date or scale)
    else:
        strength = _mixed_units(values)
    if strength:
        scaler = Scaler.fit(values, strength)
        block = replace(block, scaler=scaler)
        values = scaler(values)
    # The mean numeric column, or a whole date, gets a variance of 1.
    variances = values.var(axis=0)[np.ptp(values, axis=0) > 0]
    if not variances.any():
        return replace(block, weight=0.0)
    variance = variances.sum() if is_date else variances.mean()
    return replace(block, weight=float(variance**-0.5))


def _mixed_units(values: np.ndarray) -> float:
    """Return how strongly to standardise: 0 if the columns share units, 1 if not.

    It is judged by the ratio of the widest column's range to a narrow one's.
    """
    ranges = np.ptp(values, axis=0)
    if not ranges.any():
        return 0.0
    # A low quantile, so that a few nearly constant columns do not look like a unit.
    ratio = ranges.max() / np.quantile(ranges[ranges > 0], 0.2, method="inverted_cdf")
    if 0.1 < row_norms(values).max() <= 1.001:
        ratio /= _constants.UNIT_BALL_ALLOWANCE
    bounds = np.log([_constants.SHARED_UNITS_RATIO, _constants.MIXED_UNITS_RATIO])
    return float(np.interp(np.log(ratio), bounds, [0, 1]))
