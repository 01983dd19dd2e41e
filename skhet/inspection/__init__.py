"""Why an estimator predicts what it does."""

from skhet.inspection._explain import explain

__all__ = ["explain"]
