"""All the work on the target and the sources that needs no label."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skhet._constants import MAX_PAIRS, WORD_VECTORS_LENGTH
from skhet._exceptions import warn
from skhet.data._cache import cached_call, read_memory
from skhet.data._domain import (
    SOURCE_SIDE,
    TARGET_SIDE,
    Domain,
    check_same_form,
    domain_rows,
)
from skhet.data._embeddings import embed_phrases, resolve_embeddings
from skhet.data._rows import (
    Matrix,
    as_matrix,
    check_vectorizer_input,
    name_positions,
    output_names,
    reads_texts,
)
from skhet.data._table import Table
from skhet.preparation._features import (
    COLUMNS,
    EMBEDDING,
    WORDS,
    Features,
    LinearMap,
    View,
    sample_rows,
)
from skhet.preparation._featurizer import Featurizer, fit_featurizer, with_text_blocks
from skhet.preparation._input import fill_gaps, reference_rows
from skhet.preparation._text import NGRAM_PREFIX
from skhet.preparation._vectorizer import choose_vectorizer

_Result = TypeVar("_Result")
_SOURCE_ROWS = "The source's X"
_LOW_COVERAGE = 0.01


@dataclass(frozen=True)
class ColumnVectors:
    """The columns of Features that have a vector, and those vectors."""

    columns: np.ndarray
    vectors: np.ndarray
    coverage: float  # the share of the rows' squared length that they hold
    are_words: bool


def is_identity(feature_embeddings: Any) -> bool:
    """Tell whether X is already in label space."""
    return isinstance(feature_embeddings, str) and feature_embeddings == "identity"


def centre_vectors(vectors: np.ndarray, weights: Any = None) -> np.ndarray:
    """Remove what all the vectors share, and return them at unit length."""
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    return normalize(np.where(np.abs(centred) > 1e-7, centred, 0))


class Settings(NamedTuple):
    """The classifier's parameters on which the prepared rows depend."""

    vectorizer: Any  # the user's, for every domain
    target_vectorizer: Any  # the one that the target's rows need, or None
    lsa_components: int | None
    scale: str | bool
    encoder: Any
    column_kinds: Any
    sources: list[Domain]
    label_embeddings: Any
    feature_embeddings: Any
    embeds_columns: bool  # whether to look up `feature_embeddings` at all
    word_pairs: bool
    n_neighbors: int


@dataclass(frozen=True, eq=False)
class PreparedDomain:
    """A domain's rows, and the steps that were fitted on them."""

    featurizer: Featurizer
    features: Features
    matrix: Matrix  # the vectorizer's output, in the user's units
    column_names: Any  # an array of strings, or None


@dataclass(frozen=True, eq=False)
class PreparedData:
    """The target and its sources, and what follows from them without a label.

    Statistics and graphs are those of the `sample`, which is every row that the steps
    were fitted on, bar empty texts, unless there are very many.
    """

    target: PreparedDomain
    sample: np.ndarray
    sources: list[PreparedDomain]
    pairs: list[tuple[Features, Features] | None]  # of each source: theirs, then ours
    column_vectors: ColumnVectors | None
    reference_rows: Any  # typical values of the target's columns
    settings: Settings
    memory: Any
    _results: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Keep a result that no label of the target changes, for later fits."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    @cached_property
    def sample_features(self) -> Features:
        features = self.target.features
        return features if len(features) == len(self.sample) else features[self.sample]

    @property
    def views(self) -> list[View]:
        """The views in which the sample's rows differ, or else one in which not."""
        return self.once("views", self._find_views)

    def _find_views(self) -> list[View]:
        featurizer, sample = self.target.featurizer, self.sample_features
        names = np.full(sample.n_columns, WORDS, dtype=object)
        for block, lsa in zip(featurizer.blocks, featurizer.lsa_columns, strict=True):
            name = block.kind if block.has_unit_rows else COLUMNS
            names[np.r_[featurizer.columns[block.positions], lsa]] = name
        if (vectors := featurizer.word_vectors) is not None:
            names[-len(vectors.intercept) :] = names[vectors.columns[0]]
        # Rounding would make noise of a constant column.
        varies = np.ptp(sample.dense, axis=0) > 0
        varies[-1] |= not varies.any()
        is_used = np.r_[np.ones(sample.n_sparse, dtype=bool), varies]
        graph = {"n_neighbors": self.settings.n_neighbors, "memory": self.memory}
        views = [
            View.fit(name, np.flatnonzero(is_used & (names == name)), sample, **graph)
            for name in dict.fromkeys(names[sample.n_sparse :][varies])
        ]
        total = sum(view.scales[1] ** -2 for view in views)
        named = {v.name: replace(v, share=v.scales[1] ** -2 / total) for v in views}
        if EMBEDDING in named:
            named[EMBEDDING] = replace(named[EMBEDDING], words=named.get(WORDS))
        return list(named.values())

    def with_rows(self, features: Features) -> Self:
        """Return a copy with these rows appended, outside the sample."""
        stacked = Features.stack([self.target.features, features.compact()])
        return replace(self, target=replace(self.target, features=stacked))


def prepare(
    rows: Any,
    column_names: Any,
    settings: Settings,
    memory: Any = None,
    verbose: int = 0,
    sources: list[PreparedDomain] | None = None,
) -> PreparedData:
    """Prepare the target's checked `rows`, and the sources unless they are given."""
    memory = read_memory(memory)

    def prepare_domain(
        rows: Any, vectorizer: Any, names: Any, is_target: bool = False
    ) -> PreparedDomain:
        featurizer, matrix = cached_call(
            memory,
            fit_featurizer,
            rows,
            None if vectorizer is None else clone(vectorizer),
            lsa_components=settings.lsa_components,
            scale=settings.scale,
            is_embedding=is_target and is_identity(settings.feature_embeddings),
            name="X" if is_target else _SOURCE_ROWS,
        )
        has_pairs = is_target and settings.word_pairs
        featurizer, later = with_text_blocks(
            featurizer, rows, settings.encoder, has_pairs, memory, verbose
        )
        features = featurizer.scale_compactly([matrix, *later])
        names = names if vectorizer is None else output_names(featurizer.vectorizer)
        return PreparedDomain(featurizer, features, matrix, names)

    # Every source is checked before the long work on any domain starts.
    for pair in filter(None, (domain.pairs for domain in settings.sources)):
        own = Table.of(rows)
        own = own if column_names is None else own.named(list(column_names))
        check_same_form(pair[1].table, TARGET_SIDE, own, "target's X")
    pending = [_source_input(settings, domain) for domain in settings.sources]
    target = prepare_domain(rows, settings.target_vectorizer, column_names, True)
    sources = sources or [prepare_domain(*own) for own in pending]
    is_encoded = [domain.featurizer.encoded_columns for domain in (target, *sources)]
    if settings.encoder is not None and not any(is_encoded):
        raise ValueError(
            "There is an encoder, but no text for it to encode. Give the classifier "
            "the texts themselves, with any earlier Pipeline step as its vectorizer. "
            "If X holds this encoder's vectors already, pass the encoder as "
            "label_embeddings, with feature_embeddings='identity'."
        )
    filled = np.flatnonzero(~is_empty(target))
    sample = filled[sample_rows(len(filled))]
    target, column_vectors = _with_column_vectors(target, sample, settings)
    pairs = [
        _read_pairs(domain, source, target, column_names, memory)
        for domain, source in zip(settings.sources, sources, strict=True)
    ]
    kinds = getattr(target.featurizer.vectorizer, "column_kinds_", None)
    reference = reference_rows(rows, kinds)
    return PreparedData(
        target, sample, sources, pairs, column_vectors, reference, settings, memory
    )


def is_empty(domain: PreparedDomain) -> np.ndarray:
    """Return the mask of the texts with no word, unless all are so."""
    only_texts = all(block.has_unit_rows for block in domain.featurizer.blocks)
    dense = domain.features.dense[:, : domain.featurizer.n_own_dense]
    has_value = (domain.features.sparse.getnnz(axis=1) > 0) | dense.any(axis=1)
    return ~has_value & (only_texts and bool(has_value.any()))


def _with_column_vectors(
    target: PreparedDomain, sample: np.ndarray, settings: Settings
) -> tuple[PreparedDomain, ColumnVectors | None]:
    """Place the columns in label space, and give texts their mean word vector."""
    if settings.feature_embeddings is None or not settings.embeds_columns:
        return target, None
    found = _embed_columns(target, rows := target.features[sample], settings)
    if found is None or not found.are_words:
        return target, found
    zeros = np.zeros(found.vectors.shape[1])
    means = LinearMap(found.columns, found.vectors, zeros)(rows).astype(float)
    energy = rows.squares()[found.columns].sum() / len(rows) * found.coverage
    variance = means.var(axis=0).sum()
    factor = np.sqrt(energy / variance) if variance > 1e-18 else 0
    factor = float(WORD_VECTORS_LENGTH * factor)
    mean = LinearMap(found.columns, factor * found.vectors, -factor * means.mean(0))
    featurizer = replace(target.featurizer, word_vectors=mean)
    features = target.features.beside(mean(target.features)).compact()
    return replace(target, featurizer=featurizer, features=features), found


def _embed_columns(
    target: PreparedDomain, features: Features, settings: Settings
) -> ColumnVectors | None:
    """Follow the `feature_embeddings` parameter. Return None if it places no column."""
    featurizer, feature_embeddings = target.featurizer, settings.feature_embeddings
    embeddings = resolve_embeddings(settings.label_embeddings)
    columns = featurizer.columns[: featurizer.n_vectorized]
    energy = features.squares()[columns]
    if is_identity(feature_embeddings):
        return ColumnVectors(columns, np.eye(len(columns)), 1.0, False)
    if not isinstance(feature_embeddings, str):
        vectors = check_array(feature_embeddings, dtype=np.float32)
        if len(vectors) != len(columns):
            raise ValueError(
                f"feature_embeddings has shape {vectors.shape}, but needs a row for "
                f"each of the {len(columns)} columns."
            )
        positions = np.flatnonzero(vectors.any(axis=1))
        vectors = vectors[positions]
    elif embeddings is None or not (named := name_positions(target.column_names)):
        return None
    else:
        names = [name for name in named if not name.startswith(NGRAM_PREFIX)]
        # Character n-grams could never have a word's vector.
        energy[[i for name in named.keys() - names for i in named[name]]] = 0
        known, vectors = embed_phrases(embeddings, names)
        groups = [named[names[i]] for i in known]
        positions = np.array([i for group in groups for i in group], dtype=int)
        vectors = np.repeat(vectors, [len(group) for group in groups], axis=0)
    covered = float(energy[positions].sum() / energy.sum()) if energy.any() else 0.0
    if covered < _LOW_COVERAGE:
        warn(
            f"label_embeddings covers almost none of the columns ({len(positions)} "
            f"of {len(columns)}), so the label names add little. Use vectors in the "
            "language of the columns, or set feature_embeddings=None."
        )
    if covered == 0:
        return None
    values = features.select(columns[positions])
    are_words = sparse.issparse(values) or (
        featurizer.vectorizer is not None and values.min() >= 0
    )
    if are_words and len(positions) > 1:
        vectors = centre_vectors(vectors, np.asarray(abs(values).sum(axis=0)).ravel())
    vectors = vectors.astype(np.float32)
    return ColumnVectors(columns[positions], vectors, covered, are_words)


def _source_input(settings: Settings, domain: Domain) -> tuple[Any, Any, Any]:
    """Return a source's checked rows, the vectorizer that applies, and their names."""
    vectorizer, kinds = settings.vectorizer, settings.column_kinds or {}
    if domain.vectorizer is not None:
        vectorizer = domain.vectorizer
    elif reads_texts(vectorizer) and domain.X.ndim == 2 and domain.X.dtype != object:
        vectorizer = None  # a numeric source for a text target
    rows = domain_rows(domain)
    if vectorizer is None:
        names = [c for c in getattr(rows, "columns", []) if isinstance(c, str)]
        shared = {name: kinds[name] for name in names if name in kinds}
        vectorizer = choose_vectorizer(None, rows, shared)
    if vectorizer is None:
        return as_matrix(domain.X, _SOURCE_ROWS), None, domain.feature_names
    check_vectorizer_input(vectorizer, rows, _SOURCE_ROWS)
    return rows, vectorizer, None


def _read_pairs(
    domain: Domain,
    source: PreparedDomain,
    target: PreparedDomain,
    column_names: Any,
    memory: Any,
) -> tuple[Features, Features] | None:
    """Read each side of a source's pairs with the steps of its own domain."""
    if domain.pairs is None:
        return None
    theirs, ours = domain.pairs
    kept = sample_rows(ours.X.shape[0], MAX_PAIRS)

    def read(side: Domain, name: str, names: Any, own: PreparedDomain) -> Features:
        steps = own.featurizer
        rows = side.X if steps.vectorizer is None else domain_rows(side, names)
        try:
            rows = fill_gaps(rows, steps.vectorizer, own.matrix)
            parts = steps.vectorize(rows, memory)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be read: {error}") from error
        return steps.scale_compactly([part[kept] for part in parts])

    return (
        read(theirs, SOURCE_SIDE, domain.feature_names, source),
        read(ours, TARGET_SIDE, column_names, target),
    )
