"""The links along which a source's classifier reaches the target's rows."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.special import expit, logit
from sklearn.preprocessing import normalize

from skhet._constants import PENALTIES
from skhet.data._names import pooling_matrix, shared_names
from skhet.evidence._credence import self_test, skill
from skhet.evidence._ridge import fit_ridge
from skhet.preparation._prepared import Pairs, PreparedData
from skhet.reading._blocks import Block
from skhet.reading._features import Features, LinearMap, as_dense
from skhet.reading._featurizer import Reading
from skhet.target._target import Target

_PAIR_FOLDS = 10
# What a 0/1 column is divided by. Its own deviation would blow up a rare category.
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


class _LabelledSource(NamedTuple):
    """A source and its labels. A row with several tags is listed once for each."""

    reading: Reading
    rows: np.ndarray
    codes: np.ndarray
    n_classes: int


class _SourceClassifier(NamedTuple):
    """A linear classifier of a source's rows, and its cross-validated skill."""

    coef: np.ndarray
    intercept: np.ndarray
    skill: float


def find_links(data: PreparedData, index: int, labels: Target) -> list[Link]:
    """Return the links that the source at `index`, with these labels, has to X."""
    rows, codes = labels.examples()
    source = _LabelledSource(data.sources[index], rows, codes, len(labels.classes))
    pairs = data.pairs[index]
    links = [
        None if pairs is None else _link_by_pairs(data, source, pairs),
        *_links_by_space(data, source),
        _link_by_words(data, source),
        _link_by_columns(data, source),
    ]
    return [link for link in links if link is not None]


def _links_by_space(data: PreparedData, source: _LabelledSource) -> list[Link]:
    """Return a link for each space, such as an encoder's, that both domains have.

    The source's classifier reads the target's vectors as they are. A row with several
    blocks in one space, such as a title and a body, is their mean.
    """
    of_source = _blocks_by_space(source.reading)
    features = source.reading.features
    links = []
    for space, blocks in _blocks_by_space(data.target).items():
        if space not in of_source:
            continue
        vectors = [
            features.select(block.columns)[source.rows] / block.weight
            for block in of_source[space]
        ]
        model = _fit_source_classifier(np.mean(vectors, axis=0), source, "source")
        columns = np.concatenate([block.columns for block in blocks])
        coef = np.vstack([model.coef / (b.weight * len(blocks)) for b in blocks])
        links.append(Link(LinearMap(columns, coef, model.intercept), model.skill))
    return links


def _blocks_by_space(domain: Reading) -> dict[str, list[Block]]:
    """Group the dense blocks that mean the same in any data set."""
    blocks = defaultdict(list)
    for block in domain.featurizer.blocks:
        if block.space is not None and not block.is_sparse:
            blocks[block.space].append(block)
    return blocks


def _link_by_pairs(data: PreparedData, source: _LabelledSource, pairs: Pairs) -> Link:
    """Link the domains through unlabelled rows that are given in both forms.

    The source's classifier scores the source side of the pairs, and ridge regression
    learns those scores from their target side.
    """
    rows = source.reading.features.dense[source.rows]
    model = _fit_source_classifier(rows, source, "pairs source")
    scores = pairs.source.dense @ model.coef + model.intercept
    predicted = scores.argmax(axis=1)
    scores = scores - scores.mean(axis=0)

    # The words themselves, and not their LSA, as few pairs can tell them apart.
    blocks = data.target.featurizer.blocks
    columns = np.sort(np.concatenate([block.columns for block in blocks]))
    dense = pairs.target.select(columns[pairs.target.n_sparse :])
    inputs = Features(pairs.target.sparse, dense - dense.mean(axis=0))
    size = float(inputs.squares().sum() / len(inputs)) ** 0.5 or 1.0
    inputs = Features(inputs.sparse / size, inputs.dense / size)
    coef, _ = fit_ridge(inputs, scores, np.ones(len(inputs)), PENALTIES["pairs"])

    # The pairs need not be a fair sample, so they say nothing of class sizes.
    linear = LinearMap(columns, coef / size, np.zeros(source.n_classes))
    linear = linear.centred(data.sample_features)
    intercept = linear.intercept + nearest_mean_offsets(linear(pairs.target), predicted)
    return Link(
        LinearMap(columns, linear.coef, intercept),
        min(model.skill, _skill_on_pairs(inputs, scores)),
    )


def _skill_on_pairs(inputs: Features, scores: np.ndarray) -> float:
    """Cross-validate how well the pairs' target side predicts the source's scores."""
    weights = np.ones(len(inputs))
    folds = np.arange(len(inputs)) % _PAIR_FOLDS
    held_out = np.zeros_like(scores)
    for fold in np.unique(folds)[: len(inputs) - 1]:
        train = folds != fold
        coef, intercept = fit_ridge(
            inputs[train], scores[train], weights[train], PENALTIES["pairs"]
        )
        held_out[~train] = inputs[~train] @ coef + intercept
    return skill(held_out, scores)


def _link_by_words(data: PreparedData, source: _LabelledSource) -> Link | None:
    """Link the domains through the words that both have, or return None.

    Each word votes by itself. A classifier would lean on words that the target lacks.
    """
    positions, groups = _shared_columns(data.target, source.reading, are_words=True)
    if not positions.size:
        return None
    codes = source.codes
    named_columns = source.reading.featurizer.named_columns
    words = source.reading.features[source.rows].select(named_columns)
    shared = sparse.csr_matrix(words) @ pooling_matrix(groups, len(named_columns))
    centre = np.asarray(shared.mean(axis=0)).ravel()

    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        profiles = class_profiles(shared[train], codes[train], source.n_classes)
        return shared[test] @ profiles - centre @ profiles

    scores = LinearMap(
        data.target.featurizer.named_columns[positions],
        class_profiles(shared, codes, source.n_classes).astype(np.float32),
        np.zeros(source.n_classes),
    )
    source_skill = self_test(codes, source.n_classes, predict)
    return Link(scores, source_skill, is_classifier=False)


def class_profiles(
    counts: sparse.csr_matrix, codes: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return what sets each class apart, of shape (n_columns, n_classes).

    That is the root of a column's mean in the class, less the mean over the classes.
    """
    membership = sparse.csr_matrix(
        (1 / np.bincount(codes)[codes], (np.arange(len(codes)), codes)),
        shape=(len(codes), n_classes),
    )
    means = (membership.T @ counts).T.toarray()
    # The root evens out the noise of frequent and rare words.
    means = np.sign(means) * np.sqrt(abs(means))
    return normalize(means - means.mean(axis=1, keepdims=True), axis=0)


def _link_by_columns(data: PreparedData, source: _LabelledSource) -> Link | None:
    """Link the domains through dense columns of the same names, or return None.

    The source's classifier is fitted on its rows in the target's units and scaling.
    """
    positions, groups = _shared_columns(data.target, source.reading, are_words=False)
    if not positions.size:
        return None
    featurizer = data.target.featurizer
    matrix = source.reading.matrix
    theirs = as_dense(matrix @ pooling_matrix(groups, matrix.shape[1]))
    ours = as_dense(data.target.matrix[data.sample][:, positions])
    theirs, is_indicator = in_same_units(theirs, ours)
    theirs = featurizer.scale_columns(theirs[source.rows], positions)

    columns = featurizer.named_columns[positions]
    ours = data.sample_features.select(columns)
    deviations = np.array([theirs.std(axis=0), ours.std(axis=0)])
    zeros_and_ones = np.repeat([[0.0], [1.0]], len(positions), axis=1)
    steps = np.ptp(featurizer.scale_columns(zeros_and_ones, positions), axis=0)
    pooled_deviations = np.sqrt(np.mean(deviations**2, axis=0))
    scales = np.where(is_indicator, _INDICATOR_SCALE * steps, pooled_deviations)
    # A column that is constant on either side gets no say.
    scales[(deviations <= 1e-6 * scales).any(axis=0)] = np.inf
    model = _fit_source_classifier(theirs / scales, source, "source")
    scores = LinearMap(columns, model.coef / scales[:, None], model.intercept)
    return Link(scores, model.skill)


def in_same_units(
    theirs: np.ndarray, ours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the source's columns in the target's units, and which are indicators.

    Columns in the same units stay as they are, which keeps a shift between the
    populations. The others get the target's mean and deviation.
    """
    means = np.array([theirs.mean(axis=0), ours.mean(axis=0)])
    deviations = np.array([theirs.std(axis=0), ours.std(axis=0)])
    is_indicator = np.ones(ours.shape[1], dtype=bool)
    for values in (theirs, ours):
        is_indicator &= np.isin(values, [0, 1]).all(axis=0)
    varies = (deviations > 1e-9 * abs(means)).all(axis=0)
    measures = np.flatnonzero(varies & ~is_indicator)
    apart = measures[in_other_units(means[:, measures], deviations[:, measures])]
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
    target: Reading, source: Reading, *, are_words: bool
) -> tuple[np.ndarray, list[list[int]]]:
    """Return the target's columns that the source has too, and the source's for each.

    Both are positions among the named columns. `are_words` chooses those that either
    domain keeps sparse, or else the others.
    """
    is_our_word = target.featurizer.named_columns < target.featurizer.n_sparse
    is_their_word = source.featurizer.named_columns < source.featurizer.n_sparse
    _, ours, theirs = shared_names(target.column_names, source.column_names)
    positions = []
    groups = []
    for our_group, their_group in zip(ours, theirs, strict=True):
        for position in our_group:
            is_word = is_our_word[position] or is_their_word[their_group[0]]
            if is_word == are_words:
                positions.append(position)
                groups.append(their_group)
    return np.array(positions, dtype=int), groups


def _fit_source_classifier(
    rows: np.ndarray, source: _LabelledSource, penalty_name: str
) -> _SourceClassifier:
    """Fit ridge regression on the classes of a source's labelled `rows`.

    The classes count alike, as their sizes in the source say little of the target.
    """
    codes = source.codes
    centre = rows.mean(axis=0)
    size = np.sqrt(rows.var(axis=0).sum()) or 1.0
    features = Features.of_dense((rows - centre) / size)
    targets = np.eye(source.n_classes)[codes] - 1 / source.n_classes
    penalty = PENALTIES[penalty_name]

    def fit(train: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(codes[train])
        weights = sizes[sizes > 0].mean() / sizes[codes[train]]
        return fit_ridge(features[train], targets[train], weights, penalty)

    def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        coef, intercept = fit(train)
        return features[test] @ coef + intercept

    coef, intercept = fit(slice(None))
    intercept = intercept + nearest_mean_offsets(features @ coef + intercept, codes)
    return _SourceClassifier(
        coef / size,
        intercept - centre @ coef / size,
        self_test(codes, source.n_classes, predict),
    )


def nearest_mean_offsets(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the intercepts that put the boundaries halfway between the class means.

    Least squares gives a class that lies between two others a nearly flat score, which
    seldom wins. This is the term that discriminant analysis adds.
    """
    counts = np.bincount(codes, minlength=scores.shape[1])
    totals = np.bincount(codes, scores[np.arange(len(codes)), codes], len(counts))
    means = totals / counts.clip(min=1)
    return np.where(counts > 0, means[counts > 0].mean() - means, 0) / 2
