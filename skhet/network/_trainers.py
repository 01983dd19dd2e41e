"""Training the network of Eq. 1 on every domain's rows, as published or smoothed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from skhet._constants import (
    MAX_EPOCH_VALUES,
    SHARED_STEP_FACTOR,
    SMOOTHED_PENALTY,
    SMOOTHED_STEP,
    SOURCE_PULL,
    WARM_UP_STEPS,
)
from skhet._validation import check_fits_in_memory
from skhet.network._class_columns import solve_without_label_vectors
from skhet.network._loss import Batch, hinge_rank_loss, joint_loss, smoothed_rank_loss
from skhet.network._network import Branch, Network
from skhet.network._softmax_layer import with_softmax_layer
from skhet.network._solver import (
    Objective,
    Parameter,
    Solution,
    SolverSettings,
    minimise,
)
from skhet.network._standardised import (
    StandardisedDomain,
    label_basis,
    typical_length,
    whitened_label_basis,
)
from skhet.network._training_set import TrainingSet
from skhet.network._units import UnitCounts, as_relu_layer, count_units, initial_weights


class Architecture(NamedTuple):
    """The classifier's parameters of the same names, with "auto" resolved."""

    n_components: int | None
    activation: str
    fit_intercept: bool
    head: str


class TrainedNetwork(NamedTuple):
    """The network with the target's branch, the sources' branches, and the progress."""

    network: Network
    source_branches: list[Branch]
    loss_curve: list[float]
    converged: bool


class _PenaltyAndStep(NamedTuple):
    """A matrix's penalty and the length of its steps, as in `Parameter`."""

    penalty: float
    step: float


@dataclass(frozen=True)
class Trainer(ABC):
    """The steps of training. A subclass chooses the loss, penalties and step sizes."""

    architecture: Architecture
    margin: float
    alpha: float
    solver: SolverSettings

    @abstractmethod
    def _basis(self, contrasts: Sequence[np.ndarray]) -> np.ndarray:
        """Return the basis of label space in which the network is solved."""

    @abstractmethod
    def _objective(self, n_linear: int) -> Objective:
        """Return the loss of all domains as a function of the matrices."""

    @abstractmethod
    def _penalties_and_steps(
        self,
        domains: Sequence[Batch],
        target_anchor: np.ndarray,
        n_linear: int,
        target_pull: float,
    ) -> list[_PenaltyAndStep]:
        """Return those of each domain's projection, and then those of W_f.

        A projection's penalty falls as its rows grow. W_f multiplies the hidden values,
        so the larger they are, the less it may move.
        """

    @abstractmethod
    def _solve_jointly(
        self,
        objective: Objective,
        domains: Sequence[Batch],
        parameters: Sequence[Parameter],
        random_state: np.random.RandomState,
    ) -> Solution:
        """Solve Eq. 1."""

    def train(
        self,
        training_sets: Sequence[TrainingSet],
        random_state: np.random.RandomState,
        previous: Network | None = None,
    ) -> TrainedNetwork:
        """Solve Eq. 1, or with `n_components=None` Eq. 7 for each domain alone.

        The target's training set comes first. Training goes on from a `previous`
        network if that has the same shapes.
        """
        architecture = self.architecture
        basis = self._basis([training.contrasts for training in training_sets])
        units = self._count_units(training_sets, len(basis))
        domains = [
            StandardisedDomain(training, basis, architecture.fit_intercept)
            for training in training_sets
        ]
        anchors = initial_weights(domains, units, random_state)
        anchors, deviations = _starting_point(anchors, previous, units.n_linear)
        rows = [domain.rows for domain in domains]
        penalties_and_steps = self._penalties_and_steps(
            rows, anchors[0], units.n_linear, training_sets[0].pull
        )
        parameters = [
            Parameter(anchor, deviation, penalty, step)
            for anchor, deviation, (penalty, step) in zip(
                anchors, deviations, penalties_and_steps, strict=True
            )
        ]
        solution = self._solve(rows, parameters, units.n_linear, random_state)

        *projections, shared = solution.matrices
        branches = [
            domain.branch(projection)
            for domain, projection in zip(domains, projections, strict=True)
        ]
        shared = shared.astype(float) @ basis
        if units.has_constant:
            branches, shared = as_relu_layer(branches, shared, units.n_linear)
        network = Network(
            target=branches[0],
            shared=shared,
            to_units=self._spread_over_units(units.n_linear, random_state),
            has_shared_layer=architecture.n_components is not None,
            activation=architecture.activation,
            deviations=_deviations(solution.matrices, anchors, units.n_linear),
        )
        if architecture.head == "softmax":
            branches = [
                with_softmax_layer(network, branch, training)
                for branch, training in zip(branches, training_sets, strict=True)
            ]
            network = replace(network, target=branches[0])
        return TrainedNetwork(
            network, branches[1:], solution.loss_curve, solution.converged
        )

    def _count_units(
        self, training_sets: Sequence[TrainingSet], n_dimensions: int
    ) -> UnitCounts:
        """Count the linear and ReLU units, and refuse a layer too large for memory."""
        n_components, activation, fit_intercept, _ = self.architecture
        n_units = n_components or n_dimensions
        units = count_units(n_units, n_dimensions, activation, fit_intercept)
        n_inputs = sum(training.inputs.shape[1] for training in training_sets)
        check_fits_in_memory(
            # The solver holds five arrays of each matrix's size.
            8 * 5 * (units.n_linear + units.n_relu) * n_inputs,
            f"A network of {n_inputs} features and n_components={n_components}",
            "Lower n_components or lsa_components.",
        )
        return units

    def _solve(
        self,
        domains: Sequence[Batch],
        parameters: Sequence[Parameter],
        n_linear: int,
        random_state: np.random.RandomState,
    ) -> Solution:
        objective = self._objective(n_linear)
        if self.architecture.n_components is None:
            return self._solve_apart(objective, domains, parameters, random_state)
        return self._solve_jointly(objective, domains, parameters, random_state)

    def _solve_apart(
        self,
        objective: Objective,
        domains: Sequence[Batch],
        parameters: Sequence[Parameter],
        random_state: np.random.RandomState,
    ) -> Solution:
        """Solve Eq. 7 for each domain alone. W_f stays a fixed basis of label space."""
        *projections, shared = parameters
        fixed = shared._replace(step=0.0)
        solutions = [
            minimise(objective, [rows], [projection, fixed], self.solver, random_state)
            for rows, projection in zip(domains, projections, strict=True)
        ]
        matrices = [solution.matrices[0] for solution in solutions]
        converged = all(solution.converged for solution in solutions)
        return Solution([*matrices, fixed.anchor], solutions[0].loss_curve, converged)

    def _spread_over_units(
        self, n_linear: int, random_state: np.random.RandomState
    ) -> np.ndarray | None:
        """Return `Network.to_units`: random orthonormal rows, as any are as good."""
        n_units = self.architecture.n_components
        if n_units is None or self.architecture.activation != "identity":
            return None
        noise = random_state.standard_normal((n_units, n_linear))
        directions, _ = linalg.qr(noise, mode="economic")
        return directions.T


class PublishedTrainer(Trainer):
    """Eq. 1 with its hinge, for a linear network on given labels.

    See S. Moon and J. Carbonell, "Proactive Transfer Learning for Heterogeneous Feature
    and Label Spaces", ECML PKDD 2016.
    """

    def _basis(self, contrasts: Sequence[np.ndarray]) -> np.ndarray:
        return label_basis(contrasts)

    def _objective(self, n_linear: int) -> Objective:
        return partial(
            joint_loss, loss=hinge_rank_loss, margin=self.margin, n_linear=n_linear
        )

    def _penalties_and_steps(
        self,
        domains: Sequence[Batch],
        target_anchor: np.ndarray,
        n_linear: int,
        target_pull: float,
    ) -> list[_PenaltyAndStep]:
        of_projections = [
            _PenaltyAndStep(self.alpha / float(rows.weights.sum()), self.margin)
            for rows in domains
        ]
        hidden = domains[0].inputs @ target_anchor
        step_factor = 1.0
        if hidden.any():
            step_factor = min(1.0, self.margin / typical_length(hidden))
        return [
            *of_projections,
            _PenaltyAndStep(0.3 * self.margin / step_factor, 0.03 * step_factor),
        ]

    def _solve_jointly(
        self,
        objective: Objective,
        domains: Sequence[Batch],
        parameters: Sequence[Parameter],
        random_state: np.random.RandomState,
    ) -> Solution:
        return minimise(objective, domains, parameters, self.solver, random_state)


class SmoothedTrainer(Trainer):
    """Eq. 1 with a soft maximum, which suits pseudo-labels and a ReLU layer."""

    def _basis(self, contrasts: Sequence[np.ndarray]) -> np.ndarray:
        return whitened_label_basis(contrasts)

    def _objective(self, n_linear: int) -> Objective:
        return partial(
            joint_loss, loss=smoothed_rank_loss, margin=self.margin, n_linear=n_linear
        )

    def _penalties_and_steps(
        self,
        domains: Sequence[Batch],
        target_anchor: np.ndarray,
        n_linear: int,
        target_pull: float,
    ) -> list[_PenaltyAndStep]:
        target, *sources = domains
        penalty = SMOOTHED_PENALTY * self.alpha
        target_penalty = target_pull * penalty / float(target.weights.sum())
        of_projections = [_PenaltyAndStep(target_penalty, SMOOTHED_STEP)]
        for source in sources:
            source_penalty = SOURCE_PULL * penalty / float(source.weights.sum())
            of_projections.append(_PenaltyAndStep(source_penalty, SMOOTHED_STEP))
        relu_values = np.maximum(target.inputs @ target_anchor[:, n_linear:], 0)
        step_factor = SHARED_STEP_FACTOR / max(1.0, typical_length(relu_values))
        return [
            *of_projections,
            _PenaltyAndStep(target_penalty, SMOOTHED_STEP * step_factor),
        ]

    def _solve_jointly(
        self,
        objective: Objective,
        domains: Sequence[Batch],
        parameters: Sequence[Parameter],
        random_state: np.random.RandomState,
    ) -> Solution:
        # The pseudo-labels hold what the sources teach, so the target sets the epoch.
        inputs = domains[0].inputs
        share = min(1, MAX_EPOCH_VALUES / max(inputs.size, 1))
        solve = partial(
            minimise,
            objective,
            settings=self.solver,
            random_state=random_state,
            epoch_rows=int(share * inputs.shape[0]),
            n_warm_up=WARM_UP_STEPS,
        )
        return solve_without_label_vectors(solve, domains, parameters)


def _starting_point(
    anchors: list[np.ndarray], previous: Network | None, n_linear: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each matrix's anchor, and how far from that it starts."""
    shapes = [anchor.shape for anchor in anchors]
    if previous is None or [matrix.shape for matrix in previous.deviations] != shapes:
        return anchors, [np.zeros(shape, dtype=np.float32) for shape in shapes]
    anchors = [anchor.copy() for anchor in anchors]
    deviations = [matrix.copy() for matrix in previous.deviations]
    # The ReLU units are drawn at random, so the previous ones replace the new draw.
    for anchor, deviation in zip(anchors[:-1], deviations[:-1], strict=True):
        anchor[:, n_linear:] = deviation[:, n_linear:]
        deviation[:, n_linear:] = 0
    return anchors, deviations


def _deviations(
    matrices: Sequence[np.ndarray], anchors: Sequence[np.ndarray], n_linear: int
) -> list[np.ndarray]:
    """Return how far each matrix has moved. A projection's ReLU units count in full."""
    deviations = [
        matrix - anchor for matrix, anchor in zip(matrices, anchors, strict=True)
    ]
    for deviation, projection in zip(deviations[:-1], matrices[:-1], strict=True):
        deviation[:, n_linear:] = projection[:, n_linear:]
    return [deviation.astype(np.float32) for deviation in deviations]
