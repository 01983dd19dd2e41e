"""Finding the classifier inside Pipelines, searches, learners and FrozenEstimator."""

from typing import NamedTuple

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skhet.data._rows import Rows


class Unwrapped(NamedTuple):
    """A classifier, and the Pipelines, searches and learners around it."""

    last_step: BaseEstimator
    steps: list[BaseEstimator]  # the transformers before it, in order
    prefix: str  # of its parameters, for the outermost `set_params`
    wrappers: list[BaseEstimator]  # what holds it, outermost first

    def transform(self, X: Rows) -> Rows:
        """Return `X` as the last step receives it. The steps must be fitted."""
        for step in self.steps:
            # Samplers, as imbalanced-learn's Pipeline has them, act only in `fit`.
            X = step.transform(X) if hasattr(step, "transform") else X
        return X


def unwrap(estimator: BaseEstimator) -> Unwrapped:
    """Take `estimator` apart.

    A fitted search or learner stands for the model that it fitted, which is None in
    a learner that has none yet. Otherwise it stands for its `estimator` parameter.
    """
    steps: list[BaseEstimator] = []
    wrappers: list[BaseEstimator] = []
    prefix = ""
    while True:
        if isinstance(estimator, Pipeline):
            *before, (name, inner) = estimator.steps
            steps += [step for _, step in before if step not in (None, "passthrough")]
        elif isinstance(estimator, FrozenEstimator):
            name = "estimator"
            inner = estimator.estimator
        elif is_search(estimator):
            name = "estimator"
            inner = getattr(estimator, "best_estimator_", estimator.estimator)
        elif hasattr(estimator, "query") and hasattr(estimator, "estimator"):
            name = "estimator"
            inner = getattr(estimator, "estimator_", estimator.estimator)
        else:
            return Unwrapped(estimator, steps, prefix, wrappers)
        wrappers.append(estimator)
        estimator = inner
        prefix += f"{name}__"


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the classifier inside `estimator`, or `estimator` if it wraps none."""
    return unwrap(estimator).last_step


def is_search(estimator: BaseEstimator) -> bool:
    """Tell whether it is a GridSearchCV or the like, whose base class is private."""
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit"))
