"""Reading the labels of every domain, and giving each class a vector."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.preprocessing import normalize

from skhet._exceptions import InputError, warn
from skhet._validation import check_fits_in_memory
from skhet.data._domain import Domain, check_label_terms
from skhet.data._embeddings import embed_labels, orthogonal_codes, resolve_embeddings
from skhet.data._encoders import as_encoders, encode
from skhet.data._spelling import class_phrases, respell_keys
from skhet.embedding._settings import ClassifierSettings
from skhet.evidence._kinds import EVIDENCE_KINDS
from skhet.evidence._sources import describe_source
from skhet.evidence._task import LabelSpace
from skhet.target._marks import Label, MissingLabel
from skhet.target._reading import read_source_target, read_target
from skhet.target._target import Target


def read_label_space(
    settings: ClassifierSettings,
    y: object,
    n_rows: int,
    sample_weight: ArrayLike | None = None,
    weak_labels: object = None,
    *,
    index: pd.Index | None = None,
) -> LabelSpace:
    """Read `y`, any guesses and the sources' labels. `index` is that of X."""
    _check_labels_are_usable(settings, y, weak_labels)
    target = read_target(
        y,
        n_rows,
        classes=settings.classes,
        missing_label=settings.missing_label,
        multilabel=settings.multilabel,
        sample_weight=sample_weight,
        weak_labels=weak_labels,
        index=index,
    )
    _check_guessers(settings, target)
    _check_classes(target)
    # These fail before the long work.
    target.class_weights(settings.class_weight)
    target.class_shares(settings.class_prior)

    sources: list[Target] = []
    known_names = list(target.names)
    for key, domain in settings.domains.items():
        sources.append(_read_source(domain, key, settings.missing_label, known_names))
        known_names += sources[-1].names
    _check_tag_parameters(settings, target, sources)

    names = [labels.names for labels in (target, *sources)]
    terms = _class_terms(settings, names)
    target_vectors, *source_vectors = _label_vectors(settings, names, terms)
    if not target.family.is_exclusive:
        _check_tag_vectors(target_vectors)
    return LabelSpace(
        target=target,
        target_vectors=target_vectors,
        target_phrases=class_phrases(names[0], terms[0]),
        sources=sources,
        source_vectors=source_vectors,
        source_keys=list(settings.domains),
        guessers=list(target.guesses),
        guesses=target.guess_codes(),
    )


def _check_labels_are_usable(
    settings: ClassifierSettings, y: object, weak_labels: object
) -> None:
    if weak_labels is not None and not settings.uses_evidence:
        raise ValueError("weak_labels are evidence, which evidence=None turns off.")
    if y is None and settings.classes is None and weak_labels is None:
        raise ValueError(
            "HeteroEmbeddingClassifier requires y to be passed, but the target y is "
            "None. To learn with no label, name the classes in classes=."
        )


def _check_guessers(settings: ClassifierSettings, target: Target) -> None:
    taken = {*EVIDENCE_KINDS, *settings.source_keys}
    clashes = sorted(taken.intersection(target.guesses))
    if clashes:
        raise ValueError(
            f"Rename the guesser {clashes[0]!r}: other evidence is so named."
        )


def _check_classes(target: Target) -> None:
    """Refuse too few classes, or more than the memory holds."""
    n_classes = len(target.classes)
    if target.family.is_exclusive and n_classes < 2:
        raise InputError(
            f"A classifier needs at least two classes, but got {n_classes} class(es).",
            in_python="Label more rows, or name all the classes in classes=. Marks "
            "such as '-' and 'N/A' mean no label unless they are named there.",
        )
    if n_classes == 0:
        raise InputError(
            "No row of y has a tag.", in_python="Name the tags in classes=."
        )
    check_fits_in_memory(
        8 * n_classes * (n_classes + 4 * len(target.labelled)),
        f"Fitting {n_classes} classes",
        "Check that y holds classes, not identifiers.",
    )


def _read_source(
    domain: Domain, key: str, missing_label: MissingLabel, known_names: Sequence[Label]
) -> Target:
    owner = describe_source(key)
    n_rows = domain.X.shape[0]
    try:
        source = read_source_target(domain.y, n_rows, missing_label, known_names)
    except ValueError as error:
        raise ValueError(f"In the {owner}: {error}") from error
    if len(source.classes) < 2:
        raise ValueError(
            f"The {owner} needs labels of at least two classes, but has "
            f"{len(source.classes)}. Write Domain(X, y), and note that "
            "missing_label applies to its y too."
        )
    return source


def _check_tag_parameters(
    settings: ClassifierSettings, target: Target, sources: Sequence[Target]
) -> None:
    """Refuse the parameters that presume one class a row."""
    all_exclusive = all(labels.family.is_exclusive for labels in (target, *sources))
    if settings.head == "softmax" and not all_exclusive:
        raise ValueError(
            "head='softmax' picks one class for each row, so it cannot apply to tags. "
            "Use head='nearest'."
        )
    if settings.class_weight is not None and not target.family.is_exclusive:
        raise ValueError(
            "class_weight weighs a row by its one class, so it cannot apply to tags. "
            "Use sample_weight, or your own threshold on predict_proba."
        )


def _class_terms(
    settings: ClassifierSettings, names: Sequence[list[Label]]
) -> list[dict[Label, str]]:
    """Return each domain's `label_terms`. A source's own override the classifier's."""
    shared = check_label_terms(settings.label_terms) or {}
    terms = [respell_keys(shared, domain_names) for domain_names in names]
    for position, domain in enumerate(settings.domains.values(), start=1):
        terms[position] |= respell_keys(domain.label_terms or {}, names[position])
    return terms


def _label_vectors(
    settings: ClassifierSettings,
    names: Sequence[list[Label]],
    terms: Sequence[Mapping[Label, str]],
) -> list[np.ndarray]:
    """Return the unit vectors of the target's classes, and of each source's.

    They come from `label_embeddings`, or else from an encoder that tells the classes
    apart. Failing both, different classes get orthogonal vectors.
    """
    embeddings = resolve_embeddings(settings.label_embeddings)
    if embeddings is not None:
        owners = ["target", *map(describe_source, settings.domains)]
        return [
            embed_labels(embeddings, domain_names, domain_terms, owner)
            for domain_names, domain_terms, owner in zip(
                names, terms, owners, strict=True
            )
        ]
    phrases = list(map(class_phrases, names, terms))
    has_words = all(phrase for domain_phrases in phrases for phrase in domain_phrases)
    if as_encoders(settings.encoder) and has_words:
        vectors = [_encode_phrases(settings, texts) for texts in phrases]
        if all(map(_are_told_apart, vectors)):
            return vectors
    return orthogonal_codes(names)


def _encode_phrases(settings: ClassifierSettings, phrases: list[str]) -> np.ndarray:
    """Return the phrases' unit vectors from the first encoder."""
    encoder = as_encoders(settings.encoder)[0]
    vectors = encode(encoder, phrases, memory=settings.memory)
    return normalize(vectors.astype(float))


def _are_told_apart(vectors: np.ndarray) -> bool:
    """Tell whether the differences of K vectors clearly span K - 1 dimensions."""
    strengths = np.linalg.svd(vectors - vectors.mean(axis=0), compute_uv=False)
    rank = np.count_nonzero(strengths > 1e-2 * max(strengths[0], 1))
    return bool(rank >= len(vectors) - 1)


def _check_tag_vectors(vectors: np.ndarray) -> None:
    """Warn if some tags' scores would be sums of the others'."""
    rank = np.linalg.matrix_rank(vectors, tol=1e-3)
    if rank < len(vectors):
        warn(
            f"The vectors of the {len(vectors)} tags span only {rank} dimensions, so "
            "some tags cannot be predicted apart from the others.",
            in_python="Give each tag words of its own in label_terms, or leave out "
            "label_embeddings.",
        )
