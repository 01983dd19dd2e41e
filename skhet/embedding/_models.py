"""Superseded by `_teacher_scores`."""

from typing import Any

from skhet.data._table import Table
from skhet.embedding import _teacher_scores
from skhet.embedding._settings import ClassifierSettings


def with_teachers(classifier: Any, labels: Any, data: Any, parts: Any) -> Any:
    """Add each teacher's columns."""
    settings = ClassifierSettings.of(classifier)
    return _teacher_scores.with_teachers(
        settings, labels, data, [Table.of(X) for X in parts]
    )
