"""Reading a source's pairs, each side with the steps fitted on its own domain."""

from typing import Any

import numpy as np

from skhet.data._domain import (
    SOURCE_SIDE,
    TARGET_SIDE,
    Domain,
    check_same_form,
    domain_rows,
)
from skhet.preparation._data import PreparedDomain
from skhet.preparation._matrix import MixedMatrix
from skhet.preparation._reference import fill_gaps

# They cost the cube of their number.
_MAX_PAIRS = 3000


def check_target_side(domain: Domain, rows: Any, column_names: Any) -> None:
    """Refuse pairs whose second side lacks the form of the target's checked `rows`."""
    if domain.pairs is not None:
        check_same_form(domain.pairs[1], TARGET_SIDE, rows, column_names, "target's X")


def read_pairs(
    domain: Domain,
    source: PreparedDomain,
    target: PreparedDomain,
    column_names: Any,
    memory: Any,
) -> tuple[MixedMatrix, MixedMatrix] | None:
    """Return the scaled columns of the source side, and of the target side."""
    if domain.pairs is None:
        return None
    theirs, ours = domain.pairs
    kept = np.random.RandomState(0).permutation(ours.X.shape[0])[:_MAX_PAIRS]

    def read(side: Domain, name: str, names: Any, own: PreparedDomain) -> MixedMatrix:
        steps = own.feature_map
        rows = side.X if steps.vectorizer is None else domain_rows(side, names)
        try:
            rows = fill_gaps(rows, steps.vectorizer, own.matrix)
            return steps.columns(steps.vectorize(rows, memory)[np.sort(kept)])
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be read: {error}") from error

    return (
        read(theirs, SOURCE_SIDE, domain.feature_names, source),
        read(ours, TARGET_SIDE, column_names, target),
    )
