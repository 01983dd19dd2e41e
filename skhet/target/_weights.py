"""Reading `sample_weight` and `class_weight`."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skhet.data._spelling import respell_keys
from skhet.target._marks import Label


def read_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Return a weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=float,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, not ({n_rows},).")
    if not weights.any():
        raise ValueError("sample_weight is all zero: at least one must be positive.")
    return weights


def weights_of_classes(
    class_weight: object, classes: Sequence[Label], names: Sequence[Label]
) -> np.ndarray | str:
    """Return "balanced", or a weight for each class, whose key may also be its name."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return class_weight
    if not isinstance(class_weight, Mapping | None):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}."
        )
    given = respell_keys(class_weight or {}, [*names, *classes])
    pairs = list(zip(classes, names, strict=True))
    # As in scikit-learn, a fold may lack a class if all that it has are weighted.
    strangers = set(given).difference(classes, names)
    if strangers and any(given.keys().isdisjoint(pair) for pair in pairs):
        raise ValueError(f"class_weight names labels that are no class: {strangers}.")
    weights = [given.get(label, given.get(name, 1.0)) for label, name in pairs]
    return check_array(
        weights, ensure_2d=False, ensure_non_negative=True, input_name="class_weight"
    )
