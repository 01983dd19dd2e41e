"""Heterogeneous transfer learning with very few labels, for scikit-learn."""

from typing import TYPE_CHECKING, Any

from skhet import active
from skhet._exceptions import SkhetWarning
from skhet._legacy import helpers as _helpers  # noqa: F401 (it registers its records)
from skhet.data import Domain, Teacher
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.features import (
    KernelAlignmentSelector,
    RBMFeatureAugmenter,
    StackedRBM,
    kernel_alignment,
)
from skhet.reading._featurizer import Featurizer

if TYPE_CHECKING:
    from skhet.active import ProactiveLearner

__version__ = "0.4.0"

__all__ = [
    "Domain",
    "Featurizer",
    "HeteroEmbeddingClassifier",
    "KernelAlignmentSelector",
    "ProactiveLearner",
    "RBMFeatureAugmenter",
    "SkhetWarning",
    "StackedRBM",
    "Teacher",
    "kernel_alignment",
]


def __getattr__(name: str) -> Any:
    # See skhet.active for why the learner is imported on first use.
    if name == "ProactiveLearner":
        return active.ProactiveLearner
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
