"""The score against the labels asked for: Moon and Carbonell's Fig. 4."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any, Self

import numpy as np

from skhet.model_selection import query_curve
from skhet.plotting._axes import AS_TYPED, add_legend, axes_or_new, import_pyplot
from skhet.plotting._inputs import name_of_score, read_results

_MARKERS = "os^DvPX"


class QueryCurveDisplay:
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
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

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

    def __init__(
        self,
        *,
        strategy: Any,
        n_labels: Any,
        mean_score: Any,
        std_score: Any,
        score_name: str = "Score",
    ) -> None:
        self.strategy = strategy
        self.n_labels = n_labels
        self.mean_score = mean_score
        self.std_score = std_score
        self.score_name = score_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        scoring: Any = None,
        score_name: str | None = None,
        bands: bool = True,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run :func:`~skhet.model_selection.query_curve`, and draw its results.

        Parameters
        ----------
        estimator : ProactiveLearner
            Gives the classifier, `budget` and `batch_size`. It is not modified.
        X : array-like, sparse matrix, DataFrame or list of str
            The rows.
        y : array-like of shape (n_samples,)
            Their labels, which are revealed as the strategies ask for them.
        scoring : str or callable, default=None
            One scikit-learn scorer; by default accuracy.
        score_name : str, default=None
            The name of the score; by default taken from `scoring`.
        bands : bool, default=True
            Whether to draw the bands.
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure.
        **options : dict
            Passed to `query_curve`, such as `strategies`, `cv` and `n_jobs`.

        Returns
        -------
        display : QueryCurveDisplay
            The drawn display.
        """
        import_pyplot()  # fail before the long work
        results = query_curve(estimator, X, y, scoring=scoring, **options)
        name = score_name or name_of_score(scoring)
        return cls.from_results(results, score_name=name, bands=bands, ax=ax)

    @classmethod
    def from_results(
        cls,
        results: Mapping[str, Any],
        *,
        score_name: str = "Score",
        bands: bool = True,
        ax: Any = None,
    ) -> Self:
        """Draw what :func:`~skhet.model_selection.query_curve` returned.

        Parameters
        ----------
        results : dict or DataFrame
            The results.
        score_name : str, default="Score"
            The name of the score.
        bands : bool, default=True
            Whether to draw the bands.
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure.

        Returns
        -------
        display : QueryCurveDisplay
            The drawn display.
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

    def plot(self, ax: Any = None, *, bands: bool = True) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure. Curves that are there already
            stay in the legend.
        bands : bool, default=True
            Whether to draw the bands.

        Returns
        -------
        display : QueryCurveDisplay
            This display.
        """
        self.ax_ = ax = axes_or_new(ax, (7, 4.5))
        self.figure_ = ax.figure
        self.lines_: dict[str, Any] = {}
        self.bands_: dict[str, Any] = {}
        earlier = [
            line for line in ax.lines if not line.get_label().startswith("_child")
        ]
        strategy = np.asarray(self.strategy, dtype=str)
        points = np.column_stack([self.n_labels, self.mean_score, self.std_score])
        markers = cycle(np.roll(list(_MARKERS), -len(earlier)))
        for name in dict.fromkeys(strategy.tolist()):
            own = points[strategy == name]
            n_labels, mean, std = own[np.argsort(own[:, 0])].T
            (line,) = ax.plot(n_labels, mean, marker=next(markers), ms=4, label=name)
            self.lines_[name] = line
            if bands:
                shade = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
                self.bands_[name] = ax.fill_between(
                    n_labels, mean - std, mean + std, **shade
                )
        ax.set_xlabel("Labelled rows")
        ax.set_ylabel(self.score_name, **AS_TYPED)
        ax.locator_params(axis="x", integer=True)
        ax.grid(alpha=0.3)
        lines = [*earlier, *self.lines_.values()]
        add_legend(ax, lines, [line.get_label() for line in lines])
        return self
