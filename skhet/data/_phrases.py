"""Reading a class's name, or its description, as a short text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from skhet.data._spelling import respell_keys

_JOINTS = re.compile(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[a-z])[.-](?=[a-z])")
# "c3" and "B" are codes, while one Chinese character can be a word.
_WORD = re.compile(r"(?<!\w)[^\W\d_]{2,}(?!\w)|[^\W\d_\u0000-\u052f]")
_NEGATIONS = ("not", "non", "no")
_CATCH_ALL_PHRASES = {
    *("other", "others", "rest", "misc", "miscellaneous", "none", "unknown"),
    *("irrelevant", "unrelated", "everything else", "something else"),
    *("none of the above", "none of these", "out of scope", "oos"),
}


def class_phrases(labels: Sequence[Any], terms: Mapping[Any, str]) -> list[str]:
    """Return each class's words, or "" for a code such as 3, "B" or "class_2"."""
    terms = respell_keys(terms, labels)
    given = (terms.get(label, label) for label in labels)
    phrases = [_JOINTS.sub(" ", p).strip() if isinstance(p, str) else "" for p in given]
    words = [frozenset(_WORD.findall(phrase.lower())) for phrase in phrases]
    # Names that differ only in a number or a letter say nothing by their words.
    if len(set(words)) == 1:
        return [""] * len(phrases)
    return [phrase if own else "" for phrase, own in zip(phrases, words, strict=True)]


def is_catch_all(phrases: Sequence[str]) -> list[bool]:
    """Tell which stand for all the rest: "other", or "not oil" beside "oil"."""
    plain = [" ".join(phrase.lower().split()) for phrase in phrases]
    negated = {f"{no} {phrase}" for no in _NEGATIONS for phrase in plain}
    return [phrase in _CATCH_ALL_PHRASES or phrase in negated for phrase in plain]
