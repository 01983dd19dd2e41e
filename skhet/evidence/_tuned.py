"""Evidence from a tuned encoder, whose scores for the labelled rows are held out."""

from collections.abc import Iterator

import numpy as np

from skhet.evidence._experts import Expert
from skhet.evidence._task import Task
from skhet.evidence._votes import _constant
from skhet.preparation._features import LinearMap


def tuned_experts(task: Task) -> Iterator[Expert]:
    """Yield the tuned scores as they are."""
    for key, columns in task.tuned_columns.items():
        blocks = task.data.target.featurizer.encoded_blocks
        view = task.view_of(task.data.target.featurizer.columns[blocks[0].positions])
        scores = LinearMap(
            columns, np.eye(len(columns), dtype="f4"), np.zeros(len(columns))
        )
        fit = _constant(scores(task.features))
        yield Expert(("tuned",), view, fit, key, learns=False, linear=scores)
