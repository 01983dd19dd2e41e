"""Changes to the gate's logits that are no experts, as they cannot be held out."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from skhet._constants import CATCH_ALL_SHARE, RELEARNT_SHARE, RELEARNT_WORTH
from skhet.evidence._experts import Expert
from skhet.evidence._kinds import NAMES
from skhet.evidence._learners import fit_diffused
from skhet.evidence._names import catch_all_classes
from skhet.evidence._task import Task
from skhet.evidence._votes import class_prototypes

# The logit of a class that nothing can find, below the others' mean.
_IMPOSSIBLE = -15.0
# The mean of two quantiles falls inside a gap between the rows, and not on its edge.
_AROUND = np.array([-0.01, 0.01])


def correct_after_gate(
    task: Task,
    experts: Sequence[Expert],
    scores: np.ndarray,
    logits: np.ndarray,
    mixing: sparse.csr_matrix,
) -> np.ndarray:
    """Return the logits with every special case applied.

    `scores` are the experts' and `logits` the gate's, both for the rows of `mixing`,
    which begin with the task's own.
    """
    logits = logits.copy()
    is_name = [NAMES in expert.kinds for expert in experts]
    if any(is_name):
        # Self-training reads only the features, so it would dilute a model's scores.
        has_models = task.labels.model_scores or task.labels.guessers
        if task.spreads_classes and not has_models:
            logits += _relearnt(task, logits, mixing)
        votes = scores[is_name, : task.n_rows].sum(axis=0)
        logits += _catch_all_shifts(task, logits[: task.n_rows], votes)
    if not any(expert.is_zero_shot for expert in experts):
        logits[:, task.counts == 0] = _IMPOSSIBLE
    return logits


def _relearnt(task: Task, logits: np.ndarray, mixing: sparse.csr_matrix) -> np.ndarray:
    """Return the change from self-training once more, on the gate's own result.

    It fades as labels are added.
    """
    prototypes = class_prototypes(task, logits[task.pool])
    if not prototypes.weights.size:
        return np.zeros_like(logits)
    scores = fit_diffused(task.main_view, task.given.extended(prototypes))(mixing)
    real = slice(task.n_rows)
    old = logits - logits[real].mean(axis=0)
    new = scores - scores[real].mean(axis=0)
    size = task.family.root_mean_square
    factor = size(old[real]) / (size(new[real]) or np.inf)
    share = RELEARNT_SHARE * RELEARNT_WORTH / (RELEARNT_WORTH + task.counts.mean())
    return (share * (factor * new - old)).astype(np.float32)


def _catch_all_shifts(task: Task, logits: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return what gives a catch-all class with no label its share of these rows.

    That share is larger where few rows stand out by the names' `votes`, and each label
    of another class makes it smaller.
    """
    is_blind = catch_all_classes(task) & (task.counts == 0)
    if not is_blind.any() or is_blind.all():
        return np.zeros(task.n_classes)
    leads = logits[:, ~is_blind].max(axis=1) - logits[:, is_blind].max(axis=1)
    unremarkable = lower_share(votes[:, ~is_blind].max(axis=1))
    share = max(CATCH_ALL_SHARE, unremarkable) / np.sqrt((~is_blind).sum())
    share /= 1 + task.counts.mean() / 5
    return is_blind * np.quantile(leads, np.clip(share + _AROUND, 0, 1)).mean()


def lower_share(values: np.ndarray) -> float:
    """Return the share below the cut that parts the values best (Otsu's method)."""
    shares = np.arange(1, len(values) + 1) / (len(values) + 1)
    totals = np.cumsum(np.sort(values) - values.mean(), dtype=float)
    between_variances = totals**2 / (shares * (1 - shares))
    return float(shares[np.argmax(between_variances)])
