"""The scores of teachers and of a tuned encoder, as more columns of the rows.

With `fine_tune=True`, a copy of the encoder is trained for each fold of the labels, and
scores the rows of that fold, which it has not seen. The mean of the copies' weights
scores all other rows. So neither the gate nor the network meets a score that the row's
own label shaped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from tqdm import tqdm

from skhet._exceptions import warn
from skhet.data._cache import SECONDS_BEFORE_PROGRESS
from skhet.data._encoders import FittedEncoder, encode
from skhet.data._rows import check_rows
from skhet.data._teacher import Answer, Teacher, as_sources
from skhet.data._tuned_encoder import Examples, TunedEncoder, count_steps, train_copy
from skhet.embedding._label_space import source_keys
from skhet.evidence._kinds import uses_evidence
from skhet.evidence._task import FINE_TUNE, LabelSpace
from skhet.preparation._cells import read_texts
from skhet.preparation._featurizer import Featurizer
from skhet.preparation._prepare import PreparedData
from skhet.preparation._table import as_table
from skhet.preparation._teachers import FittedTeacher, teacher_columns

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier

# Fewer rows may well be of one class.
_MIN_ROWS_TO_VARY = 30
_N_FOLDS, _MIN_LABELS = 3, 6
# A tuning serves until more than this share of its labels have come, or have gone.
_MAX_CHANGE = 0.25
# A learner also fits on a part of its labels, to tell when to stop.
_N_KEPT = 3


def model_scores(
    fitted: "HeteroEmbeddingClassifier", parts: Any, rows: np.ndarray, *, is_pool: bool
) -> np.ndarray:
    """Return what a fitted classifier's models say of these rows of the `parts`.

    In the pool of its own fit, the rows that tuned the encoder get held-out scores.
    """
    found = [np.empty((len(rows), 0), dtype=np.float32)]
    if teachers := fitted._teachers:
        ask = partial(teacher_columns, teachers, memory=fitted.memory)
        found.append(np.vstack([ask(X, verbose=fitted.verbose) for X in parts])[rows])
    if (tuning := fitted._tuning) is not None:
        texts = row_texts(fitted._network.target.featurizer, parts)
        tuning = tuning if is_pool else Tuning(tuning.encoder)
        found.append(tuning.scores(texts, rows, fitted.verbose))
    return np.hstack(found)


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


@dataclass(frozen=True, eq=False)
class Tuning:
    """A tuned encoder, and what it was tuned on. Only the encoder is saved."""

    encoder: TunedEncoder
    setup: Any = None  # all but the labels that it depends on
    labels: frozenset[Any] = frozenset()
    held_out: dict[tuple[int, str], np.ndarray] = field(default_factory=dict)

    def scores(self, texts: np.ndarray, rows: Any, verbose: int = 0) -> np.ndarray:
        """Score these rows of the `texts` of fit, held out if they were tuned on."""
        keys = [(row, texts[row]) for row in rows]
        others = ["" if key in self.held_out else key[1] for key in keys]
        pairs = zip(keys, self.encoder.scores(others, verbose), strict=True)
        return np.array([self.held_out.get(key, own) for key, own in pairs])

    def distance(self, labels: frozenset[Any]) -> float:
        """Return the labels that came or else went, as a share of its own."""
        n_changed = max(len(labels - self.labels), len(self.labels - labels))
        return n_changed / len(self.labels)


def row_texts(featurizer: Featurizer, parts: Sequence[Any]) -> np.ndarray:
    """Return the texts of each row as one. The rows come in one or more `parts`."""
    tables = [as_table(check_rows(rows)) for rows in parts]
    columns = [
        [text for table in tables for text in read_texts(table.iloc[:, i])]
        for i in featurizer.encoded_columns
    ]
    return np.array(list(map("\n".join, zip(*columns, strict=True))), dtype=object)


def with_tuning(
    classifier: "HeteroEmbeddingClassifier",
    labels: LabelSpace,
    data: PreparedData,
    parts: Sequence[Any],
    kept: list[Tuning],
) -> tuple[LabelSpace, Tuning | None]:
    """Add the rows' tuned scores, if they are wanted and the labels are enough.

    `kept` holds earlier tunings on these rows, and gets this one as its last.
    """
    if not classifier.fine_tune:
        return labels, None
    featurizer = data.target.featurizer
    if featurizer.encoder is None:
        raise ValueError("fine_tune=True needs texts in X, but only a source has any.")
    target, texts = labels.target, row_texts(featurizer, parts)
    rows = np.array([row for row in target.labelled if texts[row].strip()], dtype=int)
    indicators, weights = target.indicators(rows), target.weights[rows]
    if len(rows) < _MIN_LABELS or (indicators == indicators[0]).all():
        return labels, None
    phrases = [
        own if data.settings.embeds_columns else "" for own in labels.target_phrases
    ]
    # With no gate to scale them, the scores count as much as the frozen vectors.
    has_gate = uses_evidence(classifier.evidence)
    length = 1.0 if has_gate else featurizer.encoded_blocks[0].weight
    setup = target.names, phrases, length
    keys = list(zip(rows.tolist(), texts[rows], strict=True))
    given = frozenset(zip(keys, map(bytes, indicators), strict=True))
    alike = [tuning for tuning in kept if tuning.setup == setup]
    tuning = min(alike, key=lambda tuning: tuning.distance(given), default=None)
    if tuning is None or tuning.distance(given) > _MAX_CHANGE:
        encoder, held_out = cross_fit(
            featurizer.encoder,
            Examples(texts[rows], indicators.astype(float), weights / weights.mean()),
            phrases,
            target.are_tags,
            check_random_state(classifier.random_state),
            classifier.verbose,
        )
        factor = length / (float(np.sqrt(held_out.var(axis=0).sum())) + 1e-3)
        encoder = replace(encoder, class_vectors=factor * encoder.class_vectors)
        by_key = dict(zip(keys, factor * held_out, strict=True))
        tuning = Tuning(encoder, setup, given, by_key)
    kept[:] = [*(other for other in kept if other is not tuning), tuning][-_N_KEPT:]
    scores = tuning.scores(texts, range(len(texts)), classifier.verbose)
    return replace(
        labels, model_scores={**labels.model_scores, FINE_TUNE: scores}
    ), tuning


def class_vectors(
    rows: np.ndarray, examples: Examples, names: np.ndarray
) -> np.ndarray:
    """Return unit vectors between each class's name and the mean of its rows.

    `rows` are centred. A class with no name has zeros in `names`.
    """
    is_named = names.any(axis=1, keepdims=True)
    names = is_named * (names - names.sum(axis=0) / max(is_named.sum(), 1))
    sums = (examples.indicators.T * examples.weights) @ rows
    return normalize(normalize(sums) + normalize(names))


def cross_fit(
    base: FittedEncoder,
    examples: Examples,
    phrases: list[str],
    are_tags: bool,
    random: np.random.RandomState,
    verbose: int,
) -> tuple[TunedEncoder, np.ndarray]:
    """Return the mean of the folds' encoders, and each example's held-out scores."""
    rows, names = (
        normalize(encode(base, list(own))) for own in (examples.texts, phrases)
    )
    shuffled = random.permutation(len(rows))
    by_class = shuffled[np.lexsort(examples.indicators[shuffled].T)]
    folds = np.argsort(by_class) % _N_FOLDS
    n_steps = sum(count_steps(np.sum(folds != fold)) for fold in range(_N_FOLDS))
    held_out = np.zeros(examples.indicators.shape, dtype=np.float32)
    parts = []
    delay = 0 if verbose else SECONDS_BEFORE_PROGRESS
    with tqdm(total=n_steps, desc="Tuning", unit=" steps", delay=delay) as bar:
        for fold in range(_N_FOLDS):
            is_test = folds == fold
            train, centre = examples.take(~is_test), rows[~is_test].mean(axis=0)
            vectors = class_vectors(rows[~is_test] - centre, train, names)
            own = train_copy(base, train, centre, vectors, are_tags, random, bar)
            held_out[is_test] = own.scores(examples.texts[is_test])
            parts.append((own.changes, centre, vectors))
    means = [np.mean(own, axis=0) for own in zip(*parts, strict=True)]
    return TunedEncoder(base, *means), held_out
