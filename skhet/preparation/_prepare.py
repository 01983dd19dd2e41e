"""From checked rows and parameters to PreparedData."""

from typing import Any, NamedTuple

from sklearn.base import clone

from skhet.data._cache import cached_call, read_memory
from skhet.data._domain import Domain, domain_rows
from skhet.data._embeddings import resolve_embeddings
from skhet.data._rows import as_matrix, check_vectorizer_input, reads_texts
from skhet.preparation._column_vectors import is_identity
from skhet.preparation._data import PreparedData, PreparedDomain
from skhet.preparation._fitting import fit_feature_map, with_encoder
from skhet.preparation._pairs import check_target_side, read_pairs
from skhet.preparation._reference import reference_rows
from skhet.preparation._vectorizer import choose_vectorizer, shared_kinds

_SOURCE_ROWS = "The source's X"


class DomainSettings(NamedTuple):
    """The classifier's parameters that apply to the rows of every domain."""

    vectorizer: Any
    lsa_components: int | None
    scale: str | bool
    encoder: Any
    column_kinds: Any


class PreparationSettings(NamedTuple):
    """All that PreparedData depends on, apart from the rows.

    PreparationCache is keyed by this, so a new parameter needs only a field here.
    """

    domains: DomainSettings
    sources: list[Domain]
    label_embeddings: Any
    feature_embeddings: Any
    embeds_columns: bool  # whether to look up `feature_embeddings` at all
    n_neighbors: int


def prepare_data(
    rows: Any,
    column_names: Any,
    settings: PreparationSettings,
    memory: Any = None,
    verbose: int = 0,
    sources: list[PreparedDomain] | None = None,
) -> PreparedData:
    """Prepare the target's checked `rows`, and the sources unless they are given."""
    memory = read_memory(memory)

    def prepare(
        rows: Any, vectorizer: Any, names: Any, name: str, is_embedding: bool = False
    ) -> PreparedDomain:
        feature_map, matrix, vectorizer_names = cached_call(
            memory,
            fit_feature_map,
            rows,
            None if vectorizer is None else clone(vectorizer),
            lsa_components=settings.domains.lsa_components,
            scale=settings.domains.scale,
            is_embedding=is_embedding,
            name=name,
        )
        feature_map, matrix = with_encoder(
            feature_map, matrix, rows, settings.domains.encoder, memory, verbose
        )
        names = names if vectorizer is None else vectorizer_names
        return PreparedDomain(feature_map, matrix, names)

    for domain in settings.sources:
        check_target_side(domain, rows, column_names)
    vectorizer, columns = settings.domains.vectorizer, settings.feature_embeddings
    kinds = settings.domains.column_kinds
    # Every source is checked before the long work on any domain starts.
    domains = settings.sources if sources is None else []
    pending = [_source_input(vectorizer, kinds, domain) for domain in domains]
    vectorizer = choose_vectorizer(vectorizer, rows, kinds)
    target = prepare(rows, vectorizer, column_names, "X", is_identity(columns))
    if sources is None:
        sources = [prepare(*source, _SOURCE_ROWS) for source in pending]
    is_encoded = [domain.feature_map.encoded_columns for domain in (target, *sources)]
    if settings.domains.encoder is not None and not any(is_encoded):
        raise ValueError(
            "There is an encoder, but no text for it to encode. Give the classifier "
            "the texts themselves, with any earlier Pipeline step as its vectorizer. "
            "If X holds this encoder's vectors already, pass the encoder as "
            "label_embeddings, with feature_embeddings='identity'."
        )
    return PreparedData(
        target=target,
        sources=sources,
        pairs=[
            read_pairs(domain, source, target, column_names, memory)
            for domain, source in zip(settings.sources, sources, strict=True)
        ],
        embeddings=resolve_embeddings(settings.label_embeddings),
        feature_embeddings=columns if settings.embeds_columns else None,
        n_neighbors=settings.n_neighbors,
        memory=memory,
        reference_rows=reference_rows(
            rows, getattr(target.feature_map.vectorizer, "column_kinds_", None)
        ),
    )


def _source_input(vectorizer: Any, kinds: Any, domain: Domain) -> tuple[Any, Any, Any]:
    """Return a source's checked rows, the vectorizer that applies, and their names."""
    if domain.vectorizer is not None:
        vectorizer = domain.vectorizer
    elif reads_texts(vectorizer) and domain.X.ndim == 2 and domain.X.dtype != object:
        vectorizer = None  # a numeric source for a text target
    rows = domain_rows(domain)
    if vectorizer is None:
        vectorizer = choose_vectorizer(None, rows, shared_kinds(kinds, rows))
    if vectorizer is None:
        return as_matrix(domain.X, _SOURCE_ROWS), None, domain.feature_names
    check_vectorizer_input(vectorizer, rows, _SOURCE_ROWS)
    return rows, vectorizer, None
