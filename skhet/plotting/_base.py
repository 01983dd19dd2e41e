"""What the displays share. matplotlib is imported only when something is drawn."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skhet._pipelines import Unwrapped, unwrap
from skhet.data._domain import Domain, check_label_terms
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.model_selection._types import ScoreFunction

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.container import Container

# Keyword arguments of matplotlib or of t-SNE.
Style: TypeAlias = Mapping[str, Any]
# What a function of skhet returned, or a DataFrame made from it.
Results: TypeAlias = Mapping[str, ArrayLike] | pd.DataFrame

# Without these, matplotlib would typeset the label "$5-$10" as a formula.
AS_TYPED: Style = {"parse_math": False, "usetex": False}


def import_pyplot() -> ModuleType:
    """Return `matplotlib.pyplot`, or say how to install it."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "skhet.plotting needs matplotlib. Install it with: pip install matplotlib"
        ) from error
    return plt


class Display:
    """A plot that keeps its numbers, its axes `ax_` and their `figure_`."""

    def _use_axes(self, ax: "Axes | None", figsize: tuple[float, float]) -> "Axes":
        """Return `ax`, or if it is None the axes of a new figure of this size."""
        if ax is None:
            _, ax = import_pyplot().subplots(figsize=figsize, layout="constrained")
        self.ax_ = ax
        self.figure_ = ax.figure
        return ax

    def _name_rows(self, names: Sequence[str]) -> None:
        """Lay out the axes for a horizontal mark beside each name, from the top."""
        self.ax_.axvline(0, color="black", linewidth=0.8)
        self.ax_.set_yticks(range(len(names)), names, **AS_TYPED)
        self.ax_.set_ylim(len(names) - 0.5, -0.5)
        self.ax_.spines[["top", "right"]].set_visible(False)

    def _add_legend(
        self,
        handles: Sequence["Artist | Container"],
        names: Sequence[str],
        **options: Any,
    ) -> None:
        # matplotlib would drop a name that starts with an underscore.
        legend = self.ax_.legend(handles, ["-"] * len(names), frameon=False, **options)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **AS_TYPED)


def unwrap_fitted(estimator: BaseEstimator) -> Unwrapped:
    """Take apart a fitted estimator that is, or holds, the classifier."""
    check_is_fitted(estimator)
    parts = unwrap(estimator)
    if not isinstance(parts.last_step, HeteroEmbeddingClassifier):
        raise TypeError(
            "estimator must be a fitted HeteroEmbeddingClassifier, or a Pipeline, "
            "refitted search or ProactiveLearner that holds one; got "
            f"{type(parts.last_step).__name__}."
        )
    check_is_fitted(parts.last_step)
    return parts


def class_names(
    classes: np.ndarray, label_terms: object, domain: Domain | None, show_terms: bool
) -> list[str]:
    """Return what to write for the classes of the target, or of a source `domain`.

    `label_terms` is the classifier's parameter, which a domain's own terms override.
    """
    terms = {}
    if show_terms:
        terms.update(check_label_terms(label_terms) or {})
    if show_terms and domain is not None:
        terms.update(domain.label_terms or {})
    return [str(terms.get(label, label)) for label in classes.tolist()]


def name_of_score(scoring: str | ScoreFunction | None) -> str:
    """Return an axis title for the `scoring` argument."""
    if scoring is None:
        return "Accuracy"
    if not isinstance(scoring, str):
        scoring = str(getattr(scoring, "__name__", "score"))
    return scoring.replace("neg_", "negative ").replace("_", " ").capitalize()


def read_results(
    results: Results, keys: Sequence[str], function: str
) -> list[np.ndarray]:
    """Return these columns of a result dict, or of a DataFrame made from one."""
    missing = [key for key in keys if key not in results]
    if missing:
        raise ValueError(
            f"results must be what {function} returns, but it lacks {missing}."
        )
    return [np.asarray(results[key]) for key in keys]
