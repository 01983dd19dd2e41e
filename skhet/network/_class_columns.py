"""Training the last layer with a column for each class, if that changes nothing.

It then holds W_f Y' in the place of W_f. A product with the label vectors Y costs the
square of the number of classes, in every step. If Y only rotates and scales the
classes' contrasts, as one-hot vectors do, it constrains nothing, and the solver takes
the same steps in either basis.
"""

from collections.abc import Callable, Sequence

import numpy as np

from skhet.network._loss import Batch
from skhet.network._solver import Parameter, Solution

Solver = Callable[[Sequence[Batch], Sequence[Parameter]], Solution]


def solve_without_label_vectors(
    solve: Solver, domains: Sequence[Batch], parameters: Sequence[Parameter]
) -> Solution:
    """Return what `solve` gives, with no product with Y in its steps if possible."""
    target, *sources = domains
    vectors = target.label_vectors
    # With a source, W_f is shared, and the label vectors say how.
    if sources or vectors is None or not _is_rotation(vectors, target):
        return solve(domains, parameters)
    projection, shared = parameters
    scale = _squared_scale(vectors)
    by_class = Parameter(
        anchor=shared.anchor @ vectors.T,
        deviation=shared.deviation @ vectors.T,
        penalty=shared.penalty / scale,
        step=shared.step,
    )
    solution = solve([target._replace(label_vectors=None)], [projection, by_class])
    trained_projection, class_directions = solution.matrices
    trained_shared = class_directions @ vectors / scale
    return solution._replace(matrices=[trained_projection, trained_shared])


def _squared_scale(vectors: np.ndarray) -> float:
    """Return the squared length of each column of a rotation Y.

    Y's rows have a mean squared length of 1, so its squares sum to the number of
    classes.
    """
    n_classes, n_dimensions = vectors.shape
    return n_classes / n_dimensions


def _is_rotation(vectors: np.ndarray, rows: Batch) -> bool:
    """Tell whether Y Y' keeps just the contrasts. A few random scores show that."""
    scores = np.random.RandomState(0).normal(size=(3, len(vectors)))
    kept = scores @ vectors @ vectors.T / _squared_scale(vectors)
    return np.allclose(kept, rows.family.contrasts(scores), atol=1e-5)
