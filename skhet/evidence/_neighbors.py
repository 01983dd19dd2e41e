"""Evidence from the pool: ridge regression on features diffused over the graph."""

from typing import Self

from skhet.evidence._base import Context
from skhet.evidence._labelled import LabelledRowsEvidence

_WEIGHT = 1.2


class NeighborsEvidence(LabelledRowsEvidence):
    """Rows that the graph ties together get like features, and so like scores."""

    kind = "neighbors"
    requirement = "unlabelled rows in X"
    needs_graph = True

    @classmethod
    def gather(cls, context: Context) -> dict[str, Self]:
        if not context.uses_graph:
            return {}
        return {cls.kind: cls(context, context.diffused(), _WEIGHT)}
