"""The words and columns behind one prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skhet.data._rows import Rows
from skhet.inspection._explain import explain_rows
from skhet.plotting._base import (
    AS_TYPED,
    Display,
    Results,
    import_pyplot,
    read_results,
)
from skhet.target._marks import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False, kw_only=True)
class ExplanationDisplay(Display):
    """How much each word or column speaks for a row's predicted label.

    Use :meth:`from_estimator` or :meth:`from_results` to create it.

    Parameters
    ----------
    features : sequence of str
        The words and columns, from the top down.
    contributions : array-like of shape (n_features,)
        How far the label's score falls without each.
    labels : sequence of shape (n_features,)
        The label that each speaks for. Only tags give a row more than one.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        One bar for each feature.
    ax_, figure_ : matplotlib Axes and Figure
        What was drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skhet import HeteroEmbeddingClassifier
    >>> from skhet.plotting import ExplanationDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> classifier = HeteroEmbeddingClassifier().fit(X, y)
    >>> display = ExplanationDisplay.from_estimator(classifier, X, row=0, n_features=5)
    >>> "proline" in display.features
    True
    """

    features: Sequence[str]
    contributions: ArrayLike
    labels: Sequence[Label]

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Rows,
        *,
        row: int = 0,
        n_features: int = 10,
        background: Rows = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Run :func:`~skhet.inspection.explain` on one row, and draw its results.

        Parameters
        ----------
        estimator, X, n_features, background
            As in `explain`.
        row : int, default=0
            The position of the row to explain.
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure.
        """
        import_pyplot()  # fail before the long work
        results = explain_rows(estimator, X, row, n_features, background)
        return cls.from_results(results, row=row, ax=ax)

    @classmethod
    def from_results(
        cls, results: Results, *, row: int | None = None, ax: "Axes | None" = None
    ) -> Self:
        """Draw one row of what :func:`~skhet.inspection.explain` returned.

        `row` is a value of their ``row`` column; by default the first.
        """
        rows, labels, features, contributions = read_results(
            results, ["row", "label", "feature", "contribution"], "explain"
        )
        chosen = np.flatnonzero(np.isin(rows, rows[:1] if row is None else row))
        if chosen.size == 0:
            raise ValueError(
                f"The results have nothing for row {row or 0}: it was not explained, "
                "has no predicted tag, or has no word or column that matters."
            )
        # Each tag's bars stay together.
        chosen = chosen[np.argsort(pd.factorize(labels[chosen])[0], kind="stable")]
        return cls(
            features=features[chosen].tolist(),
            contributions=contributions[chosen],
            labels=labels[chosen].tolist(),
        ).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw a bar for each feature, on `ax` or on a new figure."""
        n_bars = len(self.features)
        ax = self._use_axes(ax, (6, 1.2 + 0.3 * n_bars))
        colors = np.where(np.asarray(self.contributions) > 0, "tab:blue", "tab:red")
        self.bars_ = ax.barh(range(n_bars), self.contributions, color=list(colors))
        labels = list(dict.fromkeys(map(str, self.labels)))
        names = list(self.features)
        if len(labels) > 1:
            names = [f"{a}: {b}" for a, b in zip(self.labels, names, strict=True)]
        self._name_rows(names)
        ax.set_title(f"Predicted: {', '.join(labels)}", **AS_TYPED)
        ax.set_xlabel("Contribution to the prediction")
        return self
