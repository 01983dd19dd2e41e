"""The kind "text": words and character n-grams, an encoder's vectors and word pairs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from skhet._records import saved_as
from skhet.columns._base import (
    EMBEDDING,
    WORDS,
    AddedBlock,
    ColumnKind,
    Content,
    Output,
    Resources,
)
from skhet.columns._cells import (
    MAX_CATEGORIES,
    Cell,
    Column,
    plain_cell,
    read_texts,
)
from skhet.columns._terms import (
    UNSPACED_LETTER,
    Vocabulary,
    fit_vocabularies,
    fit_word_pairs,
    normal_form,
    vectorize_texts,
    vectorize_word_pairs,
    word_pattern,
)
from skhet.data._cache import cached_call
from skhet.data._encoders import FittedEncoder, encode
from skhet.data._rows import Matrix
from skhet.data._table import ColumnName, Table

# The mean of fewer texts would give one of them away.
_MIN_CENTRED_TEXTS = 3
_CODE = re.compile(r"\S*[\d@]\S*")


@saved_as("text column", "columns", "vocabularies")
@dataclass(frozen=True)
class Text(ColumnKind):
    """Strings that are long, seldom repeat, or have very many values."""

    name = "text"
    has_pieces = True

    vocabularies: list[Vocabulary]

    @classmethod
    def recognises(cls, column: Column) -> bool:
        has_few_values = len(column.distinct) <= MAX_CATEGORIES
        if not column.sample:
            return False
        # Parquet and Stata files give this dtype to any strings, identifiers included.
        if (
            column.has_categorical_dtype
            and has_few_values
            and not column.seldom_repeats
        ):
            return False
        return _are_sentences(column) or _are_unique(column) or not has_few_values

    @classmethod
    def is_informative(cls, column: Column) -> bool:
        """Decline a constant column, and codes such as "T-1042" that never repeat."""
        if column.is_constant:
            return False
        if _are_sentences(column) or not _are_unique(column):
            return True
        are_codes = [bool(_CODE.fullmatch(str(cell).strip())) for cell in column.sample]
        return bool(np.mean(are_codes) <= 0.5)

    @classmethod
    def fit(
        cls, table: Table, columns: list[ColumnName], public_texts: Sequence[str]
    ) -> tuple[Self, list[Matrix]]:
        texts = column_texts(table, *columns)
        vocabularies, matrices = fit_vocabularies(texts, public_texts)
        return cls(columns, vocabularies), matrices

    def outputs(self) -> list[Output]:
        names = [name for terms in self.vocabularies for name in terms.feature_names()]
        return [Output(f"{self.column}:words", Content.WORDS, names)]

    def transform(self, table: Table) -> list[Matrix]:
        return self.read_phrases(column_texts(table, self.column))

    def read_phrases(self, phrases: Sequence[str]) -> list[Matrix]:
        return vectorize_texts(phrases, self.vocabularies)

    @classmethod
    def fit_added_blocks(
        cls, table: Table, column: ColumnName, resources: Resources
    ) -> list[tuple[AddedBlock, Matrix]]:
        added: list[tuple[AddedBlock, Matrix]] = []
        for rank, encoder in enumerate(resources.encoders):
            added.append(TextEmbedding.fit(table, column, encoder, rank, resources))
        if resources.word_pairs:
            texts = column_texts(table, column)
            vocabulary, pairs = cached_call(resources.memory, fit_word_pairs, texts)
            if vocabulary.lines:
                added.append((WordPairs(column, vocabulary), pairs))
        return added

    @classmethod
    def pieces(cls, cell: Cell) -> "Words":
        text = cell if isinstance(cell, str) else read_texts(_one_object(cell))[0]
        spans = _word_with_apostrophes().split(text)
        return Words(spans, [normal_form(word) for word in spans[1::2]])


@saved_as("text embedding", "column", "encoder", "rank", "centre", "scales")
@dataclass(frozen=True)
class TextEmbedding(AddedBlock):
    """One encoder's vector of each text.

    A model's inner layers give all texts nearly the same direction. So each is centred
    on the rows of `fit`, and scaled to a mean squared length of 1.
    """

    content = Content.EMBEDDING
    reads_phrases = True

    column: ColumnName
    encoder: FittedEncoder
    rank: int = 0  # the encoder's position among those of the fit
    centre: np.ndarray | None = None
    scales: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        table: Table,
        column: ColumnName,
        encoder: object,
        rank: int,
        resources: Resources,
    ) -> tuple[Self, np.ndarray]:
        """Return the fitted block, and its vectors of the rows."""
        embedding = cls(column, FittedEncoder.of(encoder), rank)
        vectors = embedding.transform(table, resources)
        n_layers = len(embedding.encoder.layers)
        filled = vectors[vectors.any(axis=1)]
        if not n_layers or len(filled) < _MIN_CENTRED_TEXTS:
            return embedding, vectors
        variances = filled.var(axis=0).reshape(n_layers, -1).sum(axis=1)
        scales = np.repeat((variances + 1e-9) ** -0.5, vectors.shape[1] // n_layers)
        embedding = replace(embedding, centre=filled.mean(axis=0), scales=scales)
        return embedding, embedding._standardised(vectors)

    @property
    def space(self) -> str:
        return f"text encoder {self.rank}"

    @property
    def view(self) -> str:
        return f"{EMBEDDING} {self.rank + 1}" if self.rank else EMBEDDING

    @property
    def traits(self) -> tuple[str, ...]:
        return ("inner layers",) if self.encoder.layers else ()

    def transform(self, table: Table, resources: Resources) -> np.ndarray:
        return self.read_phrases(column_texts(table, self.column), resources)

    def read_phrases(self, phrases: Sequence[str], resources: Resources) -> np.ndarray:
        vectors = encode(
            self.encoder, phrases, memory=resources.memory, verbose=resources.verbose
        )
        return self._standardised(vectors)

    def _standardised(self, vectors: np.ndarray) -> np.ndarray:
        if self.centre is None:
            return vectors
        # A blank text stays at 0.
        is_filled = vectors.any(axis=1, keepdims=True)
        return (vectors - self.centre) * self.scales * is_filled


@saved_as("word pairs", "column", "vocabulary")
@dataclass(frozen=True)
class WordPairs(AddedBlock):
    """The tf-idf of the words, marks and pairs at the start of each text."""

    content = Content.WORD_PAIRS
    reads_phrases = True

    column: ColumnName
    vocabulary: Vocabulary

    @property
    def view(self) -> str:
        return WORDS

    def transform(self, table: Table, resources: Resources) -> Matrix:
        return self.read_phrases(column_texts(table, self.column), resources)

    def read_phrases(self, phrases: Sequence[str], resources: Resources) -> Matrix:
        return vectorize_word_pairs(phrases, self.vocabulary)


@dataclass(frozen=True)
class Words:
    """A text as the words that `explain` can delete."""

    spans: list[str]  # every second one is a word, and the others lie between them
    names: list[str]  # the words in their normal form

    def without(self, names: Collection[str]) -> str:
        """Return the text with these words deleted wherever they stand."""
        spans = list(self.spans)
        deleted = [i for i, name in enumerate(self.names) if name in names]
        if not deleted:
            return "".join(spans)
        for position in deleted:
            # A space, so that a word's neighbours do not join into a new one.
            spans[2 * position + 1] = " "
        return re.sub(" +", " ", "".join(spans)).strip()


def column_texts(table: Table, column: ColumnName) -> list[str]:
    """Return a string for each row. A gap is an empty one."""
    return read_texts(table.objects(column))


def _one_object(cell: Cell) -> np.ndarray:
    return np.fromiter([plain_cell(cell)], dtype=object)


@cache
def _word_with_apostrophes() -> re.Pattern[str]:
    """Return the pattern of a word for `explain`, in which "hasn't" is one word."""
    word = f"(?:{word_pattern().pattern})"
    return re.compile(f"({word}(?:['\u2019]{word})*)")


def _are_sentences(column: Column) -> bool:
    """Tell whether the strings are long, or have several words and many values."""
    strings = [str(cell) for cell in column.sample]
    lengths = [len(s.split()) + len(UNSPACED_LETTER.findall(s)) / 2 for s in strings]
    n_words = np.mean(lengths)
    n_distinct = len(column.distinct)
    are_varied = n_distinct > column.counts.sum() / 2 or n_distinct > 100
    return bool(n_words >= 5 or (n_words >= 2 and are_varied))


def _are_unique(column: Column) -> bool:
    return column.seldom_repeats and len(column.distinct) > 2
