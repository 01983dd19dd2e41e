"""Evidence from the labelled rows: ridge regression on their features."""

import numpy as np

from skhet.evidence._base import Evidence
from skhet.evidence._block_factors import NOISE
from skhet.evidence._context import Context, Examples
from skhet.evidence._discriminant import DiscriminantEvidence
from skhet.evidence._ridge import RidgeEvidence

_WEIGHT = 1.2
# Diffusion does not suit all data, so the plain features keep a say beside it.
_WEIGHT_BESIDE_THE_GRAPH = 0.6


class LabelledRowsEvidence(RidgeEvidence):
    """A linear model of the rows' own features. Always in use, and not reported."""

    kind = "labelled rows"
    requirement = "nothing"

    @classmethod
    def gather(cls, context: Context) -> dict[str, list[Evidence]]:
        weight = _WEIGHT_BESIDE_THE_GRAPH if context.uses_graph else _WEIGHT
        (others,) = DiscriminantEvidence.gather(context).values()
        return {cls.kind: [cls(context, weight, NOISE), *others]}

    def kernel(self, examples: Examples) -> np.ndarray:
        return self.context.design.averaged(examples.mixing).gram()

    def predict_pool(self, examples: Examples, dual_coef: np.ndarray) -> np.ndarray:
        design = self.context.design
        coef = design.averaged(examples.mixing).transposed_product(dual_coef)
        return (design @ coef)[self.context.pool]
