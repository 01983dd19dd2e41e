"""Evidence from teachers: their scores as they are, and as the labels read them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.preprocessing import normalize

from skhet.data._answers import UNNAMED
from skhet.data._encoders import encode
from skhet.data._phrases import class_phrases
from skhet.data._pretrained import entailment_output
from skhet.data._spelling import respell_keys, spelling
from skhet.evidence._experts import Expert, _kernel, fit_linear
from skhet.evidence._ridge import gaussian_kernel
from skhet.evidence._sources import label_similarity
from skhet.evidence._task import Task
from skhet.evidence._votes import _constant, spread
from skhet.preparation._features import Features, LinearMap
from skhet.preparation._teachers import FittedTeacher

P = dict(trust=1.0, lin=0.25, ker=2.0, ltrust=2.0)


def teacher_experts(task: Task) -> Iterator[Expert]:
    """Yield the experts of every teacher."""
    view = max(task.views, key=lambda view: view.share)
    for teacher, _ in task.labels.teachers:
        columns = task.teacher_columns[teacher.key]
        points = task.features.select(columns)
        expert = partial(Expert, view=view, key=teacher.key)
        if task.counts.any():
            yield expert(
                ("linear",),
                fit=partial(fit_linear, Features.of_dense(points), P["lin"]),
                trust=P["ltrust"],
            )
            yield expert(
                ("kernel",),
                fit=partial(_kernel, points, gaussian_kernel(P["ker"])),
                trust=P["ltrust"],
            )
        mapping, is_exact = class_mapping(task, teacher)
        if not (unit := spread(points @ mapping, task.are_tags)):
            continue
        offsets = is_exact * teacher.statistics[1] / teacher.unit @ mapping
        votes = LinearMap(columns, mapping / unit, offsets / unit)
        kind = "classifier" if is_exact else "resemblance"
        yield expert(
            (kind, "vote"),
            fit=_constant(votes(task.features)),
            is_zero_shot=True,
            learns=False,
            linear=votes,
            trust=P["trust"],
        )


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
