"""Evidence from other models' scores: as they are, and as the labels read them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.preprocessing import normalize

from skhet._constants import PENALTIES
from skhet._exceptions import warn
from skhet.data._encoders import encode
from skhet.data._spelling import class_phrases, respell_keys, spelling
from skhet.data._teacher import UNNAMED, entailment_output
from skhet.evidence._credence import (
    MAX_TESTED_ROWS,
    MIN_TESTED_ROWS,
    credence,
    cross_predicted,
    log_odds_of_real,
)
from skhet.evidence._experts import (
    TYPICAL_DISTANCE,
    Expert,
    fit_kernel,
    fit_linear,
    fixed_expert,
    spread,
)
from skhet.evidence._ridge import gaussian_kernel
from skhet.evidence._sources import label_similarity
from skhet.evidence._task import FINE_TUNE, Task
from skhet.preparation._features import Features, LinearMap, sample_rows
from skhet.preparation._teachers import FittedTeacher

# A teacher's scores are one expert against about ten, so they claim more, and far more
# until there are labels to check them.
_TRUST, _UNCHECKED_TRUST = 2.0, 20.0
# Of the experts that learn from its scores. The floor on their credence lets labels
# find a use for scores that the features cannot predict.
_LEARNER_TRUST, _LEAST_LEARNER_CREDENCE = 3.0, 0.05
_TUNED_TRUST = 4.0


def teacher_experts(task: Task) -> Iterator[Expert]:
    """Yield the experts of every teacher."""
    # In its own columns, even a teacher of random scores would look smooth.
    view = task.main_view
    for key, teacher in task.labels.teachers.items():
        columns = task.model_columns[key]
        points = task.features.select(columns)
        if not np.ptp(points, axis=0).any():
            continue
        fields: Any = {"view": view, "keys": {key: 1.0}, "model": key}
        abstains = ~points.any(axis=1)
        learnt, odds = _learnt(task, np.flatnonzero(~abstains), points)
        if task.counts.any():
            trust = _LEARNER_TRUST * max(credence(odds), _LEAST_LEARNER_CREDENCE)
            fit = partial(fit_linear, Features.of_dense(points), PENALTIES["linear"])
            yield Expert(("taught", "linear"), fit=fit, trust=trust, **fields)
            fit = partial(fit_kernel, points, gaussian_kernel(TYPICAL_DISTANCE))
            yield Expert(("taught", "kernel"), fit=fit, trust=trust, **fields)
        mapping, is_exact = class_mapping(task, teacher)
        if not mapping.any() and UNNAMED.format(0) not in teacher.outputs:
            warn(
                f"No answer of {teacher.teacher!r} is a class: "
                f"{list(teacher.outputs[:5])!r:.200}. Only labels can show what they "
                "mean, unless you name their classes in the Teacher's label_terms."
            )
        if not (unit := spread(points @ mapping, task.are_tags)):
            continue
        offsets = is_exact * teacher.statistics[1] / teacher.unit @ mapping
        votes = LinearMap(columns, mapping / unit, offsets / unit)
        scores, truth = votes(task.features), task.given.indicators
        # Where the teacher abstains, use what the features predict that it would say.
        learnt = learnt @ mapping
        scores[abstains] += learnt[abstains] / (spread(learnt, task.are_tags) or 1)
        odds += log_odds_of_real(scores[task.labelled], truth, are_fitted=False)
        kinds = "teacher", "classifier" if is_exact else "resemblance"
        trust = credence(odds) * (_TRUST + _UNCHECKED_TRUST / (1 + len(truth)))
        yield fixed_expert(kinds, scores, trust=trust, linear=votes, **fields)


def tuned_experts(task: Task) -> Iterator[Expert]:
    """Yield the experts of a tuned encoder. Its scores of the labels are held out."""
    if (columns := task.model_columns.get(FINE_TUNE)) is None:
        return
    featurizer, n_classes = task.data.target.featurizer, task.n_classes
    view = task.view_of(featurizer.columns[featurizer.encoded_blocks[0].positions])
    fields: Any = {"view": view, "keys": {FINE_TUNE: 1.0}, "model": FINE_TUNE}
    fields["trust"] = _TUNED_TRUST
    # Their means say nothing of the class sizes, which tuning leaves out.
    same = LinearMap(columns, np.eye(n_classes, dtype="f4"), np.zeros(n_classes))
    linear = same.centred(task.features)
    scores = linear(task.features)
    yield fixed_expert(("tuned",), scores, is_zero_shot=False, linear=linear, **fields)
    fit = partial(fit_linear, Features.of_dense(scores), PENALTIES["linear"])
    yield Expert(("taught", "linear"), fit=fit, **fields)


def _learnt(
    task: Task, rows: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """Learn these rows' scores from the features, and return those of all the rows.

    Also return the log odds that the features do predict them.
    """
    if len(rows) < MIN_TESTED_ROWS:
        return np.zeros_like(scores), 0.0
    rows = rows[sample_rows(len(rows), MAX_TESTED_ROWS)]
    # The learners expect targets from 0 to 1 that compete, as classes do.
    targets = expit(
        np.hstack([scores[rows], -scores[rows]]) / (scores[rows].std() or 1)
    )
    found = cross_predicted(task, rows, targets)
    odds = log_odds_of_real(found[rows], targets, are_fitted=True)
    return np.subtract(*np.split(found, 2, axis=1)), odds


def class_mapping(task: Task, teacher: FittedTeacher) -> tuple[np.ndarray, bool]:
    """Return the map from a teacher's columns to classes, and whether it is exact."""
    outputs, n_classes = list(teacher.outputs), task.n_classes
    if any(teacher.hypotheses):
        # A class competes with the others, and a tag with its own absence.
        weights = np.full(len(outputs), -1.0 * task.are_tags / (len(outputs) - 1))
        weights[entailment_output(outputs)] = 1
        return np.kron(np.eye(n_classes), weights[:, None]).astype(np.float32), True
    # Scores with no names are read as scikit-learn's classifiers give them.
    if outputs == [UNNAMED.format(i) for i in range(n_classes)]:
        return np.eye(n_classes, dtype=np.float32), True
    if outputs == [UNNAMED.format(0)] and n_classes == 2 and not task.are_tags:
        return np.array([[-0.5, 0.5]], dtype=np.float32), True
    terms = respell_keys(teacher.teacher.label_terms or {}, outputs)
    target, phrases = task.labels.target, task.labels.target_phrases
    theirs = [{spelling(own), spelling(terms.get(own, own))} for own in outputs]
    ours = [
        set(map(spelling, own)) - {""}
        for own in zip(target.classes.tolist(), target.names, phrases, strict=True)
    ]
    is_same = np.array([[bool(a & b) for b in ours] for a in theirs], dtype=np.float32)
    if is_same.any(axis=0).all():
        return is_same / is_same.sum(axis=0), True
    encoder, words = task.data.settings.encoder, class_phrases(outputs, terms)
    if encoder is None or not (all(words) and all(phrases)):
        return is_same, False
    vectors = (normalize(encode(encoder, own)) for own in (words, phrases))
    return label_similarity(*vectors).astype(np.float32), False
