"""Reading the classifier's parameters, before any long work starts."""

from typing import Any

import numpy as np

from skhet._exceptions import warn
from skhet._validation import (
    check_count,
    check_fits_in_memory,
    check_number,
    check_option,
    check_seed,
    check_transformer,
)
from skhet.data._domain import as_domains, check_label_terms
from skhet.data._encoders import check_encoder
from skhet.embedding._label_space import source_keys
from skhet.embedding._network import Architecture
from skhet.evidence._context import LabelSpace
from skhet.evidence._kinds import evidence_kinds
from skhet.evidence._names import NamesEvidence
from skhet.preparation._cache import PreparationCache
from skhet.preparation._column_vectors import is_identity
from skhet.preparation._data import PreparedData
from skhet.preparation._prepare import DomainSettings, PreparationSettings, prepare_data

# The first paper's M_C.
_USUAL_N_COMPONENTS = 320


def check_parameters(classifier: Any) -> None:
    """Refuse an invalid parameter, by name."""
    n_units = classifier.n_components
    if isinstance(n_units, str) and n_units == "auto":
        n_units = _USUAL_N_COMPONENTS
    check_count(n_units, "n_components", optional=True)
    check_option(classifier.activation, "activation", ["identity", "relu"])
    if n_units is None and classifier.activation == "relu":
        raise ValueError(
            "activation='relu' applies to the shared layer, which n_components=None "
            "drops. Set n_components to a number."
        )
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
    check_option(classifier.multilabel, "multilabel", ["auto", True, False])
    for name in ("fit_intercept", "warm_start"):
        check_option(getattr(classifier, name), name, [True, False])
    check_seed(classifier.random_state)
    check_transformer(classifier.vectorizer, "vectorizer")
    check_label_terms(classifier.label_terms)
    check_encoder(classifier.encoder)
    evidence_kinds(classifier.evidence)
    source_keys(as_domains(classifier.source, "source"))
    _check_feature_embeddings(
        classifier.feature_embeddings, classifier.label_embeddings
    )
    check_fits_in_memory(
        # W_T and W_f, with the usual few hundred features and label dimensions.
        8 * 1000 * int(n_units or 0),
        f"n_components={classifier.n_components}",
        "Lower it: a few hundred units are enough.",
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


def read_architecture(classifier: Any, labels: LabelSpace) -> Architecture:
    """Return the network's parameters, with a number in place of "auto"."""
    given = Architecture(*(getattr(classifier, name) for name in Architecture._fields))
    if classifier.n_components != "auto":
        return given
    n_classes = sum(len(own.classes) for own in (labels.target, *labels.sources))
    return given._replace(n_components=max(_USUAL_N_COMPONENTS, n_classes))


def prepare_rows(
    classifier: Any, rows: Any, cache: PreparationCache | None
) -> PreparedData:
    """Prepare the rows that `read_fit_input` returned, through their cache if any."""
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
    return prepare(rows, column_names, settings, classifier.memory, classifier.verbose)


def check_column_vectors(
    classifier: Any, data: PreparedData, labels: LabelSpace
) -> None:
    """Refuse columns that cannot lie in this label space, and warn of nameless ones."""
    feature_embeddings = data.feature_embeddings
    n_columns = data.target.feature_map.n_vectorized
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
    elif isinstance(feature_embeddings, str) and not (
        data.embeddings is None or data.target.named_columns or classifier.source
    ):
        data.once("warned of nameless columns", _warn_of_nameless_columns)


def _warn_of_nameless_columns() -> None:
    warn(
        "The columns of X have no names that label_embeddings could look up, so the "
        "class names add nothing. If an earlier Pipeline step makes these columns, "
        "pass it as the classifier's vectorizer= instead. If they are the encoder's "
        "vectors, set feature_embeddings='identity'. To silence this, set it to None.",
    )
