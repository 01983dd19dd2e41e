"""Checking the classifier's parameters and labels, before any long work starts."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skhet._validation import (
    check_count,
    check_fits_in_memory,
    check_number,
    check_option,
    check_seed,
    check_transformer,
)
from skhet.data._domain import Domain, as_domains, check_label_terms
from skhet.data._embeddings import embed_labels, orthogonal_codes
from skhet.data._features import FeatureMap
from skhet.data._rows import Matrix, apply_vectorizer, check_rows, frame_columns
from skhet.data._targets import Targets, read_targets

EVIDENCE_KINDS = ("neighbors", "names", "source")


class WhereAvailable(tuple[str, ...]):
    """Kinds of evidence that, as under "auto", are skipped if they are unavailable."""


@dataclass(frozen=True)
class LabelSpace:
    """The labels of the target and of each source, and their vectors."""

    target: Targets
    target_vectors: np.ndarray
    sources: list[Targets]
    source_vectors: list[np.ndarray]


def check_parameters(classifier: Any) -> None:
    """Refuse an invalid parameter, by name."""
    check_count(classifier.n_components, "n_components", optional=True)
    check_count(classifier.lsa_components, "lsa_components", optional=True)
    for name in ("n_neighbors", "batch_size", "max_iter"):
        check_count(getattr(classifier, name), name)
    for name in ("margin", "learning_rate"):
        check_number(getattr(classifier, name), name)
    check_number(classifier.alpha, "alpha", closed="left")
    check_number(classifier.tol, "tol", closed="left", optional=True)
    check_number(classifier.verbose, "verbose", closed="left")
    check_option(classifier.head, "head", ["nearest", "softmax"])
    check_option(classifier.scale, "scale", ["auto", True, False])
    for name in ("fit_intercept", "warm_start"):
        check_option(getattr(classifier, name), name, [True, False])
    check_seed(classifier.random_state)
    check_transformer(classifier.vectorizer, "vectorizer")
    check_label_terms(classifier.label_terms)
    evidence_kinds(classifier.evidence)
    source_keys(as_domains(classifier.source, "source"))
    _check_feature_embeddings(
        classifier.feature_embeddings, classifier.label_embeddings
    )
    check_fits_in_memory(
        # W_T and W_f, with the usual few hundred features and label dimensions.
        8 * 1000 * int(classifier.n_components or 0),
        f"n_components={classifier.n_components}",
        "Lower it: more than the number of classes adds nothing.",
    )


def _check_feature_embeddings(feature_embeddings: Any, label_embeddings: Any) -> None:
    if isinstance(feature_embeddings, str):
        check_option(feature_embeddings, "feature_embeddings", ["auto", "identity"])
    elif feature_embeddings is not None and np.ndim(feature_embeddings) != 2:
        raise ValueError(
            "feature_embeddings must be 'auto', 'identity', None, or a matrix with one "
            f"row for each column; got {type(feature_embeddings).__name__}."
        )
    if label_embeddings is None and is_identity(feature_embeddings):
        raise ValueError(
            "feature_embeddings='identity' says that X lies in label space, but "
            "label_embeddings is None. Pass the encoder that made X."
        )


def is_identity(feature_embeddings: Any) -> bool:
    """Tell whether X is already in label space."""
    return isinstance(feature_embeddings, str) and feature_embeddings == "identity"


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


def source_keys(domains: list[Domain]) -> list[str]:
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


def describe_source(key: str) -> str:
    """Return how messages refer to a source."""
    return key if key.startswith("source") else f"source {key!r}"


def read_label_space(classifier: Any, target: Targets, embeddings: Any) -> LabelSpace:
    """Read the sources' labels, and give every class of every domain its vector."""
    if len(target.classes) < 2:
        raise ValueError(
            f"A classifier needs at least two classes, but got {len(target.classes)} "
            "class(es). Label more rows, or name all the classes in classes=."
        )
    n_classes = len(target.classes)
    check_fits_in_memory(
        8 * n_classes * (n_classes + 4 * len(target.labelled)),
        f"Fitting {n_classes} classes",
        "Check that y holds classes, not identifiers.",
    )
    domains = as_domains(classifier.source, "source")
    owners = [describe_source(key) for key in source_keys(domains)]
    sources = [
        read_targets(d.y, d.X.shape[0], missing_label=classifier.missing_label)
        for d in domains
    ]
    for source, owner in zip(sources, owners, strict=True):
        if len(source.classes) < 2:
            raise ValueError(
                f"The {owner} needs labels of at least two classes, but has "
                f"{len(source.classes)}. Write Domain(X, y), and note that "
                "missing_label applies to its y too."
            )
    if embeddings is None:
        vectors = orthogonal_codes([labels.names for labels in (target, *sources)])
    else:
        terms = check_label_terms(classifier.label_terms) or {}
        vectors = [embed_labels(embeddings, target.names, terms, "target")]
        for source, domain, owner in zip(sources, domains, owners, strict=True):
            own_terms = terms | dict(domain.label_terms or {})
            vectors.append(embed_labels(embeddings, source.names, own_terms, owner))
    return LabelSpace(target, vectors[0], sources, vectors[1:])


def check_feature_embeddings_shape(
    feature_embeddings: Any, n_columns: int, n_dimensions: int
) -> None:
    """Refuse columns that cannot lie in this label space."""
    if is_identity(feature_embeddings):
        if n_columns != n_dimensions:
            raise ValueError(
                f"feature_embeddings='identity' needs X in label space, but X has "
                f"{n_columns} columns and the label vectors have {n_dimensions}. Use "
                "one encoder for both."
            )
    elif not isinstance(feature_embeddings, str | None) and (
        np.shape(feature_embeddings) != (n_columns, n_dimensions)
    ):
        raise ValueError(
            f"feature_embeddings has shape {np.shape(feature_embeddings)}, but needs a "
            f"row for each column and the label vectors' size: "
            f"{(n_columns, n_dimensions)}."
        )


def find_source(domains: list[Domain], source: int | str) -> int:
    """Return the position of the source with this position or name."""
    if not domains:
        raise ValueError("This model has no source. Fit it with source=Domain(X, y).")
    names = [domain.name for domain in domains]
    if isinstance(source, str) and source in names:
        return names.index(source)
    if isinstance(source, Integral) and 0 <= int(source) < len(domains):
        return int(source)
    raise ValueError(
        f"source must be a position below {len(domains)} or one of the names "
        f"{[name for name in names if name]}; got {source!r}."
    )


def read_source_rows(X: Any, domain: Domain, feature_map: FeatureMap) -> Matrix:
    """Vectorize new rows of a source, and check them against its columns."""
    rows = check_rows(X)
    names, expected = frame_columns(rows), domain.feature_names
    if len(rows.shape) == 2 and rows.shape[1:] != domain.X.shape[1:]:
        raise ValueError(
            f"X has shape {rows.shape}, but the source's rows have shape "
            f"{domain.X.shape}."
        )
    if names is not None and expected is not None and list(names) != list(expected):
        raise ValueError(
            f"X has the columns {list(names)}, but the source has {list(expected)}. "
            "Pass the same columns in the same order."
        )
    is_table = isinstance(rows, np.ndarray) and rows.ndim == 2
    if is_table and expected is not None and feature_map.vectorizer is not None:
        rows = pd.DataFrame(rows, columns=expected).infer_objects()
    return apply_vectorizer(feature_map.vectorizer, rows)
