"""Telling English texts from others, by an English model's vocabulary."""

import re
import unicodedata
from collections.abc import Container, Sequence

# So that no long text outweighs the rest.
_MAX_CHARACTERS = 1000
_MARKS_OF_ADDRESSES = ("://", "www.", "@", "#")
_LATIN = r"a-z\u00df-\u00f6\u00f8-\u02af\u1e00-\u1eff"
# Shorter words are in the vocabulary by chance.
_LONG_WORD = re.compile(rf"[{_LATIN}]{{4,}}")
_OTHER_LETTER = re.compile(rf"[^\W\d_{_LATIN}]")
# Many scripts have no spaces, so their words are counted by their letters.
_OTHER_LETTERS_A_WORD = 2


def english_share(texts: Sequence[str], vocabulary: Container[str]) -> float:
    """Return the share of the words of four letters or more that are in `vocabulary`.

    Words in other scripts are all unknown. Links, addresses and hashtags are left out.
    Texts with no such word give 1.
    """
    sample = " ".join(text[:_MAX_CHARACTERS] for text in texts)
    chunks = unicodedata.normalize("NFKC", sample).lower().split()
    prose = " ".join(chunk for chunk in chunks if not _is_address(chunk))
    words = _LONG_WORD.findall(prose)
    n_words = len(words) + len(_OTHER_LETTER.findall(prose)) / _OTHER_LETTERS_A_WORD
    if not n_words:
        return 1.0
    return sum(word in vocabulary for word in words) / n_words


def _is_address(chunk: str) -> bool:
    """Tell whether a run of characters is a link, an e-mail address or a hashtag.

    It must be ASCII, as in a script without spaces such a run is a whole sentence.
    """
    return chunk.isascii() and any(mark in chunk for mark in _MARKS_OF_ADDRESSES)
