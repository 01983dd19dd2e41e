"""Texts as tf-idf of words and of character n-grams.

Both kinds of term lie inside a token, a run of characters without white space. So the
texts are split into tokens once, and only the distinct tokens are analysed.
"""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

# No word holds a colon, so an n-gram's name is never taken for a word.
NGRAM_PREFIX = "chars:"
MAX_TERMS = 50_000
# A text of up to this many words is short: its words alone overlap too little.
SHORT_TEXT_WORDS = 50
# In a smaller corpus, a term that occurs once is too large a part of what is known.
_PRUNING_MIN_ROWS, _PRUNING_MIN_WORDS = 100, 50_000
# Candidate n-grams come from this many characters, which bounds the memory.
_MAX_CANDIDATE_CHARACTERS = 2_000_000
_MAX_PAIRED_CHARACTERS = 500
# Enough that an unseen term never gets the digest of a saved one.
_DIGEST_DIGITS = 12
_PIECE = re.compile(r"\w+|[^\w\s]")

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Also kana, Thai, Lao, Tibetan, Burmese and Khmer.
UNSPACED_LETTER = re.compile(f"[{_HAN}\u3040-\u30ff\u0e00-\u109f\u1780-\u17ff]")


@cache
def word_pattern() -> re.Pattern[str]:
    """Return the pattern of a word. An ideograph or an emoji is a word by itself."""
    found = defaultdict(list)
    for character in map(chr, range(0x300, 0x20000)):
        found[unicodedata.category(character)].append(character)
    # \w leaves out combining marks, which would cut Hindi or Tamil words to pieces.
    marks, symbols = "".join(found["Mn"] + found["Mc"]), "".join(found["So"])
    letters = rf"[^\W_{_HAN}]"
    # The lookaheads spare ASCII the long lists.
    return re.compile(
        rf"{letters}+(?:(?![\0-\x7f])[{marks}]+{letters}*)*"
        rf"|(?![\0-\x7f])[{_HAN}{symbols}]"
    )


def normal_form(text: str) -> str:
    """Return `text` as its terms are spelled."""
    return unicodedata.normalize("NFKC", text).lower()


def is_unspaced(texts: Sequence[str]) -> bool:
    """Tell whether much of `texts` is in a script that puts no space between words."""
    sample = "".join(text[:200] for text in texts[:: len(texts) // 500 + 1])
    # A tenth is much, as these scripts take a third of the characters to say a thing.
    return 10 * len(UNSPACED_LETTER.findall(sample)) > len(sample)


def digest(term: str, n_digits: int) -> str:
    """Return what a saved model holds in place of a term that only one row has."""
    return "#" + hashlib.sha256(term.encode(errors="replace")).hexdigest()[:n_digits]


class _Positions(dict[str, int]):
    """The position of each term. An unknown term gets the one after the last."""

    def __missing__(self, term: str) -> int:
        return len(self)


class _DigestedPositions(_Positions):
    """The same for a loaded model, which knows some terms only by their digests."""

    def __missing__(self, term: str) -> int:
        return self.get(digest(term, _DIGEST_DIGITS), len(self))


@dataclass(frozen=True)
class Vocabulary:
    """The terms of one block, and their inverse document frequencies."""

    ngram_range: tuple[int, int] | None  # None for words
    terms: list[str]
    idf: np.ndarray
    private: Sequence[int] = ()  # the terms of a single row, which are saved as digests
    has_digests: bool = False

    @property
    def kind(self) -> str:
        return "words" if self.ngram_range is None else "characters"

    @cached_property
    def positions(self) -> dict[str, int]:
        kind = _DigestedPositions if self.has_digests else _Positions
        return kind(zip(self.terms, count()))

    def names(self) -> list[str]:
        prefix = "" if self.ngram_range is None else NGRAM_PREFIX
        return [prefix + term for term in self.terms]

    def to_state(self) -> dict[str, Any]:
        terms = list(self.terms)
        for position in self.private:
            terms[position] = digest(terms[position], _DIGEST_DIGITS)
        return {
            "ngram_range": self.ngram_range,
            "terms": "\n".join(terms),  # skops would write a list item by item
            "idf": self.idf,
            "has_digests": self.has_digests or bool(self.private),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Vocabulary":
        terms = state["terms"].split("\n") if state["terms"] else []
        has_digests = state.get("has_digests", False)  # older files have none
        return cls(state["ngram_range"], terms, state["idf"], (), has_digests)


def fit_vocabularies(
    texts: Sequence[str],
) -> tuple[list[Vocabulary], list[sparse.csr_matrix]]:
    """Return the vocabularies that suit `texts`, and the tf-idf matrix of each."""
    token_counts, tokens = _count_tokens(texts)
    lengths = np.asarray(token_counts.sum(axis=1)).ravel()
    lengths = lengths[lengths > 0]
    is_long = lengths.size > 0 and np.median(lengths) > SHORT_TEXT_WORDS
    unspaced = is_unspaced(texts)
    ngram_ranges: list[tuple[int, int] | None] = [None]
    if unspaced or not is_long:
        ngram_ranges.append((1, 3) if unspaced else (2, 4))

    vocabularies, matrices = [], []
    for ngram_range in ngram_ranges:
        terms_in_tokens, terms = _find_terms(tokens, ngram_range)
        counts = token_counts @ terms_in_tokens
        if ngram_range is None:
            is_large = (
                lengths.size >= _PRUNING_MIN_ROWS and counts.sum() >= _PRUNING_MIN_WORDS
            )
        frequencies = np.bincount(counts.indices, minlength=len(terms))
        kept = _select_terms(
            frequencies,
            terms,
            low=2 if is_large else 1,
            high=lengths.size / 2 if is_large and is_long else lengths.size,
        )
        # Empty texts are not counted, so that they change nothing for the others.
        idf = 1 + np.log((1 + lengths.size) / (1 + frequencies[kept]))
        idf = idf.astype(np.float32)
        private = _of_one_text(counts[:, kept], texts)
        vocabularies.append(
            Vocabulary(ngram_range, [terms[i] for i in kept], idf, private)
        )
        matrices.append(_tfidf(counts[:, kept], idf))
    return vocabularies, matrices


def vectorize_texts(
    texts: Sequence[str], vocabularies: Sequence[Vocabulary]
) -> list[sparse.csr_matrix]:
    """Return the tf-idf matrix of `texts` in each vocabulary."""
    token_counts, tokens = _count_tokens(texts)
    matrices = []
    for vocabulary in vocabularies:
        terms = _analyse(tokens, vocabulary.ngram_range)
        counts = token_counts @ _count(terms, vocabulary.positions)
        matrices.append(_tfidf(counts, vocabulary.idf))
    return matrices


def fit_word_pairs(texts: Sequence[str]) -> Vocabulary:
    """Return the words, punctuation marks and pairs of them that recur in `texts`.

    Sentiment and spam show in these. Only the start of a long text is read.
    """
    counts, terms = _count_all(map(_word_pairs, texts))
    counts.sum_duplicates()
    frequencies = np.bincount(counts.indices, minlength=len(terms))
    recurring = np.flatnonzero(frequencies > 1)
    kept = recurring[np.argsort(-frequencies[recurring], kind="stable")[:MAX_TERMS]]
    idf = 1 + np.log((1 + len(texts)) / (1 + frequencies[kept]))
    private = _of_one_text(counts[:, kept], texts)
    return Vocabulary(None, [terms[i] for i in kept], idf.astype(np.float32), private)


def vectorize_word_pairs(
    texts: Sequence[str], vocabulary: Vocabulary
) -> sparse.csr_matrix:
    """Return the tf-idf matrix of `texts` in what `fit_word_pairs` returned."""
    return _tfidf(_count(map(_word_pairs, texts), vocabulary.positions), vocabulary.idf)


def _of_one_text(counts: sparse.csr_matrix, texts: Sequence[str]) -> list[int]:
    """Return the terms that only one text has, however often that text is repeated."""
    distinct = list({text: row for row, text in enumerate(texts)}.values())
    return np.flatnonzero(counts[distinct].getnnz(axis=0) == 1).tolist()


def _word_pairs(text: str) -> list[str]:
    pieces = _PIECE.findall(normal_form(text[:_MAX_PAIRED_CHARACTERS]))
    return [*pieces, *map(" ".join, pairwise(["", *pieces]))] if pieces else []


def _count(rows: Iterable[list[str]], positions: dict[str, int]) -> sparse.csr_matrix:
    """Count each row's terms. A defaultdict adds new ones, and _Positions does not."""
    found: list[int] = []
    ends = [0]
    for row in rows:
        found.extend(map(positions.__getitem__, row))
        ends.append(len(found))
    counts = sparse.csr_matrix(
        (np.ones(len(found), np.float32), np.array(found, np.int32), ends),
        shape=(len(ends) - 1, len(positions) + 1),
    )
    return counts[:, :-1]


def _count_all(rows: Iterable[list[str]]) -> tuple[sparse.csr_matrix, list[str]]:
    positions: dict[str, int] = defaultdict(count().__next__)
    return _count(rows, positions), list(positions)


def _count_tokens(texts: Sequence[str]) -> tuple[sparse.csr_matrix, list[str]]:
    # Class names, and column names, join their words with underscores.
    return _count_all(normal_form(text).replace("_", " ").split() for text in texts)


def _analyse(
    tokens: Iterable[str], ngram_range: tuple[int, int] | None
) -> Iterator[list[str]]:
    if ngram_range is None:
        return map(word_pattern().findall, tokens)
    sizes = range(ngram_range[0], ngram_range[1] + 1)
    return (
        [padded[i : i + n] for n in sizes for i in range(len(padded) - n + 1)]
        for padded in map(" {} ".format, tokens)
    )


def _find_terms(
    tokens: list[str], ngram_range: tuple[int, int] | None
) -> tuple[sparse.csr_matrix, list[str]]:
    """Return the count of each candidate term in each token, and the candidates."""
    step = sum(map(len, tokens)) // _MAX_CANDIDATE_CHARACTERS + 1
    if ngram_range is None or step == 1:
        return _count_all(_analyse(tokens, ngram_range))
    counts, terms = _count_all(_analyse(tokens[::step], ngram_range))
    commonest = np.argsort(-np.bincount(counts.indices), kind="stable")
    terms = [terms[i] for i in commonest[: 2 * MAX_TERMS]]
    return _count(_analyse(tokens, ngram_range), _Positions(zip(terms, count()))), terms


def _select_terms(
    frequencies: np.ndarray, terms: list[str], *, low: float, high: float
) -> np.ndarray:
    """Return the commonest terms within the bounds, in alphabetical order."""
    within = (low <= frequencies) & (frequencies <= high)
    candidates = np.flatnonzero(within).tolist() or range(len(terms))
    ordered = np.array(sorted(candidates, key=terms.__getitem__), dtype=int)
    commonest = np.argsort(-frequencies[ordered], kind="stable")[:MAX_TERMS]
    return ordered[np.sort(commonest)]


def _tfidf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    # Two conversions sort the indices in linear time, faster than sort_indices.
    weights = counts.tocsc().tocsr()
    weights.data = (1 + np.log(weights.data)) * idf[weights.indices]
    return normalize(weights, copy=False) if weights.nnz else weights
