"""Reading `class_prior`: each class's share of the rows to be predicted."""

from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Real

import numpy as np
import pandas as pd

from skhet._exceptions import warn
from skhet.data._spelling import respell_keys
from skhet.target._family import Family
from skhet.target._marks import Label

# Rounded shares, such as three times 0.33, may miss a sum of 1 by this much.
_SUM_TOLERANCE = 0.05
# A smaller rest is only the rounding error of shares that sum to 1.
_LEAST_REST = 1e-9


def check_class_prior(class_prior: object) -> dict[Label, float]:
    """Return the stated shares, after the checks that need no classes."""
    if class_prior is None:
        return {}
    if not isinstance(class_prior, Mapping | pd.Series):
        raise ValueError(
            "class_prior must map classes to their shares, as in {'fraud': 0.03}; got "
            f"{class_prior!r}."
        )
    shares = {}
    for label, share in class_prior.items():
        if label in shares:
            raise ValueError(f"class_prior names {label!r} twice.")
        is_number = isinstance(share, Real) and not isinstance(share, bool)
        if not (is_number and 0 <= share <= 1):
            raise ValueError(
                f"class_prior gives {label!r} a share of {share!r}, which is no number "
                "from 0 to 1. Write 3% as 0.03, and divide counts by their sum."
            )
        shares[label] = float(share)
    return shares


def shares_of_classes(
    class_prior: object,
    classes: Sequence[Label],
    names: Sequence[Label],
    family: Family,
) -> np.ndarray:
    """Return each class's share, or NaN where it is open. A key may also be a name."""
    given = _respelt(class_prior, classes, names)
    shares = _in_class_order(given, classes, names)
    is_open = np.isnan(shares)
    # As with class_weight, a fold may lack a class if all that it has are named.
    strangers = [label for label in given if label not in {*classes, *names}]
    if strangers and is_open.any():
        raise ValueError(
            f"class_prior names {strangers}, but the classes are {list(names)}. "
            "Correct the spelling, or list in classes= those that have no labelled row."
        )
    if not family.is_exclusive:
        return shares
    if sum(given[label] for label in strangers) > _SUM_TOLERANCE:
        warn(
            f"class_prior names {strangers}, which no row has, so the other classes "
            "take their share.",
            in_python="To predict them too, list all the classes in classes=.",
        )
    open_names = list(compress(names, is_open))
    _check_sum(sum(given.values()), open_names)
    if len(open_names) > 1:
        return shares
    shares[is_open] = 1 - np.nansum(shares)
    if not shares.any():
        raise ValueError(f"class_prior gives no share to any of {list(names)}.")
    return family.normalised_shares(shares)


def shares_so_far(
    class_prior: object,
    classes: Sequence[Label],
    names: Sequence[Label],
    family: Family,
) -> dict[Label, float]:
    """Restate `class_prior` for a list of classes that is still changing.

    The share of a class that has not appeared is left out. If the shares leave nothing
    for classes that they do not name, each of those gets the share of an average class.
    """
    given = _respelt(class_prior, classes, names)
    shares = _in_class_order(given, classes, names)
    is_stated = ~np.isnan(shares)
    total = np.nansum(shares)
    if family.is_exclusive:
        _check_sum_at_most_one(sum(given.values()))
        if is_stated.all() and sum(given.values()) < 1 - _SUM_TOLERANCE:
            warn(
                "class_prior names every class so far, but the shares sum to "
                f"{sum(given.values()):g}. They are scaled up to 1."
            )
        if not total:
            is_stated &= not is_stated.all()
        elif is_stated.all() or total > 1 - _LEAST_REST:
            shares *= is_stated.mean() / total
    return dict(compress(zip(names, shares.tolist(), strict=True), is_stated))


def _respelt(
    class_prior: object, classes: Sequence[Label], names: Sequence[Label]
) -> dict[Label, float]:
    stated = check_class_prior(class_prior)
    given = respell_keys(stated, [*names, *classes])
    if len(given) < len(stated):
        raise ValueError(f"class_prior spells one class in two ways: {list(stated)}.")
    return given


def _in_class_order(
    given: Mapping[Label, float], classes: Sequence[Label], names: Sequence[Label]
) -> np.ndarray:
    pairs = zip(classes, names, strict=True)
    return np.array(
        [given.get(label, given.get(name, np.nan)) for label, name in pairs]
    )


def _check_sum_at_most_one(total: float) -> None:
    if total > 1 + _SUM_TOLERANCE:
        raise ValueError(
            f"The shares in class_prior sum to {total:g}, but each row has one class. "
            "Divide them by their sum, or for tags set multilabel=True."
        )


def _check_sum(total: float, open_names: Sequence[Label]) -> None:
    """Refuse shares that do not fit together, where each row has one class."""
    _check_sum_at_most_one(total)
    if open_names and total > 1 - _LEAST_REST:
        raise ValueError(
            f"The shares in class_prior sum to {total:g}, which leaves nothing for "
            f"{list(open_names)}. Lower them, or state a share of 0 for a class that "
            "never occurs."
        )
    if not open_names and total < 1 - _SUM_TOLERANCE:
        raise ValueError(
            f"class_prior names every class, but the shares sum to {total:g}. Divide "
            "them by their sum, or leave out a class to give it the rest."
        )
