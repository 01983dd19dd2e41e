"""The `evidence` parameter: the kinds of evidence, and what each needs."""

NEIGHBORS = "neighbors"
NAMES = "names"
SOURCE = "source"

# What each kind needs, as it completes a message.
REQUIREMENTS = {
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
EVIDENCE_KINDS = tuple(REQUIREMENTS)


class WhereAvailable(tuple[str, ...]):
    """Kinds of evidence that, as under "auto", are skipped if they are unavailable."""


def evidence_kinds(evidence: object) -> tuple[str, ...]:
    """Return the kinds that the `evidence` parameter asks for."""
    if evidence is None:
        return ()
    if isinstance(evidence, WhereAvailable):
        return evidence
    if isinstance(evidence, str) and evidence == "auto":
        return WhereAvailable(EVIDENCE_KINDS)
    kinds = [evidence]
    if isinstance(evidence, list | tuple | set | frozenset):
        kinds = list(evidence)
    if not all(isinstance(kind, str) and kind in EVIDENCE_KINDS for kind in kinds):
        raise ValueError(
            f"evidence must be 'auto', None, or any of {EVIDENCE_KINDS}; "
            f"got {evidence!r}."
        )
    return tuple(kind for kind in EVIDENCE_KINDS if kind in kinds)


def uses_evidence(evidence: object) -> bool:
    """Tell whether there is a first stage. The published model has none."""
    kinds = evidence_kinds(evidence)
    return bool(kinds) or isinstance(kinds, WhereAvailable)
