"""Telling the user of the classes that have no label, and that nothing can find."""

from collections.abc import Sequence

import numpy as np

from skhet._exceptions import NoEvidenceError, UnfindableClassWarning, warn
from skhet.evidence._experts import Expert
from skhet.evidence._kinds import NAMES, REQUIREMENTS, SOURCE
from skhet.evidence._task import Task
from skhet.target._target import Target

# A class is found by elimination if it gets this fraction of an even share of the rows.
_LEAST_LEFTOVER = 0.2


def check_unlabelled_classes(
    target: Target, *, may_guess: bool = False, cause: str = "", in_python: str = ""
) -> np.ndarray:
    """Report the classes that have no label, for a model that reads only labels.

    With no label at all that is an error, unless the model `may_guess`: a source that
    failed its test leaves such a model, which controls with shuffled labels need.
    `cause` and `in_python` are sentences for the message, each with a space after it.
    Return the mask of the classes that were reported.
    """
    is_unlabelled = target.counts(target.labelled) == 0
    if not is_unlabelled.any():
        return is_unlabelled
    names = [target.names[code] for code in np.flatnonzero(is_unlabelled)]
    message = (
        f"Nothing tells apart the classes that have no labelled row: {names}. {cause}"
        "Label a row of each."
    )
    in_python += (
        f"In place of labels, supply {REQUIREMENTS[NAMES]}, or supply "
        f"{REQUIREMENTS[SOURCE]}."
    )
    if target.labelled.size == 0 and not may_guess:
        raise NoEvidenceError(message, in_python=in_python)
    warn(message, UnfindableClassWarning, in_python=in_python)
    return is_unlabelled


def report_unfindable_classes(
    task: Task, experts: Sequence[Expert], logits: np.ndarray
) -> None:
    """Report the classes that have no label, and for which no expert speaks.

    `logits` are those of the task's rows. A class that another warning has named is
    not named again.
    """
    is_silent = task.counts == 0
    for expert in experts:
        if expert.finds is not None:
            is_silent &= ~expert.finds
    if _is_found_by_elimination(task, is_silent, logits):
        return
    is_silent &= ~task.is_reported
    if not is_silent.any():
        return
    message = (
        "Nothing can find these classes, as they have no labelled row and no other "
        f"evidence speaks for them: {task.class_names(is_silent)}. Label a row of each."
    )
    target = task.labels.target
    if target.counts(target.labelled)[is_silent].any():
        message += " A row with an empty text does not count."
    warn(message, UnfindableClassWarning, in_python=_other_cures(task, experts))


def _is_found_by_elimination(
    task: Task, is_silent: np.ndarray, logits: np.ndarray
) -> bool:
    """Tell whether one class alone lacks evidence, and gets what the others leave.

    Rules for "spam" thus find "ham". Tags do not compete, so they leave nothing.
    """
    if not task.family.is_exclusive or is_silent.sum() != 1:
        return False
    share = is_silent[logits.argmax(axis=1)].mean()
    return bool(share * task.n_classes >= _LEAST_LEFTOVER)


def _other_cures(task: Task, experts: Sequence[Expert]) -> str:
    """Return how the evidence that finds other classes could find these too."""
    kinds = {kind for expert in experts for kind in expert.kinds}
    cures = []
    if NAMES in kinds:
        cures.append("describe them in label_terms")
    if SOURCE in kinds:
        cures.append("add rows of them to the source")
    if "teacher" in kinds:
        cures.append("say in the Teacher's label_terms which answers mean them")
    if task.labels.guessers:
        cures.append("guess them in weak_labels")
    cures.append("leave them out of classes")
    return f"Or {', or '.join(cures)}."
