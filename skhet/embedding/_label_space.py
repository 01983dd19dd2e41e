"""Reading the labels of every domain, and giving each class its vector."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.preprocessing import normalize

from skhet._exceptions import warn
from skhet._validation import check_fits_in_memory
from skhet.data._domain import Domain, check_label_terms
from skhet.data._embeddings import embed_labels, orthogonal_codes, resolve_embeddings
from skhet.data._encoders import encode
from skhet.data._labels import Targets, read_class_weight, read_targets
from skhet.data._spelling import class_phrases, respell_keys
from skhet.data._tags import is_tags, read_source_targets, read_tag_targets
from skhet.data._teacher import as_sources, source_domains
from skhet.evidence._kinds import EVIDENCE_KINDS
from skhet.evidence._sources import describe_source
from skhet.evidence._task import LabelSpace

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier


def read_label_space(
    classifier: "HeteroEmbeddingClassifier",
    y: Any,
    n_rows: int,
    sample_weight: Any = None,
) -> LabelSpace:
    """Read `y` and the sources' labels, by the classifier's parameters."""
    target = _read_target(classifier, y, n_rows, sample_weight)
    read_class_weight(classifier.class_weight, target)  # fail before the long work
    domains = source_domains(classifier.source)
    given = as_sources(classifier.source)
    pairs = zip(source_keys(given), given, strict=True)
    keys = [key for key, source in pairs if isinstance(source, Domain)]
    owners = [describe_source(key) for key in keys]
    sources: list[Targets] = []
    for domain, owner in zip(domains, owners, strict=True):
        known = [name for labels in (target, *sources) for name in labels.names]
        sources.append(_read_source(domain, owner, classifier.missing_label, known))
    check_tag_parameters(classifier, target, sources)
    shared_terms = check_label_terms(classifier.label_terms) or {}
    names = [labels.names for labels in (target, *sources)]
    terms = [
        respell_keys(shared_terms, own) | respell_keys(given or {}, own)
        for own, given in zip(
            names, [{}, *(d.label_terms for d in domains)], strict=True
        )
    ]
    phrases = [class_phrases(*pair) for pair in zip(names, terms, strict=True)]
    if (embeddings := resolve_embeddings(classifier.label_embeddings)) is not None:
        vectors = [
            embed_labels(embeddings, *own)
            for own in zip(names, terms, ["target", *owners], strict=True)
        ]
    else:
        vectors = _encoded_names(classifier, phrases) or orthogonal_codes(names)
    if target.are_tags:
        check_tag_vectors(vectors[0])
    return LabelSpace(target, vectors[0], phrases[0], sources, vectors[1:], keys)


def _read_target(
    classifier: "HeteroEmbeddingClassifier", y: Any, n_rows: int, sample_weight: Any
) -> Targets:
    if y is None and classifier.classes is None:
        raise ValueError(
            f"{type(classifier).__name__} requires y to be passed, but the target y "
            "is None. To learn with no label, name the classes in classes=."
        )
    read: Any = read_targets
    if is_tags(y, classifier.multilabel):
        read = partial(read_tag_targets, multilabel=classifier.multilabel)
    target = read(
        y,
        n_rows,
        classes=classifier.classes,
        missing_label=classifier.missing_label,
        sample_weight=sample_weight,
    )
    n_classes = len(target.classes)
    if target.are_tags and n_classes == 0:
        raise ValueError("No row of y has a tag. Name the tags in classes=.")
    if not target.are_tags and n_classes < 2:
        raise ValueError(
            f"A classifier needs at least two classes, but got {n_classes} "
            "class(es). Label more rows, or name all the classes in classes=. Marks "
            "such as '-' and 'N/A' mean no label unless they are named there."
        )
    check_fits_in_memory(
        8 * n_classes * (n_classes + 4 * len(target.labelled)),
        f"Fitting {n_classes} classes",
        "Check that y holds classes, not identifiers.",
    )
    return target


def _read_source(
    domain: Domain, owner: str, missing_label: Any, known: list[Any]
) -> Targets:
    try:
        source = read_source_targets(domain.y, domain.X.shape[0], missing_label, known)
    except ValueError as error:
        raise ValueError(f"In the {owner}: {error}") from error
    if len(source.classes) < 2:
        raise ValueError(
            f"The {owner} needs labels of at least two classes, but has "
            f"{len(source.classes)}. Write Domain(X, y), and note that "
            "missing_label applies to its y too."
        )
    return source


def _encoded_names(
    classifier: "HeteroEmbeddingClassifier", phrases: list[list[str]]
) -> list[np.ndarray] | None:
    """Return the encoder's vectors, if all classes have words that it tells apart."""
    if classifier.encoder is None or not all(map(all, phrases)):
        return None
    vectors = [
        normalize(
            encode(classifier.encoder, own, memory=classifier.memory).astype(float)
        )
        for own in phrases
    ]
    for own in vectors:
        strengths = np.linalg.svd(own - own.mean(axis=0), compute_uv=False)
        if np.count_nonzero(strengths > 1e-2 * max(strengths[0], 1)) < len(own) - 1:
            return None
    return vectors


def source_keys(domains: list[Any]) -> list[str]:
    """Return what `evidence_weights_` calls each source."""
    if len(domains) == 1 and domains[0].name in (None, "source"):
        return ["source"]
    keys = [domain.name or f"source {i}" for i, domain in enumerate(domains)]
    if len({*keys, *EVIDENCE_KINDS}) < len(keys) + len(EVIDENCE_KINDS):
        raise ValueError(
            f"Each source needs a name of its own, other than {EVIDENCE_KINDS}; "
            f"got {keys}."
        )
    return keys


def check_tag_parameters(
    classifier: "HeteroEmbeddingClassifier", target: Targets, sources: list[Targets]
) -> None:
    """Refuse the parameters that presume one class a row."""
    if classifier.head == "softmax" and any(t.are_tags for t in (target, *sources)):
        raise ValueError(
            "head='softmax' picks one class for each row, so it cannot apply to tags. "
            "Use head='nearest'."
        )
    if classifier.class_weight is not None and target.are_tags:
        raise ValueError(
            "class_weight weighs a row by its one class, so it cannot apply to tags. "
            "Use sample_weight, or your own threshold on predict_proba."
        )


def check_tag_vectors(vectors: np.ndarray) -> None:
    """Warn if some tags' scores would be sums of the others'."""
    rank = np.linalg.matrix_rank(vectors, tol=1e-3)
    if rank < len(vectors):
        warn(
            f"The vectors of the {len(vectors)} tags span only {rank} dimensions, so "
            "some tags cannot be predicted apart from the others. Give each tag words "
            "of its own in label_terms, or leave out label_embeddings.",
        )
