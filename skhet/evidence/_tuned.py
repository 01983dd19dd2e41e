"""Evidence from a tuned encoder, whose scores for the labelled rows are held out."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from skhet._constants import PENALTIES
from skhet.evidence._experts import Expert, fit_linear
from skhet.evidence._task import Task
from skhet.evidence._votes import _constant
from skhet.preparation._features import Features, LinearMap

# These two experts stand against about ten that read the frozen vectors and the words.
_TRUST = 4.0


def tuned_experts(task: Task) -> Iterator[Expert]:
    """Yield the tuned scores as they are, and as the labels read them."""
    featurizer, n_classes = task.data.target.featurizer, task.n_classes
    for key, columns in task.tuned_columns.items():
        view = task.view_of(featurizer.columns[featurizer.encoded_blocks[0].positions])
        expert = partial(Expert, view=view, key=key, trust=_TRUST)
        # Their means say nothing of the class sizes, which tuning leaves out.
        same = LinearMap(columns, np.eye(n_classes, dtype="f4"), np.zeros(n_classes))
        linear = same.centred(task.features)
        scores = linear(task.features)
        yield expert(("tuned",), fit=_constant(scores), learns=False, linear=linear)
        fit = partial(fit_linear, Features.of_dense(scores), PENALTIES["linear"])
        yield expert(("linear",), fit=fit)
