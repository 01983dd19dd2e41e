"""Rows and label terms in one t-SNE map: Moon and Carbonell's Fig. 3."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import orth
from sklearn.base import BaseEstimator
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize
from sklearn.utils import check_consistent_length, check_random_state

from skhet._validation import check_count
from skhet.data._rows import Rows
from skhet.data._table import Table
from skhet.data._teacher import source_domains
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import fitted_source, source_projection
from skhet.model_selection._types import RandomSeed
from skhet.plotting._base import (
    AS_TYPED,
    Display,
    Style,
    class_names,
    import_pyplot,
    unwrap_fitted,
)
from skhet.target._reading import read_later_target
from skhet.target._target import UNLABELLED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.figure import Figure
    from matplotlib.text import Annotation

# In points.
_PADDING = 6
_MARKER_SIZE = 9
# The places to try for a name, nearest first, in half widths and heights.
_PLACES = [(x, y) for x in (0, 1, -1, 2, -2) for y in range(-6, 7) if x or y]
_PLACES.sort(key=lambda place: (1.5 * place[0]) ** 2 + (place[1] - 0.1) ** 2)


@dataclass(eq=False, repr=False, kw_only=True)
class ProjectionDisplay(Display):
    """A t-SNE map of target rows, source rows and label terms in label space.

    Target rows are coloured by class, and source rows are grey. Distances between
    clusters mean little in t-SNE; look at which rows and terms lie together. Use
    :meth:`from_estimator` to create it.

    Parameters
    ----------
    target_points : ndarray of shape (n_rows, 2)
        The target's rows.
    target_codes : ndarray of int of shape (n_rows,)
        Each row's class, as a position in `target_labels`.
    target_labels : sequence of str
        The names of the target's classes.
    target_label_points : ndarray of shape (n_classes, 2)
        Their label vectors.
    labelled : ndarray of bool of shape (n_rows,), default=None
        The rows whose class was given and not predicted; by default all.
    source_points, source_label_points : ndarray of shape (n, 2), default=None
        A source's rows and label vectors.
    source_labels : sequence of str, default=()
        The names of its classes.

    Attributes
    ----------
    scatters_ : dict of str to matplotlib PathCollection
        The sets of points, by their names in the legend.
    text_ : list of matplotlib Annotation
        The names of the target's classes, then of the source's.
    ax_, figure_ : matplotlib Axes and Figure
        What was drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skhet import HeteroEmbeddingClassifier
    >>> from skhet.plotting import ProjectionDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> classifier = HeteroEmbeddingClassifier(random_state=0).fit(X, y)
    >>> display = ProjectionDisplay.from_estimator(classifier, X, y, max_samples=60)
    >>> display.target_points.shape
    (60, 2)
    """

    target_points: np.ndarray
    target_codes: np.ndarray
    target_labels: Sequence[str]
    target_label_points: np.ndarray
    labelled: np.ndarray | None = None
    source_points: np.ndarray | None = None
    source_label_points: np.ndarray | None = None
    source_labels: Sequence[str] = ()

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Rows,
        y: object = None,
        *,
        source: int | str | None = 0,
        show_terms: bool = False,
        max_samples: int | None = 1000,
        tsne_kw: Style | None = None,
        random_state: RandomSeed = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Project rows with a fitted classifier, and draw their map.

        Parameters
        ----------
        estimator : HeteroEmbeddingClassifier
            Fitted; or a Pipeline, search or ProactiveLearner that holds one.
        X : array-like, sparse matrix, DataFrame or list of str
            Target rows. The display keeps their order.
        y : array-like of shape (n_samples,), default=None
            Their labels. A row with none takes the colour of its predicted class.
        source : int, str or None, default=0
            The position or name of the source to draw, if the classifier has any.
            None draws the target alone.
        show_terms : bool, default=False
            Write each class's `label_terms` in place of its label.
        max_samples : int or None, default=1000
            Most rows to draw of each domain, labelled ones first. Lower it for speed.
        tsne_kw : dict, default=None
            Passed to :class:`~sklearn.manifold.TSNE`.
        random_state : int, RandomState or None, default=0
            Seeds the choice of rows and t-SNE. Change it to see if a pattern is stable.
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure.
        """
        import_pyplot()  # fail before the long work
        check_count(max_samples, "max_samples", optional=True)
        parts = unwrap_fitted(estimator)
        classifier = parts.last_step
        if not classifier.model_.family.is_exclusive:
            raise ValueError(
                "ProjectionDisplay colours a row by its one class, so it cannot apply "
                "to tags. The classifier's transform gives the rows' coordinates."
            )
        generator = check_random_state(random_state)
        table = Table.of(X)
        codes = _class_codes(classifier, table, y)
        rows = _choose_rows(codes != UNLABELLED, max_samples, generator)
        codes = codes[rows]
        is_labelled = codes != UNLABELLED
        X = parts.transform(table.take(rows).given)
        predicted = np.searchsorted(classifier.classes_, classifier.predict(X))
        blocks = _comparable(classifier.transform(X), classifier.label_vectors_)

        terms = classifier.label_terms
        source_labels = []
        if source is not None and (source_domains(classifier.source) or source != 0):
            fitted = fitted_source(classifier, source)
            projection = np.empty((0, fitted.label_vectors.shape[1]))
            # A saved model has only the labels.
            if fitted.domain is not None and fitted.domain.has_rows:
                is_preferred = np.ones(len(fitted.domain.table), dtype=bool)
                rows = _choose_rows(is_preferred, max_samples, generator)
                projection = source_projection(classifier, source, rows)
            blocks += _comparable(projection, fitted.label_vectors)
            source_labels = class_names(
                fitted.classes, terms, fitted.domain, show_terms
            )

        points = _embed(blocks, {"random_state": generator, **(tsne_kw or {})})
        names = class_names(classifier.classes_, terms, None, show_terms)
        return cls(
            target_points=points[0],
            target_codes=np.where(is_labelled, codes, predicted),
            target_labels=names,
            target_label_points=points[1],
            labelled=is_labelled,
            source_points=points[2] if source_labels else None,
            source_label_points=points[3] if source_labels else None,
            source_labels=source_labels,
        ).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the map, on `ax` or on a new figure."""
        ax = self._use_axes(ax, (9, 7.5))
        self.scatters_: dict[str, PathCollection] = {}
        colours = _class_colours(len(self.target_labels))
        rows = np.asarray(self.target_points)
        codes = np.asarray(self.target_codes)
        given = np.ones(len(rows), bool)
        if self.labelled is not None:
            given = np.asarray(self.labelled, dtype=bool)

        self._scatter("source row", self.source_points, "0.72", marker="x", s=9)
        hollow = {"facecolors": "none", "edgecolors": colours[codes[~given]]}
        self._scatter("target row, predicted", rows[~given], None, s=12, **hollow)
        self._scatter("target row, labelled", rows[given], colours[codes[given]], s=16)
        outlined = {"edgecolors": "black", "zorder": 4}
        terms = self.source_label_points
        self._scatter("source label", terms, "white", marker="D", s=22, **outlined)
        terms = self.target_label_points
        self._scatter("target label", terms, colours, marker="*", s=150, **outlined)

        ax.set(xticks=[], yticks=[])
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 3}
        self._add_legend(list(self.scatters_.values()), list(self.scatters_), **below)
        styles = [_name_style(colour, fontweight="bold") for colour in colours]
        if self.source_label_points is not None:
            terms = np.vstack([terms, self.source_label_points])
            italic = _name_style("none", fontstyle="italic")
            styles += [italic for _ in self.source_labels]
        names = [*self.target_labels, *self.source_labels]
        self.text_ = _write_names(ax, terms, names, styles)
        return self

    def _scatter(
        self,
        name: str,
        points: np.ndarray | None,
        colour: np.ndarray | str | None,
        **style: Any,
    ) -> None:
        if points is not None and len(points):
            x, y = np.transpose(points)
            self.scatters_[name] = self.ax_.scatter(
                x, y, c=colour, linewidths=0.7, **style
            )


def _class_codes(
    classifier: HeteroEmbeddingClassifier, table: Table, y: object
) -> np.ndarray:
    """Return each row's position in `classes_`, or UNLABELLED."""
    if y is None:
        return np.full(len(table), UNLABELLED)
    target = read_later_target(
        y,
        classifier.classes_,
        missing_label=classifier.missing_label,
        is_closed=classifier.classes is not None,
        index=table.index,
    )
    check_consistent_length(table.given, target.is_labelled)
    strangers = target.names[len(classifier.classes_) :]
    if strangers:
        raise ValueError(
            f"y holds labels that the classifier does not know: {strangers}. Mark "
            "those rows as unlabelled, or fit with all the classes in classes=."
        )
    return target.codes


def _choose_rows(
    preferred: np.ndarray, max_samples: int | None, random_state: np.random.RandomState
) -> np.ndarray:
    """Return the sorted positions of a random sample, the `preferred` rows first."""
    order = np.lexsort([random_state.permutation(len(preferred)), ~preferred])
    return np.sort(order[:max_samples])


def _comparable(projection: ArrayLike, label_vectors: np.ndarray) -> list[np.ndarray]:
    """Return a domain's rows and label vectors as directions, as Eq. 2 uses them."""
    # Only the directions in which the label vectors differ change a prediction.
    contrasts = label_vectors - label_vectors.mean(axis=0)
    basis = orth(contrasts.T, rcond=1e-6)
    rows = np.asarray(projection) @ basis @ basis.T
    terms = normalize(contrasts)
    if not len(rows):
        return [rows, terms]
    if len(terms) > 2:
        return [normalize(rows), terms]
    # The rows of two classes lie on a line, which has only two directions.
    return [rows / (np.linalg.norm(rows, axis=1).mean() or 1), terms]


def _embed(blocks: list[np.ndarray], options: Style) -> list[np.ndarray]:
    """Run one t-SNE over all the blocks, and return each block's points."""
    stacked = np.vstack(blocks)
    options = {"perplexity": min(30, max((len(stacked) - 1) / 3, 1)), **options}
    points = TSNE(**options).fit_transform(stacked)
    return np.split(points, np.cumsum([len(block) for block in blocks])[:-1])


def _class_colours(n_classes: int) -> np.ndarray:
    """Return RGB rows: ten strong colours first, and none of the source's grey."""
    colormaps = import_pyplot().colormaps
    paired = np.array(colormaps["tab20"].colors)
    palette = np.vstack([paired[::2], paired[1::2], colormaps["tab20b"].colors[::2]])
    palette = palette[np.ptp(palette, axis=1) > 0]
    return palette[np.arange(n_classes) % len(palette)]


def _name_style(edge: np.ndarray | str, **font: str) -> Style:
    box = {"boxstyle": "round,pad=0.2", "fc": (1, 1, 1, 0.8), "ec": edge}
    centred = {"ha": "center", "va": "center"}
    return {"bbox": box, "zorder": 5, "fontsize": 8, **centred, **font, **AS_TYPED}


def _write_names(
    ax: "Axes", points: np.ndarray, names: list[str], styles: list[Style]
) -> list["Annotation"]:
    """Annotate each point, at the nearest free place inside the axes."""
    figure = cast("Figure", ax.figure)
    figure.draw_without_rendering()  # settles the layout and the limits
    points_per_pixel = 72 / figure.dpi
    anchors = ax.transData.transform(points) * points_per_pixel
    low, high = ax.bbox.get_points() * points_per_pixel
    # The points themselves stay visible too.
    centres = list(anchors)
    sizes = [np.full(2, _MARKER_SIZE)] * len(anchors)
    annotations = []
    for point, anchor, name, style in zip(points, anchors, names, styles, strict=True):
        trial = ax.text(0, 0, name, **style)
        size = np.array(trial.get_window_extent().size) * points_per_pixel + _PADDING
        trial.remove()
        places = anchor + np.multiply(_PLACES, (size[0] / 2 + _PADDING, size[1] + 1))
        places = np.clip(places, low + size / 2, high - size / 2)
        gaps = np.abs(places[:, None] - centres) - (size + np.array(sizes)) / 2
        place = places[np.argmin((gaps < 0).all(axis=2).sum(axis=1))]
        centres.append(place)
        sizes.append(size)
        line = {"arrowstyle": "-", "linewidth": 0.6, "shrinkA": 0}
        options = {"textcoords": "offset points", "arrowprops": line, **style}
        annotations.append(ax.annotate(name, point, place - anchor, **options))
        annotations[-1].set_in_layout(False)
    return annotations
