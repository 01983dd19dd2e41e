"""Gathering the experts that a task gets."""

from typing import NamedTuple

import numpy as np

from skhet.evidence._experts import Expert
from skhet.evidence._guesses import guess_experts
from skhet.evidence._kinds import NAMES, NEIGHBORS, REQUIREMENTS, SOURCE, WhereAvailable
from skhet.evidence._learners import learning_experts
from skhet.evidence._names import name_experts
from skhet.evidence._sources import SourceEvidence, source_experts
from skhet.evidence._task import Task
from skhet.evidence._teachers import teacher_experts, tuned_experts
from skhet.evidence._unfindable import check_unlabelled_classes
from skhet.evidence._votes import self_trainers


class Panel(NamedTuple):
    """All the experts of a task."""

    experts: list[Expert]
    keys: list[str]  # those that `evidence_weights_` has
    confusions: np.ndarray | None  # of the guessers, if they have a say


def gather_experts(task: Task, kinds: tuple[str, ...]) -> Panel:
    """Return the experts of these kinds of evidence, and those that always count."""
    experts: list[Expert] = []
    if task.counts.any():
        experts += learning_experts(task)
    names = name_experts(task) if NAMES in kinds else []
    sources = SourceEvidence([], is_linked=False, is_related=False)
    has_teacher = False
    if SOURCE in kinds:
        sources = source_experts(task)
        experts += teacher_experts(task)
        has_teacher = bool(task.labels.teachers)
    votes = names + sources.experts
    experts += votes
    experts += self_trainers(task, votes)
    experts += tuned_experts(task)
    guessers, confusions = guess_experts(task)
    experts += guessers

    is_available = {
        NEIGHBORS: task.uses_graph,
        NAMES: bool(names),
        SOURCE: sources.is_linked or has_teacher,
    }
    _check_available(kinds, is_available)
    if not any(expert.is_zero_shot for expert in experts):
        _report_unlabelled(task, sources, has_teacher)
    return Panel(experts, _weight_keys(task, kinds, is_available), confusions)


def _report_unlabelled(task: Task, sources: SourceEvidence, has_teacher: bool) -> None:
    """Name the classes with no label, and say why a source or teacher is of no use."""
    cause = ""
    in_python = ""
    if has_teacher:
        in_python = "A Teacher's label_terms can say which class each answer means. "
    elif sources.is_linked:
        cause = "The source cannot predict its own labels, or they are unrelated. "
    task.is_reported |= check_unlabelled_classes(
        task.labels.target,
        may_guess=sources.is_related,
        cause=cause,
        in_python=in_python,
    )


def _check_available(kinds: tuple[str, ...], is_available: dict[str, bool]) -> None:
    """Refuse a kind of evidence that was asked for by name and cannot be had."""
    if isinstance(kinds, WhereAvailable):
        return
    for kind in kinds:
        if not is_available[kind]:
            raise ValueError(
                f"evidence names {kind!r}, which needs {REQUIREMENTS[kind]}. "
                "Supply that, or use evidence='auto'."
            )


def _weight_keys(
    task: Task, kinds: tuple[str, ...], is_available: dict[str, bool]
) -> list[str]:
    """Return the keys of `evidence_weights_`, in order."""
    labels = task.labels
    keys = [kind for kind in (NEIGHBORS, NAMES) if is_available[kind]]
    keys += labels.guessers
    keys += [key for key in labels.model_scores if key not in labels.teachers]
    if SOURCE in kinds and (labels.source_keys or labels.teachers):
        keys += [SOURCE, *labels.source_keys, *labels.teachers]
    return keys
