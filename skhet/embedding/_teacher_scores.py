"""Asking the teachers about the rows of `fit`. Their scores become more columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from skhet._exceptions import warn
from skhet.data._table import Table
from skhet.data._teacher_answers import TeacherAnswer
from skhet.embedding._settings import ClassifierSettings
from skhet.evidence._task import LabelSpace
from skhet.preparation._prepared import PreparedData
from skhet.preparation._teachers import FittedTeacher, check_told_apart
from skhet.target._family import Family

# Fewer rows may well be of one class.
_MIN_ROWS_TO_VARY = 30


def with_teachers(
    settings: ClassifierSettings,
    labels: LabelSpace,
    data: PreparedData,
    tables: Sequence[Table],
) -> LabelSpace:
    """Add each teacher's columns for the rows, which come in one or more `tables`."""
    if settings.memory is not None:
        check_told_apart(settings.teachers.values())
    names = labels.target.names
    phrases = dict(zip(names, labels.target_phrases, strict=True))
    text_columns = data.target.featurizer.reader.text_columns
    teachers = {}
    scores = {}
    for key, teacher in settings.teachers.items():
        fitted = FittedTeacher.for_table(teacher, key, tables[0], text_columns, phrases)
        by_table = [
            fitted.ask(table, settings.memory, settings.verbose) for table in tables
        ]
        by_question = [list(chain(*parts)) for parts in zip(*by_table, strict=True)]
        teachers[key] = fitted.scaled_on(by_question, names)
        scores[key] = teachers[key].columns(by_question)
        if len(by_question) == 1 and _is_constant(by_question[0], labels.target.family):
            warn(
                f"{teacher!r} gives every row the same answer.",
                in_python="It reads what the classifier is given, so pass any earlier "
                "Pipeline step as vectorizer=.",
            )
    return replace(labels, teachers=teachers, model_scores=scores)


def _is_constant(answers: Sequence[TeacherAnswer], family: Family) -> bool:
    """Tell whether enough rows all get the same answer to suspect the teacher.

    Where classes compete, only the best class is compared, and otherwise all the
    scores.
    """
    verdicts = set()
    for names, scores in answers:
        if family.is_exclusive and len(names) > 1:
            verdicts.add(names[scores.argmax()])
        else:
            verdicts.add((names, *scores))
    return len(verdicts) == 1 and len(answers) >= _MIN_ROWS_TO_VARY
