"""Featurizer: one domain's fitted way from rows to Features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from skhet.data._encoders import FittedEncoder, encode
from skhet.data._rows import BATCH_ROWS, Matrix, apply_vectorizer
from skhet.preparation._blocks import Block
from skhet.preparation._cells import read_texts
from skhet.preparation._features import Features, LinearMap, as_dense, canonical_csr
from skhet.preparation._scaling import Scaler
from skhet.preparation._steps import phrase_matrix, text_steps
from skhet.preparation._table import as_table
from skhet.preparation._text import Vocabulary, vectorize_word_pairs
from skhet.preparation._vectorizer import DefaultVectorizer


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
