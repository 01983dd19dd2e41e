"""What every family computes. In every array, the last axis is that of the classes."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar

import numpy as np
from scipy import sparse

# Even a row that the model is sure of is worth a little.
UNCERTAINTY_FLOOR = 0.05


class Family(ABC):
    """How scores become probabilities, losses and predictions."""

    # Whether a row that has one class therefore lacks the others.
    is_exclusive: ClassVar[bool]

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """The inverse link."""

    @abstractmethod
    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        """The link."""

    @abstractmethod
    def contrasts(self, scores: np.ndarray) -> np.ndarray:
        """Return the part of the scores on which the probabilities depend."""

    @abstractmethod
    def decide(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return what `predict` gives for rows with these scores."""

    @abstractmethod
    def leads(self, scores: np.ndarray) -> np.ndarray:
        """Return how far each decision is from changing, with a column a decision."""

    @abstractmethod
    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return each row's cross-entropy."""

    @abstractmethod
    def hinge_rank_loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """Return the weighted loss of Eq. 1, and its gradient by the scores."""

    @abstractmethod
    def smoothed_rank_loss(
        self, scores: np.ndarray, proba: np.ndarray, weights: np.ndarray, margin: float
    ) -> tuple[float, np.ndarray]:
        """Return the loss of Eq. 1 with a soft maximum, and its gradient.

        Unlike the hinge, it takes soft labels.
        """

    @abstractmethod
    def threshold(self, logits: np.ndarray) -> float:
        """Return the logit above which to predict a class, given those of many rows."""

    @abstractmethod
    def prior_logits(self, counts: np.ndarray, n_labels: int) -> np.ndarray:
        """Return the logits of the class sizes, from each class's count of labels."""

    @abstractmethod
    def score_units(self, scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Return each column's divisor that gives `scores - centre` a spread of 1."""

    @abstractmethod
    def column_deviations(self, scores: np.ndarray) -> np.ndarray:
        """Return how far the scores that decide each class vary from row to row."""

    @abstractmethod
    def split_problems(self, indicators: np.ndarray) -> np.ndarray:
        """Restate labels as independent problems, in each of which a row has one class.

        The result has shape (n_problems, n_rows, n_outcomes). There is one problem of
        all the classes, or for each tag a problem of two: a row lacks it or has it.
        """

    @abstractmethod
    def join_problems(self, log_odds: np.ndarray) -> np.ndarray:
        """Return the logits of the classes, from those of each problem's outcomes."""

    @abstractmethod
    def guess_indicators(self, codes: np.ndarray, n_classes: int) -> np.ndarray:
        """Return whether each guesser gives each row each class.

        `codes` has shape (n_problems, n_rows, n_guessers), and holds outcomes. The
        result has shape (n_guessers, n_rows, n_classes).
        """

    @abstractmethod
    def outcome_pseudo_counts(self, n_classes: int) -> np.ndarray:
        """Return a weak Dirichlet prior on the shares of a problem's outcomes."""

    @abstractmethod
    def decision_values(self, scores: np.ndarray) -> np.ndarray:
        """Return what `decision_function` gives for rows with these scores."""

    @abstractmethod
    def choose(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        """Return whether each row gets each class. A tag must exceed `threshold`."""

    @abstractmethod
    def confidence(self, proba: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the probability that all of a row's `chosen` indicators are right."""

    @abstractmethod
    def centred_probabilities(self, proba: np.ndarray, threshold: float) -> np.ndarray:
        """Return probabilities in which the most doubtful decision has even odds."""

    @abstractmethod
    def uncertainty(self, proba: np.ndarray) -> np.ndarray:
        """Return a positive weight for each row, which grows with the doubt of it."""

    @abstractmethod
    def hardest_problem(self, proba: np.ndarray) -> np.ndarray:
        """Return the probabilities of the outcomes of each row's least sure problem."""

    @abstractmethod
    def suspicion(self, proba: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return a score that is highest for rows whose given indicators seem wrong."""

    @abstractmethod
    def normalised_shares(self, shares: np.ndarray) -> np.ndarray:
        """Make separate estimates of the classes' shares of the rows fit together."""

    @abstractmethod
    def filled_shares(self, stated: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Return the `stated` shares of the rows, with `usual` ones in place of NaN."""

    @abstractmethod
    def labels_as_y(
        self, labels: Sequence[Hashable], classes: np.ndarray
    ) -> np.ndarray:
        """Return each row's class, or tuple of tags, in the form that `predict` has."""

    @abstractmethod
    def y_as_indicators(self, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return whether each row has each class, from the form that `predict` has."""

    @abstractmethod
    def indicators_as_labels(
        self, indicators: np.ndarray, classes: np.ndarray
    ) -> list[Hashable]:
        """Return each row's class, or the sorted tuple of its tags."""

    @abstractmethod
    def learnable_columns(self, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the positions of the classes that a classifier can learn from `y`."""

    @abstractmethod
    def factor_weights(
        self, weights: np.ndarray, indicators: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split the rows' weights into a factor for each class and one for each row."""

    @abstractmethod
    def prototype_rows(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that best stand for a class, and the code of that class."""

    @abstractmethod
    def evidence_folds(self, codes: np.ndarray, n_folds: int) -> np.ndarray:
        """Return the fold in which each label tests the experts, or NEVER_TESTED."""

    @abstractmethod
    def strata(self, indicators: sparse.csr_array) -> sparse.csr_array:
        """Return the columns that folds should balance. Each row is in at least one."""

    @abstractmethod
    def strata_to_teach(self, n_strata: int) -> np.ndarray:
        """Return the mask of the strata of which each training set needs an example."""

    @abstractmethod
    def stratified_folds(
        self, strata: sparse.csr_array, turns: np.ndarray, n_folds: int
    ) -> np.ndarray:
        """Return each row's fold. The permutation `turns` orders the strata."""

    @abstractmethod
    def first_examples(
        self, indicators: sparse.csr_array, n_per_class: int
    ) -> np.ndarray:
        """Return the mask of the first rows that give each class so many examples."""

    def root_mean_square(self, scores: np.ndarray) -> float:
        """Return the size of the scores' contrasts, or 0 if they are mere rounding."""
        if not scores.size:
            return 0.0
        size = float(np.sqrt(np.mean(self.contrasts(scores) ** 2)))
        return size if size > 1e-6 else 0.0
