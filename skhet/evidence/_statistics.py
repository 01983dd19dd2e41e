"""What the gate reads: statistics of the task, and of each expert's scores.

Their names are those of the terms in gate.json. Each is shifted and scaled to lie near
0 with a spread near 1, and a change to any of them needs the gate to be fitted again.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, logit

from skhet.columns._base import WORDS
from skhet.data._rows import sample_rows
from skhet.evidence._experts import Expert, smoothness
from skhet.evidence._gate import gate_terms, trait_terms
from skhet.evidence._opinions import Opinions, reliability
from skhet.evidence._task import Task

# The factors on an expert's scores among which its best held-out likelihood is found.
_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
_MAX_ROWS = 1000


def expert_terms(
    task: Task, experts: Sequence[Expert], opinions: Opinions
) -> dict[str, np.ndarray]:
    """Return all that the gate reads, each term with a value for each expert."""
    contexts = [_context(task, expert) for expert in experts]
    of_task = {
        name: np.array([context[name] for context in contexts], dtype=float)
        for name in contexts[0]
    }
    of_experts = _held_out_statistics(opinions)
    of_experts["trust"] = np.log([expert.trust for expert in experts])
    of_experts |= _unlabelled_statistics(task, experts, opinions)
    terms = gate_terms([expert.kinds for expert in experts], of_task, of_experts)
    return terms | trait_terms(_traits(task, experts), terms)


def _traits(task: Task, experts: Sequence[Expert]) -> dict[str, np.ndarray]:
    """Return two masks of experts for each trait that a view has.

    The trait's own marks the experts that read such a view, and "with <trait>" marks
    all.
    """
    guessers = set(task.labels.guessers)
    # A model's scores and the guesses have a view only to test their smoothness in.
    reads_view = np.array(
        [
            expert.model is None and guessers.isdisjoint(expert.keys)
            for expert in experts
        ]
    )
    masks = {}
    for trait in dict.fromkeys(trait for view in task.views for trait in view.traits):
        has_trait = np.array([trait in expert.view.traits for expert in experts])
        masks[trait] = has_trait & reads_view
        masks[f"with {trait}"] = np.ones(len(experts), dtype=bool)
    return masks


def _context(task: Task, expert: Expert) -> dict[str, float]:
    """Describe the task, and the view that an expert reads."""
    view = expert.view
    shares = (task.counts + 0.5) / (task.counts + 0.5).sum()
    evenness = entr(shares).sum() / np.log(max(task.n_classes, 2))
    is_embedding = view.is_embedding
    # An embedding's share is taken as if it were the only one.
    rivals = sum(v.share for v in task.views if v.is_embedding and v is not view)
    share = view.share / (1 - rivals) if is_embedding else 0.5
    log_classes = np.log(min(task.n_classes, 150)) - 1.5
    return {
        "constant": 1.0,
        "labels a class": np.log1p(min(task.counts.mean(), 300)) / 1.5 - 1.5,
        "no label": not task.counts.any(),
        "classes": log_classes,
        "a class is left out": task.is_left_out.any() and task.counts.any(),
        "imbalance": 4 * (1 - evenness),
        "tags": not task.family.is_exclusive,
        "graph": task.uses_graph,
        "words": view.name == WORDS,
        "embedding": is_embedding,
        "embedding x classes": is_embedding * log_classes,
        "pool a class": np.log(np.clip(len(task.pool) / task.n_classes, 5, 200)) - 4,
        # An encoder that does not know the language tells the texts less apart.
        "embedding's share": is_embedding * (logit(np.clip(share, 0.1, 0.9)) - 1),
        "support": 0 if expert.support is None else 3 * expert.support - 1.5,
        "other views": len(task.views) > 1,
        "dimensions": np.log(min(view.n_dimensions, 200)) / 1.5 - 2,
        "nearness": np.log(np.clip(view.nearness, 0.1, 2)) + 0.5,
    }


def _held_out_statistics(opinions: Opinions) -> dict[str, np.ndarray]:
    """Describe how well each expert predicts the labels that it has not seen.

    All are shrunk toward 0 while the labels are few.
    """
    truth = opinions.truth
    weights = opinions.weights
    correlations = _correlations(opinions.held_out, truth, weights)
    gains = likelihood_gains(opinions)
    prior = np.broadcast_to(opinions.prior, truth.shape)
    prior_loss = weights @ opinions.family.log_loss(prior, truth)
    explained = gains / (prior_loss + 5)
    return {
        "correlation": 3 * correlations * reliability(float(weights.sum())),
        "gain": 3 * explained,
        "odds": -np.log1p(-np.clip(explained, 0, 0.98)),
        "shortfall": np.log1p(gains.max() - gains),
    }


def likelihood_gains(opinions: Opinions) -> np.ndarray:
    """Return the held-out log likelihood that each expert adds to the class counts."""
    prior = opinions.prior.astype(np.float32)

    def losses(factor: float) -> np.ndarray:
        logits = factor * opinions.held_out + prior
        return opinions.family.log_loss(logits, opinions.truth) @ opinions.weights

    return losses(0) - np.min([losses(factor) for factor in _FACTORS], axis=0)


def _correlations(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the weighted correlation of each expert's centred scores and `truth`."""
    if not len(truth):
        return np.zeros(len(scores))
    centred = truth - np.average(truth, axis=0, weights=weights)
    products = np.tensordot(scores, centred * weights[:, None], axes=2)
    score_squares = (scores**2).sum(axis=2) @ weights
    truth_squares = (weights @ centred**2).sum()
    return products / (np.sqrt(score_squares * truth_squares) + 1e-6)


def _unlabelled_statistics(
    task: Task, experts: Sequence[Expert], opinions: Opinions
) -> dict[str, np.ndarray]:
    """Describe each expert's scores of unseen rows, in ways that need no label."""
    n_experts = len(experts)
    scores = opinions.scores[:, : task.n_rows]
    rows = task.pool[sample_rows(len(task.pool), _MAX_ROWS)]
    unseen = np.concatenate([scores[:, rows], opinions.held_out], axis=1)

    smooth = np.zeros(n_experts)
    if task.uses_graph:
        for i, expert in enumerate(experts):
            smooth[i] = smoothness(expert.view, scores[i], rows) - 0.6
    peakedness = np.zeros(n_experts)
    if unseen.size:
        peak_of_noise = np.sqrt(2 * np.log(task.n_classes + 1))
        peakedness = unseen.max(axis=2).mean(axis=1) / peak_of_noise - 0.8

    flat = unseen.reshape(n_experts, -1)
    flat = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9)
    cosines = flat @ flat.T
    needs_labels = np.array([not expert.is_zero_shot for expert in experts])
    statistics = {
        "smoothness": 3 * smooth,
        "agreement": 3 * (cosines.sum(axis=1) - 1) / max(n_experts - 1, 1) - 2,
        "outside agreement": 3 * _outside_agreement(experts, cosines),
        "peakedness": 3 * peakedness,
        "spread": needs_labels * (np.log(_raw_spreads(opinions.units) + 0.02) + 1),
        # Large differences between the classes' means are more often real.
        "skew": np.log(opinions.means.std(axis=1) + 0.1) + 1.5,
    }
    shrinkage = reliability(unseen.shape[1])
    return {
        "copies": np.log(np.maximum((cosines**2).sum(axis=1), 1)),
        **{name: shrinkage * values for name, values in statistics.items()},
    }


def _outside_agreement(experts: Sequence[Expert], cosines: np.ndarray) -> np.ndarray:
    """Return each expert's mean cosine to those that read another view or evidence."""
    origins = [
        (expert.view.name, list(expert.keys) if expert.is_zero_shot else [])
        for expert in experts
    ]
    is_other = np.array([[first != second for second in origins] for first in origins])
    return (cosines * is_other).sum(axis=1) / np.maximum(is_other.sum(axis=1), 1)


def _raw_spreads(units: np.ndarray) -> np.ndarray:
    """Return the typical length of each expert's scores of a row, before scaling."""
    is_finite = np.isfinite(units)
    totals = np.where(is_finite, units, 0).sum(axis=1)
    return totals / np.maximum(is_finite.sum(axis=1), 1) * np.sqrt(units.shape[1])
