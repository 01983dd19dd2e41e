"""Featurizer: the transformer through which every estimator of skhet reads cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhet._exceptions import AmbiguousLabelError, InputError
from skhet._legacy import helpers  # noqa: F401 (it registers its records)
from skhet._persistence import VersionedStateMixin, clone_sharing
from skhet._threads import one_blas_thread
from skhet._validation import check_count, check_number, check_option, check_transformer
from skhet.columns._base import Content, Resources
from skhet.columns._image import Image
from skhet.columns._kinds import (
    IGNORED,
    KindNames,
    check_column_kinds,
    has_identifier,
    infer_kinds,
    kind_named,
)
from skhet.data._cache import cached_call, read_memory
from skhet.data._encoders import check_encoder, saved_encoder
from skhet.data._rows import Matrix, Rows, sample_rows
from skhet.data._table import TEXT_COLUMN, ColumnName, Form, Table, feature_name
from skhet.pretrained._auto import is_auto
from skhet.pretrained._vision import check_image_encoder, saved_image_encoder
from skhet.reading._blocks import (
    Block,
    fit_added_block,
    fit_named_blocks,
    place_blocks,
    split_numbers,
)
from skhet.reading._columns import check_columns, record_columns
from skhet.reading._encoder_choice import resolve_encoders
from skhet.reading._features import Features
from skhet.reading._fitted import FittedFeaturizer, Unscaled
from skhet.reading._picture_columns import (
    GIVE_AN_ENCODER,
    PUT_A_FEATURIZER_FIRST,
    plain_kind,
    with_picture_kinds,
)
from skhet.reading._readers import (
    KindsReader,
    MatrixReader,
    Reader,
    Span,
    VectorizerReader,
    nothing_to_learn,
)
from skhet.reading._steps import StepLabels, Transformer, reads_labels
from skhet.target._reading import read_target
from skhet.target._target import Target

_DEFAULT_LSA_COMPONENTS = 200


@dataclass(frozen=True, eq=False)
class Reading:
    """A domain's rows, and the featurizer that was fitted on them."""

    featurizer: FittedFeaturizer
    table: Table
    features: Features
    matrix: Matrix  # the reader's, in the user's units
    column_names: np.ndarray | None  # of that matrix


class Featurizer(VersionedStateMixin, TransformerMixin, BaseEstimator):
    """Turn texts, pictures or an untidy table into scaled columns, for any model.

    This is how `HeteroEmbeddingClassifier` reads its rows. The kind of each column is
    inferred, gaps are filled, texts become the LSA of their words, and each block of
    columns is scaled so that none drowns another.

    Parameters
    ----------
    column_kinds : mapping, default=None
        Set it where `column_kinds_` is wrong. It maps a column to "text", "category",
        "number", "boolean", "date", "vector", "image" or "ignored".
    encoder : "auto", str, path, object with ``encode(texts)`` or list, default=None
        Use "auto" to have small pretrained models for texts and pictures chosen and
        downloaded. Or give sentence-transformers names or folders.
    image_encoder : str, path or object with ``encode(images)``, default=None
        Give a Hugging Face name or folder in place of the model that "auto" chooses.
    vectorizer : transformer, default=None
        Give one to make the columns yourself. They are then only reduced and scaled.
        Its steps that read labels get those of `y`.
    lsa_components : int or None, default=200
        The LSA size of each text, and of a category with more values than this. None
        gives the words themselves, as a sparse matrix.
    scale : "auto" or bool, default="auto"
        Whether to clip outliers and standardise dense columns. "auto" does so as far as
        their units differ.
    memory : str or joblib.Memory, default=None
        Give a folder to reuse features and embeddings, as in a search.
    verbose : int, default=0
        Set it to show a progress bar.

    Attributes
    ----------
    column_kinds_ : dict
        How each column was read, such as "text" or "date". Empty with a `vectorizer`.
    vectorizer_ : transformer or None
        What turns rows into columns before they are reduced and scaled. None if `X`
        held only numbers.
    fitted_ : object
        All that was learnt. Its parts may change between releases.
    n_features_in_ : int
        The number of columns of `X`, unless it held texts.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> import pandas as pd
    >>> from skhet import Featurizer
    >>> table = pd.DataFrame(
    ...     {"price": ["$1,200", "$80", None, "$15"], "shop": ["a", "b", "a", "b"]}
    ... )
    >>> Featurizer().fit(table).get_feature_names_out().tolist()
    ['price', 'price:missing', 'shop=a', 'shop=b']
    """

    _saved_helpers: ClassVar[Mapping[str, str]] = {"featurizer": "fitted_"}

    def __init__(
        self,
        *,
        column_kinds: Mapping[ColumnName, str] | None = None,
        encoder: object = None,
        image_encoder: object = None,
        vectorizer: Transformer = None,
        lsa_components: int | None = 200,
        scale: str | bool = "auto",
        memory: object = None,
        verbose: int = 0,
    ) -> None:
        self.column_kinds = column_kinds
        self.encoder = encoder
        self.image_encoder = image_encoder
        self.vectorizer = vectorizer
        self.lsa_components = lsa_components
        self.scale = scale
        self.memory = memory
        self.verbose = verbose

    def fit(self, X: Rows, y: ArrayLike | None = None) -> Self:
        """Infer the kind of each column, and learn its terms, categories and scale.

        `y` is used only by steps of `vectorizer` that read labels.
        """
        self._fit(X, y)
        return self

    def fit_transform(self, X: Rows, y: ArrayLike | None = None) -> Matrix:
        """Fit, and return the columns of `X`."""
        rows = self._fit(X, y)
        return self.fitted_.inputs(self.fitted_.scale(rows))

    def _fit(self, X: Rows, y: ArrayLike | None) -> Unscaled:
        table = Table.of(X)
        target = None
        if y is not None and reads_labels(self.vectorizer):
            target = _read_step_target(y, table)
        fitted, rows = self._fit_blocks(self.as_read(table), target)
        self.fitted_ = fitted
        record_columns(self, fitted.reader)
        return rows

    def transform(self, X: Rows) -> Matrix:
        """Return the columns of `X`. Unseen words and categories count as absent."""
        check_is_fitted(self)
        table = check_columns(self, X, self.fitted_.reader)
        batches = self.fitted_.batches(table, self.memory, self.verbose)
        parts = [self.fitted_.inputs(features) for features in batches]
        if sparse.issparse(parts[0]):
            return sparse.vstack(parts, format="csr")
        return np.vstack(parts)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return names such as "price", "shop=a", "day:time" and "body:words[0]"."""
        check_is_fitted(self)
        reader = self.fitted_.reader
        named = reader.feature_names
        if reader.n_columns is not None:
            given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            if isinstance(reader, MatrixReader):
                named = given
        return _input_names(self.fitted_, named)

    @property
    def column_kinds_(self) -> KindNames:
        check_is_fitted(self)
        return self.fitted_.reader.column_kinds

    @property
    def vectorizer_(self) -> Transformer:
        check_is_fitted(self)
        return self.fitted_.reader.vectorizer

    # The methods below are for skhet's own estimators. They leave this one unfitted.

    def check_parameters(self) -> KindNames:
        """Refuse an invalid parameter, and return the stated kinds.

        :meta private:
        """
        check_encoder(self.encoder)
        check_image_encoder(self.image_encoder)
        check_transformer(self.vectorizer, "vectorizer")
        check_count(self.lsa_components, "lsa_components", optional=True)
        check_option(self.scale, "scale", ["auto", True, False])
        check_number(self.verbose, "verbose", closed="left")
        return check_column_kinds(self.column_kinds)

    def as_read(self, table: Table) -> Table:
        """Return the table with the columns that `fit` would see.

        :meta private:
        """
        if self.vectorizer is not None:
            return table.unflattened()
        return table.keeping(list(check_column_kinds(self.column_kinds)))

    def infer_kinds(self, table: Table) -> KindNames:
        """Return each column's kind, were there no `vectorizer`. It never warns.

        :meta private:
        """
        stated = check_column_kinds(self.column_kinds)
        if table.form is Form.TEXTS:
            kinds: KindNames = {TEXT_COLUMN: stated.get(TEXT_COLUMN, plain_kind(table))}
        else:
            kinds = infer_kinds(table.keeping(list(stated)).cells, stated)
        if self._reads_pictures:
            return kinds
        return kinds | {c: IGNORED for c, kind in kinds.items() if kind == Image.name}

    @property
    def _reads_pictures(self) -> bool:
        return self.image_encoder is not None or is_auto(self.encoder)

    def fit_reader(
        self, table: Table, target: Target | None = None, *, by_kinds: bool = False
    ) -> tuple[Reader, Matrix]:
        """Do the first stage alone, and return the unscaled matrix.

        With `by_kinds`, plain numbers are read by their kinds too.

        :meta private:
        """
        stated = self.check_parameters()
        table = self.as_read(table)
        if self.vectorizer is None:
            stated = with_picture_kinds(table, stated, PUT_A_FEATURIZER_FIRST)
        labels = self._step_labels(table, target)
        reader, matrix = _choose_reader(
            table, self.vectorizer, stated, labels, (), by_kinds
        )
        if matrix.shape[1] == 0:
            raise nothing_to_learn(table)
        return reader, matrix

    def fit_table(
        self,
        table: Table,
        target: Target | None = None,
        *,
        public_texts: Sequence[str] = (),
        word_pairs: bool = False,
        is_embedding: bool = False,
    ) -> Reading:
        """Fit on a domain's rows, and return all their Features.

        The words of `public_texts` are kept even if only one row has them. `word_pairs`
        adds those of each text. `is_embedding` says that the columns are one embedding.

        :meta private:
        """
        table = self.as_read(table)
        fitted, rows = self._fit_blocks(
            table, target, public_texts, word_pairs, is_embedding
        )
        features = fitted.scale_compactly(rows)
        return Reading(fitted, table, features, rows.named, fitted.reader.feature_names)

    @one_blas_thread()
    def _fit_blocks(
        self,
        table: Table,
        target: Target | None,
        public_texts: Sequence[str] = (),
        word_pairs: bool = False,
        is_embedding: bool = False,
    ) -> tuple[FittedFeaturizer, Unscaled]:
        stated = self.check_parameters()
        if self.vectorizer is None:
            # Outside the cached call, as it depends on which files are there.
            cure = None if self._reads_pictures else GIVE_AN_ENCODER
            stated = with_picture_kinds(table, stated, cure)
        memory = read_memory(self.memory)
        reader, matrix, blocks = cached_call(
            memory,
            _fit_named_columns,
            table,
            self.vectorizer,
            stated,
            self._step_labels(table, target),
            sorted(set(public_texts)),
            self.lsa_components or _DEFAULT_LSA_COMPONENTS,
            self.scale,
            is_embedding,
        )
        # With a vectorizer of their own, users have chosen which terms count.
        word_pairs = word_pairs and self.vectorizer is None
        encoders, image_encoder = resolve_encoders(
            self.encoder, self.image_encoder, [table], stated
        )
        resources = Resources(encoders, image_encoder, word_pairs, memory, self.verbose)
        added = [
            pair
            for column, kind in reader.kinds_in_use.items()
            for pair in kind_named(kind).fit_added_blocks(table, column, resources)
        ]
        blocks = [*blocks, *(fit_added_block(*pair, blocks) for pair in added)]
        if all(block.content == Content.WORD_PAIRS for block in blocks):
            raise nothing_to_learn(table)
        keeps_words = self.lsa_components is None
        fitted = FittedFeaturizer(reader, place_blocks(blocks), keeps_words)
        return fitted, Unscaled(matrix, [values for _, values in added])

    def _step_labels(self, table: Table, target: Target | None) -> StepLabels | None:
        if not reads_labels(self.vectorizer):
            return None
        if target is None or not target.labelled.size:
            raise InputError(
                "The vectorizer has steps that read labels, but no row of "
                f"{table.name} has one. Label some rows, or leave those steps out."
            )
        indicators = target.indicators(target.labelled)
        if target.family.is_exclusive:
            return StepLabels(target.labelled, indicators.argmax(axis=1))
        return StepLabels(target.labelled, indicators.astype(int))

    def _attributes_to_save(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return attributes | {
            "encoder": saved_encoder(self.encoder),
            "image_encoder": saved_image_encoder(self.image_encoder),
        }

    def __sklearn_clone__(self) -> Self:
        # An encoder can take gigabytes and is never modified, so clones share it.
        return clone_sharing(self, ("encoder", "image_encoder"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.input_tags.allow_nan = self.vectorizer is None
        return tags


def _read_step_target(y: ArrayLike, table: Table) -> Target:
    try:
        return read_target(y, len(table), index=table.index)
    except AmbiguousLabelError as error:
        raise AmbiguousLabelError(
            error.message,
            in_python="Featurizer cannot be told which. Give the vectorizer to "
            "HeteroEmbeddingClassifier, or put None in the rows that have no label.",
            value=error.value,
        ) from None


def _choose_reader(
    table: Table,
    vectorizer: Transformer,
    stated: KindNames,
    labels: StepLabels | None,
    public_texts: Sequence[str],
    by_kinds: bool = False,
) -> tuple[Reader, Matrix]:
    """Choose the reader that suits the rows, and fit it."""
    if stated and (vectorizer is not None or table.form is Form.SPARSE):
        raise ValueError(
            "column_kinds applies to a table that skhet reads by itself, and not to a "
            "sparse matrix or beside a vectorizer. Leave it out."
        )
    if vectorizer is not None:
        return VectorizerReader.fit(table, vectorizer, labels)
    if stated or by_kinds or not is_matrix(table):
        return KindsReader.fit(table, stated, public_texts)
    return MatrixReader.fit(table)


def is_matrix(table: Table) -> bool:
    """Tell whether the rows are only numbers, with no gap and no identifier."""
    if not table.holds_only_numbers:
        return False
    is_tabular = table.form in (Form.FRAME, Form.RECORDS)
    return not (is_tabular and has_identifier(table.cells))


def _fit_named_columns(
    table: Table,
    vectorizer: Transformer,
    stated: KindNames,
    labels: StepLabels | None,
    public_texts: Sequence[str],
    n_components: int,
    scale: str | bool,
    is_embedding: bool,
) -> tuple[Reader, Matrix, list[Block]]:
    """Fit the reader and its blocks. `memory` caches this call as a whole."""
    reader, matrix = _choose_reader(table, vectorizer, stated, labels, public_texts)
    sample = matrix[sample_rows(matrix.shape[0])]
    if is_embedding:
        spans = [Span("embedding", Content.EMBEDDING, np.arange(matrix.shape[1]))]
    else:
        spans = [
            part
            for span in reader.spans(sample)
            for part in split_numbers(span, sample, n_components)
        ]
    has_pictures = Image.name in stated.values()
    blocks = fit_named_blocks(
        spans, sample, n_components, scale, beside_pictures=has_pictures
    )
    return reader, matrix, blocks


def _input_names(fitted: FittedFeaturizer, named: np.ndarray | None) -> np.ndarray:
    """Name the output columns, given the names of the reader's matrix."""
    names = np.empty(fitted.n_sparse + fitted.n_own_dense, dtype=object)
    for block in fitted.blocks:
        for columns in (block.columns, block.lsa_columns):
            names[columns] = [f"{block.name}[{i}]" for i in range(len(columns))]
    if named is None:
        named = np.array([feature_name(i) for i in range(len(fitted.named_columns))])
    names[fitted.named_columns] = named
    if not fitted.keeps_words:
        return names[fitted.n_sparse :]
    added = [block.columns for block in fitted.added_blocks]
    return names[np.concatenate([fitted.named_columns, *added])]
