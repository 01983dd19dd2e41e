"""Parameter checks whose messages name the parameter and the values it takes."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Literal, SupportsFloat, cast

import numpy as np
import psutil
from sklearn.utils import check_scalar


def check_option(
    value: object, name: str, options: Collection[str | bool | None]
) -> None:
    """Refuse a value that is not one of `options`."""
    if not (isinstance(value, str | bool | np.bool_ | None) and value in options):
        allowed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")


def check_count(
    value: object, name: str, *, low: int = 1, optional: bool = False
) -> None:
    """Refuse anything but an integer of at least `low`, or None if `optional`."""
    if isinstance(value, bool):
        raise TypeError(f"{name} must be an integer; got {value!r}.")
    if not (optional and value is None):
        check_scalar(value, name, Integral, min_val=low)


def check_number(
    value: object,
    name: str,
    *,
    low: float = 0.0,
    high: float | None = None,
    closed: Literal["left", "right", "both", "neither"] = "neither",
    optional: bool = False,
) -> None:
    """Refuse anything but a finite number in the interval, or None if `optional`."""
    if optional and value is None:
        return
    check_scalar(
        value, name, Real, min_val=low, max_val=high, include_boundaries=closed
    )
    if not math.isfinite(cast(SupportsFloat, value)):
        raise ValueError(f"{name} must be finite; got {value!r}.")


def check_seed(value: object) -> None:
    """Refuse what `check_random_state` would, under the parameter's name."""
    if not isinstance(value, np.random.RandomState):
        check_count(value, "random_state", low=0, optional=True)


def check_transformer(value: object, name: str) -> None:
    """Refuse anything but None or a transformer instance."""
    can_fit = hasattr(value, "fit") or hasattr(value, "fit_transform")
    if value is not None and (
        isinstance(value, type) or not (can_fit and hasattr(value, "transform"))
    ):
        raise TypeError(
            f"{name} must be None or a transformer such as TfidfVectorizer(); "
            f"got {value!r}."
        )


def check_fits_in_memory(n_bytes: float, what: str, cure: str) -> None:
    """Refuse at once a request that the operating system would kill later."""
    limit = psutil.virtual_memory().total
    if n_bytes > limit:
        raise ValueError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, and this "
            f"machine has {limit / 1e9:,.1f} GB. {cure}"
        )
