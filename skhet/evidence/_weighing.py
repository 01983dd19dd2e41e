"""The first stage as a whole: gather the experts, ask them, and weigh their scores."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skhet._constants import INTERPOLATED_PER_ROW, MAX_NETWORK_ROWS
from skhet.evidence import _gate
from skhet.evidence._experts import NEIGHBORS, Expert
from skhet.evidence._gate import Weights, adjust, gate_outputs, gate_terms, gate_weights
from skhet.evidence._kinds import gather_experts
from skhet.evidence._names import NAMES, catch_all_shifts
from skhet.evidence._opinions import Opinions, ask, describe_experts, describe_task
from skhet.evidence._sources import SOURCE
from skhet.evidence._task import LabelSpace, Task
from skhet.evidence._votes import relearnt
from skhet.preparation._features import Features, LinearMap
from skhet.preparation._prepare import PreparedData
from skhet.target._family import Family

# The logit of a class that nothing can find, below the others' mean.
_IMPOSSIBLE = -15.0
_N_PARTNERS = 3


@dataclass(frozen=True)
class PseudoLabels:
    """What the first stage hands to the network."""

    task: Task
    interpolation: sparse.csr_matrix  # new rows, as weighted means of the task's
    logits: np.ndarray  # of the task's rows, and then of the new ones
    linear: list[LinearMap]  # the part of the logits that is known to be linear
    shares: dict[str, float]  # of the experts' weight, for each view and each model
    weights: dict[str, float]  # `evidence_weights_`
    confusions: np.ndarray | None = None  # of the guessers

    @property
    def family(self) -> Family:
        return self.task.family

    @property
    def features(self) -> Features:
        return self.task.features

    @property
    def labelled(self) -> np.ndarray:
        return self.task.labelled

    @property
    def pool(self) -> np.ndarray:
        return self.task.pool

    @property
    def indicators(self) -> np.ndarray:
        return self.task.given.indicators

    @property
    def class_weights(self) -> np.ndarray:
        return self.task.class_weights

    @property
    def evidence_weights(self) -> dict[str, float]:
        return self.weights

    @property
    def row_weights(self) -> np.ndarray:
        task = self.task
        weights = np.ones(len(self.logits))
        weights[: len(task.positions)] = task.labels.target.weights[task.positions]
        weights[task.pool] /= weights[task.pool].mean() if task.pool.size else 1
        weights[task.labelled] = task.given.weights
        return weights

    @property
    def column_scales(self) -> np.ndarray:
        task = self.task
        scales = np.zeros(task.features.n_columns, dtype=np.float32)
        for view in task.views:
            is_dense = view.columns >= task.features.n_sparse
            share = 0.9 * self.shares.get(view.name, 0) + 0.1 / len(task.views)
            scales[view.columns] = np.sqrt(share) * np.where(
                is_dense, view.scales[1], view.scales[0]
            )
        for key, columns in task.model_columns.items():
            scales[columns] = np.sqrt(0.9 * self.shares.get(key, 0) + 0.1)
        return scales


def weigh_evidence(
    data: PreparedData, labels: LabelSpace, kinds: tuple[str, ...]
) -> PseudoLabels:
    """Return the logits that these kinds of evidence give, under the fitted gate."""
    task = Task(data, labels, wants_graph=NEIGHBORS in kinds)
    experts, keys = gather_experts(task, kinds)
    interpolation = interpolate(task)
    rows = sparse.vstack([task.rows, interpolation], format="csr")
    if not experts:
        logits = np.zeros((rows.shape[0], task.n_classes), dtype=np.float32)
        shares = {view.name: view.share for view in task.views}
        return PseudoLabels(
            task, interpolation, logits, [], shares, dict.fromkeys(keys, 0.0)
        )

    opinions = ask(task, experts, rows)
    weights = weigh(expert_terms(task, experts, opinions), opinions, _gate.load_gate())
    logits = np.tensordot(weights.experts.astype(np.float32), opinions.scores, axes=1)
    logits += weights.biases
    if any(is_vote := [NAMES in expert.kinds for expert in experts]):
        # Self-training reads only the features, so it would dilute a model's scores.
        has_models = labels.model_scores or labels.guessers
        if task.uses_graph and not (task.are_tags or has_models):
            logits += relearnt(task, logits, rows)
        votes = opinions.scores[is_vote, : len(task.positions)].sum(axis=0)
        logits += catch_all_shifts(task, logits[: len(votes)], votes)
    if not any(expert.is_zero_shot for expert in experts):
        logits[:, task.counts == 0] = _IMPOSSIBLE

    by_key: Counter[str] = Counter()
    by_input: Counter[str] = Counter()
    linear = []
    for expert, weight, units in zip(
        experts, weights.experts, opinions.units, strict=True
    ):
        by_key.update({key: weight * share for key, share in expert.keys.items()})
        by_input[expert.model or expert.view.name] += weight / weights.experts.sum()
        if expert.linear is not None:
            linear.append(expert.linear @ np.diag(weight / units).astype(np.float32))
    by_key[SOURCE] = sum(by_key[key] for key in (*labels.source_keys, *labels.teachers))
    reported = {key: float(by_key[key]) for key in keys}
    # In `fit_predict` a row's own guesses count as far as the gate trusts the guessers.
    trusted = sum(by_key[key] for key in labels.guessers) / weights.experts.sum()
    found = (trusted * e.confusions for e in experts if e.confusions is not None)
    return PseudoLabels(
        task, interpolation, logits, linear, dict(by_input), reported, next(found, None)
    )


def expert_terms(
    task: Task, experts: list[Expert], opinions: Opinions
) -> dict[str, np.ndarray]:
    """Return all that the gate reads of each expert."""
    kinds = [expert.kinds for expert in experts]
    statistics = describe_experts(task, experts, opinions)
    return gate_terms(kinds, describe_task(task, experts), statistics)


def weigh(
    terms: dict[str, np.ndarray], opinions: Opinions, gate: dict[str, list[float]]
) -> Weights:
    """Return the gate's weights, adjusted on the task's own held-out rows."""
    outputs = gate_outputs(terms, gate)
    start = gate_weights(outputs, opinions.means, opinions.prior)
    return adjust(
        start, opinions.held_out, opinions.truth, opinions.weights, opinions.are_tags
    )


def interpolate(task: Task) -> sparse.csr_matrix:
    """Return new rows that each lie among a row of the task and some of its neighbours.

    The experts' scores for them teach the network what lies between the rows.
    """
    n_rows = len(task.positions)
    n_new = min(INTERPOLATED_PER_ROW * n_rows, MAX_NETWORK_ROWS - n_rows)
    if n_new <= 0:
        return task.rows[:0]
    steps = task.main_view.steps
    random = np.random.RandomState(0)
    own = np.resize(random.permutation(n_rows), n_new)[:, None]
    degrees = np.diff(steps.indptr)[own]
    picks = (random.uniform(size=(n_new, _N_PARTNERS)) * degrees).astype(int)
    partners = steps.indices[steps.indptr[own] + picks]
    # Some factors are negative, so that the new rows spread as widely as real ones.
    factors = random.normal(0.15, 0.35, size=partners.shape)
    values = np.hstack([1 - factors.sum(axis=1, keepdims=True), factors])
    starts = np.arange(0, values.size + 1, 1 + _N_PARTNERS)
    columns = np.hstack([own, partners]).ravel()
    return sparse.csr_matrix(
        (values.ravel(), columns, starts), (n_new, n_rows), dtype=np.float32
    )
