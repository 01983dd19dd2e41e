"""How people type labels and cells: spellings, slips, marks for a gap, and phrases."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

_Value = TypeVar("_Value", bound=Hashable)
_Item = TypeVar("_Item")

# What is typed, or exported, in place of a value, and seldom means anything else.
_GAP_MARK = re.compile(
    r"[-?.\u2010-\u2015\u2212]*|n[/.]a\.?|<na>|nan|nat|null|\\n|tb[acd]|todo"
    r"|(un|not(yet)?)label+ed|nolabel|\((blank|empty|null)\)"
    r"|#(n/a|nv|div/0!|value!|ref!|name\?|num!|null!)"
)
# These may as well be a class or a category.
_GAP_WORDS = {"na", "none", "nil", "unknown", "missing", "blank", "empty", "pending"}
_GAP_WORDS |= {"unclassified", "uncategorized", "uncategorised", "unassigned"}
_GAP_WORDS |= {"notapplicable", "notavailable", "undefined"}
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufe0f\ufeff]")
# "1 12" and "11 2" stay apart.
_SPACING = re.compile(r"(?<=\d)([\s_])+(?=\d)|[\s_]+")
_DOTTED_CODE = re.compile(r"\d+\.0*[1-9]\d*")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def spelling(value: object) -> str:
    """Return what is left of a value without its case, spacing and Unicode form.

    >>> spelling(" Credit  card") == spelling("credit_card"), spelling(3.0)
    (True, '3')
    """
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", str(value)))
    text = unicodedata.normalize("NFKC", text.casefold()).replace("\u2019", "'")
    text = _SPACING.sub(lambda match: " " if match[1] else "", text)
    whole_number = _WHOLE_NUMBER.fullmatch(text)
    return whole_number[1] if whole_number else text


def whole_characters(text: str) -> str:
    """Replace lone surrogates, such as half an emoji, which UTF-8 cannot encode."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_gap_mark(value: object) -> bool:
    """Tell whether this is a string such as "?", "N/A", "tbd" or "#DIV/0!"."""
    return isinstance(value, str) and _GAP_MARK.fullmatch(spelling(value)) is not None


def is_gap_word(value: object) -> bool:
    """Tell whether this is a word such as "none", which may or may not mark a gap."""
    return isinstance(value, str) and spelling(value) in _GAP_WORDS


def respell(values: Iterable[_Value], known: Iterable[_Value]) -> list[_Value]:
    """Replace each value by the one `known` value that it spells, if there is one."""
    exact = {value: value for value in known}
    alike = defaultdict(list)
    for value in exact:
        alike[spelling(value)].append(value)

    def find(value: _Value) -> _Value:
        matches = alike.get(spelling(value), [])
        if len(matches) > 1:  # told apart by case, say, so only spaces are forgiven
            matches = [other for other in matches if _tidy(other) == _tidy(value)]
        return matches[0] if len(matches) == 1 else value

    return [exact[value] if value in exact else find(value) for value in values]


def respell_keys(
    mapping: Mapping[_Value, _Item], known: Iterable[_Value]
) -> dict[_Value, _Item]:
    """Return `mapping` with keys spelt as the `known` values. An exact key wins."""
    pairs = zip(respell(mapping, known), mapping, strict=True)
    return {new: mapping.get(new, mapping[old]) for new, old in pairs}


def usual_spellings(counts: Mapping[_Value, int]) -> list[_Value]:
    """Return one spelling of each value: a number, or the commonest tidy string."""

    def preference(value: _Value) -> tuple[bool, bool, int, str]:
        is_number = not isinstance(value, str)
        return is_number, _tidy(value) == value, counts[value], str(value)

    # Of the values with one spelling, the last stays.
    order = sorted(counts, key=preference)
    return list({spelling(value): value for value in order}.values())


def told_apart_by_case(counts: Mapping[str, int] | Mapping[Hashable, int]) -> list[str]:
    """Return codes such as "hAd" beside "had" and "hEd" beside "hed".

    These are no typing errors: a capital stands inside the word, about as often as
    not, and in more than one pair of values.
    """
    pairs = [
        (value, value.lower())
        for value, n in counts.items()
        if isinstance(value, str)
        and re.fullmatch("[a-z]+[A-Z][a-z]*", value)
        and n / 5 <= counts.get(value.lower(), 0) <= 5 * n
    ]
    return [value for pair in pairs for value in pair] if len(pairs) > 1 else []


def told_apart_by_zeros(values: Iterable[object], known: Iterable[object]) -> list[str]:
    """Return codes such as "250.0" and "250.00", where "250.1" is a code too.

    Elsewhere the zeros are what a spreadsheet or pandas adds to a whole number.

    >>> told_apart_by_zeros(["4", "4.0", "4.1"], []), told_apart_by_zeros(["4.0"], [])
    (['4', '4.0'], [])
    """
    texts = [value for value in values if isinstance(value, str)]
    others = [value for value in known if isinstance(value, str)]
    if not any(map(_DOTTED_CODE.fullmatch, [*texts, *others])):
        return []
    return [text for text in texts if re.fullmatch(r"\d+(\.0+)?", text)]


def _tidy(value: object) -> str:
    """Return the value as a string, without invisible characters and extra spaces."""
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", str(value)))
    return " ".join(text.split())


def did_you_mean(values: Iterable[object], known: Iterable[object]) -> str:
    """Return a sentence that offers the nearest `known` strings, or ""."""
    options = {spelling(option): option for option in known if isinstance(option, str)}
    offers = [
        f"{options[match]!r} for {value!r}"
        for value in list(values)[:5]
        for match in difflib.get_close_matches(spelling(value), options, n=1)
    ]
    return f" Did you mean {', '.join(offers)}?" if offers else ""


def likely_slips(counts: Counter[str]) -> dict[str, str]:
    """Map rare labels to a much commoner one that is one keystroke away.

    The word that differs has at least four letters, which spares "type A" and "type B".
    """
    commonest: dict[str, str] = {}
    slips = {}
    for label, count in counts.most_common():
        text = label.casefold()
        words = re.finditer(r"[^\W\d_]{4,}", text)
        shorter = (text[:i] + text[i + 1 :] for w in words for i in range(*w.span()))
        bare = re.sub(r"[\s.,;:'/-]", "", text) if len(text) > 4 else text
        for variant in (text, bare, *shorter):
            usual = commonest.setdefault(variant, label)
            if counts[usual] >= (3 if count <= 2 else 10) * count:
                slips[label] = usual
    return slips


_JOINTS = re.compile(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[a-z])[.-](?=[a-z])")
# "c3" and "B" are codes, while one Chinese character can be a word.
_WORD = re.compile(r"(?<!\w)[^\W\d_]{2,}(?!\w)|[^\W\d_\u0000-\u052f]")
_NEGATIONS = ("not", "non", "no")
_CATCH_ALL_PHRASES = {
    *("other", "others", "rest", "misc", "miscellaneous", "none", "unknown"),
    *("irrelevant", "unrelated", "everything else", "something else"),
    *("none of the above", "none of these", "out of scope", "oos"),
}


def class_phrases(labels: Sequence[_Value], terms: Mapping[_Value, str]) -> list[str]:
    """Return each class's words, or "" for a code such as 3, "B" or "class_2"."""
    terms = respell_keys(terms, labels)
    given = (terms.get(label, label) for label in labels)
    phrases = [_JOINTS.sub(" ", p).strip() if isinstance(p, str) else "" for p in given]
    words = [frozenset(_WORD.findall(phrase.lower())) for phrase in phrases]
    # Names that differ only in a number or a letter say nothing by their words.
    if len(set(words)) == 1:
        return [""] * len(phrases)
    return [
        phrase if has_words else ""
        for phrase, has_words in zip(phrases, words, strict=True)
    ]


def is_catch_all(phrases: Sequence[str]) -> list[bool]:
    """Tell which stand for all the rest: "other", or "not oil" beside "oil"."""
    plain = [" ".join(phrase.lower().split()) for phrase in phrases]
    negated = {f"{no} {phrase}" for no in _NEGATIONS for phrase in plain}
    return [phrase in _CATCH_ALL_PHRASES or phrase in negated for phrase in plain]
