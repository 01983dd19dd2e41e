"""Asking a classifier's teachers about the rows of `fit`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from skhet._exceptions import warn
from skhet.data._teacher import Answer, Teacher, as_sources
from skhet.embedding._label_space import source_keys
from skhet.evidence._task import LabelSpace
from skhet.preparation._prepare import PreparedData
from skhet.preparation._teachers import FittedTeacher

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier

# Fewer rows may well be of one class.
_MIN_ROWS_TO_VARY = 30


def with_teachers(
    classifier: "HeteroEmbeddingClassifier",
    labels: LabelSpace,
    data: PreparedData,
    parts: Sequence[Any],
) -> LabelSpace:
    """Add each teacher's columns for the rows, which come in one or more `parts`."""
    sources, memory = as_sources(classifier.source), classifier.memory
    pairs = zip(source_keys(sources), sources, strict=True)
    teachers = {key: own for key, own in pairs if isinstance(own, Teacher)}
    if memory is not None:
        _check_told_apart(list(teachers.values()))
    names, vectorizer = labels.target.names, data.target.featurizer.vectorizer
    phrases = dict(zip(names, labels.target_phrases, strict=True))
    found, scores = {}, {}
    for key, teacher in teachers.items():
        fitted = FittedTeacher.of(teacher, key, parts[0], vectorizer, phrases)
        asked = [fitted.ask(rows, memory, classifier.verbose) for rows in parts]
        answers = [list(chain(*own)) for own in zip(*asked, strict=True)]
        fitted = fitted.scaled_on(answers, names)
        if len(answers) == 1 and _is_constant(answers[0], labels.target.are_tags):
            warn(
                f"{teacher!r} gives every row the same answer. It reads what the "
                "classifier is given, so pass any earlier Pipeline step as vectorizer=."
            )
        found[key], scores[key] = fitted, fitted.columns(answers)
    return replace(labels, teachers=found, model_scores=scores)


def _is_constant(answers: list[Answer], are_tags: bool) -> bool:
    """Tell whether all the rows have the same likeliest class, or else scores."""
    verdicts = {
        (names, *scores) if are_tags or len(names) < 2 else names[scores.argmax()]
        for names, scores in answers
    }
    return len(verdicts) == 1 and len(answers) >= _MIN_ROWS_TO_VARY


def _check_told_apart(teachers: list[Teacher]) -> None:
    functions: dict[str | None, Any] = {}
    for teacher in teachers:
        identity, model = teacher._identity, teacher.model
        if (
            identity
            and callable(model)
            and functions.setdefault(identity, model) != model
        ):
            raise ValueError(
                f"Two teachers have the code of {teacher!r}, so their stored "
                "scores would be confused. Give each a name."
            )
