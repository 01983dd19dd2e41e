"""The kinds of evidence, and the `evidence` parameter that chooses among them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skhet._exceptions import NoEvidenceError, UnlabelledClassWarning
from skhet.data._targets import Targets
from skhet.evidence._base import Evidence
from skhet.evidence._combiner import PseudoLabels, combine, has_zero_shot
from skhet.evidence._context import Context, LabelSpace
from skhet.evidence._labelled import LabelledRowsEvidence
from skhet.evidence._names import NamesEvidence
from skhet.evidence._neighbors import NeighborsEvidence
from skhet.evidence._source import SourceEvidence
from skhet.evidence._tag_combiner import combine_tags
from skhet.preparation._data import PreparedData

_OPTIONAL: list[type[Evidence]] = [NeighborsEvidence, NamesEvidence, SourceEvidence]
KINDS = {kind.kind: kind for kind in _OPTIONAL}
EVIDENCE_KINDS = tuple(KINDS)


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


def weigh_evidence(
    data: PreparedData, labels: LabelSpace, evidence: Any
) -> PseudoLabels | None:
    """Gather what the `evidence` parameter asks for, and combine it.

    The result's weights are `evidence_weights_`: each kind's sum, then its parts.
    None stands for the published model, which has no first stage.
    """
    kinds = evidence_kinds(evidence)
    if not (kinds or isinstance(kinds, WhereAvailable)):
        _check_unlabelled_classes(labels.target, [], evidence_is_on=False)
        return None
    context = Context(
        data, labels, wants_graph=any(KINDS[kind].needs_graph for kind in kinds)
    )
    gathered = {kind: KINDS[kind].gather(context) for kind in kinds}
    for kind, found in gathered.items():
        if not (any(found.values()) or isinstance(kinds, WhereAvailable)):
            raise ValueError(
                f"evidence names {kind!r}, which needs {KINDS[kind].requirement}. "
                "Supply that, or use evidence='auto'."
            )
    reported = {key: found[key] for found in gathered.values() for key in found}
    parts = [part for group in reported.values() for part in group]
    _check_unlabelled_classes(labels.target, parts, evidence_is_on=True)

    # An empty key, which no source can have, as this weight is not reported.
    (labelled_rows,) = LabelledRowsEvidence.gather(context).values()
    combiner = combine_tags if labels.target.are_tags else combine
    result = combiner(context, {"": labelled_rows, **reported})
    weights = {key: result.weights[key] for key in reported}
    sums = {
        kind: sum(weights[key] for key in found)
        for kind, found in gathered.items()
        if found
    }
    return replace(result, weights=sums | weights)


def _check_unlabelled_classes(
    target: Targets, parts: Sequence[Evidence], *, evidence_is_on: bool
) -> None:
    codes = np.flatnonzero(target.counts(target.labelled) == 0)
    if codes.size == 0 or has_zero_shot(parts):
        return
    untrusted = [part.column_map for part in parts if part.column_map is not None]
    cures = [kind.requirement for kind in KINDS.values() if not kind.needs_labels]
    message = (
        f"Nothing tells apart the classes that have no labelled row: "
        f"{[target.names[code] for code in codes]}. "
        + "The source cannot predict its own labels, or they are unrelated. "
        * bool(untrusted)
        + f"Label a row of each, or supply {', or supply '.join(cures)}."
        + " Both need evidence='auto'." * (not evidence_is_on)
    )
    if target.labelled.size == 0 and not any(votes.coef.any() for votes in untrusted):
        raise NoEvidenceError(message)
    warnings.warn(message, UnlabelledClassWarning, stacklevel=2)
