"""Cross-validation for data in which most rows have no label."""

from skhet.model_selection._split import LabeledKFold, mask_labels

__all__ = [
    "LabeledKFold",
    "mask_labels",
]
