"""What the gate reads: statistics of each expert's scores, and of the task."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, logit

from skhet.evidence._experts import Expert, smoothness
from skhet.evidence._gate import log_loss
from skhet.evidence._opinions import Opinions, reliability
from skhet.evidence._task import Task
from skhet.preparation._features import EMBEDDING, WORDS, sample_rows

# The factors on an expert's scores among which its best held-out likelihood is found.
_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
_MAX_ROWS = 1000


def describe_task(task: Task, experts: Sequence[Expert]) -> dict[str, np.ndarray]:
    """Return, for each expert, what describes the task and the view that it reads."""
    counts, views = task.counts, [expert.view for expert in experts]
    shares = (counts + 0.5) / (counts + 0.5).sum()
    described = {
        "constant": 1.0,
        "labels a class": np.log1p(min(counts.mean(), 300)) / 1.5 - 1.5,
        "no label": float(not counts.any()),
        "classes": np.log(min(task.n_classes, 150)) - 1.5,
        "imbalance": 4 * (1 - entr(shares).sum() / np.log(max(len(shares), 2))),
        "tags": float(task.are_tags),
        "graph": float(task.uses_graph),
        "words": [view.name == WORDS for view in views],
        "embedding": [view.name == EMBEDDING for view in views],
        "pool a class": np.log(np.clip(len(task.pool) / task.n_classes, 5, 200)) - 4,
        # An encoder that does not know the language tells the texts less apart.
        "embedding's share": [
            logit(np.clip(view.share, 0.1, 0.9)) - 1 if view.name == EMBEDDING else 0
            for view in views
        ],
        "support": [0 if e.support is None else 3 * e.support - 1.5 for e in experts],
        "other views": float(len(task.views) > 1),
        "dimensions": [np.log(min(view.n_dimensions, 200)) / 1.5 - 2 for view in views],
        "nearness": [np.log(np.clip(view.nearness, 0.1, 2)) + 0.5 for view in views],
    }
    return {name: np.zeros(len(experts)) + own for name, own in described.items()}


def describe_experts(
    task: Task, experts: Sequence[Expert], opinions: Opinions
) -> dict[str, np.ndarray]:
    """Return the statistics that mean the same for every kind of expert."""
    n_tested, truth = float(opinions.weights.sum()), opinions.truth
    # Both are shrunk toward 0 while the labels are few.
    correlations = _correlations(opinions.held_out, truth, opinions.weights)
    gains = likelihood_gains(opinions)
    baseline = log_loss(
        np.broadcast_to(opinions.prior, truth.shape), truth, opinions.are_tags
    )
    share = gains / (opinions.weights @ baseline + 5)

    own = opinions.scores[:, : len(task.positions)]
    rows = task.pool[sample_rows(len(task.pool), _MAX_ROWS)]
    smooth = np.zeros(len(experts))
    if task.uses_graph:
        pairs = zip(experts, own, strict=True)
        smooth += [
            smoothness(expert.view, scores, rows) - 0.6 for expert, scores in pairs
        ]
    unseen = np.concatenate([own[:, rows], opinions.held_out], axis=1)
    flat = unseen.reshape(len(experts), -1)
    flat = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9)
    likeness = flat @ flat.T
    origin = np.array(
        [str([e.view.name, *(e.keys if e.is_zero_shot else [])]) for e in experts]
    )
    is_other = origin[:, None] != origin
    peaks = unseen.max(axis=2).mean(axis=1) / np.sqrt(2 * np.log(task.n_classes + 1))
    is_learner = np.array([not expert.is_zero_shot for expert in experts])
    finite = np.where(np.isfinite(opinions.units), opinions.units, 0)
    spread = (
        finite.sum(axis=1)
        / np.maximum((finite > 0).sum(axis=1), 1)
        * np.sqrt(task.n_classes)
    )
    outside = (likeness * is_other).sum(axis=1) / np.maximum(is_other.sum(axis=1), 1)
    on_unseen_rows = {
        "smoothness": 3 * smooth,
        "agreement": 3 * (likeness.sum(axis=1) - 1) / max(len(experts) - 1, 1) - 2,
        "outside agreement": 3 * outside,
        "peakedness": 3 * (peaks - 0.8) if unseen.size else np.zeros(len(experts)),
        "spread": is_learner * (np.log(spread + 0.02) + 1),
        # Large differences between the classes' means are more often real.
        "skew": np.log(opinions.means.std(axis=1) + 0.1) + 1.5,
    }
    return {
        "correlation": 3 * correlations * reliability(n_tested),
        "gain": 3 * share,
        "odds": -np.log1p(-np.clip(share, 0, 0.98)),
        "shortfall": np.log1p(gains.max() - gains),
        "copies": np.log(np.maximum((likeness**2).sum(axis=1), 1)),
        "trust": np.log([expert.trust for expert in experts]),
        **{k: reliability(unseen.shape[1]) * v for k, v in on_unseen_rows.items()},
    }


def likelihood_gains(opinions: Opinions) -> np.ndarray:
    """Return the held-out log likelihood that each expert adds to the class counts."""
    truth, are_tags = opinions.truth, opinions.are_tags
    losses = np.array(
        [
            log_loss(
                factor * opinions.held_out + opinions.prior.astype("f4"),
                truth,
                are_tags,
            )
            @ opinions.weights
            for factor in (0, *_FACTORS)
        ]
    )
    return losses[0] - losses[1:].min(axis=0)


def _correlations(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if not len(truth):
        return np.zeros(len(scores))
    centred = truth - np.average(truth, axis=0, weights=weights)
    products = np.tensordot(scores, centred * weights[:, None], axes=2)
    lengths = np.sqrt(
        ((scores**2).sum(axis=2) @ weights) * (weights @ centred**2).sum()
    )
    return products / (lengths + 1e-6)
