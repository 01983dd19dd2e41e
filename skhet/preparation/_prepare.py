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
    reads_texts,
)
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
from skhet.preparation._vectorizer import choose_vectorizer, shared_kinds

_LOW_COVERAGE = 0.01


@dataclass(frozen=True)
class ColumnVectors:
    """The columns of Features that have a vector, and those vectors."""

    columns: np.ndarray
    vectors: np.ndarray
    coverage: float  # the share of the rows' squared length that they hold
    are_words: bool

    def mean_vector(self, features: Features) -> LinearMap:
        """Return the map from rows to their words' mean vector, which ties synonyms."""
        zeros = np.zeros(self.vectors.shape[1])
        means = LinearMap(self.columns, self.vectors, zeros)(features).astype(float)
        known = features.squares()[self.columns].sum() / len(features)
        variance = means.var(axis=0).sum()
        factor = np.sqrt(known * self.coverage / variance) if variance > 1e-18 else 0
        factor = float(WORD_VECTORS_LENGTH * factor)
        return LinearMap(
            self.columns, factor * self.vectors, -factor * means.mean(axis=0)
        )


def is_identity(feature_embeddings: Any) -> bool:
    """Tell whether X is already in label space."""
    return isinstance(feature_embeddings, str) and feature_embeddings == "identity"


def embed_columns(
    features: Features,
    featurizer: Featurizer,
    column_names: Any,
    embeddings: Any,
    feature_embeddings: Any,
) -> ColumnVectors | None:
    """Follow the `feature_embeddings` parameter. Return None if it places no column."""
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
    elif embeddings is None or not (named := name_positions(column_names)):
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


def centre_vectors(
    vectors: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Remove what all the vectors share, and return them at unit length."""
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    return normalize(np.where(np.abs(centred) > 1e-7, centred, 0))


_Result = TypeVar("_Result")
_SOURCE_ROWS = "The source's X"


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
        """The views of the sample."""
        featurizer, n_neighbors = self.target.featurizer, self.settings.n_neighbors
        return self.once(
            "views",
            lambda: find_views(
                featurizer, self.sample_features, n_neighbors, self.memory
            ),
        )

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
        rows: Any, vectorizer: Any, names: Any, *, is_target: bool = False
    ) -> PreparedDomain:
        featurizer, matrix, vectorizer_names = cached_call(
            memory,
            fit_featurizer,
            rows,
            None if vectorizer is None else clone(vectorizer),
            lsa_components=settings.lsa_components,
            scale=settings.scale,
            is_embedding=is_target and is_identity(settings.feature_embeddings),
            name="X" if is_target else _SOURCE_ROWS,
        )
        featurizer, later = with_text_blocks(
            featurizer,
            rows,
            settings.encoder,
            word_pairs=is_target and settings.word_pairs,
            memory=memory,
            verbose=verbose,
        )
        features = featurizer.scale_compactly([matrix, *later])
        names = names if vectorizer is None else vectorizer_names
        return PreparedDomain(featurizer, features, matrix, names)

    # Every source is checked before the long work on any domain starts.
    for domain in settings.sources:
        if domain.pairs is not None:
            check_same_form(
                domain.pairs[1], TARGET_SIDE, rows, column_names, "target's X"
            )
    pending = [_source_input(settings, d) for d in settings.sources]
    target = prepare_domain(
        rows, settings.target_vectorizer, column_names, is_target=True
    )
    sources = sources or [prepare_domain(*source) for source in pending]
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
    features, n_own = domain.features, domain.featurizer.n_own_dense
    has_value = (np.diff(features.sparse.indptr) > 0) | features.dense[:, :n_own].any(
        axis=1
    )
    return ~has_value & (only_texts and bool(has_value.any()))


def _with_column_vectors(
    target: PreparedDomain, sample: np.ndarray, settings: Settings
) -> tuple[PreparedDomain, ColumnVectors | None]:
    """Place the columns in label space, and give texts their mean word vector."""
    if settings.feature_embeddings is None or not settings.embeds_columns:
        return target, None
    features = target.features
    found = embed_columns(
        features[sample],
        target.featurizer,
        target.column_names,
        resolve_embeddings(settings.label_embeddings),
        settings.feature_embeddings,
    )
    if found is None or not found.are_words:
        return target, found
    mean_vector = found.mean_vector(features[sample])
    dense = np.hstack([features.dense, mean_vector(features)], dtype=np.float32)
    featurizer = replace(target.featurizer, word_vectors=mean_vector)
    features = Features(features.sparse, dense)
    return replace(target, featurizer=featurizer, features=features), found


def _source_input(settings: Settings, domain: Domain) -> tuple[Any, Any, Any]:
    """Return a source's checked rows, the vectorizer that applies, and their names."""
    vectorizer, kinds = settings.vectorizer, settings.column_kinds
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
            parts = steps.vectorize(
                fill_gaps(rows, steps.vectorizer, own.matrix), memory
            )
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be read: {error}") from error
        return steps.scale_compactly([part[kept] for part in parts])

    return (
        read(theirs, SOURCE_SIDE, domain.feature_names, source),
        read(ours, TARGET_SIDE, column_names, target),
    )


def find_views(
    featurizer: Featurizer, sample: Features, n_neighbors: int, memory: Any
) -> list[View]:
    """Return the views in which the sample's rows differ, or else one in which not."""
    names = np.full(sample.n_columns, WORDS, dtype=object)
    for block, lsa in zip(featurizer.blocks, featurizer.lsa_columns, strict=True):
        name = block.kind if block.kind in (WORDS, EMBEDDING) else COLUMNS
        names[np.r_[featurizer.columns[block.positions], lsa]] = name
    if (vectors := featurizer.word_vectors) is not None:
        names[-len(vectors.intercept) :] = names[vectors.columns[0]]
    is_dense = np.arange(sample.n_columns) >= sample.n_sparse
    # Rounding would make noise of a constant column.
    is_used = ~is_dense
    is_used[is_dense] = np.ptp(sample.dense, axis=0) > 0
    if not is_used[is_dense].any():
        is_used[-1] = True
    views = [
        View.fit(
            name, np.flatnonzero(is_used & (names == name)), sample, n_neighbors, memory
        )
        for name in dict.fromkeys(names[is_used & is_dense])
    ]
    total = sum(view.scales[1] ** -2 for view in views)
    return [replace(view, share=view.scales[1] ** -2 / total) for view in views]
