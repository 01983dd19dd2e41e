"""Cross-validation for data in which most rows have no label."""

from skhet.model_selection._mask import mask_labels
from skhet.model_selection._predict import labeled_cross_val_predict
from skhet.model_selection._query_curve import query_curve
from skhet.model_selection._split import LabeledKFold
from skhet.model_selection._transfer_gain import transfer_gain

__all__ = [
    "LabeledKFold",
    "labeled_cross_val_predict",
    "mask_labels",
    "query_curve",
    "transfer_gain",
]
