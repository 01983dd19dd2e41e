"""The names of features, by which two data sets' columns are matched."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

Names: TypeAlias = Sequence[str] | np.ndarray | None

_PREFIXED = re.compile(r"(.+?)__(.+)", re.DOTALL)
# What scikit-learn and the frame libraries call a column that nobody named.
_GENERATED_NAME = re.compile(r"([A-Za-z]+_?|Unnamed: )?(\d+)")
# These count up too, but a selector may have broken their run.
_COMPONENT_NAME = re.compile(r"(x|pca|truncatedsvd|nmf|stackedrbm)\d+")


def plain_names(names: Iterable[object]) -> list[str]:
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
        rest = plain_names(rest) if len(rest) > 1 else rest
        for position, name in zip(positions, rest, strict=True):
            plain[position] = name
    return plain


def name_positions(names: Names) -> dict[str, list[int]]:
    """Map each plain name that means something to the columns that have it.

    A name such as "x3" or "pca3" means nothing when it is part of a run that counts
    up from 0 or 1, which spares words such as "mp3" and "2024".
    """
    plain = [] if names is None else plain_names(names)
    generated = _generated_names(plain)
    positions = defaultdict(list)
    for position, name in enumerate(plain):
        if name not in generated:
            positions[name].append(position)
    return dict(positions)


def _generated_names(names: list[str]) -> set[str]:
    """Return the names, such as "x0" and "x1", that only number their columns."""
    generated = set(filter(_COMPONENT_NAME.fullmatch, names))
    first_of_run = ""
    expected = None
    for name in names:
        match = _GENERATED_NAME.fullmatch(name)
        if match is None:
            expected = None
            continue
        stem = match[1]
        number = int(match[2])
        if (stem, number) == expected:
            generated.update([first_of_run, name])
            expected = (stem, number + 1)
        elif number in (0, 1):
            first_of_run = name
            expected = (stem, number + 1)
        else:
            expected = None
    return generated


def match_columns(offered: Names, wanted: Names) -> list[list[int]]:
    """Return the offered columns for each wanted name.

    They match by the whole name, or failing that by the name without its prefixes.
    """
    if offered is None or wanted is None:
        return []
    whole = defaultdict(list)
    plain = defaultdict(list)
    for position, name in enumerate(plain_names(offered)):
        whole[offered[position]].append(position)
        plain[name].append(position)
    pairs = zip(wanted, plain_names(wanted), strict=True)
    return [whole.get(full) or plain.get(name, []) for full, name in pairs]


def pooling_matrix(
    groups: Sequence[Sequence[int]], n_columns: int
) -> sparse.csr_matrix:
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


def shared_names(first: Names, second: Names) -> SharedNames:
    """Match two data sets' columns by plain name, in any letter case.

    A word in a title and in a body is one group of columns, unless the other data set
    has those very columns too: "pulse__mean" and "weight__mean" then stay apart.
    """
    shared = SharedNames([], [], [])
    if first is None or second is None:
        return shared

    def add(name: str, in_first: list[int], in_second: list[int]) -> None:
        shared.names.append(name)
        shared.first.append(in_first)
        shared.second.append(in_second)

    exact = name_positions(second)
    in_any_case = {_folded(name): group for name, group in exact.items()}
    for name, left in name_positions(first).items():
        right = exact.get(name) or in_any_case.get(_folded(name))
        if not right:
            continue
        ours = {first[i]: i for i in left}
        theirs = {second[i]: i for i in right}
        identical = [full for full in ours if full in theirs]
        if len(identical) > 1:
            for full in identical:
                add(str(full), [ours[full]], [theirs[full]])
        else:
            add(name, left, right)
    return shared
