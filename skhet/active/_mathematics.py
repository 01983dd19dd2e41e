"""The mathematics of queries, audits and stopping, as functions of arrays."""

from functools import cache

import numpy as np
from scipy import sparse
from scipy.stats import beta, binom, hypergeom, norm
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from skhet.data._rows import Matrix
from skhet.target._family import Family

_ROWS_FOR_WIDTH = 200
# Near copies would give a width of zero, and texts one that spans several topics.
_WIDTH_LIMITS = 1e-3, 0.2
_BLOCK_ROWS = 128
_BLOCK_ENTRIES = 4_000_000
# Terms this far below the largest add nothing, and underflow is slow.
_NEGLIGIBLE = -80.0
# Within this many bandwidths of the centre, float32 gets a logarithm right to 0.001.
_SINGLE_PRECISION_RADIUS = 50
# The total ridge weight of the wanted examples and of the others, per example. The
# others count less, as most were chosen for their likeness to the wanted ones.
_WANTED_WEIGHT = 0.2
_OTHERS_WEIGHT = 0.06
# The bound on PPI++'s weight of the model. Underconfident probabilities need over 1.
_MAX_WEIGHT = 3
_EXTREME_SHARE = 0.03


def kernel_width(points: np.ndarray, n_labels: int) -> float:
    """Return the median cosine distance from a point to its k-th nearest neighbour.

    k is the number of points for each label, so that the labels' kernels just cover
    them.
    """
    distances = 1 - points[:: len(points) // _ROWS_FOR_WIDTH + 1] @ points.T
    rank = min(max(len(points) // n_labels, 2), len(points) - 1)
    typical = np.median(np.partition(distances, rank)[:, rank])
    return float(np.clip(typical, *_WIDTH_LIMITS))


def similarity(points: np.ndarray, targets: np.ndarray, width: float) -> np.ndarray:
    """Return the Gaussian kernel, of shape (n_points, n_targets)."""
    kernel = points @ targets.T
    kernel -= 1
    kernel /= width
    # Smaller values would be subnormal, which is slow.
    np.maximum(kernel, -60, out=kernel)
    return np.exp(kernel, out=kernel)


def coverage_gains(
    kernel: np.ndarray, weights: np.ndarray, covered: np.ndarray
) -> np.ndarray:
    """Return the weighted coverage that each row of `kernel` would add."""
    gains = np.empty(len(kernel))
    for block in gen_batches(len(kernel), _BLOCK_ROWS):
        excess = kernel[block] - covered
        gains[block] = np.maximum(excess, 0, out=excess) @ weights
    return gains


def greedy_cover(
    kernel: np.ndarray, weights: np.ndarray, covered: np.ndarray, n_picks: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pick, `n_picks` times, the row of `kernel` that adds most coverage.

    A row's gain can only fall as others are picked, so its last gain is a bound, and
    only the rows with the highest bounds need another look.

    Returns
    -------
    picks : ndarray of shape (n_picks,)
    gains : ndarray of shape (n_picks,)
        What each added at its turn.
    """
    bounds = coverage_gains(kernel, weights, covered)
    is_exact = np.ones(len(kernel), dtype=bool)
    picks = np.empty(n_picks, dtype=int)
    gains = np.empty(n_picks)
    n_looks = min(_BLOCK_ROWS, len(kernel))
    for turn in range(n_picks):
        while not is_exact[best := bounds.argmax()]:
            outdated = np.where(is_exact, -np.inf, bounds)
            top = np.argpartition(outdated, -n_looks)[-n_looks:]
            top = top[np.isfinite(outdated[top])]
            # Rounding must not lift a gain above its bound.
            fresh = coverage_gains(kernel[top], weights, covered)
            bounds[top] = np.minimum(fresh, bounds[top])
            is_exact[top] = True
        picks[turn] = best
        gains[turn] = bounds[best]
        covered = np.maximum(covered, kernel[best])
        bounds[best] = -np.inf
        is_exact = bounds <= 0
    return picks, gains


def log_density(points: np.ndarray, sample: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return the log of `sample`'s Gaussian kernel density at each of the `points`."""
    n_sample, n_dimensions = sample.shape
    centre = sample.mean(axis=0)
    points = (points - centre) / bandwidth
    sample = (sample - centre) / bandwidth
    # -|p - s|^2 / 2 = p.s - |s|^2 / 2 - |p|^2 / 2, and the last term needs no sum.
    half_norms = row_norms(sample, squared=True) / 2
    log_sums = -row_norms(points, squared=True) / 2
    radius = np.sqrt(2 * max(half_norms.max(), -log_sums.min()))
    if len(points) * n_sample > _BLOCK_ENTRIES and radius < _SINGLE_PRECISION_RADIUS:
        points, sample, half_norms = (
            array.astype(np.float32) for array in (points, sample, half_norms)
        )
    for block in gen_batches(len(points), max(1, _BLOCK_ENTRIES // n_sample)):
        exponents = points[block] @ sample.T
        exponents -= half_norms
        largest = exponents.max(axis=1)
        exponents -= largest[:, None]
        np.maximum(exponents, _NEGLIGIBLE, out=exponents)
        log_sums[block] += largest + np.log(np.exp(exponents, out=exponents).sum(1))
    log_volume = n_dimensions * np.log(np.sqrt(2 * np.pi) * bandwidth)
    return log_sums - np.log(n_sample) - log_volume


def log_overlap(
    points: np.ndarray, target: np.ndarray, source: np.ndarray, bandwidth: float
) -> np.ndarray:
    """Return the log of the smaller of the two densities at each of the `points`."""
    return np.minimum(
        log_density(points, target, bandwidth), log_density(points, source, bandwidth)
    )


def scott_bandwidth(sample: np.ndarray) -> float:
    """Return Scott's rule for the number of dimensions that the sample really fills.

    Projections lie in the span of a few label vectors, whatever their length.
    """
    centred = sample - sample.mean(axis=0)
    covariance = centred.T @ centred / len(sample)
    variance = np.trace(covariance)
    if variance == 0:
        return 1.0
    n_filled = 1 / np.sum((covariance / variance) ** 2)
    return float(np.sqrt(variance / n_filled) * len(sample) ** (-1 / (n_filled + 4)))


def relevance_weights(
    examples: Matrix, wanted: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Return the ridge weights that score wanted examples 1, others -1, `centre` 0.

    The centre of the pool stands in for negative examples while there are none.
    """
    n_wanted = wanted.sum()
    n_others = max((~wanted).sum(), 1)
    weights = np.where(wanted, _WANTED_WEIGHT / n_wanted, _OTHERS_WEIGHT / n_others)
    ridge = Ridge(solver="sparse_cg").fit(
        sparse.vstack([sparse.csr_matrix(examples), centre[None]], format="csr"),
        np.append(np.where(wanted, 1.0, -1.0), 0),
        sample_weight=np.append(len(wanted) * weights, 1),
    )
    return ridge.coef_


def stratified_weights(
    sampled: np.ndarray, population: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the weights of a sample's rows, and its effective size, given strata.

    With W a stratum's share of the population, n its sampled rows and N its others,
    the size is ``1 / sum(W**2 * (1 / n + 1 / N))``. The last term is there because the
    population is not the sample, and has chance errors of its own.
    """
    if not population.size:
        return np.full(len(sampled), 1 / max(len(sampled), 1)), float(len(sampled))
    weights = np.zeros(len(sampled))
    for stratum, size in zip(*np.unique(population, return_counts=True), strict=True):
        is_member = sampled == stratum
        weights[is_member] = size / len(population) / is_member.sum()
    return weights, float(1 / (weights @ weights + 1 / len(population)))


def proportion_interval(share: float, size: float, level: float) -> tuple[float, float]:
    """Return Korn and Graubard's interval: Clopper-Pearson at an effective size."""
    hits = share * size
    misses = (1 - share) * size
    tail = (1 - level) / 2
    low = beta.ppf(tail, hits, misses + 1) if hits > 1e-9 else 0.0
    high = beta.isf(tail, hits + 1, misses) if misses > 1e-9 else 1.0
    return float(low), float(high)


def least_confidence(confidence: np.ndarray, accuracy: float) -> float:
    """Return the lowest cut at which the surer rows have a mean of `accuracy`."""
    values, counts = np.unique(confidence, return_counts=True)
    totals = np.cumsum((counts * (values - accuracy))[::-1])[::-1]
    return float(values[totals >= 0].min(initial=np.inf))


def recall_p_value(
    is_wanted: np.ndarray, n_known: int, n_unread: int, recall: float
) -> float:
    """Test the hypothesis that less than `recall` of the wanted rows have been found.

    This is the hypergeometric test of Callaghan and Müller-Hansen. It treats each
    run of last answers as a random draw from the rows that were then unread, which
    is cautious for a ranking that beats chance.

    Parameters
    ----------
    is_wanted : ndarray of bool of shape (n_answers,)
        The answers, in order.
    n_known : int
        Wanted rows that were found in other ways.
    n_unread : int
    recall : float
    """
    n_found = n_known + int(is_wanted.sum())
    n_missed = int(np.floor(n_found / recall + 1e-9)) + 1 - n_found
    if n_missed > n_unread:
        return 0.0
    n_drawn = np.arange(1, len(is_wanted) + 1)
    n_hits = is_wanted[::-1].cumsum()
    # Of the runs with the same hits, the longest has the smallest p-value.
    is_longest = np.append(np.diff(n_hits) > 0, True)[: len(n_hits)]
    n_drawn = n_drawn[is_longest]
    n_hits = n_hits[is_longest]
    chances = hypergeom.cdf(n_hits, n_unread + n_drawn, n_missed + n_hits, n_drawn)
    return float(chances.min(initial=1.0))


def movement(before: np.ndarray, after: np.ndarray, chances: np.ndarray) -> float:
    """Return what a model expects to gain by its decisions `after`, against `before`.

    The unit is the disagreement that chance would give, so that a rare class or tag is
    not taken for settled. For `chances` of 0 and 1 this is 1 - Cohen's kappa. A row
    that flips between two equally likely classes adds nothing.
    """
    p = before.mean(axis=0)
    q = chances.mean(axis=0)
    by_chance = (p * (1 - q) + q * (1 - p)).sum()
    gain = ((after.astype(float) - before) * (2 * chances - 1)).sum() / len(after)
    return float(gain / by_chance) if by_chance else 1.0


def are_further(distances: np.ndarray, usual: np.ndarray) -> bool:
    """Test whether clearly more `distances` are extreme than among the `usual` ones."""
    n_extreme = np.count_nonzero(distances > np.quantile(usual, 1 - _EXTREME_SHARE))
    return bool(binom.sf(n_extreme - 1, len(distances), 2 * _EXTREME_SHARE) < 0.05)


def count_certified(
    is_audited: np.ndarray, is_wrong: np.ndarray, accuracy: float, risk: float
) -> int:
    """Return how many of the first unaudited rows are `accuracy` right, at this risk.

    The rows stand in falling confidence. Each run of first rows gets a hypergeometric
    test that its unaudited rows have too many errors, and the longest run that passes
    is accepted. `level_of_each_test` allows for their number.
    """
    # A run ends at an audited row, but the last one at the end.
    ends = np.append(np.flatnonzero(is_audited)[:-1], len(is_audited) - 1)
    n_drawn = is_audited.cumsum()[ends]
    n_wrong = is_wrong.cumsum()[ends]
    n_others = ends + 1 - n_drawn
    passes = _passes(n_drawn, n_wrong, n_others, accuracy, risk)
    return int(n_others[passes].max(initial=0))


def more_audit_needed(
    is_audited: np.ndarray,
    is_wrong: np.ndarray,
    doubts: np.ndarray,
    accuracy: float,
    risk: float,
) -> int | None:
    """Return about how many more answers would let `count_certified` accept rows.

    Errors are expected by the model's `doubts`, scaled to the errors seen so far.
    """
    n_audited = int(is_audited.sum())
    n_rows = len(is_audited)
    expected = doubts.cumsum() * (is_wrong.sum() + 1) / (doubts[is_audited].sum() + 1)
    sizes = np.linspace(n_rows / 20, n_rows, 20).round().astype(int).clip(1)
    for n_more in np.unique(np.geomspace(10, n_rows, 30).round(-1)).astype(int):
        share = (n_audited + n_more) / n_rows
        if share >= 1:
            break
        drawn = np.round(share * sizes).astype(int)
        wrong = np.round(share * expected[sizes - 1]).astype(int)
        wrong = np.minimum(wrong, drawn)
        if _passes(drawn, wrong, sizes - drawn, accuracy, risk).any():
            return int(n_more)
    return None


def _passes(
    n_drawn: np.ndarray,
    n_wrong: np.ndarray,
    n_others: np.ndarray,
    accuracy: float,
    risk: float,
) -> np.ndarray:
    """Tell for which runs of rows the audit shows that the others are accurate.

    Each run has `n_drawn` audited rows with `n_wrong` errors, and `n_others` unaudited.
    """
    too_many = np.floor((1 - accuracy) * n_others + 1e-9).astype(int) + 1
    p_values = hypergeom.cdf(n_wrong, n_drawn + n_others, n_wrong + too_many, n_drawn)
    level = level_of_each_test(int(n_drawn.max(initial=0)), 1 - accuracy, risk)
    return (n_others > 0) & (p_values <= level)


@cache
def level_of_each_test(n: int, error_rate: float, level: float = 0.05) -> float:
    """Return the level of each of n sequential binomial tests, for a joint `level`.

    At just that error rate, the chance that any run of first trials passes is `level`
    or less. Errors that become commoner along the trials leave fewer runs at risk.
    """
    trials = np.arange(1, n + 1)
    for own in level * 0.9 ** np.arange(40):
        most = binom.ppf(own, trials, error_rate).astype(int)
        most -= binom.cdf(most, trials, error_rate) > own
        # The chances of each number of errors, among the paths that have not passed.
        chances = np.zeros(most.max(initial=0) + 2)
        chances[0] = 1
        passed = 0.0
        for n_allowed in most:
            chances = np.convolve(chances, [1 - error_rate, error_rate])[:-1]
            passed += chances[: n_allowed + 1].sum()
            chances[: n_allowed + 1] = 0
        if passed <= level:
            break
    return float(own)


def prediction_powered_shares(
    truth: np.ndarray,
    audited: np.ndarray,
    rest: np.ndarray,
    weights: np.ndarray,
    size: float,
    level: float,
    family: Family,
) -> np.ndarray:
    """Estimate the share of each class among some rows, from an audit of others.

    This is prediction-powered inference with a fitted weight (PPI++). The interval is
    Wilson's, for the size that the audit alone would need to be as precise.

    Parameters
    ----------
    truth, audited : ndarray of shape (n_audited, n_classes)
        The indicators of the audit's answers, and the model's probabilities.
    rest : ndarray of shape (n_rest, n_classes)
        The model's probabilities for the rows in question.
    weights, size : ndarray of shape (n_audited,) and float
        From `stratified_weights`.
    level : float
        The confidence level.
    family : Family

    Returns
    -------
    shares : ndarray of shape (3, n_classes)
        The estimates, and the low and the high ends.
    """
    n = len(truth)
    y = truth - weights @ truth
    p = audited - weights @ audited
    slope = np.sum(weights @ (y * p)) / (np.sum(weights @ p**2) or 1)
    slope = np.clip(slope, 0, _MAX_WEIGHT)
    share = weights @ truth + slope * (rest.mean(axis=0) - weights @ audited)
    share = family.normalised_shares(np.clip(share, 0, 1))
    # Two more errors than were seen keep the interval open if the model made none.
    gain = (n * weights @ y**2 + 2) / (n * weights @ (y - slope * p) ** 2 + 2)
    size = gain * size * max(n - 1, 1) / n
    pull = norm.ppf((1 + level) / 2) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    ends = np.minimum(centre - half, share), np.maximum(centre + half, share)
    return np.clip([share, *ends], 0, 1)
