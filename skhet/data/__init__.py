"""What users hand to the estimators: rows, labels, vectors and other data sets."""

from skhet.data._domain import Domain
from skhet.data._teacher import Teacher

__all__ = ["Domain", "Teacher"]
