"""Texts as tf-idf of words, of character n-grams and of word pairs.

Words and n-grams lie inside a token, a run of characters without white space. So the
texts are split into tokens once, and only the distinct tokens are analysed.

A term that only one row has is never kept, as it may be a name or a card number.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, count, pairwise
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from skhet._records import saved_as
from skhet.data._rows import sample_rows

# The shortest and the longest n-gram, or None for words.
NgramRange: TypeAlias = tuple[int, int] | None

# No word holds a colon, so an n-gram's name is never taken for a word.
NGRAM_PREFIX = "chars:"
MAX_TERMS = 50_000
# A text of up to this many words is short: its words alone overlap too little.
SHORT_TEXT_WORDS = 50
# Two copies of a text are one message that was entered twice. From this many on it is a
# stock phrase, whose terms are no row's own.
_STOCK_PHRASE_ROWS = 3
# A corpus of long texts that has this many rows and words drops its commonest terms.
_PRUNING_ROWS = 100
_PRUNING_WORDS = 50_000
# Candidate n-grams come from this many characters, which bounds the memory.
_MAX_CANDIDATE_CHARACTERS = 2_000_000
_MAX_PAIRED_CHARACTERS = 500
_WORD_OR_MARK = re.compile(r"\w+|[^\w\s]")

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Also kana, Thai, Lao, Tibetan, Burmese and Khmer.
UNSPACED_LETTER = re.compile(f"[{_HAN}\u3040-\u30ff\u0e00-\u109f\u1780-\u17ff]")


@cache
def word_pattern() -> re.Pattern[str]:
    """Return the pattern of a word. An ideograph or an emoji is a word by itself."""
    by_category = defaultdict(list)
    for character in map(chr, range(0x300, 0x20000)):
        by_category[unicodedata.category(character)].append(character)
    # \w leaves out combining marks, which would cut Hindi or Tamil words to pieces.
    marks = "".join(by_category["Mn"] + by_category["Mc"])
    symbols = "".join(by_category["So"])
    letters = rf"[^\W_{_HAN}]"
    # The lookaheads spare ASCII the long lists.
    return re.compile(
        rf"{letters}+(?:(?![\0-\x7f])[{marks}]+{letters}*)*"
        rf"|(?![\0-\x7f])[{_HAN}{symbols}]"
    )


def normal_form(text: str) -> str:
    """Return `text` as its terms are spelled."""
    return unicodedata.normalize("NFKC", text).lower()


class TermPositions(dict[str, int]):
    """The position of each term, and -1 for any other."""

    def __init__(self, terms: Iterable[str]) -> None:
        super().__init__(zip(terms, count()))

    def __missing__(self, term: str) -> int:
        return -1


@saved_as("vocabulary", "ngram_range", "lines", "idf")
@dataclass(frozen=True)
class Vocabulary:
    """Some terms, and their inverse document frequencies."""

    ngram_range: NgramRange
    lines: str  # a term on each, as skops would save a list item by item
    idf: np.ndarray

    @property
    def terms(self) -> list[str]:
        return self.lines.split("\n") if self.lines else []

    @cached_property
    def positions(self) -> TermPositions:
        return TermPositions(self.terms)

    def feature_names(self) -> list[str]:
        prefix = "" if self.ngram_range is None else NGRAM_PREFIX
        return [prefix + term for term in self.terms]


def fit_vocabularies(
    texts: Sequence[str], public_texts: Sequence[str]
) -> tuple[list[Vocabulary], list[sparse.csr_matrix]]:
    """Return the vocabularies that suit `texts`, and the tf-idf matrix of each."""
    token_counts, tokens = _count_tokens(texts)
    public_tokens = _count_tokens(public_texts)[1]
    lengths = np.diff(token_counts.indptr)
    # Empty texts are not counted, so that they change nothing for the others.
    n_texts = int(np.count_nonzero(lengths))
    are_long = n_texts > 0 and np.median(lengths[lengths > 0]) > SHORT_TEXT_WORDS
    independent_rows = _independent_rows(texts)

    vocabularies = []
    matrices = []
    max_rows = float(n_texts)
    for ngram_range in _ngram_ranges(texts, bool(are_long)):
        terms_in_tokens, terms = _find_terms(tokens, ngram_range)
        counts = token_counts @ terms_in_tokens
        is_large = n_texts >= _PRUNING_ROWS and counts.sum() >= _PRUNING_WORDS
        if ngram_range is None and are_long and is_large:
            max_rows = n_texts / 2
        public = set(chain.from_iterable(_analyse(public_tokens, ngram_range)))
        is_allowed = _is_shared(counts, independent_rows)
        is_allowed |= np.array([term in public for term in terms], dtype=bool)
        kept = _choose_terms(terms, counts.getnnz(axis=0), is_allowed, max_rows)
        counts = counts[:, kept]
        vocabulary = _vocabulary(ngram_range, [terms[i] for i in kept], counts, n_texts)
        vocabularies.append(vocabulary)
        matrices.append(_tfidf(counts, vocabulary.idf))
    return vocabularies, matrices


def vectorize_texts(
    texts: Sequence[str], vocabularies: Sequence[Vocabulary]
) -> list[sparse.csr_matrix]:
    """Return the tf-idf matrix of `texts` in each vocabulary."""
    token_counts, tokens = _count_tokens(texts)
    matrices = []
    for vocabulary in vocabularies:
        terms = _analyse(tokens, vocabulary.ngram_range)
        counts = token_counts @ _count_known(terms, vocabulary.positions)
        matrices.append(_tfidf(counts, vocabulary.idf))
    return matrices


def fit_word_pairs(texts: Sequence[str]) -> tuple[Vocabulary, sparse.csr_matrix]:
    """Return the words, punctuation marks and pairs that recur, and their tf-idf.

    Sentiment and spam show in these. Only the start of a long text is read.
    """
    sample = [texts[i] for i in sample_rows(len(texts))]
    counts, terms = _count_all(map(_word_pairs, sample))
    summed = counts.tocoo().tocsr()
    allowed = np.flatnonzero(_is_shared(summed, _independent_rows(sample)))
    kept = allowed[_commonest(summed.getnnz(axis=0)[allowed], MAX_TERMS)]
    terms = [terms[i] for i in kept]
    vocabulary = _vocabulary(None, terms, summed[:, kept], len(sample))
    if len(sample) < len(texts):
        return vocabulary, vectorize_word_pairs(texts, vocabulary)
    return vocabulary, _tfidf(counts[:, kept], vocabulary.idf)


def vectorize_word_pairs(
    texts: Sequence[str], vocabulary: Vocabulary
) -> sparse.csr_matrix:
    """Return the tf-idf of `texts`. Repeats stay separate entries, and so add up."""
    counts = _count_known(map(_word_pairs, texts), vocabulary.positions)
    return _tfidf(counts, vocabulary.idf)


def _ngram_ranges(texts: Sequence[str], are_long: bool) -> list[NgramRange]:
    """Choose words, and for short texts or scripts without spaces n-grams too."""
    sample = "".join(text[:200] for text in texts[:: len(texts) // 500 + 1])
    # A tenth is enough, as scripts without spaces use a third as many characters.
    if 10 * len(UNSPACED_LETTER.findall(sample)) > len(sample):
        return [None, (1, 3)]
    return [None] if are_long else [None, (2, 4)]


def _independent_rows(texts: Sequence[str]) -> list[int]:
    """Return the rows that count when deciding whether several rows share a term.

    Copies of a text count as one row, and as two if there are enough to make it a stock
    phrase.
    """
    seen: Counter[str] = Counter()
    rows = []
    for row, text in enumerate(texts):
        seen[text] += 1
        if seen[text] in (1, _STOCK_PHRASE_ROWS):
            rows.append(row)
    return rows


def _is_shared(counts: sparse.csr_matrix, independent_rows: list[int]) -> np.ndarray:
    """Tell which terms more than one row has."""
    return counts[independent_rows].getnnz(axis=0) > 1


def _choose_terms(
    terms: list[str], n_rows: np.ndarray, is_allowed: np.ndarray, max_rows: float
) -> np.ndarray:
    """Return the positions of the terms to keep, in alphabetical order."""
    is_useful = is_allowed & (n_rows <= max_rows)
    candidates = np.flatnonzero(is_useful if is_useful.any() else is_allowed)
    ordered = np.array(sorted(candidates.tolist(), key=terms.__getitem__), dtype=int)
    return ordered[np.sort(_commonest(n_rows[ordered], MAX_TERMS))]


def _vocabulary(
    ngram_range: NgramRange, terms: list[str], counts: sparse.csr_matrix, n_texts: int
) -> Vocabulary:
    idf = 1 + np.log((1 + n_texts) / (1 + counts.getnnz(axis=0)))
    return Vocabulary(ngram_range, "\n".join(terms), idf.astype(np.float32))


def _commonest(frequencies: np.ndarray, n_kept: int) -> np.ndarray:
    return np.argsort(-frequencies, kind="stable")[:n_kept]


def _word_pairs(text: str) -> list[str]:
    pieces = _WORD_OR_MARK.findall(normal_form(text[:_MAX_PAIRED_CHARACTERS]))
    if not pieces:
        return []
    # The first word is paired with the start of the text.
    return [*pieces, *map(" ".join, pairwise(["", *pieces]))]


def _count_known(
    rows: Iterable[list[str]], positions: dict[str, int]
) -> sparse.csr_matrix:
    """Count each row's terms, and leave out those whose position is -1."""
    found: list[int] = []
    ends = [0]
    for row in rows:
        found.extend(map(positions.__getitem__, row))
        ends.append(len(found))
    columns = np.array(found, np.int32)
    starts = np.array(ends) - np.searchsorted(np.flatnonzero(columns < 0), ends)
    entries = np.ones(starts[-1], np.float32), columns[columns >= 0], starts
    return sparse.csr_matrix(entries, shape=(len(ends) - 1, len(positions)))


def _count_all(rows: Iterable[list[str]]) -> tuple[sparse.csr_matrix, list[str]]:
    """Count each row's terms, and return the terms in the order in which they came."""
    positions: dict[str, int] = defaultdict(count().__next__)
    return _count_known(rows, positions), list(positions)


def _count_tokens(texts: Sequence[str]) -> tuple[sparse.csr_matrix, list[str]]:
    # Class names, and column names, join their words with underscores.
    return _count_all(normal_form(text).replace("_", " ").split() for text in texts)


def _analyse(tokens: Iterable[str], ngram_range: NgramRange) -> Iterator[list[str]]:
    """Return an iterator of each token's terms: its words, or its n-grams."""
    if ngram_range is None:
        return map(word_pattern().findall, tokens)
    sizes = range(ngram_range[0], ngram_range[1] + 1)
    return (
        [padded[i : i + n] for n in sizes for i in range(len(padded) - n + 1)]
        for padded in map(" {} ".format, tokens)
    )


def _find_terms(
    tokens: list[str], ngram_range: NgramRange
) -> tuple[sparse.csr_matrix, list[str]]:
    """Return the count of each candidate term in each token, and the candidates."""
    step = sum(map(len, tokens)) // _MAX_CANDIDATE_CHARACTERS + 1
    if ngram_range is None or step == 1:
        return _count_all(_analyse(tokens, ngram_range))
    counts, terms = _count_all(_analyse(tokens[::step], ngram_range))
    terms = [terms[i] for i in _commonest(counts.getnnz(axis=0), 2 * MAX_TERMS)]
    return _count_known(_analyse(tokens, ngram_range), TermPositions(terms)), terms


def _tfidf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    """Weight the counts in place: ``(1 + log(count)) * idf``, in rows of length 1."""
    counts.sort_indices()
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    inplace_csr_row_normalize_l2(counts)
    return counts
