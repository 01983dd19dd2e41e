"""Reading `weak_labels`: what each guesser says of each row."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skhet._exceptions import warn
from skhet.data._labels import COLLECTIONS
from skhet.data._rows import frame_as_pandas, is_frame
from skhet.data._spelling import (
    did_you_mean,
    is_gap_mark,
    is_gap_word,
    respell,
    spelling,
    usual_spellings,
)

# For each guesser's name, a cell for each row: a label, a tuple of tags, or None.
Guesses = Mapping[str, np.ndarray]

WEAK_LABELS = "weak_labels"
# Beside true labels or a hundred guesses, a rarer guess is a slip, and no new class.
_MIN_GUESSES_OF_CLASS = 3
# What a language model puts around its answer. Signs and brackets belong to a name.
_PUNCTUATION = " \t\r\n.,;:!?*`'\"\u2018\u2019\u201c\u201d\u3002"
# How it declines to answer, as `spelling` leaves it.
_REFUSAL = re.compile(
    r"abstain|unsure|(i'm|iam)?(notsure|sorry,.*)|i?(don't|donot)know"
    r"|i(can't|cannot)(tell|say|determine|classify|answer).*"
)


def _bare(label: Any) -> Any:
    return label.strip(_PUNCTUATION) or label if isinstance(label, str) else label


def respell_guesses(labels: Iterable[Any], known: Iterable[Any]) -> list[Any]:
    """As `respell`, but also forgive punctuation around a label.

    >>> respell_guesses(["**High.**", "u.s", "C"], ["high", "U.S.", "C++"])
    ['high', 'U.S.', 'C']
    """
    known = dict.fromkeys(known)
    by_bare, found = {_bare(own): own for own in known}, respell(labels, known)
    pairs = zip(found, respell(map(_bare, found), by_bare), strict=True)
    return [own if own in known else by_bare.get(bare, own) for own, bare in pairs]


def read_guesses(weak_labels: Any, n_rows: int, tags: Sequence[Any] | None) -> Guesses:
    """Read a column of guesses, or a table. `tags` is None for one label a row."""
    columns = _columns(weak_labels, tags)
    for name, cells in columns.items():
        if len(cells) != n_rows:
            advice = "A guesser is a column."
            if isinstance(weak_labels, Mapping):
                advice = "Cross-validation cannot slice a dict, so use a DataFrame."
            raise ValueError(
                f"weak_labels needs a guess or a gap for each of the {n_rows} rows of "
                f"X, but {name!r} has {len(cells)}. {advice}"
            )
    return {
        name: np.fromiter((_read_cell(c, tags is not None) for c in cells), object)
        for name, cells in columns.items()
    }


def _columns(weak_labels: Any, tags: Sequence[Any] | None) -> dict[str, Any]:
    given = frame_as_pandas(weak_labels)
    given = given.toarray() if sparse.issparse(given) else given
    if isinstance(given, Mapping):
        return {str(name): list(cells) for name, cells in given.items()}
    if isinstance(given, str) or not np.iterable(given):
        raise TypeError(
            "weak_labels must hold a guess for each row, or be a table of guesses; got "
            f"{given!r:.80}. A model that guesses belongs in source=Teacher(model)."
        )
    if not is_frame(given):
        cells = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
        widths = {
            len(c) if isinstance(c, list | tuple | np.ndarray) else 0 for c in cells
        }
        is_table = len(widths) == 1 and min(widths) and not hasattr(given, "name")
        if is_table and tags is not None and getattr(given, "ndim", 1) == 1:
            is_table = not isinstance(cells[0][0], str)
        if not is_table:
            return {str(getattr(given, "name", None) or WEAK_LABELS): cells}
        given = pd.DataFrame([list(row) for row in cells], dtype=object)
    is_named = not isinstance(given.columns, pd.RangeIndex)
    if tags is not None and all(map(_is_indicator, given.to_numpy(object).flat)):
        if not is_named and given.shape[1] != len(tags):
            raise ValueError(
                f"weak_labels is an indicator matrix with {given.shape[1]} columns, "
                f"but there are {len(tags)} tags. Name the tags in classes=."
            )
        names = np.array(given.columns if is_named else tags, dtype=object)
        is_known = given.isin([0, 1]).to_numpy()
        if (is_known.any(axis=1) != is_known.all(axis=1)).any():
            raise ValueError(
                "A row of the indicator matrix weak_labels has gaps for only some "
                "tags. Give each tag a column of its own that holds [tag], [] or None."
            )
        rows = zip(given.isin([1]).to_numpy(), is_known.all(axis=1), strict=True)
        return {WEAK_LABELS: [names[has] if is_made else None for has, is_made in rows]}
    if given.columns.has_duplicates:
        raise ValueError("Each column of weak_labels needs a name of its own.")
    return {str(n) if is_named else f"{WEAK_LABELS} {n}": given[n] for n in given}


def _is_indicator(cell: Any) -> bool:
    return not isinstance(cell, COLLECTIONS) and (pd.isna(cell) or cell in (-1, 0, 1))


def _read_cell(cell: Any, are_tags: bool) -> Any:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, COLLECTIONS):
        if not are_tags:
            raise ValueError(
                f"weak_labels holds {cell!r:.80}, but a row has one label. Give each "
                "guesser a column, or set multilabel=True for tags."
            )
        return tuple(cell)
    if pd.isna(cell):
        return None
    if isinstance(cell, float):
        if not cell.is_integer():
            raise ValueError(
                f"weak_labels must hold classes, but holds the score {cell}. Pass each "
                "row's likeliest class, or the model as source=Teacher(model)."
            )
        cell = int(cell)
    return (cell,) if are_tags and not is_gap_mark(cell) else cell


def holds_tags(weak_labels: Any) -> bool:
    """Tell guesses that can only be tags: sets, or lists that make no table."""
    columns = _columns(weak_labels, None).values()
    return any(isinstance(cell, COLLECTIONS) for cells in columns for cell in cells)


def _counts(guesses: Guesses, known: Sequence[Any], missing_label: Any) -> Counter[Any]:
    """Count each guessed label that is no mark for a gap, or else is `known`."""
    counts = Counter(
        label
        for cells in guesses.values()
        for cell in cells
        if cell is not None
        for label in (cell if isinstance(cell, tuple) else [cell])
    )
    marks = {"-1", spelling(missing_label)}
    for label, spelt in zip(list(counts), respell_guesses(counts, known), strict=True):
        bare = spelling(_bare(label))
        is_mark = is_gap_mark(bare) or is_gap_word(bare) or _REFUSAL.fullmatch(bare)
        if (is_mark or bare in marks) and spelt not in known:
            del counts[label]
    return counts


def guessed_classes(
    guesses: Guesses, known: list[Any], missing_label: Any
) -> list[Any]:
    """Return the classes that the guesses add to the `known` ones."""
    counts, totals = _counts(guesses, known, missing_label), Counter[Any]()
    spellings = [*known, *sorted(usual_spellings(counts), key=lambda c: _bare(c) != c)]
    usual = {spelling(_bare(label)): label for label in reversed(spellings)}
    for label, count in counts.items():
        totals[usual[spelling(_bare(label))]] += count
    least = _MIN_GUESSES_OF_CLASS if known or totals.total() > 100 else 1
    return sorted(
        (
            label
            for label, count in totals.items()
            if count >= least
            and label not in known
            and all(isinstance(label, str) == isinstance(c, str) for c in known[:1])
        ),
        key=str,
    )


def check_guesses(guesses: Guesses, known: list[Any], missing_label: Any) -> None:
    """Report the guesses that are none of the `known` classes."""
    counts = _counts(guesses, known, missing_label)
    spelt = dict(zip(counts, respell_guesses(counts, known), strict=True))
    if strange := [
        label for label, _ in counts.most_common() if spelt[label] not in known
    ]:
        advice = "Correct them, or add them to classes."
        if known and isinstance(known[0], str) and not isinstance(strange[0], str):
            advice = "The classes are strings, so replace each code by its class."
        message = (
            f"weak_labels holds guesses that are no class: {strange[:10]!r:.300}."
            f"{did_you_mean(strange, known)} {advice}"
        )
        if len(strange) == len(counts):
            raise ValueError(message)
        warn(f"{message} Until then they count as no guess.")


def guesses_for(guesses: Guesses, rows: np.ndarray, classes: list[Any]) -> Guesses:
    """Return these rows' guesses of these classes. Rows that came later have none."""

    def kept(cell: Any) -> Any:
        if isinstance(cell, tuple):
            return tuple(
                tag for tag in respell_guesses(cell, classes) if tag in classes
            )
        return (
            label if (label := respell_guesses([cell], classes)[0]) in classes else None
        )

    found = {}
    for name, cells in guesses.items():
        codes, distinct = pd.factorize(np.r_[cells, [None]][rows.clip(0, len(cells))])
        found[name] = np.fromiter([*map(kept, distinct), None], object)[codes]
    return found


def guess_codes(guesses: Guesses, names: list[Any], are_tags: bool) -> np.ndarray:
    """Return each guess as a class's position, or as the last one plus 1 to abstain.

    Each tag is a problem of its own with two classes: lacks it and has it.

    Returns
    -------
    codes : ndarray of shape (n_tags or 1, n_rows, n_guessers)
    """
    index, columns = {name: i for i, name in enumerate(names)}, []
    for cells in guesses.values():
        rows, distinct = pd.factorize(cells)
        if are_tags:
            sets = [
                set(respell_guesses(c, names)) if type(c) is tuple else None
                for c in distinct
            ]
            # A guesser abstains on the tags that it never gives.
            given = set().union(*filter(None, sets))
            table = [
                [2 if s is None or n not in given else n in s for n in names]
                for s in [*sets, None]
            ]
        else:
            table = [
                [index.get(c, len(names))]
                for c in [*respell_guesses(distinct, names), None]
            ]
        columns.append(np.array(table, dtype=np.int16)[rows].T)
    return np.stack(columns, axis=2)
