"""The links along which a source's classifier reaches the target's rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.special import expit, logit
from sklearn.preprocessing import normalize

from skhet._constants import PENALTIES
from skhet.data._labels import Targets
from skhet.data._rows import pooling_matrix, shared_names
from skhet.evidence._credence import self_test, skill
from skhet.evidence._ridge import fit_ridge
from skhet.preparation._features import Features, LinearMap, as_dense
from skhet.preparation._prepare import PreparedData, PreparedDomain

_PAIR_FOLDS = 10
# Of an indicator. Its own deviation would blow up a rare category.
_INDICATOR_SCALE = 0.5
# How far two populations differ in a column: in its mean, in standard deviations, and
# in the logarithm of its standard deviation. Other units differ this many times more.
_SHIFT_SPREADS = np.array([0.6, 0.4])
_UNITS_FACTOR = 5.0


class Link(NamedTuple):
    """A source's classifier, as a function of the target's Features."""

    scores: LinearMap  # for the source's classes, taken to be of equal size
    skill: float  # see `self_test`
    is_classifier: bool = True  # False if each column only votes by itself


def find_links(data: PreparedData, index: int, targets: Targets) -> list[Link]:
    """Return the links that the source at `index` has to the target."""
    ways: list[Callable[[PreparedData, int, Targets], Link | None]]
    ways = [_by_pairs, _by_encoder, _by_words, _by_columns]
    return [link for way in ways if (link := way(data, index, targets))]


def _by_encoder(data: PreparedData, index: int, targets: Targets) -> Link | None:
    """The source's classifier reads the target's embeddings as they are."""
    source, featurizer = data.sources[index], data.target.featurizer
    ours, theirs = featurizer.encoded_blocks, source.featurizer.encoded_blocks
    if not (ours and theirs):
        return None
    labelled, codes = targets.examples()
    # A row with several texts, such as a title and a body, is their mean.
    columns = [source.featurizer.columns[block.positions] for block in theirs]
    rows = np.mean([normalize(source.features.select(c)[labelled]) for c in columns], 0)
    coef, intercept, found = _classifier(rows, codes, len(targets.classes), "source")
    own = np.concatenate([featurizer.columns[block.positions] for block in ours])
    coef = np.vstack([coef / (block.weight * len(ours)) for block in ours])
    return Link(LinearMap(own, coef, intercept), found)


def _by_pairs(data: PreparedData, index: int, targets: Targets) -> Link | None:
    """The source's classifier scores the pairs, and their target side learns that."""
    if (pairs := data.pairs[index]) is None:
        return None
    (theirs, ours), (labelled, codes) = pairs, targets.examples()
    rows = data.sources[index].features.dense[labelled]
    coef, intercept, source_skill = _classifier(
        rows, codes, len(targets.classes), "pairs source"
    )
    scores = theirs.dense @ coef + intercept
    guesses, scores = scores.argmax(axis=1), scores - scores.mean(axis=0)

    # The words themselves, and not their LSA, as few pairs can tell them apart.
    featurizer = data.target.featurizer
    dense = np.sort(featurizer.columns)[featurizer.n_sparse :]
    own = ours.select(dense)
    own = Features(ours.sparse, own - own.mean(axis=0))
    size = float(own.squares().sum() / len(own)) ** 0.5 or 1.0
    own, weights = Features(own.sparse / size, own.dense / size), np.ones(len(own))
    folds, held_out = np.arange(len(own)) % _PAIR_FOLDS, np.zeros_like(scores)
    for fold in np.unique(folds)[: len(own) - 1]:
        kept = folds != fold
        coef, intercept = fit_ridge(
            own[kept], scores[kept], weights[kept], PENALTIES["pairs"]
        )
        held_out[~kept] = own[~kept] @ coef + intercept
    coef, _ = fit_ridge(own, scores, weights, PENALTIES["pairs"])
    # The pairs need not be a fair sample, so they say nothing of class sizes.
    found = LinearMap(np.sort(featurizer.columns), coef / size, np.zeros(coef.shape[1]))
    found = found.centred(data.sample_features)
    intercept = found.intercept + nearest_mean_offsets(found(ours), guesses)
    return Link(
        LinearMap(found.columns, found.coef, intercept),
        min(source_skill, skill(held_out, scores)),
    )


def _by_words(data: PreparedData, index: int, targets: Targets) -> Link | None:
    """Each shared word votes by itself, as the target may have few of the others."""
    source = data.sources[index]
    ours, theirs = _shared_columns(data.target, source, are_words=True)
    if not ours.size:
        return None
    (labelled, codes), n_classes = targets.examples(), len(targets.classes)
    columns = source.featurizer.columns[: source.matrix.shape[1]]
    words = sparse.csr_matrix(source.features[labelled].select(columns))
    shared = words @ pooling_matrix(theirs, len(columns))
    centre = np.asarray(shared.mean(axis=0)).ravel()

    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        profiles = class_profiles(shared[train], codes[train], n_classes)
        return shared[test] @ profiles - centre @ profiles

    profiles = class_profiles(shared, codes, n_classes).astype(np.float32)
    scores = LinearMap(
        data.target.featurizer.columns[ours], profiles, np.zeros(n_classes)
    )
    return Link(scores, self_test(codes, n_classes, predict), is_classifier=False)


def class_profiles(
    counts: sparse.csr_matrix, codes: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return what sets each class apart, of shape (n_columns, n_classes)."""
    membership = sparse.csr_matrix(
        (1 / np.bincount(codes)[codes], (np.arange(len(codes)), codes)),
        shape=(len(codes), n_classes),
    )
    means = (membership.T @ counts).T.toarray()
    # The root evens out the noise of frequent and rare words.
    means = np.sign(means) * np.sqrt(abs(means))
    return normalize(means - means.mean(axis=1, keepdims=True), axis=0)


def _by_columns(data: PreparedData, index: int, targets: Targets) -> Link | None:
    """The source's rows are put in the target's units, and scaled as its own are."""
    source, target = data.sources[index], data.target
    positions, groups = _shared_columns(target, source, are_words=False)
    if not positions.size:
        return None
    theirs = as_dense(source.matrix @ pooling_matrix(groups, source.matrix.shape[1]))
    ours = as_dense(target.matrix[data.sample][:, positions])
    theirs, is_indicator = in_same_units(theirs, ours)
    labelled, codes = targets.examples()
    theirs = target.featurizer.scale_columns(theirs[labelled], positions)
    steps = np.ptp(
        target.featurizer.scale_columns(np.eye(2)[:, [0] * len(positions)], positions),
        axis=0,
    )
    columns = target.featurizer.columns[positions]
    deviations = np.array(
        [theirs.std(axis=0), data.sample_features.select(columns).std(axis=0)]
    )
    scales = np.where(
        is_indicator, _INDICATOR_SCALE * steps, np.sqrt(np.mean(deviations**2, axis=0))
    )
    # A column that is constant on either side gets no say.
    scales[(deviations <= 1e-6 * scales).any(axis=0)] = np.inf
    coef, intercept, found = _classifier(
        theirs / scales, codes, len(targets.classes), "source"
    )
    return Link(LinearMap(columns, coef / scales[:, None], intercept), found)


def in_same_units(
    theirs: np.ndarray, ours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the source's columns in the target's units, and which are indicators.

    Columns in the same units stay as they are, which keeps a shift between the
    populations. The others get the target's mean and deviation.
    """
    means = np.array([theirs.mean(axis=0), ours.mean(axis=0)])
    deviations = np.array([theirs.std(axis=0), ours.std(axis=0)])
    is_indicator: Any = np.isin(theirs, [0, 1]).all(axis=0) & np.isin(ours, [0, 1]).all(
        axis=0
    )
    apart: Any = (deviations > 1e-9 * abs(means)).all(axis=0) & ~is_indicator
    apart[apart] = in_other_units(means[:, apart], deviations[:, apart])
    converted = theirs.copy()
    standardised = (theirs[:, apart] - means[0, apart]) / deviations[0, apart]
    converted[:, apart] = means[1, apart] + deviations[1, apart] * standardised
    return converted, is_indicator


def in_other_units(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Tell which columns differ too much between two domains for a mere shift.

    This is a mixture of two Gaussians, whose proportion is estimated: where most
    columns plainly have other units, a doubtful one is taken to have them too.
    """
    shifts = (means[1] - means[0]) / np.sqrt(np.mean(deviations**2, axis=0))
    gaps = np.column_stack([shifts, np.log(deviations[1] / deviations[0])])
    log_ratios = np.sum(
        stats.norm.logpdf(gaps, scale=_UNITS_FACTOR * _SHIFT_SPREADS)
        - stats.norm.logpdf(gaps, scale=_SHIFT_SPREADS),
        axis=1,
    )
    share = 0.5
    for _ in range(20):
        chances = expit(log_ratios + logit(share))
        share = (chances.sum() + 0.1) / (len(chances) + 0.2)
    return chances > 0.5


def _shared_columns(
    target: PreparedDomain, source: PreparedDomain, *, are_words: bool
) -> tuple[np.ndarray, list[list[int]]]:
    """Return the target's positions that the source names too, and the source's.

    Words are the columns that either domain keeps sparse.
    """
    _, ours, theirs = shared_names(target.column_names, source.column_names)
    here, there = (
        d.featurizer.columns < d.featurizer.n_sparse for d in (target, source)
    )
    found = [
        (position, group)
        for positions, group in zip(ours, theirs, strict=True)
        for position in positions
        if (here[position] or there[group[0]]) == are_words
    ]
    return np.array([p for p, _ in found], dtype=int), [group for _, group in found]


def _classifier(
    rows: np.ndarray, codes: np.ndarray, n_classes: int, kind: str
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the coefficients, the intercept and the skill of ridge on the classes.

    The classes count alike, as their sizes in the source say little of the target.
    """
    centre, size = rows.mean(axis=0), np.sqrt(rows.var(axis=0).sum()) or 1.0
    features = Features.of_dense((rows - centre) / size)
    targets = np.eye(n_classes)[codes] - 1 / n_classes

    def fit(train: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(codes[train])
        weights = sizes[sizes > 0].mean() / sizes[codes[train]]
        return fit_ridge(features[train], targets[train], weights, PENALTIES[kind])

    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        coef, intercept = fit(train)
        return features[test] @ coef + intercept

    coef, intercept = fit(slice(None))
    intercept = intercept + nearest_mean_offsets(features @ coef + intercept, codes)
    return (
        coef / size,
        intercept - centre @ coef / size,
        self_test(codes, n_classes, predict),
    )


def nearest_mean_offsets(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return what moves the borders to halfway between the classes' means.

    Least squares gives a class that lies between two others a nearly flat score, which
    seldom wins. This is the term that discriminant analysis adds.
    """
    counts = np.bincount(codes, minlength=scores.shape[1])
    totals = np.bincount(codes, scores[np.arange(len(codes)), codes], len(counts))
    means = totals / counts.clip(min=1)
    return np.where(counts > 0, means[counts > 0].mean() - means, 0) / 2
