"""Which values of `y` are marks for "no label".

The rule: a mark means "no label" only where it cannot be a class, and where it could
be either, an error asks. `missing_label` and `classes` settle the question.

====================  ====================  ==================  ====================
Value                 No label              A class             Either
====================  ====================  ==================  ====================
"?", "N/A", "tbd"     always
-1                    beside words alone    on a signed scale   beside other numbers
-2, -999                                    on a signed scale   beside other numbers
"-", "--"             beside no plus sign   on a signed scale   beside other signs
"none", 99                                  usually             if far the commonest
====================  ====================  ==================  ====================
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from enum import Enum, auto
from numbers import Real
from typing import TypeAlias

from skhet._exceptions import AmbiguousLabelError
from skhet.data._spelling import is_gap_mark, is_gap_word, spelling

# A class or a tag: a string, a number, a truth value or a date.
Label: TypeAlias = Hashable
MissingLabel: TypeAlias = float | str | None

# These match what `_signed_spelling` returns.
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_NEGATIVE_INTEGER = re.compile(r"-[1-9]\d*")
_SIGNED_NUMBER = re.compile(r"[-+]\d*[.,]?\d+")
_NINES = re.compile("99+")
_DASHES = re.compile("[-\u2010-\u2015]+")
_PLUS_SIGNS = re.compile(r"[-+/()]*[+\u00b1][-+/()]*")


class _Meaning(Enum):
    """What a value means, to judge by the other values."""

    CLASS = auto()
    EITHER = auto()
    # A class, unless a full list of the classes leaves it out.
    CLASS_IF_LISTED = auto()


def check_missing_label(missing_label: object) -> None:
    """Refuse a `missing_label` that cannot stand among labels."""
    if not isinstance(missing_label, Real | str | None):
        raise TypeError(
            "missing_label must be None, a number, np.nan or a string; "
            f"got {missing_label!r}."
        )


def find_marks(
    counts: Mapping[Label, int],
    n_rows: int,
    missing_label: MissingLabel,
    known: Sequence[Label],
    is_closed: bool,
) -> set[Label]:
    """Return the values that mean "no label", and refuse those that may or may not.

    Parameters
    ----------
    counts : mapping
        How often each value that is not null stands in `y`.
    n_rows : int
        The length of `y`, with its nulls.
    missing_label : float, str or None
    known : sequence
        Values that are classes, whatever they look like.
    is_closed : bool
        Whether `known` lists all the classes.
    """
    unknown = counts.keys() - set(known)
    marks: set[Label] = {value for value in counts if value == missing_label}
    if missing_label is not None:
        declared = spelling(missing_label)
        marks |= {value for value in unknown if spelling(value) == declared}

    suspects = set(filter(_looks_like_a_mark, unknown - marks))
    if not suspects:
        return marks

    spellings = {_signed_spelling(v) for v in (*counts, *known) if v not in marks}
    has_strings = any(isinstance(value, str) for value in counts)
    marks |= {v for v in suspects if _cannot_be_a_class(v, spellings, has_strings)}

    sizes: Counter[str] = Counter()
    for value in counts.keys() - marks:
        sizes[_signed_spelling(value)] += counts[value]
    spellings = {*sizes, *map(_signed_spelling, known)}
    n_unlabelled = n_rows - sizes.total()
    for value in sorted(suspects - marks, key=str):
        meaning = _meaning(value, spellings, sizes)
        if meaning is _Meaning.CLASS:
            continue
        size = sizes[_signed_spelling(value)]
        # If most unlabelled rows are marked in another way, this is not their mark.
        may_be_the_mark = missing_label is None and size >= n_unlabelled
        if is_closed and not _may_be_a_code(value, known, len(sizes) - 1):
            marks.add(value)
        elif meaning is _Meaning.EITHER and may_be_the_mark:
            raise _ambiguity_error(value, size, n_rows)
    return marks


def is_on_signed_scale(value: Label, labels: Collection[Label]) -> bool:
    """Tell whether `labels` show that a value such as -1 or "--" is a step of a scale.

    A negative number is one if another number has a sign. "--" is one if "++" is a
    label too, or if a longer pair such as "---" and "+++" are.

    >>> is_on_signed_scale(-1, [-2, 0, 1]), is_on_signed_scale(-1, [0, 1, 2])
    (True, False)
    >>> is_on_signed_scale("--", ["-", "+", "++"]), is_on_signed_scale("--", ["-", "+"])
    (True, False)
    """
    text = _signed_spelling(value)
    if _NEGATIVE_INTEGER.fullmatch(text):
        signed = filter(_SIGNED_NUMBER.fullmatch, map(_signed_spelling, labels))
        return any(other != text for other in signed)
    if set(text) != {"-"}:
        return False
    others = set(map(_signed_spelling, labels))
    longer = [other for other in others if set(other) == {"-"} and other > text]
    return any("+" * len(step) in others for step in (text, *longer))


def _signed_spelling(value: Label) -> str:
    """Return the spelling of a value, with a hyphen for a typeset minus sign."""
    return re.sub(r"\u2212|^\u2013(?=\d)", "-", spelling(value))


def _looks_like_a_mark(value: Label) -> bool:
    text = spelling(value)
    is_number = _NEGATIVE_INTEGER.fullmatch(text) or _NINES.fullmatch(text)
    return bool(is_number) or is_gap_mark(value) or is_gap_word(value)


def _cannot_be_a_class(value: Label, spellings: set[str], has_strings: bool) -> bool:
    """Tell whether a mark is unlike all the labels, given as their spellings."""
    text = _signed_spelling(value)
    if _DASHES.fullmatch(text):
        return not any(map(_PLUS_SIGNS.fullmatch, spellings))
    if text == "-1" and has_strings:
        others = [other for other in spellings - {text} if not is_gap_mark(other)]
        has_words = not all(map(is_gap_word, others))
        return has_words and not any(map(_NUMBER.fullmatch, others))
    return is_gap_mark(value)


def _meaning(value: Label, spellings: set[str], sizes: Counter[str]) -> _Meaning:
    """Judge a value that looks like a mark, and could be a class."""
    text = _signed_spelling(value)
    if is_on_signed_scale(text, spellings):
        return _Meaning.CLASS
    if spellings == {"-1", "1"}:
        return _Meaning.CLASS_IF_LISTED
    if _NEGATIVE_INTEGER.fullmatch(text) or _DASHES.fullmatch(text):
        return _Meaning.EITHER
    others = [size for other, size in sizes.items() if other != text]
    if len(others) > 1 and sizes[text] >= 2 * max(others):
        return _Meaning.EITHER
    if is_gap_word(value):
        return _Meaning.CLASS_IF_LISTED
    return _Meaning.CLASS


def _may_be_a_code(value: Label, classes: Sequence[Label], n_other_values: int) -> bool:
    """Tell whether a number could be the code of a named class that has no other."""
    are_named = bool(classes) and isinstance(classes[0], str)
    is_number = not isinstance(value, str)
    return are_named and is_number and 0 < n_other_values < len(classes)


def _ambiguity_error(value: Label, size: int, n_rows: int) -> AmbiguousLabelError:
    return AmbiguousLabelError(
        f"{value!r} stands in {size} of the {n_rows} labels, and could be a class or a "
        "mark for no label.",
        in_python=f"If it is a mark, set missing_label={value!r}. If it is a class, "
        "list all the classes in an estimator's classes=, or set missing_label=np.nan. "
        "A splitter or a selector needs its own missing_label.",
        value=value,
    )
