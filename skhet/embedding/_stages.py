"""The steps of the classifier's `fit`, from its parameters to the evidence."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from skhet._exceptions import NoEvidenceError, UnlabelledClassWarning
from skhet.data._cache import cached_call, read_memory
from skhet.data._domain import Domain, as_domains, domain_rows
from skhet.data._embeddings import resolve_embeddings
from skhet.data._features import fit_feature_map
from skhet.data._rows import as_matrix, check_vectorizer_input, reads_texts
from skhet.embedding._groundwork import Groundwork, PreparedDomain
from skhet.embedding._inference import (
    Inference,
    Voter,
    infer,
    names_voter,
    source_voter,
)
from skhet.embedding._inputs import (
    LabelSpace,
    WhereAvailable,
    check_feature_embeddings_shape,
    describe_source,
    evidence_kinds,
    is_identity,
)

_SOURCE_ROWS = "The source's X"
_KEEP_THE_NAMES = (
    "To keep the names, give the classifier the texts and a vectorizer= (not a "
    "vectorizer or SVD earlier in a Pipeline), or DataFrames, or set the Domain's "
    "feature_names."
)
_REQUIREMENTS = {
    "neighbors": "unlabelled rows in X",
    "names": "label_embeddings, and columns whose names they know (from a vectorizer "
    "or a DataFrame) or feature_embeddings",
    "source": "a source that shares named columns with X, and has related labels",
}


def lay_groundwork(
    classifier: Any, rows: Any, sources: list[PreparedDomain] | None = None
) -> Groundwork:
    """Prepare the target's validated `rows`, and the sources unless they are given."""
    memory = read_memory(classifier.memory)

    def prepare(
        rows: Any, vectorizer: Any, names: Any, name: str, is_embedding: bool = False
    ) -> PreparedDomain:
        feature_map, matrix, vectorizer_names = cached_call(
            memory,
            fit_feature_map,
            rows,
            None if vectorizer is None else clone(vectorizer),
            lsa_components=classifier.lsa_components,
            scale=classifier.scale,
            is_embedding=is_embedding,
            name=name,
        )
        names = names if vectorizer is None else vectorizer_names
        return PreparedDomain(feature_map, matrix, names)

    # Every source is checked before the long work on any domain starts.
    domains = as_domains(classifier.source, "source") if sources is None else []
    pending = [_source_input(classifier.vectorizer, domain) for domain in domains]
    target = prepare(
        rows,
        classifier.vectorizer,
        getattr(classifier, "feature_names_in_", None),
        "X",
        is_identity(classifier.feature_embeddings),
    )
    if sources is None:
        sources = [prepare(*source, _SOURCE_ROWS) for source in pending]
    uses_names = "names" in evidence_kinds(classifier.evidence)
    return Groundwork(
        target=target,
        sources=sources,
        embeddings=resolve_embeddings(classifier.label_embeddings),
        feature_embeddings=classifier.feature_embeddings if uses_names else None,
        n_neighbors=classifier.n_neighbors,
        memory=memory,
    )


def _source_input(vectorizer: Any, domain: Domain) -> tuple[Any, Any, Any]:
    """Return a source's checked rows, the vectorizer that applies, and their names."""
    if domain.vectorizer is not None:
        vectorizer = domain.vectorizer
    elif reads_texts(vectorizer) and domain.X.ndim == 2 and domain.X.dtype != object:
        vectorizer = None  # a numeric source for a text target
    if vectorizer is None:
        return as_matrix(domain.X, _SOURCE_ROWS), None, domain.feature_names
    rows = domain_rows(domain)
    check_vectorizer_input(vectorizer, rows, _SOURCE_ROWS)
    return rows, vectorizer, None


def weigh_evidence(
    groundwork: Groundwork, labels: LabelSpace, evidence: Any, keys: list[str]
) -> tuple[Inference, dict[str, float]]:
    """Run the first stage with what is available, and report each weight by name."""
    kinds = evidence_kinds(evidence)
    check_feature_embeddings_shape(
        groundwork.feature_embeddings,
        groundwork.target.matrix.shape[1],
        labels.target_vectors.shape[1],
    )
    has_pool = bool(labels.target.is_pool[groundwork.sample].any())
    use_neighbors = "neighbors" in kinds and has_pool
    names = names_voter(groundwork, labels.target_vectors, smoothed=use_neighbors)
    sources = _source_voters(groundwork, labels, keys) if "source" in kinds else {}
    available = {
        "neighbors": use_neighbors,
        "names": names is not None,
        "source": any(voter is not None for voter in sources.values()),
    }
    for kind in () if isinstance(kinds, WhereAvailable) else kinds:
        if not available[kind]:
            raise ValueError(
                f"evidence names {kind!r}, which needs {_REQUIREMENTS[kind]}. Supply "
                "that, or use evidence='auto'."
            )
    unbridged = [describe_source(key) for key in sources if sources[key] is None]
    if unbridged and not groundwork.has_warned:
        groundwork.has_warned = True
        warnings.warn(
            f"The target has no named column in common with the "
            f"{' and the '.join(unbridged)}, so little can transfer. {_KEEP_THE_NAMES}",
            stacklevel=2,
        )
    voters = {k: v for k, v in {"names": names, **sources}.items() if v is not None}
    _check_unlabelled_classes(labels, voters, bool(kinds))

    inference = infer(groundwork, labels.target, voters, use_neighbors=use_neighbors)
    weights = dict.fromkeys(sources, 0.0) | inference.voter_weights
    if sources:
        weights["source"] = sum(weights[key] for key in sources)
    if use_neighbors:
        weights["neighbors"] = inference.neighbors_weight
    return inference, {k: weights[k] for k in (*kinds, *sources) if k in weights}


def _source_voters(
    groundwork: Groundwork, labels: LabelSpace, keys: list[str]
) -> dict[str, Voter | None]:
    return {
        key: source_voter(
            groundwork,
            index,
            labels.sources[index],
            labels.source_vectors[index],
            labels.target_vectors,
        )
        for index, key in enumerate(keys)
    }


def _check_unlabelled_classes(
    labels: LabelSpace, voters: dict[str, Voter], evidence_is_on: bool
) -> None:
    target = labels.target
    codes = np.setdiff1d(np.arange(len(target.names)), target.codes[target.labelled])
    if codes.size == 0 or any(voter.default_weight > 0 for voter in voters.values()):
        return
    message = (
        f"Nothing tells apart the classes that have no labelled row: "
        f"{[target.names[code] for code in codes]}. "
        + "The source cannot predict its own labels, or they are unrelated. "
        * bool(voters)
        + f"Label a row of each, or supply {_REQUIREMENTS['names']}, or supply "
        f"{_REQUIREMENTS['source']}."
        + " Both need evidence='auto'."
        * (not evidence_is_on)
    )
    has_votes = any(voter.scores.coef.any() for voter in voters.values())
    if target.labelled.size == 0 and not has_votes:
        raise NoEvidenceError(message)
    warnings.warn(message, UnlabelledClassWarning, stacklevel=2)
