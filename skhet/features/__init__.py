"""Features learnt from unlabelled rows, and selected by kernel alignment."""

from skhet.features._alignment import kernel_alignment
from skhet.features._augmenter import RBMFeatureAugmenter
from skhet.features._rbm import StackedRBM
from skhet.features._selector import KernelAlignmentSelector

__all__ = [
    "KernelAlignmentSelector",
    "RBMFeatureAugmenter",
    "StackedRBM",
    "kernel_alignment",
]
