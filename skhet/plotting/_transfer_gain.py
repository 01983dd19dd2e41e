"""What each ingredient added, with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skhet.data._rows import Rows
from skhet.model_selection import transfer_gain
from skhet.model_selection._types import ScoreFunction
from skhet.plotting._base import (
    AS_TYPED,
    Display,
    Results,
    Style,
    import_pyplot,
    name_of_score,
    read_results,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.container import ErrorbarContainer

# By the side of zero that the interval lies on. Markers differ too, for print in grey.
_SIDES: dict[int, tuple[str, Style]] = {
    1: ("full model is better", {"color": "tab:blue", "marker": "o"}),
    0: ("no clear difference", {"color": "tab:gray", "marker": "o", "mfc": "white"}),
    -1: ("full model is worse", {"color": "tab:red", "marker": "X"}),
}


@dataclass(eq=False, repr=False, kw_only=True)
class TransferGainDisplay(Display):
    """The gain of the full model over each variant that lacks an ingredient.

    Use :meth:`from_estimator` or :meth:`from_results` to create it.

    Parameters
    ----------
    variants : sequence of str
        What the full model was compared with.
    gain, gain_low, gain_high : array-like of shape (n_variants,)
        The full model's score minus each variant's, and the ends of its interval.
    score_name : str, default="Score"
        The name of the score.
    verdicts : sequence of str, default=None
        What to write beside each gain.

    Attributes
    ----------
    errorbars_ : list of matplotlib ErrorbarContainer
        One for each variant.
    ax_, figure_ : matplotlib Axes and Figure
        What was drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skhet import HeteroEmbeddingClassifier
    >>> from skhet.model_selection import mask_labels
    >>> from skhet.plotting import TransferGainDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> few = mask_labels(y, 6, random_state=0)
    >>> classifier = HeteroEmbeddingClassifier()
    >>> TransferGainDisplay.from_estimator(classifier, X, few).variants
    ['no neighbors']
    """

    variants: Sequence[str]
    gain: ArrayLike
    gain_low: ArrayLike
    gain_high: ArrayLike
    score_name: str = "Score"
    verdicts: Sequence[str] | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Rows,
        y: object,
        *,
        scoring: str | ScoreFunction | None = None,
        score_name: str | None = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Run :func:`~skhet.model_selection.transfer_gain`, and draw its results.

        Parameters
        ----------
        estimator, X, y, scoring, **options
            As in `transfer_gain`.
        score_name : str, default=None
            Give one to title the axis otherwise than after `scoring`.
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure.
        """
        import_pyplot()  # fail before the long work
        results = transfer_gain(estimator, X, y, scoring=scoring, **options)
        name = score_name or name_of_score(scoring)
        return cls.from_results(results, score_name=name, ax=ax)

    @classmethod
    def from_results(
        cls, results: Results, *, score_name: str = "Score", ax: "Axes | None" = None
    ) -> Self:
        """Draw what :func:`~skhet.model_selection.transfer_gain` returned.

        `results` is that dict or a DataFrame of it. See :meth:`from_estimator`.
        """
        variants, gain, low, high = read_results(
            results, ["variant", "gain", "gain_low", "gain_high"], "transfer_gain"
        )
        compared = variants != "full"
        verdicts = np.asarray(results.get("verdict", [""] * len(variants)))
        return cls(
            variants=variants[compared].tolist(),
            gain=gain[compared],
            gain_low=low[compared],
            gain_high=high[compared],
            score_name=score_name,
            verdicts=verdicts[compared].tolist(),
        ).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw each gain and its interval, on `ax` or on a new figure."""
        n_variants = len(self.variants)
        if n_variants == 0:
            raise ValueError(
                "There is no variant to compare: the classifier has neither evidence "
                "nor a source to turn off."
            )
        ax = self._use_axes(ax, (8, 1.4 + 0.45 * n_variants))
        self._name_rows(self.variants)
        self.errorbars_: list[ErrorbarContainer] = []
        handles = {}
        verdicts = [""] * n_variants if self.verdicts is None else self.verdicts
        intervals = np.column_stack([self.gain, self.gain_low, self.gain_high])
        for row, (gain, low, high) in enumerate(intervals):
            side, style = _SIDES[int(low > 0) - int(high < 0)]
            error = [[gain - low], [high - gain]]
            handles[side] = ax.errorbar(gain, row, xerr=error, capsize=3, **style)
            self.errorbars_.append(handles[side])
            ax.annotate(
                f"{gain:+z.3f}  {verdicts[row]}".strip(),
                (1, row),
                xycoords=ax.get_yaxis_transform(),
                xytext=(6, 0),
                textcoords="offset points",
                va="center",
            )
        ax.set_xlabel(f"{self.score_name}: full model minus variant", **AS_TYPED)
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3}
        self._add_legend(list(handles.values()), list(handles), fontsize=9, **above)
        return self
