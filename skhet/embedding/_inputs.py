"""Reading the classifier's parameters, before any long work starts."""

from typing import TYPE_CHECKING, Any

import numpy as np

from skhet._constants import MAX_AUTO_WEIGHTS, USUAL_N_COMPONENTS
from skhet._exceptions import warn
from skhet._validation import (
    check_count,
    check_fits_in_memory,
    check_number,
    check_option,
    check_seed,
    check_transformer,
)
from skhet.data._domain import check_has_rows, check_label_terms
from skhet.data._encoders import check_encoder
from skhet.data._rows import name_positions
from skhet.data._teacher import as_sources, source_domains
from skhet.data._tuned_encoder import check_tunable
from skhet.embedding._label_space import source_keys
from skhet.embedding._training import Architecture
from skhet.evidence._kinds import evidence_kinds, uses_evidence
from skhet.evidence._names import NAMES
from skhet.evidence._task import LabelSpace
from skhet.preparation._prepare import PreparedData, Settings, is_identity

if TYPE_CHECKING:
    from skhet.embedding._classifier import HeteroEmbeddingClassifier


def check_parameters(classifier: "HeteroEmbeddingClassifier") -> None:
    """Refuse an invalid parameter, by name."""
    n_units = classifier.n_components
    if isinstance(n_units, str) and n_units == "auto":
        n_units = USUAL_N_COMPONENTS
    check_count(n_units, "n_components", optional=True)
    check_option(classifier.activation, "activation", ["auto", "identity", "relu"])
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
    for name in ("fine_tune", "fit_intercept", "warm_start"):
        check_option(getattr(classifier, name), name, [True, False])
    check_seed(classifier.random_state)
    check_transformer(classifier.vectorizer, "vectorizer")
    check_label_terms(classifier.label_terms)
    check_encoder(classifier.encoder)
    if classifier.fine_tune:
        check_tunable(classifier.encoder)
    evidence_kinds(classifier.evidence)
    source_keys(as_sources(classifier.source))
    check_has_rows(source_domains(classifier.source), "source")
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


def read_architecture(
    classifier: "HeteroEmbeddingClassifier", labels: LabelSpace, n_inputs: int
) -> Architecture:
    """Return the network's parameters, with what "auto" stands for."""
    n_units: Any = classifier.n_components
    activation, has_evidence = classifier.activation, uses_evidence(classifier.evidence)
    if activation == "auto":
        # A ReLU layer needs its intercept, and is too slow on all the words.
        can_bend = n_units and classifier.fit_intercept and classifier.lsa_components
        activation = "relu" if has_evidence and can_bend else "identity"
    if n_units == "auto":
        n_classes = sum(len(own.classes) for own in (labels.target, *labels.sources))
        n_units = USUAL_N_COMPONENTS
        if activation == "relu":
            n_units = min(n_units, max(MAX_AUTO_WEIGHTS // n_inputs, 2 * n_classes))
        n_units = max(n_units, n_classes)
    is_smoothed = has_evidence or activation == "relu"
    return Architecture(
        n_units, activation, classifier.fit_intercept, classifier.head, is_smoothed
    )


def read_settings(classifier: "HeteroEmbeddingClassifier", vectorizer: Any) -> Settings:
    """Return what preparation depends on. `vectorizer` is the target's."""
    uses_names = NAMES in evidence_kinds(classifier.evidence)
    return Settings(
        vectorizer=classifier.vectorizer,
        target_vectorizer=vectorizer,
        lsa_components=classifier.lsa_components,
        scale=classifier.scale,
        encoder=classifier.encoder,
        column_kinds=classifier.column_kinds,
        sources=source_domains(classifier.source),
        label_embeddings=classifier.label_embeddings,
        feature_embeddings=classifier.feature_embeddings,
        embeds_columns=uses_names,
        word_pairs=uses_evidence(classifier.evidence),
        n_neighbors=classifier.n_neighbors,
    )


def check_column_vectors(data: PreparedData, labels: LabelSpace) -> None:
    """Refuse columns that cannot lie in this label space, and warn of nameless ones."""
    settings, found = data.settings, data.column_vectors
    n_columns = data.target.featurizer.n_vectorized
    n_dimensions = labels.target_vectors.shape[1]
    if found is not None and found.vectors.shape[1] != n_dimensions:
        shape = n_columns, found.vectors.shape[1]
        raise ValueError(
            f"feature_embeddings='identity' needs X in label space, but X has "
            f"{n_columns} columns and the label vectors have {n_dimensions}. Use one "
            "encoder for both."
            if is_identity(settings.feature_embeddings)
            else f"feature_embeddings has shape {shape}, "
            f"but needs the label vectors' size: {(n_columns, n_dimensions)}."
        )
    looks_up_names = settings.embeds_columns and isinstance(
        settings.feature_embeddings, str
    )
    has_names = found is not None or name_positions(data.target.column_names)
    if looks_up_names and not (
        settings.label_embeddings is None or has_names or settings.sources
    ):
        data.once("warned of nameless columns", lambda: warn(_NAMELESS_COLUMNS))


_NAMELESS_COLUMNS = (
    "The columns of X have no names that label_embeddings could look up, so the class "
    "names add nothing. If an earlier Pipeline step makes these columns, pass it as "
    "the classifier's vectorizer= instead. If they are the encoder's vectors, set "
    "feature_embeddings='identity'. To silence this, set it to None."
)
