"""Source labels against target labels: Moon and Carbonell's Table 3 as a picture."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import cosine_similarity

from skhet.embedding._protocol import fitted_source
from skhet.plotting._base import AS_TYPED, Display, Style, class_names, unwrap_fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CLASSES_WITH_VALUES = 30
_CELL_INCHES = (0.45, 0.3)
_MAX_INCHES = 20


@dataclass(eq=False, repr=False)
class LabelSimilarityDisplay(Display):
    """A heat map of the cosines between source and target label vectors.

    A source can only help with the target classes that some of its own resemble.
    Use :meth:`from_estimator` to create it.

    Parameters
    ----------
    similarity : array-like of shape (n_source_classes, n_target_classes)
        The cosines.
    source_labels, target_labels : sequence of str
        The names of the rows and of the columns.
    source_name : str, default="Source"
        The title of the rows.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The heat map.
    text_ : ndarray of matplotlib Text, of the shape of `similarity`, or None
        The numbers in the cells.
    ax_, figure_ : matplotlib Axes and Figure
        What was drawn on.

    Examples
    --------
    >>> from skhet.plotting import LabelSimilarityDisplay
    >>> display = LabelSimilarityDisplay(
    ...     [[0.6, 0.1], [0.0, 0.4]],
    ...     source_labels=["hockey", "sale"],
    ...     target_labels=["sports", "business"],
    ... ).plot()
    >>> display.text_[0, 0].get_text()
    '0.60'
    """

    similarity: ArrayLike
    _: KW_ONLY
    source_labels: Sequence[str]
    target_labels: Sequence[str]
    source_name: str = "Source"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        source: int | str | None = 0,
        show_terms: bool = False,
        ax: "Axes | None" = None,
        **plot_options: Any,
    ) -> Self:
        """Draw the similarities that a fitted classifier works with.

        Parameters
        ----------
        estimator : HeteroEmbeddingClassifier
            Fitted; or a Pipeline, search or ProactiveLearner that holds one.
        source : int, str or None, default=0
            The source's position or name. None compares the target's labels with
            one another.
        show_terms : bool, default=False
            Write each class's `label_terms` in place of its label.
        ax, **plot_options
            Passed to :meth:`plot`.
        """
        classifier = unwrap_fitted(estimator).last_step
        terms = classifier.label_terms
        names = class_names(classifier.classes_, terms, None, show_terms)
        vectors = classifier.label_vectors_
        source_names = names
        title = "Target"
        if source is not None:
            fitted = fitted_source(classifier, source)
            vectors = fitted.label_vectors
            source_names = class_names(fitted.classes, terms, fitted.domain, show_terms)
            title = "Source"
            if fitted.domain is not None and fitted.domain.name is not None:
                title = f"Source: {fitted.domain.name}"
        return cls(
            cosine_similarity(vectors, classifier.label_vectors_),
            source_labels=source_names,
            target_labels=names,
            source_name=title,
        ).plot(ax, **plot_options)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        include_values: bool | None = None,
        colorbar: bool = True,
        im_kw: Style | None = None,
    ) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default on a new figure that grows with the classes.
        include_values : bool, default=None
            Write the cosines in the cells; by default up to 30 classes a side.
        colorbar : bool, default=True
            Turn it off to save room.
        im_kw : dict, default=None
            Passed to `imshow`, such as ``{"cmap": "viridis"}``.
        """
        similarity = np.asarray(self.similarity, dtype=float)
        n_rows = len(self.source_labels)
        n_columns = len(self.target_labels)
        if similarity.shape != (n_rows, n_columns):
            raise ValueError(
                f"similarity has shape {similarity.shape}, but there are {n_rows} "
                f"source_labels and {n_columns} target_labels."
            )
        size = np.multiply(_CELL_INCHES, (n_columns, n_rows)) + np.array([3.5, 2])
        ax = self._use_axes(ax, tuple(np.minimum(size, _MAX_INCHES)))

        limit = np.abs(similarity).max() or 1.0
        style: Style = {"cmap": "RdBu", "aspect": "auto", **(im_kw or {})}
        if "norm" not in style:
            style = {"vmin": -limit, "vmax": limit, **style}
        self.im_ = ax.imshow(similarity, **style)
        if include_values is None:
            include_values = max(n_rows, n_columns) <= _MAX_CLASSES_WITH_VALUES
        self.text_ = self._write_values(similarity) if include_values else None
        if colorbar:
            self.figure_.colorbar(self.im_, ax=ax, label="Cosine similarity", aspect=30)

        slanted: Style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(n_columns), self.target_labels, **slanted, **AS_TYPED)
        ax.set_yticks(range(n_rows), self.source_labels, **AS_TYPED)
        ax.set_xlabel("Target")
        ax.set_ylabel(self.source_name, **AS_TYPED)
        return self

    def _write_values(self, similarity: np.ndarray) -> np.ndarray:
        luminance = self.im_.to_rgba(similarity)[..., :3] @ [0.299, 0.587, 0.114]
        texts = np.empty(similarity.shape, dtype=object)
        for (row, column), value in np.ndenumerate(similarity):
            texts[row, column] = self.ax_.text(
                column,
                row,
                f"{value:z.2f}",
                ha="center",
                va="center",
                fontsize=8,
                color="black" if luminance[row, column] > 0.5 else "white",
            )
        return texts
