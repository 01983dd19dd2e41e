"""Matching guesses to classes, and finding the classes that only guesses name."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np
import pandas as pd

from skhet._exceptions import InputError, warn
from skhet.data._spelling import (
    did_you_mean,
    is_gap_mark,
    is_gap_word,
    respell,
    spelling,
    told_apart_by_zeros,
    usual_spellings,
)
from skhet.target._family import Family
from skhet.target._guess_table import Guesses
from skhet.target._marks import Label, MissingLabel, is_on_signed_scale

# Beside true labels or a hundred guesses, a rarer guess is a slip, and no new class.
_MIN_GUESSES_OF_CLASS = 3
# A guess is a stray if its guesser gives its median class this many times as often.
_STRAY_RATIO = 4
# What a language model puts around its answer. Signs and brackets belong to a name.
_PUNCTUATION = " \t\r\n.,;:!?*`'\"\u2018\u2019\u201c\u201d\u3002"
# How it declines to answer, as `spelling` leaves it.
_REFUSAL = re.compile(
    r"abstain|unsure|(i'm|iam)?(notsure|sorry,.*)|i?(don't|donot)know"
    r"|i(can't|cannot)(tell|say|determine|classify|answer).*"
)
# The code by which a guesser abstains on a tag, after 0 for "lacks" and 1 for "has".
_ABSTAINS_ON_TAG = 2


def _bare(label: Label) -> Label:
    """Return a label without the punctuation around it."""
    if not isinstance(label, str):
        return label
    return label.strip(_PUNCTUATION) or label


def respell_guesses(labels: Iterable[Label], known: Iterable[Label]) -> list[Label]:
    """As `respell`, but also forgive punctuation around a label.

    >>> respell_guesses(["**High.**", "u.s", "C"], ["high", "U.S.", "C++"])
    ['high', 'U.S.', 'C']
    """
    classes = dict.fromkeys(known)
    class_of_bare = {_bare(label): label for label in classes}
    respelt = respell(labels, classes)
    bare_forms = respell(map(_bare, respelt), class_of_bare)
    return [
        label if label in classes else class_of_bare.get(bare, label)
        for label, bare in zip(respelt, bare_forms, strict=True)
    ]


def _count_labels(cells: Iterable[Label]) -> Counter[Label]:
    """Count each class or tag in a guesser's cells."""
    counts: Counter[Label] = Counter()
    for cell, count in Counter(cells).items():
        for label in cell if isinstance(cell, tuple) else [cell]:
            counts[label] += count
    del counts[None]
    return counts


def _count_guesses(
    guesses: Guesses, known: Sequence[Label], missing_label: MissingLabel
) -> Counter[Label]:
    """Count the labels of all the guessers, apart from those that abstain."""
    counts = sum(map(_count_labels, guesses.values()), Counter[Label]())
    labels = list(counts)
    all_labels = [*known, *map(_bare, labels)]
    for label, respelt in zip(labels, respell_guesses(labels, known), strict=True):
        if respelt not in known and _abstains(label, all_labels, missing_label):
            del counts[label]
    return counts


def _abstains(
    guess: Label, labels: Sequence[Label], missing_label: MissingLabel
) -> bool:
    """Tell whether a guess is a mark for no label, or a refusal to answer."""
    text = spelling(_bare(guess))
    if text == spelling(missing_label) or is_gap_word(text) or _REFUSAL.fullmatch(text):
        return True
    is_mark = text == "-1" or is_gap_mark(text)
    return is_mark and not is_on_signed_scale(text, labels)


def guessed_classes(
    guesses: Guesses, known: Sequence[Label], missing_label: MissingLabel
) -> list[Label]:
    """Return the classes that the guesses add to the `known` ones.

    A guess becomes a class if a guesser gives it at least a quarter as often as its
    median class. The commonest guesses also do, as long as there are not two classes.
    """
    counts = _count_guesses(guesses, known, missing_label)
    class_of = _class_of_each_guess(counts, known)
    totals: Counter[Label] = Counter()
    regular: set[Label] = set()
    for cells in guesses.values():
        sizes: Counter[Label] = Counter()
        for label, count in _count_labels(cells).items():
            if label in counts:
                sizes[class_of[label]] += count
        totals += sizes
        regular.update(_regular_guesses(sizes, known))

    least = _MIN_GUESSES_OF_CLASS if known or totals.total() > 100 else 1
    added: list[Label] = []
    for label, count in totals.most_common():
        is_alike = not known or isinstance(label, str) == isinstance(known[0], str)
        is_new = count >= least and is_alike and label not in known
        if is_new and (label in regular or len(known) + len(added) < 2):
            added.append(label)
    return sorted(added, key=str)


def _class_of_each_guess(
    counts: Counter[Label], known: Sequence[Label]
) -> dict[Label, Label]:
    """Return each guess as a `known` class spells it, or else in its usual spelling."""
    spellings = usual_spellings(counts)
    spellings.sort(key=lambda label: _bare(label) != label)
    usual: dict[str, Label] = {}
    for label in (*known, *spellings):
        usual.setdefault(spelling(_bare(label)), label)
    class_of = {label: usual[spelling(_bare(label))] for label in counts}
    for code in told_apart_by_zeros(counts, known):
        class_of[code] = code
    return class_of


def _regular_guesses(sizes: Counter[Label], known: Sequence[Label]) -> list[Label]:
    """Return the new labels that are no strays among one guesser's counts.

    Each is compared with the `known` classes and the commoner labels, so a long tail of
    classes passes, and any number of strays does not lower the median.
    """
    class_sizes = [sizes[label] for label in known if label in sizes]
    regular = []
    for label, size in sizes.most_common():
        if label in known:
            continue
        if class_sizes and _STRAY_RATIO * size < median(class_sizes):
            break
        regular.append(label)
        class_sizes.append(size)
    return regular


def check_guesses(
    guesses: Guesses, known: Sequence[Label], missing_label: MissingLabel
) -> None:
    """Report the guesses that are none of the `known` classes."""
    counts = _count_guesses(guesses, known, missing_label)
    labels = [label for label, _ in counts.most_common()]
    pairs = zip(labels, respell_guesses(labels, known), strict=True)
    strays = [label for label, respelt in pairs if respelt not in known]
    if not strays:
        return
    advice = "Correct them, or add them to classes."
    if known and isinstance(known[0], str) and not isinstance(strays[0], str):
        advice = "The classes are strings, so replace each code by its class."
    message = (
        f"weak_labels holds guesses that are no class: {strays[:10]!r:.300}."
        f"{did_you_mean(strays, known)} {advice}"
    )
    if len(strays) == len(counts):
        raise InputError(message)
    warn(f"{message} Until then they count as no guess.")


def with_names_for_codes(
    guesses: Guesses, codes: Sequence[Label], names: Sequence[Label]
) -> Guesses:
    """Return the guesses with each class's name in place of its code."""
    name_of = dict(zip(codes, names, strict=True))
    return {
        guesser: np.fromiter((name_of.get(cell, cell) for cell in cells), dtype=object)
        for guesser, cells in guesses.items()
    }


def guesses_for(
    guesses: Guesses, rows: np.ndarray, classes: Sequence[Label]
) -> Guesses:
    """Return these rows' guesses of these classes. Rows that came later have none."""

    def keep_classes(cell: Label) -> Label:
        if isinstance(cell, tuple):
            return tuple(t for t in respell_guesses(cell, classes) if t in classes)
        [label] = respell_guesses([cell], classes)
        return label if label in classes else None

    selected = {}
    for guesser, cells in guesses.items():
        padded = np.append(cells, np.array([None]))
        codes, distinct = pd.factorize(padded[rows.clip(0, len(cells))])
        # The last entry is for the nulls' code, -1.
        kept = np.fromiter([*map(keep_classes, distinct), None], dtype=object)
        selected[guesser] = kept[codes]
    return selected


def guess_codes(guesses: Guesses, names: Sequence[Label], family: Family) -> np.ndarray:
    """Return each guess as a class's position, or as the last one plus 1 to abstain.

    Each tag is a problem of its own with two classes: lacks it and has it.

    Returns
    -------
    codes : ndarray of shape (n_tags or 1, n_rows, n_guessers)
    """
    if family.is_exclusive:
        encode = _encode_guessed_classes
        abstention = [len(names)]
    else:
        encode = _encode_guessed_tags
        abstention = [_ABSTAINS_ON_TAG] * len(names)
    columns = []
    for cells in guesses.values():
        rows, distinct = pd.factorize(cells)
        # The last entry is for the nulls' code, -1.
        table = np.array([*encode(distinct, names), abstention], dtype=np.int16)
        columns.append(table[rows].T)
    return np.stack(columns, axis=2)


def _encode_guessed_classes(
    cells: Sequence[Label], names: Sequence[Label]
) -> list[list[int]]:
    position_of = {name: position for position, name in enumerate(names)}
    return [[position_of.get(c, len(names))] for c in respell_guesses(cells, names)]


def _encode_guessed_tags(
    cells: Sequence[Label], names: Sequence[Label]
) -> list[list[int]]:
    """Return each cell's code for each tag. Tags never given count as abstentions."""
    tag_sets = {
        cell: set(respell_guesses(cell, names))
        for cell in cells
        if isinstance(cell, tuple)
    }
    ever_given = set().union(*tag_sets.values())
    table = []
    for cell in cells:
        codes = [_ABSTAINS_ON_TAG] * len(names)
        for position, name in enumerate(names):
            if cell in tag_sets and name in ever_given:
                codes[position] = int(name in tag_sets[cell])
        table.append(codes)
    return table
