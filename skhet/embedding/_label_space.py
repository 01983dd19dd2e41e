"""Reading the labels of every domain and the guesses, and giving classes vectors."""

import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.preprocessing import normalize

from skhet._exceptions import warn
from skhet._validation import check_fits_in_memory
from skhet.data._domain import Domain, check_label_terms
from skhet.data._embeddings import embed_labels, orthogonal_codes, resolve_embeddings
from skhet.data._encoders import encode
from skhet.data._guesses import (
    Guesses,
    check_guesses,
    guess_codes,
    guessed_classes,
    holds_tags,
    read_guesses,
)
from skhet.data._labels import (
    Targets,
    as_label_array,
    read_class_weight,
    read_classes,
    read_labels,
    read_targets,
)
from skhet.data._spelling import class_phrases, respell_keys
from skhet.data._tags import is_tags, read_source_targets, read_tag_targets, read_tags
from skhet.data._teacher import as_sources, source_domains
from skhet.evidence._gate import probabilities
from skhet.evidence._guesses import own_logits
from skhet.evidence._kinds import EVIDENCE_KINDS, uses_evidence
from skhet.evidence._sources import describe_source
from skhet.evidence._task import LabelSpace

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier


def read_label_space(
    classifier: "HeteroEmbeddingClassifier",
    y: Any,
    n_rows: int,
    sample_weight: Any = None,
    weak_labels: Any = None,
) -> LabelSpace:
    """Read `y`, the sources' labels and any guesses, by the classifier's parameters."""
    if weak_labels is None:
        return _read_domains(classifier, y, n_rows, sample_weight)
    guesses, settled = read_weak_labels(classifier, y, n_rows, weak_labels)
    classifier = copy.copy(classifier).set_params(**settled)
    labels = _read_domains(classifier, y, n_rows, sample_weight)
    target, names = labels.target, labels.target.names
    # Where `y` holds codes for named classes, the guesses may hold either.
    if not any(isinstance(c, str | tuple) for own in guesses.values() for c in own):
        names = target.classes.tolist()
    check_guesses(guesses, names, classifier.missing_label)
    codes = guess_codes(guesses, names, target.are_tags)
    return replace(labels, guessers=list(guesses), guesses=codes)


def _read_domains(
    classifier: "HeteroEmbeddingClassifier", y: Any, n_rows: int, sample_weight: Any
) -> LabelSpace:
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


def read_weak_labels(
    classifier: "HeteroEmbeddingClassifier", y: Any, n_rows: int, weak_labels: Any
) -> tuple[Guesses, dict[str, Any]]:
    """Return the guesses, and the parameters that they settle, such as `classes`."""
    if not uses_evidence(classifier.evidence):
        raise ValueError("weak_labels are evidence, which evidence=None turns off.")
    classes, missing_label = classifier.classes, classifier.missing_label
    known = [] if classes is None else read_classes(classes, sort=False).tolist()
    are_tags = is_tags(y, classifier.multilabel)
    if y is None or not (are_tags or pd.notna(as_label_array(y)).any()):
        if classifier.multilabel == "auto":
            are_tags = holds_tags(weak_labels)
    elif classes is None and are_tags:
        known = read_tags(y, None, missing_label, multilabel=True)[1].tolist()
    elif classes is None:
        known = np.unique(read_labels(y, missing_label)[0]).tolist()
    guesses = read_guesses(weak_labels, n_rows, known if are_tags else None)
    taken = {*EVIDENCE_KINDS, *source_keys(as_sources(classifier.source))}
    if clashes := sorted(taken.intersection(guesses)):
        raise ValueError(
            f"Rename the guesser {clashes[0]!r}: other evidence is so named."
        )
    settled: dict[str, Any] = {"multilabel": True} if are_tags else {}
    # More tags would not fit an indicator matrix.
    is_open = classes is None and not (are_tags and known)
    if is_open and (added := guessed_classes(guesses, known, missing_label)):
        settled["classes"] = [*known, *added]
        if known:
            warn(
                f"weak_labels adds classes that y lacks: {added[:10]!r:.300}. Give "
                "classes= to confirm them, or to have them count as no guess."
            )
    return guesses, settled


def with_own_guesses(
    fitted: "HeteroEmbeddingClassifier", proba: np.ndarray, codes: np.ndarray | None
) -> np.ndarray:
    """Return the probabilities of rows, given also what was guessed of each."""
    if codes is None or fitted._confusions is None:
        return proba
    are_tags, proba = fitted._network.target.are_tags, proba.clip(1e-9, 1 - 1e-9)
    logits = logit(proba) if are_tags else np.log(proba)
    own = own_logits(fitted._confusions, codes, are_tags)
    return probabilities(logits + own, are_tags)
