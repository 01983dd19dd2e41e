"""Evidence from other models: their scores, and learners that take those as inputs."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.preprocessing import normalize

from skhet._constants import PENALTIES
from skhet._exceptions import warn
from skhet.data._encoders import encode
from skhet.data._rows import sample_rows
from skhet.data._spelling import class_phrases, respell_keys, spelling
from skhet.data._teacher_answers import UNNAMED
from skhet.data._text_classifier import entailment_output
from skhet.evidence._credence import (
    MAX_TESTED_ROWS,
    MIN_TESTED_ROWS,
    credence,
    cross_predicted,
    log_odds_of_real,
)
from skhet.evidence._experts import Expert, FixedScores, varying_classes
from skhet.evidence._learners import TYPICAL_DISTANCE, fit_kernel, fit_linear
from skhet.evidence._ridge import gaussian_kernel
from skhet.evidence._sources import label_similarity
from skhet.evidence._task import FINE_TUNE, Task
from skhet.preparation._teachers import FittedTeacher
from skhet.reading._features import Features, LinearMap

# A teacher's scores are one expert against about ten, so they claim more, and far more
# until there are labels to check them.
_TRUST = 2.0
_UNCHECKED_TRUST = 20.0
# The trust of the experts that learn from its scores. The floor on their credence lets
# labels find a use for scores that the features cannot predict.
_LEARNER_TRUST = 3.0
_LEAST_LEARNER_CREDENCE = 0.05
_TUNED_TRUST = 4.0


def teacher_experts(task: Task) -> Iterator[Expert]:
    """Yield the experts of every teacher."""
    for key, teacher in task.labels.teachers.items():
        yield from _experts_of_teacher(task, key, teacher)


def _experts_of_teacher(
    task: Task, key: str, teacher: FittedTeacher
) -> Iterator[Expert]:
    """Yield two experts that learn from a teacher's scores, and then the teacher."""
    columns = task.model_columns[key]
    answers = task.features.select(columns)
    if not np.ptp(answers, axis=0).any():
        return
    # In its own columns, even a teacher of random scores would look smooth.
    expert = partial(Expert, view=task.main_view, keys={key: 1.0}, model=key)
    abstains = ~answers.any(axis=1)
    imitation, odds = _imitate(task, np.flatnonzero(~abstains), answers)
    if task.counts.any():
        trust = _LEARNER_TRUST * max(credence(odds), _LEAST_LEARNER_CREDENCE)
        fit = partial(fit_linear, Features.of_dense(answers), PENALTIES["linear"])
        yield expert(("taught", "linear"), fit=fit, trust=trust)
        fit = partial(fit_kernel, answers, gaussian_kernel(TYPICAL_DISTANCE))
        yield expert(("taught", "kernel"), fit=fit, trust=trust)

    mapping, is_exact = class_mapping(task, teacher)
    if not mapping.any() and UNNAMED.format(0) not in teacher.outputs:
        warn(
            f"No answer of {teacher.teacher!r} is a class: "
            f"{list(teacher.outputs[:5])!r:.200}. Only labels can show what they mean.",
            in_python="Or name their classes in the Teacher's label_terms.",
        )
    unit = task.family.root_mean_square(answers @ mapping)
    if not unit:
        return
    # The columns are centred, but the means of these very classes show their sizes.
    offsets = is_exact * teacher.statistics[1] / teacher.unit @ mapping
    votes = LinearMap(columns, mapping / unit, offsets / unit)
    scores = votes(task.features)
    # Where the teacher abstains, use what the features predict that it would say.
    filling = imitation @ mapping
    scores[abstains] += filling[abstains] / (task.family.root_mean_square(filling) or 1)
    truth = task.given.indicators
    odds += log_odds_of_real(scores[task.labelled], truth, are_fitted=False)
    yield expert(
        ("teacher", "classifier" if is_exact else "resemblance"),
        fit=FixedScores(scores),
        finds=varying_classes(scores),
        trust=credence(odds) * (_TRUST + _UNCHECKED_TRUST / (1 + len(truth))),
        linear=votes,
    )


def tuned_experts(task: Task) -> Iterator[Expert]:
    """Yield the experts of a tuned encoder. Its scores of the labels are held out."""
    if FINE_TUNE not in task.model_columns:
        return
    view = task.view_of(task.encoded_blocks[0].columns)
    expert = partial(
        Expert, view=view, keys={FINE_TUNE: 1.0}, trust=_TUNED_TRUST, model=FINE_TUNE
    )
    identity = np.eye(task.n_classes, dtype=np.float32)
    linear = LinearMap(task.model_columns[FINE_TUNE], identity, np.zeros(len(identity)))
    # Their means say nothing of the class sizes, which tuning leaves out.
    linear = linear.centred(task.features)
    scores = linear(task.features)
    yield expert(("tuned",), fit=FixedScores(scores), linear=linear)
    fit = partial(fit_linear, Features.of_dense(scores), PENALTIES["linear"])
    yield expert(("taught", "linear"), fit=fit)


def _imitate(
    task: Task, rows: np.ndarray, answers: np.ndarray
) -> tuple[np.ndarray, float]:
    """Learn a teacher's answers for these rows from the features, and predict them all.

    Also return the log odds that the features do predict them.
    """
    if len(rows) < MIN_TESTED_ROWS:
        return np.zeros_like(answers), 0.0
    rows = rows[sample_rows(len(rows), MAX_TESTED_ROWS)]
    standardised = answers[rows] / (answers[rows].std() or 1)
    # The learners expect targets from 0 to 1 that compete, as classes do.
    targets = expit(np.hstack([standardised, -standardised]))
    predicted = cross_predicted(task, rows, targets)
    odds = log_odds_of_real(predicted[rows], targets, are_fitted=True)
    in_favour, against = np.hsplit(predicted, 2)
    return in_favour - against, odds


def class_mapping(task: Task, teacher: FittedTeacher) -> tuple[np.ndarray, bool]:
    """Return the map from a teacher's columns to classes, and whether it is exact."""
    outputs = list(teacher.outputs)
    is_exclusive = task.family.is_exclusive
    if any(teacher.hypotheses):
        # A class competes with the others, and a tag with its own absence.
        against = 0.0 if is_exclusive else -1 / (len(outputs) - 1)
        weights = np.full((len(outputs), 1), against)
        weights[entailment_output(outputs)] = 1
        return np.kron(np.eye(task.n_classes), weights).astype(np.float32), True
    # Scores with no names are read as scikit-learn's classifiers give them.
    if outputs == [UNNAMED.format(i) for i in range(task.n_classes)]:
        return np.eye(task.n_classes, dtype=np.float32), True
    if outputs == [UNNAMED.format(0)] and task.n_classes == 2 and is_exclusive:
        return np.array([[-0.5, 0.5]], dtype=np.float32), True
    return _mapping_by_names(task, teacher)


def _mapping_by_names(task: Task, teacher: FittedTeacher) -> tuple[np.ndarray, bool]:
    """Match a teacher's answers to the classes by spelling, or else by an encoder."""
    outputs = list(teacher.outputs)
    terms = respell_keys(teacher.teacher.label_terms or {}, outputs)
    target = task.labels.target
    phrases = task.labels.target_phrases
    of_outputs = [{spelling(name), spelling(terms.get(name, name))} for name in outputs]
    of_classes = [
        {spelling(alias) for alias in aliases} - {""}
        for aliases in zip(target.classes.tolist(), target.names, phrases, strict=True)
    ]
    is_same = np.array(
        [[bool(theirs & ours) for ours in of_classes] for theirs in of_outputs],
        dtype=np.float32,
    )
    if is_same.any(axis=0).all():
        return is_same / is_same.sum(axis=0), True
    encoder = next(iter(task.data.settings.encoders), None)
    output_phrases = class_phrases(outputs, terms)
    if encoder is None or not (all(output_phrases) and all(phrases)):
        return is_same, False
    similarity = label_similarity(
        normalize(encode(encoder, output_phrases)), normalize(encode(encoder, phrases))
    )
    return similarity.astype(np.float32), False
