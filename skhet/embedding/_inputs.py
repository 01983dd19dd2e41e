"""Reading the classifier's parameters and labels, before any long work starts."""

from typing import Any

import numpy as np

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
from skhet.data._targets import Targets, read_targets
from skhet.evidence._base import LabelSpace
from skhet.evidence._kinds import EVIDENCE_KINDS, evidence_kinds
from skhet.evidence._names import NamesEvidence
from skhet.evidence._source import describe_source
from skhet.preparation._cache import PreparationCache
from skhet.preparation._column_vectors import is_identity
from skhet.preparation._data import PreparedData
from skhet.preparation._prepare import DomainSettings, PreparationSettings, prepare_data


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
    keys = source_keys(domains)
    owners = [describe_source(key) for key in keys]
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
    return LabelSpace(target, vectors[0], sources, vectors[1:], keys)


def prepare_rows(
    classifier: Any, rows: Any, cache: PreparationCache | None
) -> PreparedData:
    """Prepare the rows that `read_rows` returned, through their cache if any."""
    settings = PreparationSettings(
        domains=DomainSettings(
            *(getattr(classifier, name) for name in DomainSettings._fields)
        ),
        sources=as_domains(classifier.source, "source"),
        label_embeddings=classifier.label_embeddings,
        feature_embeddings=classifier.feature_embeddings,
        embeds_columns=NamesEvidence.kind in evidence_kinds(classifier.evidence),
        n_neighbors=classifier.n_neighbors,
    )
    column_names = getattr(classifier, "feature_names_in_", None)
    prepare = prepare_data if cache is None else cache.prepared
    return prepare(rows, column_names, settings, classifier.memory)


def check_feature_embeddings_shape(data: PreparedData, labels: LabelSpace) -> None:
    """Refuse columns that cannot lie in this label space."""
    feature_embeddings = data.feature_embeddings
    n_columns = data.target.matrix.shape[1]
    n_dimensions = labels.target_vectors.shape[1]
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
