"""Features learnt from unlabelled rows, and selected by kernel alignment."""

from skhet.features._alignment import KernelAlignmentSelector, kernel_alignment
from skhet.features._augmenter import RBMFeatureAugmenter
from skhet.features._rbm import StackedRBM

__all__ = [
    "KernelAlignmentSelector",
    "RBMFeatureAugmenter",
    "StackedRBM",
    "kernel_alignment",
]
