"""The gate's loss on the hidden labels of many episodes, and its minimum."""

import math

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import entr, expit

from benchmarks.gate._episodes import group_of
from skhet.evidence._gate import HEADS

# The penalties on half the squared coefficients, against a loss that is summed over the
# episodes. Those of one kind are held tighter, so that what all experts share does most
# of the work, and a kind that the gate has never seen is judged well.
SHARED_PENALTY, KIND_PENALTY, KIND_CONSTANT_PENALTY = 5.0, 10.0, 1.5
# Few problems have a trait, so its terms stay near those of all the others.
TRAIT_PENALTY = 15.0
# Where the penalty pulls: an expert counts in proportion to the trust that it claims.
_PRIOR = {"trust": [1.0, 0.5]}
# A set of texts is played with and without an encoder, and a table once. Teachers
# come with sets that are played without them too.
_GROUP_WORTHS = {"Tables": 2, "A teacher": 0.5}


class Objective:
    """The coefficients are a matrix with a row for each term and a column a head."""

    def __init__(self, episodes, fixed=None):
        self.episodes = episodes
        self.names = sorted({name for e in episodes for name in e.terms})
        places = {name: i for i, name in enumerate(self.names)}
        blocks = []
        for episode in episodes:
            block = np.zeros((len(episode.kinds), len(places)))
            for name, values in episode.terms.items():
                block[:, places[name]] = values
            blocks.append(sparse.csr_matrix(block))
        self.terms = sparse.vstack(blocks, format="csr")
        sizes = [len(episode.kinds) for episode in episodes]
        self.starts = np.cumsum([0, *sizes])
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.tag_terms = np.concatenate([episode.terms["tags"] for episode in episodes])
        self.scores = [e.opinions.scores.reshape(len(e.kinds), -1) for e in episodes]
        self.worths = [_worth(episode) for episode in episodes]

        self.prior = _as_matrix(_PRIOR, self.names)
        is_kind = np.array([":" in name for name in self.names])
        is_constant = np.array([name.endswith("constant") for name in self.names])
        self.is_free = np.ones((len(places), len(HEADS)), dtype=bool)
        # A kind's own coefficients for the task bear on its weight alone.
        self.is_free[is_kind & ~is_constant, 1:] = False
        penalties = np.where(is_kind, KIND_PENALTY, SHARED_PENALTY)
        self.penalties = np.where(is_constant, KIND_CONSTANT_PENALTY, penalties)[
            :, None
        ]
        self.penalties[self.prior.any(axis=1)] = 300.0
        if fixed is not None:
            self.prior = _as_matrix(fixed, self.names)
            is_trait = np.array([is_trait_term(name) for name in self.names])
            # Fitted on all heads, they lost 3 to 6 points where no row has a label.
            self.is_free[:] = False
            self.is_free[is_trait, HEADS.index("weight")] = True
            self.penalties[is_trait] = TRAIT_PENALTY

    def __call__(self, coef):
        """Return the penalised loss, and its gradient."""
        outputs, starts, owners = self.terms @ coef, self.starts[:-1], self.owners
        outputs[:, 4] *= self.tag_terms
        shares = np.exp(
            outputs[:, 0] - np.maximum.reduceat(outputs[:, 0], starts)[owners]
        )
        shares /= np.add.reduceat(shares, starts)[owners]
        means = np.add.reduceat(shares[:, None] * outputs, starts)
        weights = np.exp(means[owners, 1]) * shares
        kept = weights * outputs[:, 2]

        total, by_mean = 0.0, np.zeros_like(means)
        by_weight, by_kept = np.zeros((2, len(weights)))
        for i, (episode, worth) in enumerate(
            zip(self.episodes, self.worths, strict=True)
        ):
            own, opinions = slice(*self.starts[i : i + 2]), episode.opinions
            flat = self.scores[i]
            centred = opinions.prior - opinions.prior.mean()
            biases = kept[own] @ opinions.means + means[i, 3] * centred
            biases += opinions.prior + means[i, 4]
            logits = (weights[own].astype("f4") @ flat).reshape(episode.truth.shape)
            logits += biases.astype("f4")
            loss, residuals = episode_loss(logits, episode.truth, opinions.family)
            total += worth * loss
            by_bias = worth * (np.ones(len(residuals), dtype="f4") @ residuals)
            by_weight[own] = worth * (flat @ residuals.ravel())
            by_kept[own] = opinions.means @ by_bias
            by_mean[i, 3:] = by_bias @ centred, by_bias.sum()

        by_weight += by_kept * outputs[:, 2]
        by_mean[:, 1] = np.add.reduceat(by_weight * weights, starts)
        gradient = shares[:, None] * by_mean[owners]
        gradient[:, 2] = by_kept * weights
        gradient[:, 4] *= self.tag_terms
        by_share = by_weight * weights + shares * (by_mean[owners] * outputs).sum(
            axis=1
        )
        gradient[:, 0] = by_share - shares * np.add.reduceat(by_share, starts)[owners]
        pull = self.penalties * (coef - self.prior)
        return total + np.vdot(pull, coef - self.prior) / 2, (
            self.terms.T @ gradient + pull
        ) * self.is_free


def episode_loss(logits, truth, family):
    """Return the summed log loss, less a smooth count of right answers; and its slope.

    Among many classes, log loss alone gives up accuracy to fit the unlikely ones.
    """
    if not family.is_exclusive:
        losses = np.logaddexp(0, logits)
        return losses.sum(dtype=float) - np.vdot(truth, logits), expit(logits) - truth
    # Products with this sum short rows several times faster than `sum` does.
    ones = np.ones((truth.shape[1], 1), dtype="f4")
    logits = (logits - logits.max()).clip(min=-80)
    totals = (proba := np.exp(logits)) @ ones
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
    # Only these show the gate an expert that it must judge by its statistics alone.
    worth *= 3 if ("stranger",) in episode.kinds else 1
    return worth / (len(episode.truth) * max(entropy, 0.5))


def is_trait_term(name):
    return name.startswith("[")


def fit_gate(episodes, fixed=None, n_steps=100):
    """Return the gate: the coefficients of each term, without trailing zeros.

    With a `fixed` gate, only the terms of traits are fitted, and are added to it.
    """
    objective = Objective(episodes, fixed)
    free = objective.is_free
    if not free.any():
        return fixed
    coef = objective.prior.copy()
    # Steps in proportion to each term's size take far fewer iterations.
    sizes = np.asarray(objective.terms.power(2).sum(axis=0)).T / 100
    scales = np.broadcast_to((sizes + objective.penalties) ** -0.5, coef.shape)[free]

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
    fitted = zip(objective.names, rows, strict=True)
    return (fixed or {}) | {name: row for name, row in fitted if row}
