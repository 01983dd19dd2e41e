"""A teacher's scores as more columns of the Features.

They are found in each `fit`, as what an NLI model is asked depends on the classes.
"""

import hashlib
import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse
from scipy.special import logit

from skhet._records import saved_as
from skhet.data._cache import Codec, compute_once
from skhet.data._guesses import respell_guesses
from skhet.data._rows import (
    check_rows,
    count_rows,
    frame_as_pandas,
    frame_columns,
    frame_of_cells,
    is_frame,
    is_texts,
    plain_frame,
    select_columns,
    take_rows,
)
from skhet.data._spelling import respell_keys
from skhet.data._teacher import (
    METHODS,
    UNNAMED,
    Answer,
    Teacher,
    TextClassifier,
    entailment_output,
    open_classifier,
    read_answers,
)
from skhet.preparation._cells import read_texts
from skhet.preparation._table import as_table
from skhet.preparation._vectorizer import text_columns

_BATCH_ROWS, _ESTIMATOR_BATCH_ROWS = 32, 2000
_MAX_OUTPUTS, _MAX_KEPT_ANSWERS = 2000, 1_000_000
# Probabilities are kept this far from 0 and 1, so that their logits are finite.
_FLOOR = 1e-3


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
    column_names="names",
    text_columns="texts",
)
@dataclass(frozen=True, eq=False)
class FittedTeacher:
    """How a teacher is asked, and how its answers become standardised columns."""

    teacher: Teacher
    key: str  # its entry in `evidence_weights_`
    names: Any  # of the columns of X, or None
    texts: list[Any]  # the columns of texts, by name or else by position
    hypotheses: Sequence[str] = ("",)  # for an NLI model, one for each class
    probe: np.ndarray | None = None
    revision: str | None = None
    outputs: Sequence[Any] = ()  # the teacher's classes; there is a column for each
    are_probabilities: bool = False
    statistics: Any = None  # each column's least, mean and greatest value
    unit: float = 1.0

    @classmethod
    def of(
        cls, teacher: Teacher, key: str, X: Any, vectorizer: Any, phrases: Any
    ) -> Self:
        """Choose the questions. `phrases` has the words for each of our classes."""
        rows = check_rows(X)
        names, texts = frame_columns(rows), text_columns(rows, vectorizer)
        fitted = cls(teacher, key, names, list(texts.values()))
        if not isinstance(teacher.model, str):
            return fitted
        model = open_classifier(teacher.model)
        fitted = replace(fitted, probe=model.probe, revision=model.revision)
        if entailment_output(model.outputs) is None:
            return fitted
        terms = phrases | respell_keys(teacher.label_terms or {}, phrases)
        if nameless := [label for label in phrases if not terms[label]]:
            raise ValueError(
                f"{teacher!r} is asked about each class by its name, but "
                f"{nameless[:5]} are no words. Describe them in label_terms."
            )
        words = [terms[label] for label in phrases]
        hypotheses = [w if w[-1] == "." else f"This example is {w}." for w in words]
        return replace(fitted, hypotheses=hypotheses)

    def scaled_on(self, answers: list[list[Answer]], classes: list[Any]) -> Self:
        """Take the teacher's classes and the scale of its scores from its answers."""
        spellings = dict.fromkeys(own for names, _ in answers[0] for own in names)
        outputs = list(dict.fromkeys(respell_guesses(spellings, classes)))
        if not 0 < len(outputs) <= _MAX_OUTPUTS:
            raise ValueError(
                f"{self.teacher!r} gave {len(outputs):,} different answers, such as "
                f"{outputs[:2]!r:.100}. It must return classes or their scores."
            )
        fitted = replace(self, outputs=outputs)
        table = fitted._table(answers)
        fitted = replace(fitted, are_probabilities=not (abs(table - 0.5) > 0.501).any())
        table = np.ma.masked_invalid(fitted._table(answers))
        statistics = [f(axis=0).filled(0) for f in (table.min, table.mean, table.max)]
        unit = float(np.sqrt(table.var(axis=0).filled(0).sum())) or 1.0
        return replace(fitted, statistics=np.array(statistics, np.float32), unit=unit)

    def columns(self, answers: list[list[Answer]]) -> np.ndarray:
        """Return centred scores, which are 0 where the teacher abstains."""
        low, mean, high = self.statistics
        return np.nan_to_num(self._table(answers).clip(low, high) - mean) / self.unit

    def _table(self, answers: list[list[Answer]]) -> np.ndarray:
        shape = len(answers[0]), len(answers), len(self.outputs)
        table = np.full(shape, np.nan, dtype=np.float32)
        index = {output: i for i, output in enumerate(self.outputs)}
        # A rule that knows one class says no wherever it abstains.
        is_rule = len(index) == 1 and UNNAMED.format(0) not in index
        for question, own in enumerate(answers):
            # A class that `fit` never saw has no column.
            places = {
                names: np.array(
                    [index.get(n, -1) for n in respell_guesses(names, index)], int
                )
                for names in {names for names, _ in own}
            }
            for row, (names, scores) in zip(table[:, question], own, strict=True):
                if self.are_probabilities and (names or is_rule):
                    row[:] = 0
                row[places[names][places[names] >= 0]] = scores[places[names] >= 0]
        if self.are_probabilities:
            table = logit(table.clip(_FLOOR, 1 - _FLOOR))
        return table.reshape(len(table), -1)

    def ask(self, X: Any, memory: Any, verbose: int) -> list[list[Answer]]:
        """Return, for each hypothesis, the answer for each row."""
        teacher, model, rows = self.teacher, self.teacher.model, self._rows(X)
        keys, n_rows = _row_keys(rows), count_rows(rows)
        order: Any = range(n_rows)
        identity = teacher._identity
        if isinstance(model, str):
            model = open_classifier(model, self.probe, self.revision)
            identity = joblib.hash([teacher.model, model.probe.round(2)])
            # Texts of like length waste the least on padding.
            order = np.argsort([len(text) for text in rows], kind="stable")
        pairs = [(i, hypothesis) for i in order for hypothesis in self.hypotheses]

        def call(batch: list[int]) -> list[Answer]:
            positions, hypotheses = zip(*(pairs[i] for i in batch), strict=True)
            return _call(model, take_rows(rows, np.array(positions)), hypotheses)

        is_estimator = hasattr(model, "__sklearn_tags__")
        kept = teacher._answers.setdefault(identity, {})
        if len(kept) > _MAX_KEPT_ANSWERS + len(pairs):
            kept.clear()
        found = compute_once(
            [keys[i] + hypothesis.encode() for i, hypothesis in pairs],
            call,
            kept,
            codec=Codec(_answer_to_json, _answer_from_json),
            batch_size=_ESTIMATOR_BATCH_ROWS if is_estimator else _BATCH_ROWS,
            memory=memory,
            identity=lambda: identity,
            activity="Teacher",
            verbose=verbose,
        )
        by_pair = dict(zip(pairs, found, strict=True))
        return [[by_pair[i, own] for i in range(n_rows)] for own in self.hypotheses]

    def _rows(self, X: Any) -> Any:
        """Return what the teacher reads of `X`."""
        rows, model = check_rows(X), self.teacher.model
        if is_texts(rows):
            return rows.tolist()
        if self.names is not None and isinstance(rows, np.ndarray) and rows.ndim == 2:
            rows = frame_of_cells(rows, self.names)
        given = frame_columns(rows)
        if (wanted := getattr(model, "feature_names_in_", None)) is not None:
            if given is not None and (absent := sorted(set(wanted) - set(given))):
                raise ValueError(
                    f"{self.teacher!r} reads the columns {absent[:10]}, which X lacks."
                )
            return rows if given is None else select_columns(rows, wanted)
        # scikit-learn counts no features in a list of texts.
        is_estimator = hasattr(model, "__sklearn_tags__")
        reads_texts = is_estimator and not hasattr(model, "n_features_in_")
        if isinstance(model, str) or (self.texts and reads_texts):
            return self._joined_texts(rows)
        if given is None or self.names is None:
            return rows
        return select_columns(rows, [name for name in self.names if name in given])

    def _joined_texts(self, rows: Any) -> list[str]:
        if not self.texts:
            raise ValueError(
                f"{self.teacher!r} reads texts, and X has none. Give the classifier "
                "the texts themselves, with any earlier Pipeline step as vectorizer."
            )
        table = as_table(plain_frame(rows, self.texts))
        columns = [read_texts(table[name]) for name in self.texts]
        return ["\n".join(filter(None, own)) for own in zip(*columns, strict=True)]


def _row_keys(rows: Any) -> list[bytes]:
    """Return a digest of each row's content."""
    cells: Any
    if sparse.issparse(rows):
        lists = sparse.lil_matrix(rows)
        cells = zip(lists.rows, lists.data, strict=True)
    elif is_frame(rows):
        names = list(table := frame_as_pandas(rows))
        cells = ([names, row] for row in table.to_numpy(object).tolist())
    else:
        cells = rows.tolist() if isinstance(rows, np.ndarray) else rows
    return [hashlib.blake2s(pickle.dumps(row, 5)).digest() for row in cells]


def _call(model: Any, rows: Any, hypotheses: Sequence[str]) -> list[Answer]:
    n_rows = count_rows(rows)
    if isinstance(model, TextClassifier):
        return read_answers(model.logits(rows, hypotheses), n_rows, model.outputs)
    method = next((name for name in METHODS if hasattr(model, name)), "__call__")
    output = getattr(model, method)(rows)
    classes = getattr(model, "classes_", None)
    if getattr(model, "multilabel_", False):  # its classes are only positions
        classes = None
    if method == "decision_function" and np.ndim(output) == 1:
        output = np.column_stack([-output, output]) / 2
    if method == "predict_proba" and np.ndim(output[0]) == 2:  # a table for each tag
        output, classes = np.column_stack([tag[:, -1] for tag in output]), None
    return read_answers(output, n_rows, classes)


def teacher_columns(
    teachers: Sequence[FittedTeacher], X: Any, memory: Any = None, verbose: int = 0
) -> np.ndarray:
    """Return the columns of all the teachers, side by side."""
    return np.hstack([own.columns(own.ask(X, memory, verbose)) for own in teachers])


def _answer_to_json(answer: Answer) -> str:
    return json.dumps([answer[0], answer[1].tolist()], default=str)


def _answer_from_json(text: str) -> Answer:
    names, scores = json.loads(text)
    return tuple(names), np.array(scores)
