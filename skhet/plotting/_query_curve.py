"""The score against the labels asked for: Moon and Carbonell's Fig. 4."""

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skhet.data._rows import Rows
from skhet.model_selection import query_curve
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
    from matplotlib.collections import PolyCollection
    from matplotlib.lines import Line2D

_MARKERS = "os^DvPX"


@dataclass(eq=False, repr=False, kw_only=True)
class QueryCurveDisplay(Display):
    """Each query strategy's held-out score against the number of labels.

    A band spans one standard deviation over the folds on either side of the mean.
    Use :meth:`from_estimator` or :meth:`from_results` to create it.

    Parameters
    ----------
    strategy : array-like of str of shape (n_points,)
        The curve that each point belongs to.
    n_labels : array-like of int of shape (n_points,)
        The number of labels at each point.
    mean_score, std_score : array-like of shape (n_points,)
        The score's mean and standard deviation over the folds.
    score_name : str, default="Score"
        The name of the score.

    Attributes
    ----------
    lines_ : dict of str to matplotlib Line2D
        Each strategy's curve.
    bands_ : dict of str to matplotlib PolyCollection
        Each strategy's band, if bands were drawn.
    ax_, figure_ : matplotlib Axes and Figure
        What was drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skhet import ProactiveLearner
    >>> from skhet.plotting import QueryCurveDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> learner = ProactiveLearner(budget=6, batch_size=3, random_state=0)
    >>> display = QueryCurveDisplay.from_estimator(
    ...     learner, X, y, strategies=["coverage", "random"], cv=2
    ... )
    >>> list(display.lines_)
    ['coverage', 'random']
    """

    strategy: ArrayLike
    n_labels: ArrayLike
    mean_score: ArrayLike
    std_score: ArrayLike
    score_name: str = "Score"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Rows,
        y: object,
        *,
        scoring: str | ScoreFunction | None = None,
        score_name: str | None = None,
        bands: bool = True,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Run :func:`~skhet.model_selection.query_curve`, and draw its results.

        Parameters
        ----------
        estimator, X, y, scoring, **options
            As in `query_curve`, where `estimator` is the learner.
        score_name : str, default=None
            Give one to title the axis otherwise than after `scoring`.
        bands, ax
            As in :meth:`plot`.
        """
        import_pyplot()  # fail before the long work
        results = query_curve(estimator, X, y, scoring=scoring, **options)
        name = score_name or name_of_score(scoring)
        return cls.from_results(results, score_name=name, bands=bands, ax=ax)

    @classmethod
    def from_results(
        cls,
        results: Results,
        *,
        score_name: str = "Score",
        bands: bool = True,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw what :func:`~skhet.model_selection.query_curve` returned.

        `results` is that dict or a DataFrame of it. See :meth:`from_estimator`.
        """
        keys = ["strategy", "n_labels", "mean_test_score", "std_test_score"]
        strategy, n_labels, mean, std = read_results(results, keys, "query_curve")
        return cls(
            strategy=strategy,
            n_labels=n_labels,
            mean_score=mean,
            std_score=std,
            score_name=score_name,
        ).plot(ax, bands=bands)

    def plot(self, ax: "Axes | None" = None, *, bands: bool = True) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure. Curves that are there already
            stay in the legend.
        bands : bool, default=True
            Turn them off if many curves overlap.
        """
        ax = self._use_axes(ax, (7, 4.5))
        self.lines_: dict[str, Line2D] = {}
        self.bands_: dict[str, PolyCollection] = {}
        earlier = [
            line for line in ax.lines if not str(line.get_label()).startswith("_child")
        ]
        strategy = np.asarray(self.strategy, dtype=str)
        points = np.column_stack([self.n_labels, self.mean_score, self.std_score])
        markers = cycle(np.roll(list(_MARKERS), -len(earlier)))
        for name in dict.fromkeys(strategy.tolist()):
            curve = points[strategy == name]
            n_labels, mean, std = curve[np.argsort(curve[:, 0])].T
            (line,) = ax.plot(n_labels, mean, marker=next(markers), ms=4, label=name)
            self.lines_[name] = line
            if bands:
                shade: Style = {
                    "color": line.get_color(),
                    "alpha": 0.15,
                    "linewidth": 0,
                }
                self.bands_[name] = ax.fill_between(
                    n_labels, mean - std, mean + std, **shade
                )
        ax.set_xlabel("Labelled rows")
        ax.set_ylabel(self.score_name, **AS_TYPED)
        ax.locator_params(axis="x", integer=True)
        ax.grid(alpha=0.3)
        lines = [*earlier, *self.lines_.values()]
        self._add_legend(lines, [str(line.get_label()) for line in lines])
        return self
