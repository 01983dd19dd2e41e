"""Heterogeneous transfer learning with very few labels, for scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING

from skhet._exceptions import SkhetWarning

if TYPE_CHECKING:
    from skhet.active import ProactiveLearner
    from skhet.data import Domain, Teacher
    from skhet.embedding import HeteroEmbeddingClassifier
    from skhet.features import (
        KernelAlignmentSelector,
        RBMFeatureAugmenter,
        StackedRBM,
        kernel_alignment,
    )
    from skhet.reading._featurizer import Featurizer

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

# Each is imported on first use, so that `skhet --help` does not wait for scikit-learn.
_MODULE_OF = {
    "Domain": "data",
    "Featurizer": "reading._featurizer",
    "HeteroEmbeddingClassifier": "embedding",
    "KernelAlignmentSelector": "features",
    "ProactiveLearner": "active",
    "RBMFeatureAugmenter": "features",
    "StackedRBM": "features",
    "Teacher": "data",
    "kernel_alignment": "features",
}
_SUBPACKAGES = {
    "active",
    "data",
    "embedding",
    "features",
    "inspection",
    "model_selection",
    "plotting",
}


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return import_module(f"skhet.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"skhet.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_SUBPACKAGES})
