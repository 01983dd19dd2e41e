"""The space in which rows are compared: their blocks, centred and weighed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skhet.preparation._design import Design
from skhet.preparation._features import FeatureMap
from skhet.preparation._matrix import MixedMatrix

# A model of fewer columns than this can hardly overfit.
_FEW_COLUMNS = 10
_PENALTY_OF_FEW_COLUMNS = 0.15


@dataclass(frozen=True)
class FeatureSpace:
    """Gives the sample a mean of 0 and a mean squared length of 1.

    A block counts as much as its variance, times the square of its factor.
    """

    feature_map: FeatureMap
    block_of_dense: np.ndarray
    dense_centre: np.ndarray
    sparse_centre: np.ndarray
    variances: np.ndarray  # of each block
    factors: np.ndarray
    n_varying: int  # of the dense features

    @classmethod
    def fit(
        cls,
        feature_map: FeatureMap,
        block_of_dense: np.ndarray,
        columns: MixedMatrix,
        dense: np.ndarray,
    ) -> Self:
        """Measure the sample's columns and dense features. Every factor is 1."""
        n_blocks = len(feature_map.blocks)
        variances = dense.var(axis=0, dtype=float) * (np.ptp(dense, axis=0) > 0)
        return cls(
            feature_map,
            block_of_dense,
            dense.mean(axis=0, dtype=float),
            np.asarray(columns.sparse.mean(axis=0)).ravel(),
            np.bincount(block_of_dense, variances, n_blocks),
            np.ones(n_blocks),
            int(np.count_nonzero(variances)),
        )

    def with_factors(self, factors: np.ndarray) -> Self:
        """Return the space in which each block is multiplied by its factor."""
        return replace(self, factors=factors)

    def factor_guesses(self) -> list[np.ndarray]:
        """Return factors for the labels to choose among, the likeliest first.

        A text usually leads its table, but it may be a mere name or note. In the second
        guess it counts as one column.
        """
        own = np.ones(len(self.variances))
        is_text = self.feature_map.in_texts(np.arange(len(own)))
        if not (self.variances[is_text].any() and self.variances[~is_text].any()):
            return [own]
        ratio = min(1.0, self.variances[~is_text].sum()) / self.variances[is_text].max()
        return [own, np.where(is_text, np.sqrt(min(ratio, 1.0)), own)]

    @property
    def is_narrow(self) -> bool:
        """Whether the columns are so few that some labels show their correlations."""
        return 0 < len(self.sparse_centre) + self.n_varying < _FEW_COLUMNS

    @property
    def penalty_factor(self) -> float:
        """Below 1 for few columns, where a penalty would hide a narrow direction."""
        return _PENALTY_OF_FEW_COLUMNS if self.is_narrow else 1.0

    def uncentred(self) -> Self:
        """Return the space that only scales, for a model with no intercept."""
        zeros = 0 * self.dense_centre, 0 * self.sparse_centre
        return replace(self, dense_centre=zeros[0], sparse_centre=zeros[1])

    @property
    def block_scales(self) -> np.ndarray:
        """What multiplies each block."""
        return self.factors / (np.sqrt(self.variances @ self.factors**2) or 1.0)

    @property
    def shares(self) -> np.ndarray:
        """Each block's share of the variance."""
        return self.variances * self.block_scales**2

    def centred(self, dense: np.ndarray) -> np.ndarray:
        """Return dense features in this space, for finding neighbours."""
        blocks = self.block_of_dense
        centred = (dense - self.dense_centre) * self.block_scales[blocks]
        for block in np.unique(blocks[self.feature_map.in_texts(blocks)]):
            # Or else the rows that lack a text would be each other's neighbours.
            has_none = ~dense[:, blocks == block].any(axis=1)
            centred[np.ix_(has_none, blocks == block)] = 0
        return centred.astype(np.float32)

    @property
    def block_of_design(self) -> np.ndarray:
        """For each column of `design`, its block."""
        feature_map = self.feature_map
        of_sparse = feature_map.block_of_column[~feature_map.is_dense]
        return np.concatenate([of_sparse, self.block_of_dense])

    @property
    def design_scales(self) -> np.ndarray:
        """What multiplies each column of `design`.

        LSA ties synonyms and loses rare words, so it shares its block's weight with
        the sparse columns, unless the model is to have those alone.
        """
        feature_map = self.feature_map
        n_sparse = len(self.sparse_centre)
        n_lsa = len(feature_map.block_of_feature) - feature_map.is_dense.sum()
        shares = np.ones(n_sparse + len(self.dense_centre))
        shares[n_sparse : n_sparse + n_lsa] = 0 if feature_map.keeps_columns else 0.5
        shares[:n_sparse] = 1 if feature_map.keeps_columns else 0.5
        return np.sqrt(shares) * self.block_scales[self.block_of_design]

    def design(self, sparse: Any, dense: np.ndarray) -> Design:
        """Return sparse columns and dense features in this space, for linear models."""
        first, second = np.split(self.design_scales, [sparse.shape[1]])
        sparse = sparse.copy()
        sparse.data *= first[sparse.indices]
        centred = dense - self.dense_centre
        centred *= second
        centre = (self.sparse_centre * first).astype(np.float32)
        return Design(sparse, centre, centred.astype(np.float32))
