"""The gate's loss on the hidden labels of many episodes, and its minimum."""

import math

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import entr, expit

from benchmarks.gate._episodes import group_of
from skhet.evidence._gate import HEADS

WEIGHT, SHARPNESS, KEEP_MEANS, KEEP_LEANING, PRIOR_POWER, TAG_BIAS = range(len(HEADS))
KEEPS = [KEEP_MEANS, KEEP_LEANING]

# The penalties on half the squared coefficients, against a loss that is summed over the
# episodes. Those of one kind are held tighter, so that what all experts share does most
# of the work, and a kind that the gate has never seen is judged well.
SHARED_PENALTY, KIND_PENALTY, CONSTANT_PENALTY = 5.0, 10.0, 1.5
# Few problems have a trait, so its terms stay near those of all the others.
TRAIT_PENALTY = 15.0
# Each head's factor on those. An episode has hundreds of rows but one set of class
# sizes, so the heads that move the sizes have far less to learn from.
HEAD_PENALTIES = np.array([1, 1, 30, 3, 1, 1])
# Where the penalty pulls: an expert counts in proportion to the trust that it claims,
# and its means are kept as they are.
_PRIOR = {"trust": [1.0, 0.5], "constant": [0, 0, 1.0]}
_TRUST_PENALTY = 300.0
# A set of texts is played with and without an encoder, and a table once. Teachers
# come with sets that are played without them too. The loss of tags lacks the count of
# right answers, which makes up most of the others' loss.
_GROUP_WORTHS = {"Tables": 2, "A teacher": 0.5, "Tags": 2}
# A line search can try any step, and the exponential must not overflow there.
_MAX_SHARPNESS = 10


class Objective:
    """The coefficients are a matrix with a row for each term and a column a head."""

    def __init__(self, episodes):
        self.episodes = episodes
        self.names = sorted({name for e in episodes for name in e.terms})
        self.terms = _term_matrix(episodes, self.names)
        sizes = [len(episode.kinds) for episode in episodes]
        self.starts = np.cumsum([0, *sizes])
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.tag_terms = np.concatenate([episode.terms["tags"] for episode in episodes])
        self.scores = [e.opinions.scores.reshape(len(e.kinds), -1) for e in episodes]
        self.offsets = [
            np.stack([e.opinions.means, e.opinions.leanings], axis=1) for e in episodes
        ]
        self.worths = [_worth(episode) for episode in episodes]
        self.prior = _as_matrix(_PRIOR, self.names)
        self.is_free = np.array([_free_heads(name) for name in self.names])
        self.penalties = np.outer([*map(_penalty, self.names)], HEAD_PENALTIES)

    def __call__(self, coef):
        """Return the penalised loss, and its gradient."""
        starts = self.starts[:-1]
        owners = self.owners
        outputs = self.terms @ coef
        outputs[:, TAG_BIAS] *= self.tag_terms
        largest = np.maximum.reduceat(outputs[:, WEIGHT], starts)
        shares = np.exp(outputs[:, WEIGHT] - largest[owners])
        shares /= np.add.reduceat(shares, starts)[owners]
        means = np.add.reduceat(shares[:, None] * outputs, starts)
        weights = np.exp(means[owners, SHARPNESS].clip(max=_MAX_SHARPNESS)) * shares
        kept = weights[:, None] * outputs[:, KEEPS]

        total, by_weight, by_kept, by_mean = self._loss(weights, kept, means)

        by_weight += (by_kept * outputs[:, KEEPS]).sum(axis=1)
        by_mean[:, SHARPNESS] = np.add.reduceat(by_weight * weights, starts)
        gradient = shares[:, None] * by_mean[owners]
        gradient[:, KEEPS] = by_kept * weights[:, None]
        gradient[:, TAG_BIAS] *= self.tag_terms
        by_share = by_weight * weights
        by_share += shares * (by_mean[owners] * outputs).sum(axis=1)
        gradient[:, WEIGHT] = by_share
        gradient[:, WEIGHT] -= shares * np.add.reduceat(by_share, starts)[owners]
        pull = self.penalties * (coef - self.prior)
        total += np.vdot(pull, coef - self.prior) / 2
        return total, (self.terms.T @ gradient + pull) * self.is_free

    def _loss(self, weights, kept, means):
        """Return the loss of all episodes, and its slope by each of the arguments."""
        total = 0.0
        by_weight = np.zeros_like(weights)
        by_kept = np.zeros_like(kept)
        by_mean = np.zeros_like(means)
        for i, episode in enumerate(self.episodes):
            experts = slice(*self.starts[i : i + 2])
            prior = episode.opinions.prior
            centred = prior - prior.mean()
            biases = prior + means[i, PRIOR_POWER] * centred + means[i, TAG_BIAS]
            biases += kept[experts].ravel() @ self.offsets[i].reshape(-1, len(prior))
            logits = weights[experts].astype("f4") @ self.scores[i]
            logits = logits.reshape(episode.truth.shape) + biases.astype("f4")
            loss, slope = episode_loss(logits, episode.truth, episode.opinions.family)
            worth = self.worths[i]
            total += worth * loss
            by_bias = worth * (np.ones(len(slope), dtype="f4") @ slope)
            by_weight[experts] = worth * (self.scores[i] @ slope.ravel())
            by_kept[experts] = self.offsets[i] @ by_bias
            by_mean[i, PRIOR_POWER] = by_bias @ centred
            by_mean[i, TAG_BIAS] = by_bias.sum()
        return total, by_weight, by_kept, by_mean


def _term_matrix(episodes, names):
    """Return the terms of every episode's experts, a row for each expert."""
    places = {name: i for i, name in enumerate(names)}
    blocks = []
    for episode in episodes:
        block = np.zeros((len(episode.kinds), len(places)))
        for name, values in episode.terms.items():
            block[:, places[name]] = values
        blocks.append(sparse.csr_matrix(block))
    return sparse.vstack(blocks, format="csr")


def _is_of_trait(name):
    return name.startswith("[")


def _free_heads(name):
    """Return the mask of the heads on which a term may bear.

    A trait's terms, and a kind's own terms for the task, bear on the weight alone.
    """
    is_of_kind = ":" in name and not name.endswith("constant")
    if is_of_kind or _is_of_trait(name):
        return np.arange(len(HEADS)) == WEIGHT
    return np.ones(len(HEADS), dtype=bool)


def _penalty(name):
    if name == "trust":
        return _TRUST_PENALTY
    if _is_of_trait(name):
        return TRAIT_PENALTY
    if name.endswith("constant"):
        return CONSTANT_PENALTY
    return KIND_PENALTY if ":" in name else SHARED_PENALTY


def episode_loss(logits, truth, family):
    """Return the summed log loss, less a smooth count of right answers; and its slope.

    Among many classes, log loss alone gives up accuracy to fit the unlikely ones.
    """
    if not family.is_exclusive:
        losses = np.logaddexp(0, logits)
        return losses.sum(dtype=float) - np.vdot(truth, logits), expit(logits) - truth
    # Products with this sum short rows several times faster than `sum` does.
    ones = np.ones((truth.shape[1], 1), dtype="f4")
    logits = logits - logits.max(axis=1, keepdims=True)
    # Smaller probabilities would have denormal squares, which multiply slowly.
    proba = np.exp(logits.clip(min=-30))
    totals = proba @ ones
    proba /= totals
    sharpened = proba**2 / (proba**2 @ ones)
    rights = max(1, math.log(len(ones))) * (sharpened * truth) @ ones
    loss = (np.log(totals) - rights).sum(dtype=float) - np.vdot(truth, logits)
    return loss, proba - truth + 2 * rights * (sharpened - truth)


def _as_matrix(gate, names):
    coef = np.zeros((len(names), len(HEADS)))
    for row, name in zip(coef, names, strict=True):
        row[: len(gate.get(name, []))] = gate.get(name, [])
    return coef


def _worth(episode):
    """Return the factor under which each episode's loss counts about alike."""
    shares = episode.truth.mean(axis=0)
    entropy = entr(shares).sum()
    if not episode.opinions.family.is_exclusive:
        entropy += entr(1 - shares).sum()
    group = group_of(episode)
    # A problem has one episode with no label, and many with some.
    worth = _GROUP_WORTHS.get(group, 1) * (1 if episode.n_per_class else 3)
    # Few problems have as many classes as users' intents do.
    worth *= 2 if len(shares) >= 20 and "texts" in group.lower() else 1
    # Fewer still have an encoder and few labels, where the right weights gain most.
    if len(shares) >= 20 and group == "Encoded texts" and episode.n_per_class <= 10:
        worth *= 6
    # Only these show the gate an expert that it must judge by its statistics alone.
    worth *= 3 if ("stranger",) in episode.kinds else 1
    return worth / (len(episode.truth) * max(entropy, 0.5))


def fit_gate(episodes, n_steps):
    """Return the gate: the coefficients of each term, without trailing zeros."""
    objective = Objective(episodes)
    free = objective.is_free
    coef = objective.prior.copy()
    # Steps in proportion to each term's size take far fewer iterations.
    sizes = np.asarray(objective.terms.power(2).sum(axis=0)).T / 100
    scales = ((sizes + objective.penalties) ** -0.5)[free]

    def loss(values):
        coef[free] = values * scales
        total, gradient = objective(coef)
        return total, gradient[free] * scales

    options = {"maxiter": n_steps, "maxcor": 30}
    result = minimize(
        loss, coef[free] / scales, jac=True, method="L-BFGS-B", options=options
    )
    coef[free] = result.x * scales
    rows = (np.trim_zeros((row.round(3) + 0.0).tolist(), "b") for row in coef)
    return {name: row for name, row in zip(objective.names, rows, strict=True) if row}
