"""The second stage of `fit`: from labels and pseudo-labels to a calibrated network."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from skhet.data._folds import deal_folds
from skhet.embedding._network import Architecture, Network
from skhet.embedding._solver import Settings, Solution
from skhet.embedding._tags import as_two_classes
from skhet.embedding._training import train_network
from skhet.embedding._training_set import (
    TrainingRows,
    TrainingSet,
    anchored,
    target_training_set,
)
from skhet.evidence._combiner import PseudoLabels
from skhet.evidence._context import LabelSpace
from skhet.evidence._weighting import confidence, matching_inverse_temperature
from skhet.preparation._data import PreparedData

# The anchor has learnt from the whole pool. Where the network can reproduce it, this
# many pool rows are enough to keep the hinge from undoing that.
_POOL_SAMPLE = 1000
# For the temperature: folds of the labelled rows, and how many rows are enough.
_N_FOLDS = 4
_ENOUGH_HELD_OUT = 200
# Before any held-out row is seen, these are the log odds of a training row's class.
_TRAINING_LOGIT_GAP = 3.0


@dataclass(frozen=True)
class SecondStage:
    """What stays the same while the network is trained on different rows."""

    data: PreparedData
    labels: LabelSpace
    pseudo_labels: PseudoLabels | None  # None for the published model
    architecture: Architecture
    settings: Settings
    random_state: np.random.RandomState

    def run(
        self,
        rows: TrainingRows,
        sources: list[TrainingSet],
        warm: list[np.ndarray] | None,
    ) -> tuple[Network, Solution]:
        """Train on the target's `rows` and the sources, and set the temperature."""
        target = self._training_set(rows)
        network, solution = train_network(
            [target, *sources],
            self.architecture,
            self.settings,
            warm,
            self.random_state,
        )
        # Eq. 1 only ranks, so something else must say how sure to be.
        scores = network.scores(network.target, target.inputs)
        n_labelled = len(self.labels.target.labelled)
        if self.pseudo_labels is not None and len(rows.positions) > 2 * n_labelled:
            logits = self.pseudo_labels.logits[
                self._kept(rows)[n_labelled:] - n_labelled
            ]
            wanted = self.pseudo_labels.caution * confidence(self._contests(logits))
            factor = matching_inverse_temperature(
                self._contests(scores[n_labelled:]), wanted
            )
        else:
            scores = self._contests(scores)
            gaps = np.diff(np.sort(scores, axis=1)[:, -2:])
            guess = _TRAINING_LOGIT_GAP + np.log(scores.shape[1] - 1)
            guess /= max(float(gaps.mean()), self.settings.margin)
            factor = fit_inverse_temperature(*self._held_out(rows, n_labelled), guess)
        return replace(network, inverse_temperature=factor), solution

    def _contests(self, scores: np.ndarray) -> np.ndarray:
        """Return rows of scores among which a softmax decides."""
        return as_two_classes(scores) if self.labels.target.are_tags else scores

    def _kept(self, rows: TrainingRows) -> np.ndarray:
        """Return which of the rows the network itself trains on."""
        n_units, activation, *_ = self.architecture
        n_rows, n_classes = rows.proba.shape
        n_needed = n_classes if self.labels.target.are_tags else n_classes - 1
        if activation == "relu" or (n_units or n_needed) < n_needed:
            return np.arange(n_rows)
        n_labelled = min(n_rows, len(self.labels.target.labelled))
        pool = np.random.RandomState(0).permutation(n_rows - n_labelled)[:_POOL_SAMPLE]
        return np.r_[:n_labelled, n_labelled + np.sort(pool)]

    def _training_set(self, rows: TrainingRows) -> TrainingSet:
        labels, kept = self.labels, rows.take(self._kept(rows))
        training = target_training_set(
            self.data, labels.target, labels.target_vectors, kept
        )
        if self.pseudo_labels is None:
            return training
        return anchored(
            training,
            self.data.columns_and_dense(kept.positions)[0],
            self.data,
            rows,
            self.pseudo_labels,
            alpha=self.settings.alpha,
            fit_intercept=self.architecture.fit_intercept,
        )

    def _held_out(
        self, rows: TrainingRows, n_labelled: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return labelled rows' scores, from networks that lack them, and codes."""
        codes = rows.proba[:n_labelled].argmax(axis=1)
        folds = deal_folds(codes, _N_FOLDS, restart=True)
        settings = self.settings._replace(verbose=0, tol=self.settings.tol or 1e-2)
        scores, tested = np.empty((0, rows.proba.shape[1])), np.empty(0, dtype=int)
        for fold in np.unique(folds[folds >= 0]):
            test = np.flatnonzero(folds == fold)
            rest = rows.take(np.setdiff1d(np.arange(n_labelled), test))
            if len(tested) >= _ENOUGH_HELD_OUT or not rest.weights.any():
                break
            network, _ = train_network(
                [self._training_set(rest)],
                self.architecture,
                settings,
                None,
                self.random_state,
            )
            inputs = network.target.inputs(
                self.data.target.columns(rows.positions[test])
            )
            scores = np.vstack([scores, network.scores(network.target, inputs)])
            tested = np.append(tested, test)
        if self.labels.target.are_tags:
            return as_two_classes(scores), rows.proba[tested].ravel().astype(int)
        return scores, codes[tested]


def fit_inverse_temperature(
    scores: np.ndarray, codes: np.ndarray, guess: float
) -> float:
    """Return the factor on held-out scores with the least log loss, near `guess`."""

    def penalised_loss(log_ratio: float) -> float:
        log_proba = log_softmax(guess * np.exp(log_ratio) * scores, axis=1)
        return log_ratio**2 / 2 - log_proba[np.arange(len(codes)), codes].sum()

    if not codes.size:
        return guess
    return guess * np.exp(minimize_scalar(penalised_loss, bounds=(-6, 6)).x)
