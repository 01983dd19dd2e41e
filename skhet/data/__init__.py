"""What users hand to the estimators: rows, labels, vectors and other data sets."""

from skhet.data._domain import Domain

__all__ = ["Domain"]
