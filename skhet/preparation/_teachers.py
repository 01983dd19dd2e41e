"""A teacher's scores as more columns of the Features.

They are found in each `fit`, as what an NLI model is asked depends on the classes.
"""

import hashlib
import pickle
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias
from weakref import WeakKeyDictionary

import joblib
import numpy as np
from scipy import sparse
from scipy.special import logit

from skhet._records import saved_as
from skhet.columns._cells import read_texts
from skhet.data._cache import MemoryLike, compute_once
from skhet.data._fingerprint import model_fingerprint
from skhet.data._rows import (
    Rows,
    count_rows,
    frame_as_pandas,
    frame_columns,
    is_frame,
    take_rows,
)
from skhet.data._spelling import respell_keys
from skhet.data._table import ColumnName, Form, Table
from skhet.data._teacher import Teacher
from skhet.data._teacher_answers import (
    ANSWER_CODEC,
    UNNAMED,
    TeacherAnswer,
    call_teacher,
)
from skhet.data._text_classifier import entailment_output, open_classifier
from skhet.target._guesses import respell_guesses

# For each hypothesis, the answer for each row.
AnswerGrid: TypeAlias = list[list[TeacherAnswer]]

_ROWS_A_CALL = 32
_ROWS_AN_ESTIMATOR_CALL = 2000
_MAX_OUTPUTS = 2000
_MAX_KEPT_ANSWERS = 1_000_000
# Probabilities are kept this far from 0 and 1, so that their logits are finite.
_PROBABILITY_MARGIN = 1e-3


@dataclass
class _TeacherMemo:
    """What this process knows of one Teacher. It is never saved."""

    fingerprint: str | None
    # By the model's identity, and then by the row and the hypothesis.
    answers: dict[str | None, dict[bytes, TeacherAnswer]] = field(default_factory=dict)


_MEMOS: WeakKeyDictionary[Teacher, _TeacherMemo] = WeakKeyDictionary()


def _memo_of(teacher: Teacher) -> _TeacherMemo:
    if teacher not in _MEMOS:
        _MEMOS[teacher] = _TeacherMemo(model_fingerprint(teacher.model, teacher.name))
    return _MEMOS[teacher]


def check_told_apart(teachers: Iterable[Teacher]) -> None:
    """Refuse different functions whose scores one `memory` would store as the same."""
    functions: dict[str, object] = {}
    for teacher in teachers:
        fingerprint = _memo_of(teacher).fingerprint
        if fingerprint is None or not callable(teacher.model):
            continue
        if functions.setdefault(fingerprint, teacher.model) != teacher.model:
            raise ValueError(
                f"Two teachers have the code of {teacher!r}, so their stored "
                "scores would be confused. Give each a name."
            )


@saved_as(
    "teacher",
    "teacher",
    "key",
    "hypotheses",
    "probe",
    "revision",
    "outputs",
    "are_probabilities",
    "statistics",
    "unit",
    "column_names",
    "text_columns",
)
@dataclass(frozen=True, eq=False)
class FittedTeacher:
    """How a teacher is asked, and how its answers become standardised columns.

    There is a column for each pair of a hypothesis and one of the teacher's `outputs`.
    """

    teacher: Teacher
    key: str  # its entry in `evidence_weights_`
    column_names: np.ndarray | None  # of X, as the user gave it
    text_columns: list[ColumnName]
    hypotheses: Sequence[str] = ("",)  # for an NLI model, one for each class
    probe: np.ndarray | None = None  # a Hugging Face model's logits for fixed texts
    revision: str | None = None
    outputs: Sequence[Hashable] = ()  # the teacher's classes
    are_probabilities: bool = False
    # Each column's least, mean and greatest value.
    statistics: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))
    unit: float = 1.0

    @classmethod
    def for_table(
        cls,
        teacher: Teacher,
        key: str,
        table: Table,
        text_columns: Iterable[ColumnName],
        phrases: Mapping[Any, str],
    ) -> Self:
        """Choose the questions. `phrases` has the words for each of our classes."""
        fitted = cls(teacher, key, frame_columns(table.given), list(text_columns))
        if not isinstance(teacher.model, str):
            return fitted
        model = open_classifier(teacher.model)
        fitted = replace(fitted, probe=model.probe, revision=model.revision)
        if entailment_output(model.outputs) is None:
            return fitted
        return replace(fitted, hypotheses=_hypotheses(teacher, phrases))

    def ask(self, table: Table, memory: MemoryLike, verbose: int) -> AnswerGrid:
        """Return the teacher's answers, and call it only for those that are new."""
        rows = self._rows_to_show(table)
        n_rows = count_rows(rows)
        memo = _memo_of(self.teacher)
        model = self.teacher.model
        identity = memo.fingerprint
        order = np.arange(n_rows)
        if isinstance(model, str):
            model = open_classifier(model, self.probe, self.revision)
            identity = joblib.hash([self.teacher.model, model.probe.round(2)])
            # Texts of like length waste the least on padding.
            order = np.argsort([len(text) for text in rows], kind="stable")
        questions = [(row, text) for row in order.tolist() for text in self.hypotheses]

        def answer(batch: list[int]) -> list[TeacherAnswer]:
            positions, hypotheses = zip(*(questions[i] for i in batch), strict=True)
            return call_teacher(model, take_rows(rows, np.array(positions)), hypotheses)

        kept = memo.answers.setdefault(identity, {})
        if len(kept) > _MAX_KEPT_ANSWERS + len(questions):
            kept.clear()
        digests = _content_digests(rows)
        answers = compute_once(
            [digests[row] + hypothesis.encode() for row, hypothesis in questions],
            answer,
            kept,
            codec=ANSWER_CODEC,
            batch_size=_ROWS_AN_ESTIMATOR_CALL if _is_sklearn(model) else _ROWS_A_CALL,
            memory=memory,
            identity=lambda: identity,
            activity="Teacher",
            verbose=verbose,
        )
        by_question = dict(zip(questions, answers, strict=True))
        return [
            [by_question[row, hypothesis] for row in range(n_rows)]
            for hypothesis in self.hypotheses
        ]

    def scaled_on(self, answers: AnswerGrid, classes: Sequence[Hashable]) -> Self:
        """Take the teacher's classes and the scale of its scores from its answers."""
        spellings = dict.fromkeys(name for row in answers[0] for name in row.classes)
        outputs = list(dict.fromkeys(respell_guesses(spellings, classes)))
        if not 0 < len(outputs) <= _MAX_OUTPUTS:
            raise ValueError(
                f"{self.teacher!r} gave {len(outputs):,} different answers, such as "
                f"{outputs[:2]!r:.100}. It must return classes or their scores."
            )
        fitted = replace(self, outputs=outputs)
        is_beyond_0_to_1 = abs(fitted._scores(answers) - 0.5) > 0.501
        fitted = replace(fitted, are_probabilities=not is_beyond_0_to_1.any())
        scores = np.ma.masked_invalid(fitted._scores(answers))
        statistics = np.ma.stack([scores.min(0), scores.mean(0), scores.max(0)])
        unit = float(np.sqrt(scores.var(axis=0).filled(0).sum()))
        return replace(
            fitted, statistics=statistics.filled(0).astype(np.float32), unit=unit or 1.0
        )

    def columns(self, answers: AnswerGrid) -> np.ndarray:
        """Return centred scores, which are 0 where the teacher abstains."""
        low, mean, high = self.statistics
        return np.nan_to_num(self._scores(answers).clip(low, high) - mean) / self.unit

    def _scores(self, answers: AnswerGrid) -> np.ndarray:
        """Return the unscaled columns: logits for probabilities, and NaN for none."""
        scores = np.hstack([self._scores_of_hypothesis(column) for column in answers])
        if self.are_probabilities:
            return logit(scores.clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN))
        return scores

    def _scores_of_hypothesis(self, answers: list[TeacherAnswer]) -> np.ndarray:
        scores = np.full((len(answers), len(self.outputs)), np.nan, dtype=np.float32)
        column_of = {output: i for i, output in enumerate(self.outputs)}
        # A rule that knows one class says no wherever it abstains.
        is_rule = len(column_of) == 1 and UNNAMED.format(0) not in column_of
        # A class that `fit` never saw has no column, which -1 marks.
        placements = {}
        for classes in {answer.classes for answer in answers}:
            names = respell_guesses(classes, column_of)
            placements[classes] = np.array([column_of.get(n, -1) for n in names], int)
        for row, answer in zip(scores, answers, strict=True):
            if self.are_probabilities and (answer.classes or is_rule):
                row[:] = 0
            columns = placements[answer.classes]
            row[columns[columns >= 0]] = answer.scores[columns >= 0]
        return scores

    def _rows_to_show(self, table: Table) -> Rows:
        """Return the rows as the teacher's model takes them."""
        model = self.teacher.model
        if table.form is Form.TEXTS:
            return table.given.tolist()
        if self.column_names is not None and table.form is Form.ARRAY:
            table = table.holding(table.named(self.column_names.tolist()).cells)
        present = frame_columns(table.given)
        if hasattr(model, "feature_names_in_"):
            return self._columns_of_its_fit(table, list(model.feature_names_in_))
        # scikit-learn counts no features in a list of texts.
        has_counted_features = hasattr(model, "n_features_in_")
        was_fitted_on_texts = _is_sklearn(model) and not has_counted_features
        if isinstance(model, str) or (self.text_columns and was_fitted_on_texts):
            return self._joined_texts(table)
        if present is None or self.column_names is None:
            return table.given
        seen_in_fit = [name for name in self.column_names if name in present]
        return table.select(seen_in_fit).given

    def _columns_of_its_fit(self, table: Table, wanted: list[str]) -> Rows:
        present = frame_columns(table.given)
        if present is None:
            return table.given
        absent = sorted(set(wanted) - set(present))
        if absent:
            raise ValueError(
                f"{self.teacher!r} reads the columns {absent[:10]}, which X lacks."
            )
        return table.select(wanted).given

    def _joined_texts(self, table: Table) -> list[str]:
        """Return one text for each row: its text columns, joined by newlines."""
        if not self.text_columns:
            raise ValueError(
                f"{self.teacher!r} reads texts, and X has none. Give the classifier "
                "the texts themselves, with any earlier Pipeline step as vectorizer."
            )
        table = table.keeping(self.text_columns)
        columns = [read_texts(table.objects(name)) for name in self.text_columns]
        return ["\n".join(filter(None, row)) for row in zip(*columns, strict=True)]


def teacher_columns(
    teachers: Sequence[FittedTeacher],
    table: Table,
    memory: MemoryLike = None,
    verbose: int = 0,
) -> np.ndarray:
    """Return the columns of all the teachers, side by side."""
    return np.hstack(
        [teacher.columns(teacher.ask(table, memory, verbose)) for teacher in teachers]
    )


def _hypotheses(teacher: Teacher, phrases: Mapping[Any, str]) -> list[str]:
    """Return the sentence that an NLI model is asked about for each class."""
    terms = {**phrases, **respell_keys(teacher.label_terms or {}, phrases)}
    nameless = [label for label in phrases if not terms[label]]
    if nameless:
        raise ValueError(
            f"{teacher!r} is asked about each class by its name, but "
            f"{nameless[:5]} are no words. Describe them in label_terms."
        )
    sentences = []
    for label in phrases:
        words = terms[label]
        sentences.append(words if words.endswith(".") else f"This example is {words}.")
    return sentences


def _is_sklearn(model: object) -> bool:
    return hasattr(model, "__sklearn_tags__")


def _content_digests(rows: Rows) -> list[bytes]:
    """Return a digest of each row, as the teacher is shown it."""
    contents: Iterable[object] = rows
    if sparse.issparse(rows):
        lists = sparse.lil_matrix(rows)
        contents = zip(lists.rows, lists.data, strict=True)
    elif is_frame(rows):
        frame = frame_as_pandas(rows)
        names = list(frame)
        contents = ([names, row] for row in frame.to_numpy(object).tolist())
    elif isinstance(rows, np.ndarray):
        contents = rows.tolist()
    return [hashlib.blake2s(pickle.dumps(row, 5)).digest() for row in contents]
