"""A source that some unlabelled things, given in both forms, tie to the target."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.extmath import safe_sparse_dot

from skhet.data._rows import Matrix
from skhet.data._targets import Targets
from skhet.evidence._held_out import held_out_ridge
from skhet.evidence._source_base import LinkEvidence, SourceModel
from skhet.evidence._source_ridge import fit_source_ridge, nearest_mean_offsets
from skhet.evidence._source_tests import skill
from skhet.preparation._columns import centred_map
from skhet.preparation._data import PreparedData

_SOURCE_PENALTY = 0.5
_PAIRS_PENALTY = 0.15
_N_FOLDS = 10


class PairsEvidence(LinkEvidence):
    """The source's classifier scores the pairs, and their target side learns that."""

    @staticmethod
    def fit_model(
        data: PreparedData, index: int, targets: Targets
    ) -> SourceModel | None:
        if (pairs := data.pairs[index]) is None:
            return None
        source, (theirs, ours) = data.sources[index], pairs
        labelled, codes = targets.examples()
        features = source.feature_map.dense_features
        coef, intercept, source_skill = fit_source_ridge(
            features(source.columns(labelled)),
            codes,
            len(targets.classes),
            _SOURCE_PENALTY,
        )
        scores = features(theirs) @ coef + intercept
        coef, pairs_skill = regress_scores(ours.joined(), scores)
        # The pairs need not be a fair sample, so they say nothing of class sizes.
        column_map = centred_map(data.sample_columns, np.arange(len(coef)), coef)
        offsets = nearest_mean_offsets(column_map(ours), scores.argmax(axis=1))
        column_map = replace(column_map, intercept=column_map.intercept + offsets)
        n_rows = min(len(scores), len(codes))
        return SourceModel(column_map, min(source_skill, pairs_skill), n_rows)


def regress_scores(rows: Matrix, scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the coefficients and the skill of ridge regression on the scores.

    It is solved in the dual, as pairs are few and columns may be many. Mismatched
    pairs have no skill.
    """
    rows, scores = rows.astype(float), scores - scores.mean(axis=0)
    kernel = safe_sparse_dot(rows, rows.T, dense_output=True)
    kernel = KernelCenterer().fit_transform(kernel)
    variance = kernel.diagonal().mean() or 1.0
    # The constant stands for the intercept. Without it, centred rows would sum to
    # zero, and a held-out row's score could be read off the others'.
    covariance = kernel / variance + 1 + _PAIRS_PENALTY * np.eye(len(scores))
    held_out = held_out_ridge(covariance, scores, np.arange(len(scores)) % _N_FOLDS)
    dual_coef = linalg.solve(covariance, scores, assume_a="pos")
    return rows.T @ dual_coef / variance, skill(held_out, scores)
