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

from skhet.data._rows import Matrix
from skhet.preparation._features import sample_rows, unit_rows

NgramRange = tuple[int, int] | None  # None stands for words

# No word holds a colon, so an n-gram's name is never taken for a word.
NGRAM_PREFIX = "chars:"
MAX_TERMS = 50_000
# A text of up to this many words is short: its words alone overlap too little.
SHORT_TEXT_WORDS = 50
# In a smaller corpus, a term that occurs once is too large a part of what is known.
_PRUNING_ROWS, _PRUNING_WORDS = 100, 50_000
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


def digest(term: str, n_digits: int) -> str:
    """Return what a saved model holds in place of a term that only one row has."""
    return "#" + hashlib.sha256(term.encode(errors="replace")).hexdigest()[:n_digits]


class _Positions(dict[str, int]):
    """The position of each term, or -1. A loaded model knows some only as digests."""

    def __init__(self, terms: Iterable[str], has_digests: bool = False) -> None:
        super().__init__(zip(terms, count()))
        self.has_digests = has_digests

    def __missing__(self, term: str) -> int:
        return self.get(digest(term, _DIGEST_DIGITS), -1) if self.has_digests else -1


@dataclass(frozen=True)
class Vocabulary:
    """The terms of one block, and their inverse document frequencies."""

    ngram_range: NgramRange
    terms: list[str]
    idf: np.ndarray
    private: Sequence[int] = ()  # the terms of a single row, which are saved as digests
    has_digests: bool = False

    @cached_property
    def positions(self) -> dict[str, int]:
        return _Positions(self.terms, self.has_digests)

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
    def from_state(cls, state: Any) -> "Vocabulary":
        terms = state["terms"].split("\n") if state["terms"] else []
        has_digests = state.get("has_digests", False)  # older files have none
        return cls(state["ngram_range"], terms, state["idf"], (), has_digests)


def fit_vocabularies(texts: Sequence[str]) -> tuple[list[Vocabulary], list[Matrix]]:
    """Return the vocabularies that suit `texts`, and the tf-idf matrix of each."""
    token_counts, tokens = _count_tokens(texts)
    lengths = np.diff(token_counts.indptr)
    # Empty texts are not counted, so that they change nothing for the others.
    n_texts = int(np.count_nonzero(lengths))
    is_long = n_texts > 0 and np.median(lengths[lengths > 0]) > SHORT_TEXT_WORDS
    sample = "".join(text[:200] for text in texts[:: len(texts) // 500 + 1])
    ngram_ranges: list[NgramRange] = [None]
    # A tenth is enough, as scripts without spaces use a third as many characters.
    if 10 * len(UNSPACED_LETTER.findall(sample)) > len(sample):
        ngram_ranges.append((1, 3))
    elif not is_long:
        ngram_ranges.append((2, 4))

    vocabularies, matrices = [], []
    for ngram_range in ngram_ranges:
        terms_in_tokens, terms = _find_terms(tokens, ngram_range)
        counts = token_counts @ terms_in_tokens
        if ngram_range is None:
            is_large = n_texts >= _PRUNING_ROWS and counts.sum() >= _PRUNING_WORDS
        frequencies = np.bincount(counts.indices, minlength=len(terms))
        low = 2 if is_large else 1
        high = n_texts / 2 if is_large and is_long else n_texts
        within = np.flatnonzero((low <= frequencies) & (frequencies <= high)).tolist()
        kept = np.array(sorted(within or range(len(terms)), key=terms.__getitem__), int)
        kept = kept[np.sort(_commonest(frequencies[kept], MAX_TERMS))]
        terms, counts = [terms[i] for i in kept], counts[:, kept]
        vocabularies.append(_vocabulary(ngram_range, terms, counts, texts, n_texts))
        matrices.append(_tfidf(counts, vocabularies[-1].idf))
    return vocabularies, matrices


def vectorize_texts(texts: Sequence[str], known: Sequence[Vocabulary]) -> list[Matrix]:
    """Return the tf-idf matrix of `texts` in each vocabulary."""
    token_counts, tokens = _count_tokens(texts)
    matrices = []
    for vocabulary in known:
        terms = _count(_analyse(tokens, vocabulary.ngram_range), vocabulary.positions)
        matrices.append(_tfidf(token_counts @ terms, vocabulary.idf))
    return matrices


def fit_word_pairs(texts: Sequence[str]) -> tuple[Vocabulary, Matrix]:
    """Return the words, punctuation marks and pairs that recur, and their tf-idf.

    Sentiment and spam show in these. Only the start of a long text is read.
    """
    sample = [texts[i] for i in sample_rows(len(texts))]
    counts, terms = _count_all(map(_word_pairs, sample))
    summed = counts.tocoo().tocsr()
    frequencies = summed.getnnz(axis=0)
    kept = _commonest(frequencies, min(MAX_TERMS, int((frequencies > 1).sum())))
    terms = [terms[i] for i in kept]
    vocabulary = _vocabulary(None, terms, summed[:, kept], sample, len(sample))
    if len(sample) < len(texts):
        return vocabulary, vectorize_word_pairs(texts, vocabulary)
    return vocabulary, _tfidf(counts[:, kept], vocabulary.idf)


def vectorize_word_pairs(texts: Sequence[str], vocabulary: Vocabulary) -> Matrix:
    """Return the tf-idf of `texts`. Repeats stay separate entries, and so add up."""
    return _tfidf(_count(map(_word_pairs, texts), vocabulary.positions), vocabulary.idf)


def _vocabulary(
    ngrams: NgramRange, terms: list[str], counts: Matrix, texts: Sequence[str], n: int
) -> Vocabulary:
    idf = 1 + np.log((1 + n) / (1 + counts.getnnz(axis=0)))
    # A term is private to one text however often that text is repeated.
    distinct = list({text: row for row, text in enumerate(texts)}.values())
    private = np.flatnonzero(counts[distinct].getnnz(axis=0) == 1).tolist()
    return Vocabulary(ngrams, terms, idf.astype(np.float32), private)


def _commonest(frequencies: np.ndarray, n_kept: int) -> np.ndarray:
    return np.argsort(-frequencies, kind="stable")[:n_kept]


def _word_pairs(text: str) -> list[str]:
    pieces = _PIECE.findall(normal_form(text[:_MAX_PAIRED_CHARACTERS]))
    return [*pieces, *map(" ".join, pairwise(["", *pieces]))] if pieces else []


def _count(rows: Iterable[list[str]], positions: dict[str, int]) -> Matrix:
    """Count each row's terms. A defaultdict adds new ones, and _Positions does not."""
    found: list[int] = []
    ends = [0]
    for row in rows:
        found.extend(map(positions.__getitem__, row))
        ends.append(len(found))
    columns = np.array(found, np.int32)
    starts = np.array(ends) - np.searchsorted(np.flatnonzero(columns < 0), ends)
    cells = np.ones(starts[-1], np.float32), columns[columns >= 0], starts
    return sparse.csr_matrix(cells, shape=(len(ends) - 1, len(positions)))


def _count_all(rows: Iterable[list[str]]) -> tuple[Matrix, list[str]]:
    positions: dict[str, int] = defaultdict(count().__next__)
    return _count(rows, positions), list(positions)


def _count_tokens(texts: Sequence[str]) -> tuple[Matrix, list[str]]:
    # Class names, and column names, join their words with underscores.
    return _count_all(normal_form(text).replace("_", " ").split() for text in texts)


def _analyse(tokens: Iterable[str], ngram_range: NgramRange) -> Iterator[list[str]]:
    if ngram_range is None:
        return map(word_pattern().findall, tokens)
    sizes = range(ngram_range[0], ngram_range[1] + 1)
    return (
        [padded[i : i + n] for n in sizes for i in range(len(padded) - n + 1)]
        for padded in map(" {} ".format, tokens)
    )


def _find_terms(tokens: list[str], ngram_range: NgramRange) -> tuple[Matrix, list[str]]:
    """Return the count of each candidate term in each token, and the candidates."""
    step = sum(map(len, tokens)) // _MAX_CANDIDATE_CHARACTERS + 1
    if ngram_range is None or step == 1:
        return _count_all(_analyse(tokens, ngram_range))
    counts, terms = _count_all(_analyse(tokens[::step], ngram_range))
    terms = [terms[i] for i in _commonest(counts.getnnz(axis=0), 2 * MAX_TERMS)]
    return _count(_analyse(tokens, ngram_range), _Positions(terms)), terms


def _tfidf(counts: Matrix, idf: np.ndarray) -> Matrix:
    """Weight the counts in place."""
    counts.sort_indices()
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return unit_rows(counts)
