"""Heterogeneous transfer learning with very few labels, for scikit-learn."""

from skhet import _format1
from skhet.active import ProactiveLearner
from skhet.data import Domain
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.features import (
    KernelAlignmentSelector,
    RBMFeatureAugmenter,
    StackedRBM,
    kernel_alignment,
)

_format1.register_moved_modules()

__version__ = "0.1.0"

__all__ = [
    "Domain",
    "HeteroEmbeddingClassifier",
    "KernelAlignmentSelector",
    "ProactiveLearner",
    "RBMFeatureAugmenter",
    "StackedRBM",
    "kernel_alignment",
]
