"""A source that shares some columns of a table with the target, in any units."""

import numpy as np
from scipy import sparse, stats
from scipy.special import expit, logit

from skhet.data._column_names import pooling_matrix
from skhet.data._targets import Targets
from skhet.evidence._source_base import LinkEvidence, SourceModel
from skhet.evidence._source_ridge import fit_source_ridge
from skhet.preparation._columns import ColumnMap
from skhet.preparation._data import PreparedData
from skhet.preparation._pivots import find_pivots

# Strong, as the columns' correlations carry over less well than their class means.
_PENALTY = 30.0
# Of an indicator. Its own deviation would blow up a rare category.
_INDICATOR_SCALE = 0.5
# How far two populations differ in a column: in its mean, in standard deviations, and
# in the logarithm of its standard deviation. Other units differ this many times more.
_SHIFT_SPREADS = np.array([0.6, 0.4])
_UNITS_FACTOR = 5.0


class SharedColumnsEvidence(LinkEvidence):
    """The source's classifier reads the target's rows, on one scale with its own."""

    @staticmethod
    def fit_model(
        data: PreparedData, index: int, targets: Targets
    ) -> SourceModel | None:
        source, feature_map = data.sources[index], data.target.feature_map
        positions, groups = find_pivots(data.target, source, are_words=False)
        if not positions.size:
            return None
        theirs = source.matrix @ pooling_matrix(groups, source.matrix.shape[1])
        theirs = (theirs.toarray() if sparse.issparse(theirs) else theirs).astype(float)
        columns = data.sample_columns.select(positions).dense
        # Undo the target's own scaling, so that both are as the user gave them.
        weights = np.array([block.weight or 1.0 for block in feature_map.blocks])
        units = (feature_map.scale / weights[feature_map.block_of_column])[positions]
        origin = feature_map.offset[positions]
        ours = columns * units + origin

        their_centre, their_scale, centre, scale = common_scale(theirs, ours)
        labelled, codes = targets.examples()
        rows = (theirs[labelled] - their_centre) / their_scale
        coef, intercept, skill = fit_source_ridge(
            rows, codes, len(targets.classes), _PENALTY
        )
        intercept = intercept + (origin - centre) / scale @ coef
        coef = coef * (units / scale)[:, None]
        return SourceModel(ColumnMap(positions, coef, intercept), skill, len(codes))


def common_scale(theirs: np.ndarray, ours: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the centre and the scale of each column of the source, then the target's.

    Columns in the same units are scaled together, which keeps a shift between the
    populations. Others are standardised apart. A constant column gets an infinite
    scale, and so no say.
    """
    means = np.array([theirs.mean(axis=0), ours.mean(axis=0)])
    deviations = np.array([theirs.std(axis=0), ours.std(axis=0)])
    varies = (deviations > 1e-9 * abs(means)).all(axis=0)
    is_indicator = _is_indicator(theirs) & _is_indicator(ours)
    measures = varies & ~is_indicator
    apart = np.zeros(theirs.shape[1], dtype=bool)
    apart[measures] = in_other_units(means[:, measures], deviations[:, measures])
    pooled = np.sqrt(np.mean(deviations**2, axis=0))
    scales = np.where(apart, deviations, np.where(measures, pooled, _INDICATOR_SCALE))
    scales[:, ~varies] = np.inf
    return means[0], scales[0], np.where(apart, means[1], means[0]), scales[1]


def _is_indicator(table: np.ndarray) -> np.ndarray:
    return (np.minimum(abs(table), abs(table - 1)) < 1e-5).all(axis=0)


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
