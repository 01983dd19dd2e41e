"""The displays' use of matplotlib, which is imported only when something is drawn."""

from collections.abc import Sequence
from typing import Any

# Without these, matplotlib would typeset the label "$5-$10" as a formula.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def import_pyplot() -> Any:
    """Return `matplotlib.pyplot`, or say how to install it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "skhet.plotting needs matplotlib. Install it with: pip install matplotlib"
        ) from error
    return plt


def axes_or_new(ax: Any, figsize: tuple[float, float]) -> Any:
    """Return `ax`, or if it is None the axes of a new figure of this size."""
    if ax is None:
        _, ax = import_pyplot().subplots(figsize=figsize, layout="constrained")
    return ax


def add_legend(
    ax: Any, handles: Sequence[Any], names: Sequence[str], **options: Any
) -> None:
    """Add a legend whose entries are drawn as typed."""
    # matplotlib would drop a name that starts with an underscore.
    legend = ax.legend(handles, ["entry"] * len(handles), frameon=False, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **AS_TYPED)
