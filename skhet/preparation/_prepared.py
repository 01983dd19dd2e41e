"""Features and neighbour graphs of the target and its sources.

They do not depend on the target's labels, unless a step of `vectorizer` reads them, so
a learner computes them once.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from skhet._constants import MAX_PAIRS
from skhet._threads import one_blas_thread
from skhet.columns._base import WORDS
from skhet.columns._kinds import KindNames, check_column_kinds
from skhet.columns._terms import NGRAM_PREFIX
from skhet.data._cache import read_memory
from skhet.data._domain import SOURCE_SIDE, TARGET_SIDE, Domain, check_same_form
from skhet.data._rows import sample_rows
from skhet.data._table import Form, Table
from skhet.preparation._column_vectors import (
    ColumnVectors,
    embed_columns,
    is_identity,
    with_mean_word_vector,
)
from skhet.preparation._views import View
from skhet.pretrained._pinned import PinnedEncoder
from skhet.reading._features import Features
from skhet.reading._featurizer import Featurizer, Reading, is_matrix
from skhet.reading._picture_columns import picture_columns, warn_of_no_pictures
from skhet.reading._readers import check_vectorizer_input
from skhet.reading._steps import Transformer, reads_texts
from skhet.target._target import Target

_Result = TypeVar("_Result")
# In a source with fewer rows, such as one for each class, most words occur in only one
# row, and would be dropped as private.
_SMALL_SOURCE_ROWS = 200


class PreparationSettings(NamedTuple):
    """The classifier's parameters on which the prepared rows depend."""

    vectorizer: Transformer
    lsa_components: int | None
    scale: str | bool
    encoders: list[object]
    image_encoder: object
    column_kinds: KindNames | None
    sources: list[Domain]
    label_embeddings: object
    feature_embeddings: object
    embeds_columns: bool  # whether to look up `feature_embeddings` at all
    word_pairs: bool
    n_neighbors: int
    # The names and descriptions in `classes` and `label_terms`, which are no secret.
    public_texts: tuple[str, ...] = ()


class Pairs(NamedTuple):
    """The same things, as a source has them and as the target has them."""

    source: Features
    target: Features


@dataclass(frozen=True, eq=False)
class PreparedData:
    """The target and its sources, and what follows from them without a label.

    Statistics and graphs are those of the `sample`, which is every row that the steps
    were fitted on, bar empty texts, unless there are very many.
    """

    target: Reading
    sample: np.ndarray
    sources: list[Reading]
    pairs: list[Pairs | None]  # of each source
    column_vectors: ColumnVectors | None
    settings: PreparationSettings
    memory: object
    _results: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Return `compute()`, cached by `key`. No label of the target may change it."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    @cached_property
    def sample_features(self) -> Features:
        features = self.target.features
        return features if len(features) == len(self.sample) else features[self.sample]

    def read_phrases(self, phrases: Sequence[str]) -> Features:
        """Return rows of the target that have a phrase as each of their texts."""
        featurizer = self.target.featurizer
        return featurizer.read_phrases(phrases, self.target.table, self.memory)

    @property
    def views(self) -> list[View]:
        """The views whose columns vary in the sample, or a single one if none does."""
        return self.once("views", self._fit_views)

    def _fit_views(self) -> list[View]:
        featurizer = self.target.featurizer
        sample = self.sample_features
        view_of_column = np.empty(sample.n_columns, dtype=object)
        for block in featurizer.blocks:
            view_of_column[np.r_[block.columns, block.lsa_columns]] = block.view
        if featurizer.word_vectors is not None:
            of_words = view_of_column[featurizer.word_vectors.columns[0]]
            view_of_column[-len(featurizer.word_vectors.intercept) :] = of_words
        # Rounding would make noise of a constant column.
        varies = np.ptp(sample.dense, axis=0) > 0
        varies[-1] |= not varies.any()
        is_used = np.r_[np.ones(sample.n_sparse, dtype=bool), varies]
        views = {}
        for name in dict.fromkeys(view_of_column[sample.n_sparse :][varies]):
            columns = np.flatnonzero(is_used & (view_of_column == name))
            n_neighbors = self.settings.n_neighbors
            views[name] = View.fit(name, columns, sample, n_neighbors, self.memory)
        total = sum(view.scales[1] ** -2 for view in views.values())
        for name, view in views.items():
            views[name] = replace(view, share=view.scales[1] ** -2 / total)
        traits = {b.view: b.added.traits for b in featurizer.blocks if b.added}
        for name, view in views.items():
            if view.is_embedding:
                views[name] = replace(
                    view, words=views.get(WORDS), traits=traits.get(name, ())
                )
        return list(views.values())

    def with_rows(self, features: Features) -> Self:
        """Return a copy with these rows appended, outside the sample."""
        stacked = Features.stack([self.target.features, features.compact()])
        return replace(self, target=replace(self.target, features=stacked))


@one_blas_thread()
def prepare(
    table: Table,
    settings: PreparationSettings,
    memory: object = None,
    verbose: int = 0,
    *,
    targets: Sequence[Target | None] = (),
    sources: list[Reading] | None = None,
) -> PreparedData:
    """Prepare the target's rows, and the `sources` unless they are given.

    `targets` holds the labels of the target and then of each source. Only the steps of
    a vectorizer that read labels need them.
    """
    memory = read_memory(memory)

    def featurizer(vectorizer: Transformer, column_kinds: object) -> Featurizer:
        return Featurizer(
            column_kinds=check_column_kinds(column_kinds),
            encoder=settings.encoders,
            image_encoder=settings.image_encoder,
            vectorizer=vectorizer,
            lsa_components=settings.lsa_components,
            scale=settings.scale,
            memory=memory,
            verbose=verbose,
        )

    # Every source is checked before the long work on any domain starts.
    of_target = featurizer(settings.vectorizer, settings.column_kinds)
    table = of_target.as_read(table)
    inputs = [_source_input(domain, table, settings) for domain in settings.sources]
    labels, *source_labels = targets or [None] * (1 + len(inputs))
    target = of_target.fit_table(
        table,
        labels,
        public_texts=settings.public_texts,
        word_pairs=settings.word_pairs,
        is_embedding=is_identity(settings.feature_embeddings),
    )
    if not sources:
        sources = [
            featurizer(source.vectorizer, source.column_kinds).fit_table(
                source.table, labels, public_texts=_target_words(target, source.table)
            )
            for source, labels in zip(inputs, source_labels, strict=True)
        ]
    _check_encoder_is_used(settings.encoders, [target, *sources])
    readers = [domain.featurizer.reader for domain in (target, *sources)]
    warn_of_no_pictures(settings.image_encoder, [r.kinds_in_use for r in readers])

    filled = np.flatnonzero(~is_empty(target))
    sample = filled[sample_rows(len(filled))]
    column_vectors = None
    if settings.embeds_columns and settings.feature_embeddings is not None:
        rows = target.features[sample]
        column_vectors = embed_columns(
            target, rows, settings.feature_embeddings, settings.label_embeddings
        )
        if column_vectors is not None and column_vectors.are_words:
            target = with_mean_word_vector(target, rows, column_vectors)
    pairs = [
        _read_pairs(domain, source, target, memory)
        for domain, source in zip(settings.sources, sources, strict=True)
    ]
    return PreparedData(
        target, sample, sources, pairs, column_vectors, settings, memory
    )


def is_empty(domain: Reading) -> np.ndarray:
    """Return the mask of the texts with no word, unless all are so."""
    only_texts = all(block.has_unit_rows for block in domain.featurizer.blocks)
    dense = domain.features.dense[:, : domain.featurizer.n_own_dense]
    has_value = (domain.features.sparse.getnnz(axis=1) > 0) | dense.any(axis=1)
    return ~has_value & (only_texts and bool(has_value.any()))


class _SourceInput(NamedTuple):
    """A source's rows, and the parameters for reading that apply to them."""

    table: Table
    vectorizer: Transformer
    column_kinds: KindNames


def _source_input(
    domain: Domain, target: Table, settings: PreparationSettings
) -> _SourceInput:
    if domain.pairs is not None:
        check_same_form(domain.pairs[1].table, TARGET_SIDE, target, "target's X")
    table = replace(domain.table, name="The source's X")
    vectorizer = settings.vectorizer
    if domain.vectorizer is not None:
        vectorizer = domain.vectorizer
    elif reads_texts(vectorizer) and domain.X.ndim == 2 and domain.X.dtype != object:
        vectorizer = None  # a numeric source for a text target
    elif reads_texts(vectorizer) and picture_columns(table):
        vectorizer = None
    if vectorizer is not None:
        check_vectorizer_input(vectorizer, table)
        return _SourceInput(table, vectorizer, {})
    stated = check_column_kinds(settings.column_kinds)
    names = table.columns if table.form is Form.FRAME else []
    shared: KindNames = {
        name: stated[name] for name in names if isinstance(name, str) and name in stated
    }
    if not shared and is_matrix(table):
        table.matrix()  # it refuses infinity, before the long work on the target
    return _SourceInput(table, None, shared)


def _target_words(target: Reading, source: Table) -> list[str]:
    """Return the words that a small source may keep, as the target has them too.

    A large source does without, so that `memory` holds it for any rows of the target.
    """
    if len(source) >= _SMALL_SOURCE_ROWS or target.column_names is None:
        return []
    is_word = target.featurizer.named_columns < target.featurizer.n_sparse
    names = map(str, target.column_names[is_word])
    return [name for name in names if not name.startswith(NGRAM_PREFIX)]


def _check_encoder_is_used(encoders: list[object], domains: list[Reading]) -> None:
    is_named = not all(isinstance(encoder, PinnedEncoder) for encoder in encoders)
    if is_named and not any(d.featurizer.encoder for d in domains):
        raise ValueError(
            "There is an encoder, but no text for it to encode. Give the classifier "
            "the texts themselves, with any earlier Pipeline step as its vectorizer. "
            "If X holds this encoder's vectors already, pass the encoder as "
            "label_embeddings, with feature_embeddings='identity'."
        )


def _read_pairs(
    domain: Domain, source: Reading, target: Reading, memory: object
) -> Pairs | None:
    """Read each side of a source's pairs with the featurizer of its own domain."""
    if domain.pairs is None:
        return None

    def read(side: Domain, name: str, reading: Reading) -> Features:
        table = side.table
        try:
            rows = reading.featurizer.read(table, memory)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be read: {error}") from error
        kept = sample_rows(len(table), MAX_PAIRS)
        return reading.featurizer.scale_compactly(rows.take(kept))

    source_side, target_side = domain.pairs
    return Pairs(
        read(source_side, SOURCE_SIDE, source), read(target_side, TARGET_SIDE, target)
    )
