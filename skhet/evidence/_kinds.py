"""The `evidence` parameter, and the experts that it asks for."""

from typing import Any

import numpy as np

from skhet._exceptions import NoEvidenceError, UnlabelledClassWarning, warn
from skhet.data._labels import Targets
from skhet.evidence._experts import NEIGHBORS, Expert, learners
from skhet.evidence._guesses import guess_experts
from skhet.evidence._names import NAMES, name_experts
from skhet.evidence._sources import SOURCE, source_experts
from skhet.evidence._task import Task
from skhet.evidence._teachers import teacher_experts, tuned_experts
from skhet.evidence._votes import self_trainers

# What each kind needs, as it completes a message.
_REQUIREMENTS = {
    NEIGHBORS: "unlabelled rows in X",
    NAMES: (
        "texts (an earlier Pipeline step belongs in vectorizer=), and class names or "
        "label_terms that resemble them; or else label_embeddings, and columns whose "
        "names they know (from a vectorizer or a DataFrame) or feature_embeddings"
    ),
    SOURCE: (
        "a source that has related labels, and that named columns, an encoder or pairs "
        "link to X"
    ),
}
EVIDENCE_KINDS = tuple(_REQUIREMENTS)


class WhereAvailable(tuple[str, ...]):
    """Kinds of evidence that, as under "auto", are skipped if they are unavailable."""


def evidence_kinds(evidence: Any) -> tuple[str, ...]:
    """Return the kinds that the `evidence` parameter asks for."""
    if evidence is None:
        return ()
    if isinstance(evidence, WhereAvailable):
        return evidence
    if isinstance(evidence, str) and evidence == "auto":
        return WhereAvailable(EVIDENCE_KINDS)
    is_several = isinstance(evidence, list | tuple | set | frozenset)
    kinds = list(evidence) if is_several else [evidence]
    if not all(isinstance(kind, str) and kind in EVIDENCE_KINDS for kind in kinds):
        raise ValueError(
            f"evidence must be 'auto', None, or any of {EVIDENCE_KINDS}; "
            f"got {evidence!r}."
        )
    return tuple(kind for kind in EVIDENCE_KINDS if kind in kinds)


def uses_evidence(evidence: Any) -> bool:
    """Tell whether there is a first stage. The published model has none."""
    kinds = evidence_kinds(evidence)
    return bool(kinds) or isinstance(kinds, WhereAvailable)


def gather_experts(
    task: Task, kinds: tuple[str, ...]
) -> tuple[list[Expert], list[str]]:
    """Return the experts of these kinds, and the keys that `evidence_weights_` has."""
    labels = task.labels
    experts = list(learners(task)) if task.counts.any() else []
    names = name_experts(task) if NAMES in kinds else []
    votes: list[Expert] = []
    is_linked = is_related = False
    if SOURCE in kinds:
        votes, is_linked, is_related = source_experts(task)
        is_linked |= bool(labels.teachers)
        experts += teacher_experts(task)
    experts += [*names, *votes, *self_trainers(task, [*names, *votes])]
    experts += [*tuned_experts(task), *guess_experts(task)]
    is_available = {NEIGHBORS: task.uses_graph, NAMES: bool(names), SOURCE: is_linked}
    for kind in kinds:
        if not (is_available[kind] or isinstance(kinds, WhereAvailable)):
            raise ValueError(
                f"evidence names {kind!r}, which needs {_REQUIREMENTS[kind]}. "
                "Supply that, or use evidence='auto'."
            )
    if not any(expert.is_zero_shot for expert in experts):
        reason = "The source cannot predict its own labels, or they are unrelated. "
        if labels.teachers:
            reason = "A Teacher's label_terms can say which class each answer means. "
        reason = reason if is_linked else ""
        check_unlabelled_classes(labels.target, reason, may_guess=is_related)
    keys = [kind for kind in (NEIGHBORS, NAMES) if is_available[kind]]
    keys += [*labels.guessers, *(labels.model_scores.keys() - labels.teachers.keys())]
    if SOURCE in kinds and (labels.source_keys or labels.teachers):
        keys += [SOURCE, *labels.source_keys, *labels.teachers]
    return experts, keys


def check_unlabelled_classes(target: Targets, reason: str, *, may_guess: bool) -> None:
    """Report the classes that have no label, when nothing else can find them.

    With no label at all that is an error, unless a source that failed its test leaves
    a model that guesses, which controls with shuffled labels need.
    """
    codes = np.flatnonzero(target.counts(target.labelled) == 0)
    if codes.size == 0:
        return
    message = (
        f"Nothing tells apart the classes that have no labelled row: "
        f"{[target.names[code] for code in codes]}. {reason}Label a row of each, or "
        f"supply {_REQUIREMENTS[NAMES]}, or supply {_REQUIREMENTS[SOURCE]}."
    )
    if target.labelled.size == 0 and not may_guess:
        raise NoEvidenceError(message)
    warn(message, UnlabelledClassWarning)
