"""Another import path of `KernelAlignmentSelector`, which saved files name."""

from skhet.features._alignment import KernelAlignmentSelector

__all__ = ["KernelAlignmentSelector"]
