"""The interface of every kind of evidence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from skhet.evidence._task import TrainingRows
from skhet.preparation._views import View
from skhet.reading._features import LinearMap

# Scores rows against the classes. It takes a mixing matrix, each of whose rows picks
# one of the task's rows or a weighted mean of several.
Scorer = Callable[[sparse.csr_matrix], np.ndarray]
# Trains a scorer on labelled rows.
Fit = Callable[[TrainingRows], Scorer]


@dataclass(frozen=True)
class FixedScores:
    """The `fit` of an expert that learns nothing: it has scored the task's rows."""

    scores: np.ndarray

    def __call__(self, training: TrainingRows) -> Scorer:
        return lambda mixing: mixing @ self.scores


@dataclass(frozen=True)
class Expert:
    """One way to score rows against the classes, in any units.

    Attributes
    ----------
    kinds : tuple of str
        What the gate knows it as. A kind that the gate has never seen is judged by its
        held-out scores alone.
    view : View
        The space whose graph tells whether its scores are smooth.
    fit : function
        Learns from some of the labels, and returns the scorer.
    keys : mapping
        The entries of `evidence_weights_` that share its weight, and their shares.
    finds : ndarray or None
        The mask of the classes that it can find with no label. None if it needs labels.
    trust : float
        Its prior strength, which the gate reads; about 1 is strong.
    support : float or None
        The smoothness of the votes that it is made from, which shows if they suit X.
    linear : LinearMap or None
        Its scores as a function of the Features, if they are one. The network then
        gets them right on rows unlike those of `fit`.
    model : str or None
        The key of the model whose scores it reads, if it does not read its view.
    leaning : ndarray or None
        What it believes of the class sizes apart from its scores of the rows, as a
        shift of scores with a spread of 1. The gate decides how far that counts.
    """

    kinds: tuple[str, ...]
    view: View
    fit: Fit
    keys: Mapping[str, float] = field(default_factory=dict)
    finds: np.ndarray | None = None
    trust: float = 1.0
    support: float | None = None
    linear: LinearMap | None = None
    model: str | None = None
    leaning: np.ndarray | None = None

    @property
    def is_zero_shot(self) -> bool:
        """Whether it scores the classes that have no label."""
        return self.finds is not None

    @property
    def learns(self) -> bool:
        """Whether `fit` reads the labels, so that they must be held out to judge it."""
        return not isinstance(self.fit, FixedScores)


def varying_classes(scores: np.ndarray) -> np.ndarray:
    """Return the mask of the classes whose scores differ by more than rounding."""
    ranges = np.ptp(scores, axis=0)
    return ranges > 1e-4 * ranges.max()


def smoothness(view: View, scores: np.ndarray, rows: np.ndarray) -> float:
    """Return how well these rows' centred scores agree with their neighbours'.

    With P the graph's transitions, it is ``<P s, s> / <s, s>`` over the rows.
    """
    of_rows = scores[rows]
    of_neighbors = view.steps[rows] @ scores
    return float(np.vdot(of_neighbors, of_rows) / (np.vdot(of_rows, of_rows) + 1e-9))
