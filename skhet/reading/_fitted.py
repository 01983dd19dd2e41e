"""FittedFeaturizer: one domain's fitted steps from a Table to Features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skhet._records import saved_as
from skhet.columns._base import Resources
from skhet.columns._text import TextEmbedding
from skhet.data._encoders import FittedEncoder
from skhet.data._rows import BATCH_ROWS, Matrix
from skhet.data._table import Table
from skhet.reading._blocks import Block
from skhet.reading._features import Features, LinearMap, take_columns, unit_rows
from skhet.reading._readers import Reader


class Unscaled(NamedTuple):
    """Some rows before their blocks are scaled."""

    named: Matrix  # the reader's matrix
    added: list[Matrix]  # that of each added block

    def take(self, rows: np.ndarray | slice) -> "Unscaled":
        return Unscaled(self.named[rows], [matrix[rows] for matrix in self.added])


@saved_as("featurizer", "reader", "blocks", "keeps_words", "word_vectors")
@dataclass(frozen=True, eq=False)
class FittedFeaturizer:
    """A reader, and the scale of each block of features.

    Attributes
    ----------
    reader : Reader
    blocks : list of Block
        Those of the reader's matrix, and then the added ones.
    keeps_words : bool
        Whether the x of Eq. 1 holds the sparse columns, and not their LSA.
    word_vectors : LinearMap or None
        Gives a row's mean word vector, which follows the blocks in the Features.
    """

    reader: Reader
    blocks: list[Block]
    keeps_words: bool
    word_vectors: LinearMap | None = None

    @property
    def named_blocks(self) -> list[Block]:
        """The blocks of the reader's matrix."""
        return [block for block in self.blocks if block.added is None]

    @property
    def added_blocks(self) -> list[Block]:
        """The other blocks, such as an encoder's vectors."""
        return [block for block in self.blocks if block.added is not None]

    @property
    def text_embeddings(self) -> list[TextEmbedding]:
        """What encodes each column of texts."""
        return [b.added for b in self.blocks if isinstance(b.added, TextEmbedding)]

    @property
    def encoder(self) -> FittedEncoder | None:
        """The encoder of the texts, if any are encoded."""
        return next((embedding.encoder for embedding in self.text_embeddings), None)

    @cached_property
    def phrase_blocks(self) -> list[Block]:
        """The blocks in which `read_phrases` means something."""
        named = [block for block in self.named_blocks if block.has_unit_rows]
        added = [
            b for b in self.blocks if b.added is not None and b.added.reads_phrases
        ]
        return named + added if self.reader.text_columns else added

    @cached_property
    def named_columns(self) -> np.ndarray:
        """For each column of the reader's matrix, its column in the Features."""
        columns = np.empty(sum(len(b.positions) for b in self.named_blocks), dtype=int)
        for block in self.named_blocks:
            columns[block.positions] = block.columns
        return columns

    @cached_property
    def n_sparse(self) -> int:
        return sum(len(block.columns) for block in self.blocks if block.is_sparse)

    @cached_property
    def n_own_dense(self) -> int:
        """The number of dense Features before the mean word vector."""
        widths = [len(block.columns) + len(block.lsa_columns) for block in self.blocks]
        return sum(widths) - self.n_sparse

    def read(self, table: Table, memory: object = None, verbose: int = 0) -> Unscaled:
        """Return the rows of a table before they are scaled."""
        table = self.reader.align(table)
        resources = Resources(memory=memory, verbose=verbose)
        named = self.reader.read(table)
        added = [b.added.transform(table, resources) for b in self.blocks if b.added]
        return Unscaled(named, added)

    def batches(
        self, table: Table, memory: object = None, verbose: int = 0
    ) -> Iterator[Features]:
        """Yield the Features a batch of rows at a time, which bounds the memory."""
        return self._scaled_batches(self.read(table, memory, verbose))

    def features(
        self, table: Table, memory: object = None, verbose: int = 0
    ) -> Features:
        """Return the Features in single precision, which is enough for training."""
        return self.scale_compactly(self.read(table, memory, verbose))

    def read_phrases(
        self, phrases: Sequence[str], table: Table, memory: object = None
    ) -> Features:
        """Return rows that have a phrase as each of their texts.

        Only the `phrase_blocks` mean anything in them. `table` holds the rows of `fit`.
        """
        resources = Resources(memory=memory)
        named = None
        if any(block.added is None for block in self.phrase_blocks):
            named = self.reader.read_phrases(phrases, table)
        added = [
            b.added.read_phrases(phrases, resources) for b in self.blocks if b.added
        ]

        def or_zeros(matrix: Matrix | None, width: int) -> Matrix:
            if matrix is None:
                return sparse.csr_matrix((len(phrases), width))
            return matrix

        widths = [len(block.positions) for block in self.added_blocks]
        named = or_zeros(named, len(self.named_columns))
        return self.scale(Unscaled(named, list(map(or_zeros, added, widths))))

    def scale(self, rows: Unscaled) -> Features:
        """Return the Features of rows that have been read."""
        named = [take_columns(rows.named, b.positions) for b in self.named_blocks]
        sparse_parts = []
        dense = np.empty((rows.named.shape[0], self.n_own_dense))
        for block, values in zip(self.blocks, [*named, *rows.added], strict=True):
            values = block.scale(values)
            if block.is_sparse:
                sparse_parts.append(values)
                lsa = unit_rows((values @ block.lsa_basis).astype(float))
                dense[:, block.lsa_columns - self.n_sparse] = block.weight * lsa
            else:
                dense[:, block.columns - self.n_sparse] = values
        if sparse_parts:
            features = Features(sparse.hstack(sparse_parts, format="csr"), dense)
        else:
            features = Features.of_dense(dense)
        if self.word_vectors is None:
            return features
        return features.beside(self.word_vectors(features))

    def scale_compactly(self, rows: Unscaled) -> Features:
        """Return the Features of rows that have been read, in single precision."""
        return Features.stack([part.compact() for part in self._scaled_batches(rows)])

    def _scaled_batches(self, rows: Unscaled) -> Iterator[Features]:
        n_rows = rows.named.shape[0]
        if n_rows <= BATCH_ROWS:
            yield self.scale(rows)
            return
        for batch in gen_batches(n_rows, BATCH_ROWS):
            yield self.scale(rows.take(batch))

    def scale_columns(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Scale values of the reader's dense columns at these positions."""
        scaled = np.empty(values.shape)
        for block in self.named_blocks:
            is_in_block = np.isin(positions, block.positions)
            if is_in_block.any():
                within = np.searchsorted(block.positions, positions[is_in_block])
                whole = np.zeros((len(values), len(block.positions)))
                whole[:, within] = values[:, is_in_block]
                scaled[:, is_in_block] = block.scale(whole)[:, within]
        return scaled

    def input_columns(self, features: Features) -> np.ndarray:
        """Return the columns of Features that are the network's inputs."""
        every = np.arange(features.n_columns)
        if not self.keeps_words:
            return every[self.n_sparse :]
        added = [block.columns for block in self.added_blocks]
        later = every[self.n_sparse + self.n_own_dense :]
        return np.concatenate([self.named_columns, *added, later])

    def inputs(self, features: Features) -> Matrix:
        """Return the network's inputs, the x of Eq. 1."""
        if not self.keeps_words:
            return features.dense
        return features.select(self.input_columns(features))
