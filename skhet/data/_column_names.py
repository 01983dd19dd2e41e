"""What column names say, whichever steps have put their own names before them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_PREFIXED = re.compile(r"(.+?)__(.+)", re.DOTALL)
# What scikit-learn and the frame libraries call a column that nobody named.
_GENERATED_NAME = re.compile(r"([A-Za-z]+_?|Unnamed: )?(\d+)")


def plain_names(names: Iterable[Any]) -> list[str]:
    """Strip the prefixes of ColumnTransformers and FeatureUnions, nested or not.

    "body__football" is about football. Those steps put a prefix on every name that
    they pass on, so a few names with a double underscore among others are left whole.
    """
    plain = list(map(str, names))
    matches = [match for name in plain if (match := _PREFIXED.fullmatch(name))]
    if len(matches) < len(plain):
        return plain
    steps = defaultdict(list)
    for position, match in enumerate(matches):
        steps[match[1]].append(position)
    for positions in steps.values():
        rest = [matches[position][2] for position in positions]
        for position, name in zip(
            positions, plain_names(rest) if len(rest) > 1 else rest, strict=True
        ):
            plain[position] = name
    return plain


def name_positions(names: Sequence[Any] | None) -> dict[str, list[int]]:
    """Map each plain name that means something to the columns that have it.

    A name such as "x3" or "pca3" means nothing when it is part of a run that counts
    up from 0 or 1, which spares words such as "mp3" and "2024".
    """
    positions = defaultdict(list)
    generated = set()
    run: list[str] = []
    expected = None
    for position, name in enumerate([] if names is None else plain_names(names)):
        positions[name].append(position)
        match = _GENERATED_NAME.fullmatch(name)
        stem, number = (match[1], int(match[2])) if match else (None, -1)
        if (stem, number) == expected:
            generated.update([*run, name])
            run, expected = [], (stem, number + 1)
        else:
            run, expected = [name], (stem, number + 1) if number in (0, 1) else None
    return {name: found for name, found in positions.items() if name not in generated}


def match_columns(
    offered: Sequence[Any] | np.ndarray | None,
    wanted: Sequence[Any] | np.ndarray | None,
) -> list[list[int]]:
    """Return the offered columns of each wanted name: whole if it can, or plain."""
    if offered is None or wanted is None:
        return []
    whole, plain = defaultdict(list), defaultdict(list)
    for position, name in enumerate(plain_names(offered)):
        whole[offered[position]].append(position)
        plain[name].append(position)
    pairs = zip(wanted, plain_names(wanted), strict=True)
    return [whole.get(full) or plain.get(name, []) for full, name in pairs]


def pooling_matrix(groups: Sequence[Sequence[int]], n_columns: int) -> Any:
    """Return the (n_columns, n_groups) matrix that adds up each group of columns."""
    columns = [column for group in groups for column in group]
    ends = np.cumsum([0, *map(len, groups)])
    ones = np.ones(len(columns), dtype=np.float32)
    return sparse.csc_matrix((ones, columns, ends), (n_columns, len(groups))).tocsr()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class SharedNames(NamedTuple):
    """What two data sets both have, with its columns in each."""

    names: list[str]
    first: list[list[int]]
    second: list[list[int]]


def shared_names(
    first: Sequence[Any] | None, second: Sequence[Any] | None
) -> SharedNames:
    """Match two data sets' columns by plain name, in any letter case.

    A word in a title and in a body is one group of columns, unless the other data set
    has those very columns too: "pulse__mean" and "weight__mean" then stay apart.
    """
    shared = SharedNames([], [], [])
    if first is None or second is None:
        return shared
    in_second = name_positions(second)
    in_any_case = {_folded(name): found for name, found in in_second.items()}
    for name, left in name_positions(first).items():
        right = in_second.get(name) or in_any_case.get(_folded(name), [])
        matches = [(name, left, right)] if right else []
        if len(left) > 1 and len(right) > 1:
            ours, theirs = {first[i]: i for i in left}, {second[i]: i for i in right}
            if len(same := [full for full in ours if full in theirs]) > 1:
                matches = [(str(full), [ours[full]], [theirs[full]]) for full in same]
        for match in matches:
            for field, value in zip(shared, match, strict=True):
                field.append(value)  # type: ignore[attr-defined]
    return shared
