"""Calling a teacher, and converting any form of its output to TeacherAnswers."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from skhet.data._cache import Codec
from skhet.data._rows import Rows, count_rows, frame_as_pandas, is_frame
from skhet.data._spelling import is_gap_mark
from skhet.data._text_classifier import TextClassifier

# A classifier is asked through the first of these that it has.
SCORING_METHODS = ("predict_proba", "decision_function", "predict")
# The template for the name of a score that has only a position.
UNNAMED = "\0{}"

_TAG_CONTAINERS = (list, tuple, set, frozenset)


class TeacherAnswer(NamedTuple):
    """What a teacher says of one row: some of its classes, and a score for each.

    A plain label has the score 1. An answer with no class abstains.
    """

    classes: tuple[Hashable, ...]
    scores: np.ndarray


def _answer_to_json(answer: TeacherAnswer) -> str:
    return json.dumps([answer.classes, answer.scores.tolist()], default=str)


def _answer_from_json(text: str) -> TeacherAnswer:
    classes, scores = json.loads(text)
    return TeacherAnswer(tuple(classes), np.array(scores))


ANSWER_CODEC = Codec(_answer_to_json, _answer_from_json)


def call_teacher(
    model: object, rows: Rows, hypotheses: Sequence[str]
) -> list[TeacherAnswer]:
    """Return a model's answer for each row. Only an NLI model reads the hypotheses."""
    n_rows = count_rows(rows)
    if isinstance(model, TextClassifier):
        return _read_output(model.logits(rows, hypotheses), n_rows, model.outputs)
    methods = [name for name in SCORING_METHODS if hasattr(model, name)]
    method = methods[0] if methods else "__call__"
    output = getattr(model, method)(rows)
    classes = getattr(model, "classes_", None)
    final = model[-1] if isinstance(model, Pipeline) else model
    if getattr(final, "multilabel_", False):  # its classes are only positions
        classes = None
    if method == "decision_function" and np.ndim(output) == 1:
        output = np.column_stack([-output, output]) / 2
    if method == "predict_proba" and np.ndim(output[0]) == 2:  # a table for each tag
        output = np.column_stack([tag[:, -1] for tag in output])
        classes = None
    return _read_output(output, n_rows, classes)


def _read_output(
    output: Any, n_rows: int, classes: Iterable[Hashable] | None
) -> list[TeacherAnswer]:
    """Read labels, tags or scores. The columns of a matrix may be `classes`."""
    if is_frame(output):
        output = frame_as_pandas(output)
        classes = None if isinstance(output.columns, pd.RangeIndex) else list(output)
    if sparse.issparse(output):
        output = output.toarray()
    if hasattr(output, "__array__"):
        output = np.asarray(output).tolist()
    is_sequence = np.iterable(output) and not isinstance(output, str | Mapping)
    cells = list(output) if is_sequence else []
    if len(cells) != n_rows:
        received = f"{len(cells)} answers" if is_sequence else repr(output)[:80]
        raise ValueError(
            f"A teacher must return one answer for each row; got {received} for "
            f"{n_rows} rows. It is called with a batch of rows."
        )
    answers = []
    for cell in cells:
        scores = _scores_by_class(cell, classes)
        values = np.array(list(scores.values()), dtype=np.float32)
        answers.append(TeacherAnswer(tuple(scores), values))
    return answers


def _scores_by_class(
    cell: object, classes: Iterable[Hashable] | None = None
) -> dict[Hashable, float]:
    """Read one row's answer: a mapping, a list of scores, tags, a score or a label."""
    cell = _without_numpy(cell)
    if isinstance(cell, Mapping):
        return _scores_in_mapping(cell)
    if isinstance(cell, list | tuple) and cell and isinstance(cell[0], Real):
        if classes is None:
            classes = map(UNNAMED.format, range(len(cell)))
        return _scores_in_mapping(dict(zip(classes, cell, strict=True)))
    if isinstance(cell, _TAG_CONTAINERS):
        scores: dict[Hashable, float] = {}
        for tag in cell:
            scores |= _scores_by_class(tag)
        # The empty name tells "none of the tags" from an abstention.
        return scores or {"": 0}
    if pd.isna(cell) or is_gap_mark(cell):
        return {}
    if isinstance(cell, float):
        return {UNNAMED.format(0): cell}
    return {cell: 1}


def _scores_in_mapping(cell: Mapping[Any, Any]) -> dict[Hashable, float]:
    """Read classes with their scores, also in the forms of Hugging Face's pipelines."""
    if cell.keys() == {"label", "score"}:
        cell = {cell["label"]: cell["score"]}
    elif cell.keys() >= {"labels", "scores"}:
        cell = dict(zip(cell["labels"], cell["scores"], strict=True))
    if not all(isinstance(_without_numpy(score), Real) for score in cell.values()):
        raise ValueError(f"A teacher's scores must be numbers; got {cell!r:.80}.")
    return {_without_numpy(label): score for label, score in cell.items()}


def _without_numpy(value: object) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
