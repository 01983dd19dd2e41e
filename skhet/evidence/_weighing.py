"""The first stage as a whole: gather the experts, ask them, and weigh their scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skhet._constants import INTERPOLATED_PER_ROW, MAX_NETWORK_ROWS
from skhet.evidence import _gate
from skhet.evidence._experts import Expert
from skhet.evidence._gate import Blend, adjust_blend, gate_blend, gate_outputs
from skhet.evidence._gathering import gather_experts
from skhet.evidence._guesses import OWN_GUESSES
from skhet.evidence._kinds import NEIGHBORS, SOURCE
from skhet.evidence._opinions import Opinions, ask_experts
from skhet.evidence._statistics import expert_terms
from skhet.evidence._task import LabelSpace, Task
from skhet.evidence._unfindable import report_unfindable_classes
from skhet.preparation._prepared import PreparedData
from skhet.reading._features import Features, LinearMap
from skhet.target._family import Family

_N_PARTNERS = 3
# The logit of a class that nothing can find, below the others' mean.
_IMPOSSIBLE = -15.0


@dataclass(frozen=True)
class PseudoLabels:
    """What the first stage hands to the network.

    The real rows are the sample, and then the labelled rows outside it. The new rows
    are interpolated among them.
    """

    family: Family
    features: Features  # of the real rows, and then the models' scores of them
    labelled: np.ndarray  # positions among the real rows
    pool: np.ndarray
    indicators: np.ndarray  # of `labelled`
    class_weights: np.ndarray  # each class's mean sample weight
    interpolation: sparse.csr_matrix  # the new rows, as weighted means of the real ones
    logits: np.ndarray  # of the real rows, and then of the new ones
    row_weights: np.ndarray  # of the same; the pool's and each class's have a mean of 1
    linear: list[LinearMap]  # the part of the logits that is known to be linear
    column_scales: np.ndarray  # under which each view counts as much as its experts do
    evidence_weights: dict[str, float]
    confusions: np.ndarray | None  # of the guessers, scaled by the gate's trust in them


def weigh_evidence(
    data: PreparedData, labels: LabelSpace, kinds: tuple[str, ...]
) -> PseudoLabels:
    """Return the logits that these kinds of evidence give, under the fitted gate."""
    task = Task(data, labels, wants_graph=NEIGHBORS in kinds)
    experts, keys, confusions = gather_experts(task, kinds)
    interpolation = interpolated_rows(task)
    mixing = sparse.vstack([task.rows, interpolation], format="csr")
    if experts:
        opinions = ask_experts(task, experts, mixing)
        terms = expert_terms(task, experts, opinions)
        blend = weigh_opinions(terms, opinions, _gate.load_gate())
        weights = blend.weights
        logits = np.tensordot(weights.astype(np.float32), opinions.scores, axes=1)
        logits += blend.biases
        if not any(expert.is_zero_shot for expert in experts):
            logits[:, task.counts == 0] = _IMPOSSIBLE
        report_unfindable_classes(task, experts, logits[: task.n_rows])
        linear = _linear_parts(experts, weights, opinions.units)
        if confusions is not None:
            confusions = confusions * _factor_on_guesses(
                experts, weights, opinions.units
            )
    else:
        weights = np.empty(0)
        logits = np.zeros((mixing.shape[0], task.n_classes), dtype=np.float32)
        linear = []

    by_key = _weights_by_key(labels, experts, weights)
    return PseudoLabels(
        family=task.family,
        features=task.features,
        labelled=task.labelled,
        pool=task.pool,
        indicators=task.given.indicators,
        class_weights=task.class_weights,
        interpolation=interpolation,
        logits=logits,
        row_weights=_row_weights(task, len(logits)),
        linear=linear,
        column_scales=_scales_by_reliance(task, experts, weights),
        evidence_weights={key: float(by_key[key]) for key in keys},
        confusions=confusions,
    )


def weigh_opinions(
    terms: Mapping[str, np.ndarray], opinions: Opinions, gate: Mapping[str, list[float]]
) -> Blend:
    """Return the gate's weights, adjusted on the task's own held-out rows."""
    start = gate_blend(gate_outputs(terms, gate), opinions)
    # No held-out row can be of a class that was left out, so it does not compete there.
    handicaps = _IMPOSSIBLE * opinions.is_left_out
    weights, biases = adjust_blend(
        Blend(start.weights, start.biases + handicaps),
        opinions.held_out,
        opinions.truth,
        opinions.weights,
        opinions.family,
    )
    return Blend(weights, biases - handicaps)


def _linear_parts(
    experts: Sequence[Expert], weights: np.ndarray, units: np.ndarray
) -> list[LinearMap]:
    """Return what each expert that is linear in the Features adds to the logits."""
    return [
        expert.linear @ np.diag(weight / unit).astype(np.float32)
        for expert, weight, unit in zip(experts, weights, units, strict=True)
        if expert.linear is not None
    ]


def _factor_on_guesses(
    experts: Sequence[Expert], weights: np.ndarray, units: np.ndarray
) -> float:
    """Return the gate's factor on the log likelihoods of a row's own guesses."""
    own = [expert.kinds for expert in experts].index((OWN_GUESSES,))
    return min(1.0, float(np.mean(weights[own] / units[own])))


def _weights_by_key(
    labels: LabelSpace, experts: Sequence[Expert], weights: np.ndarray
) -> dict[str, float]:
    """Sum the experts' weights for each key of `evidence_weights_`. Others have 0."""
    totals: dict[str, float] = defaultdict(float)
    for expert, weight in zip(experts, weights, strict=True):
        for key, share in expert.keys.items():
            totals[key] += weight * share
    totals[SOURCE] = sum(totals[key] for key in (*labels.source_keys, *labels.teachers))
    return totals


def _row_weights(task: Task, n_rows: int) -> np.ndarray:
    """Return the sample weights of the task's rows, and 1 for each row after them."""
    weights = np.ones(n_rows)
    weights[: task.n_rows] = task.labels.target.weights[task.positions]
    if task.pool.size:
        weights[task.pool] /= weights[task.pool].mean()
    weights[task.labelled] = task.given.weights
    return weights


def _scales_by_reliance(
    task: Task, experts: Sequence[Expert], weights: np.ndarray
) -> np.ndarray:
    """Return each column's factor, so that it counts as much as its experts do."""
    shares: dict[str, float] = defaultdict(float)
    for expert, weight in zip(experts, weights, strict=True):
        shares[expert.model or expert.view.name] += weight / weights.sum()
    if not experts:
        shares.update({view.name: view.share for view in task.views})

    scales = np.zeros(task.features.n_columns, dtype=np.float32)
    for view in task.views:
        sparse_scale, dense_scale = view.scales
        is_dense = view.columns >= task.features.n_sparse
        unit = np.where(is_dense, dense_scale, sparse_scale)
        # A view that no expert reads may still tell the pseudo-labels apart.
        share = 0.9 * shares[view.name] + 0.1 / len(task.views)
        scales[view.columns] = np.sqrt(share) * unit
    for key, columns in task.model_columns.items():
        scales[columns] = np.sqrt(0.9 * shares[key] + 0.1)
    return scales


def interpolated_rows(task: Task) -> sparse.csr_matrix:
    """Return new rows that each lie among a row of the task and some of its neighbours.

    The experts' scores for them teach the network what lies between the rows.
    """
    n_new = min(INTERPOLATED_PER_ROW * task.n_rows, MAX_NETWORK_ROWS - task.n_rows)
    if n_new <= 0:
        return task.rows[:0]
    steps = task.main_view.steps
    random = np.random.RandomState(0)
    origins = np.resize(random.permutation(task.n_rows), n_new)[:, None]
    degrees = np.diff(steps.indptr)[origins]
    picks = (random.uniform(size=(n_new, _N_PARTNERS)) * degrees).astype(int)
    partners = steps.indices[steps.indptr[origins] + picks]
    # Some factors are negative, so that the new rows spread as widely as real ones.
    factors = random.normal(0.15, 0.35, size=partners.shape)
    values = np.hstack([1 - factors.sum(axis=1, keepdims=True), factors])
    starts = np.arange(0, values.size + 1, 1 + _N_PARTNERS)
    columns = np.hstack([origins, partners]).ravel()
    return sparse.csr_matrix(
        (values.ravel(), columns, starts), (n_new, task.n_rows), dtype=np.float32
    )
