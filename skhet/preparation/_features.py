"""One domain's way from rows to features: vectorizer, encoder, scaling and LSA."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from skhet.data._encoders import encode
from skhet.data._rows import Matrix, apply_vectorizer
from skhet.preparation._blocks import EMBEDDING, WORDS, Block
from skhet.preparation._cells import read_texts
from skhet.preparation._matrix import MixedMatrix, places_in_parts, side_by_side
from skhet.preparation._steps import phrase_matrix, text_steps
from skhet.preparation._table import as_table
from skhet.preparation._vectorizer import DefaultVectorizer


@dataclass(frozen=True)
class FeatureMap:
    """The fitted steps.

    The *matrix* is the vectorizer's output, then the encoder's. *Columns* are the
    matrix, scaled. *Features* are the columns, with LSA in place of the sparse ones.
    """

    vectorizer: Any
    blocks: list[Block]
    offset: np.ndarray  # zero for sparse columns
    scale: np.ndarray
    keeps_columns: bool
    encoder: Any = None
    encoded_columns: tuple[int, ...] = ()  # the positions of the texts in a table

    @cached_property
    def block_of_column(self) -> np.ndarray:
        """Each column's position in `blocks`."""
        owners = np.empty(len(self.scale), dtype=int)
        for index, block in enumerate(self.blocks):
            owners[block.positions] = index
        return owners

    @cached_property
    def block_of_feature(self) -> np.ndarray:
        """The same for each of the dense features."""
        reduced = [
            np.full(block.lsa_basis.shape[1], index)
            for index, block in enumerate(self.blocks)
            if block.lsa_basis is not None
        ]
        return np.concatenate([*reduced, self.block_of_column[self.is_dense]])

    @cached_property
    def is_dense(self) -> np.ndarray:
        """The mask of the columns that LSA leaves alone."""
        dense = np.array([block.lsa_basis is None for block in self.blocks])
        return dense[self.block_of_column]

    @property
    def n_vectorized(self) -> int:
        """The number of columns before the encoder's."""
        own = self.blocks[: len(self.blocks) - len(self.encoded_columns)]
        return sum(len(block.positions) for block in own)

    @property
    def takes_texts(self) -> bool:
        """Whether `vectorize_phrases` means anything."""
        if isinstance(self.vectorizer, DefaultVectorizer):
            return "text" in self.vectorizer.column_kinds_.values()
        return bool(text_steps(self.vectorizer) or self.encoded_columns)

    def vectorize(self, rows: Any, memory: Any = None, verbose: int = 0) -> Matrix:
        """Return the matrix of checked rows."""
        vectors = encode_columns(
            self.encoder, rows, self.encoded_columns, memory, verbose
        )
        return side_by_side([apply_vectorizer(self.vectorizer, rows), *vectors])

    def vectorize_phrases(self, phrases: Sequence[str], memory: Any = None) -> Matrix:
        """Return the matrix of rows that have a phrase as each of their texts.

        Only the blocks of words and embeddings mean anything in it.
        """
        n_encoded = len(self.encoded_columns)
        vectors = [
            encode(self.encoder, phrases, memory=memory) for _ in range(n_encoded)
        ]
        if isinstance(self.vectorizer, DefaultVectorizer):
            words = self.vectorizer.from_texts(phrases)
        else:
            words = phrase_matrix(self.vectorizer, phrases, self.n_vectorized)
        return side_by_side([words, *vectors])

    def columns(self, matrix: Matrix) -> MixedMatrix:
        """Scale and weigh each block of the matrix."""
        raw, is_dense = MixedMatrix.of(matrix, self.is_dense), self.is_dense
        owners, weights = self.block_of_column, self._weights
        dense = (raw.dense - self.offset[is_dense]) / self.scale[is_dense]
        for block in self.blocks:
            if block.has_unit_rows and block.lsa_basis is None:
                within = places_in_parts(is_dense)[block.positions]
                dense[:, within] = normalize(dense[:, within])
        dense *= weights[owners[is_dense]]

        rest = raw.sparse
        rest.data /= self.scale[~is_dense][rest.indices]
        rows = np.repeat(np.arange(rest.shape[0]), np.diff(rest.indptr))
        blocks = owners[~is_dense][rest.indices]
        cells = rows * len(weights) + blocks
        lengths = np.sqrt(np.bincount(cells, rest.data.astype(float) ** 2))
        rest.data *= weights[blocks] / lengths[cells]
        return MixedMatrix(rest, dense, is_dense)

    def dense_features(self, columns: MixedMatrix) -> np.ndarray:
        """Return the LSA of each sparse block, and then the dense columns."""
        reduced = [
            block.weight
            * normalize((columns.select(block.positions).sparse @ basis).astype(float))
            for block in self.blocks
            if (basis := block.lsa_basis) is not None
        ]
        return np.hstack([*reduced, columns.dense]) if reduced else columns.dense

    def features(self, columns: MixedMatrix) -> Matrix:
        """Return the x of Eq. 1."""
        return columns.joined() if self.keeps_columns else self.dense_features(columns)

    def in_texts(self, blocks: np.ndarray) -> np.ndarray:
        """Tell for these positions in `blocks` whether they come from a text."""
        return np.array([b.kind in (WORDS, EMBEDDING) for b in self.blocks])[blocks]

    @property
    def _weights(self) -> np.ndarray:
        return np.array([block.weight for block in self.blocks])


def encode_columns(
    encoder: Any, rows: Any, positions: Sequence[int], memory: Any, verbose: int
) -> list[np.ndarray]:
    """Return the vectors of the texts in each of these columns of `rows`."""
    if not positions:
        return []
    table = as_table(rows)
    return [
        encode(encoder, read_texts(table.iloc[:, i]), memory=memory, verbose=verbose)
        for i in positions
    ]
