"""The interface that every kind of evidence has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from skhet.data._folds import NEVER_TESTED
from skhet.evidence._context import Context, Examples
from skhet.evidence._weighting import spread, standardised
from skhet.preparation._columns import ColumnMap, centred_map

_SCORE_DIFFUSION = 0.65
_DIFFUSION_STEPS = 6


class Evidence(ABC):
    """One way to score rows against the classes.

    Scores have shape (n_rows, n_classes) and a spread of about 1, so that weights
    can be compared. They are logits: only differences within a row count.

    Attributes
    ----------
    default_weight : float
        How far to trust it before any label is seen. Zero stays zero.
    column_map : ColumnMap or None
        For evidence that needs no label of the target: its scores as a function of
        the columns, which the network can then apply to new rows.
    worth : float
        For such evidence too: about how many labels a class would tell as much.
        Evidence that learns from labels has less weight while there are fewer.
    """

    kind: ClassVar[str]  # its name in the `evidence` parameter
    requirement: ClassVar[str]  # completes "... needs", in messages
    needs_labels: ClassVar[bool] = True
    needs_graph: ClassVar[bool] = False

    default_weight: float
    column_map: ColumnMap | None = None
    worth: float = 2.0

    @classmethod
    @abstractmethod
    def gather(cls, context: Context) -> Mapping[str, Sequence["Evidence"]]:
        """Return the evidence of this kind, by its key in `evidence_weights_`.

        An empty list marks what the user supplied but cannot be used.
        """

    @abstractmethod
    def held_out_scores(self, examples: Examples, folds: np.ndarray) -> np.ndarray:
        """Score each labelled row, having learnt from the examples of other folds.

        The labelled rows are the first examples, and `folds` has an entry for each.
        """

    @abstractmethod
    def pool_scores(self, examples: Examples) -> np.ndarray:
        """Learn from all the examples, and score the pool."""

    def expected_accuracy(self) -> float:
        """Return the most that it can expect to get right with no label."""
        return 1.0

    def tag_scores(self, examples: Examples, targets: np.ndarray) -> np.ndarray | None:
        """Score the labelled rows, each held out, and then the pool, for every tag.

        `targets` has a row for each example, and each tag is centred. Only differences
        within a column count. None means that this evidence has no use for tags.
        """
        return None


class RefittedEvidence(Evidence):
    """Evidence with no closed form for held-out scores, so it learns once a fold."""

    def __init__(self, context: Context, default_weight: float) -> None:
        self.context, self.default_weight = context, default_weight

    @abstractmethod
    def scores(self, examples: Examples) -> np.ndarray:
        """Learn from the examples, and score all of the context's rows."""

    def held_out_scores(self, examples: Examples, folds: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(folds), self.context.n_classes))
        for fold in np.unique(folds[folds != NEVER_TESTED]):
            test = np.flatnonzero(folds == fold)
            kept = np.setdiff1d(np.arange(len(examples.codes)), test)
            learnt = self.scores(Examples(*(field[kept] for field in examples)))
            scores[test] = learnt[self.context.labelled[test]]
        return standardised(scores)

    def pool_scores(self, examples: Examples) -> np.ndarray:
        return standardised(self.scores(examples)[self.context.pool])


class ZeroShotEvidence(Evidence):
    """Evidence that needs no label: some columns each vote for the classes.

    `offsets`, in units of the scores' spread, favour some classes in every row.
    Votes are noisy, and so `smoothed` over the graph unless they are a trained model's.
    """

    needs_labels = False

    def __init__(
        self,
        context: Context,
        positions: np.ndarray,
        votes: np.ndarray,
        default_weight: float,
        offsets: np.ndarray | float = 0.0,
        *,
        smoothed: bool = True,
    ) -> None:
        self.context, self.default_weight = context, default_weight
        centred = centred_map(context.data.sample_columns, positions, votes)
        centred *= np.sqrt(context.n_classes)
        self.column_map = ColumnMap(
            positions, centred.coef, centred.intercept + offsets
        )
        scores = self._own_scores = context.apply(centred)
        # Neighbours share their topic, but seldom all their tags.
        if smoothed and context.uses_graph and not context.labels.target.are_tags:
            scores = context.smoothed(scores, _SCORE_DIFFUSION, _DIFFUSION_STEPS)
        self._scores = scores / spread(scores) + offsets

    def held_out_scores(self, examples: Examples, folds: np.ndarray) -> np.ndarray:
        return self._scores[self.context.labelled]

    def pool_scores(self, examples: Examples) -> np.ndarray:
        return self._scores[self.context.pool]

    def tag_scores(self, examples: Examples, targets: np.ndarray) -> np.ndarray:
        return self._scores[np.r_[self.context.labelled, self.context.pool]]
