"""Displays, in the manner of scikit-learn's. Drawing them needs matplotlib."""

from skhet.plotting._explanation import ExplanationDisplay
from skhet.plotting._label_similarity import LabelSimilarityDisplay
from skhet.plotting._projection import ProjectionDisplay
from skhet.plotting._query_curve import QueryCurveDisplay
from skhet.plotting._transfer_gain import TransferGainDisplay

__all__ = [
    "ExplanationDisplay",
    "LabelSimilarityDisplay",
    "ProjectionDisplay",
    "QueryCurveDisplay",
    "TransferGainDisplay",
]
