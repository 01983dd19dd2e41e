"""Zhang's transfer: the raw columns, and RBM features learnt from other rows."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import VersionedStateMixin, WholeCopyMixin, restored_on_error
from skhet._validation import check_number, check_option, check_transformer
from skhet.columns._kinds import KindNames
from skhet.data._cache import MemoryLike, cached_call, read_memory
from skhet.data._domain import Domain, as_domains, check_has_rows, without_rows
from skhet.data._rows import Matrix, Rows, frame_as_pandas
from skhet.data._table import Table, feature_name
from skhet.features._alignment import (
    KernelAlignmentSelector,
    SelectionRule,
    joint_alignment,
)
from skhet.features._auxiliary import share_columns
from skhet.features._inputs import canonical, labelled_codes
from skhet.features._rbm import StackedRBM, check_values, choose_units
from skhet.features._weight import rms_radius, validated_weight
from skhet.reading._columns import check_columns, record_columns
from skhet.reading._readers import Reader
from skhet.reading._steps import Transformer, reads_texts
from skhet.target._marks import MissingLabel


class RBMFeatureAugmenter(
    WholeCopyMixin, VersionedStateMixin, TransformerMixin, BaseEstimator
):
    """Append RBM features, learnt from auxiliary rows, to the raw columns.

    Trains a `StackedRBM` on `auxiliary`, selects its features by kernel alignment
    with the labels, and outputs the raw columns and then the weighted features (Eq. 4
    of Zhang's "Deep Transfer Learning via Restricted Boltzmann Machine for Document
    Classification"). Sparse input gives sparse output.
    ``centered=False, weight="alignment"`` is the published method.

    Parameters
    ----------
    auxiliary : Domain, list of Domain or None, default=None
        The rows that train the RBM; their labels are not used. The target's
        unlabelled rows help most, and belong here too. None trains on `X`.
        DataFrames are matched to `X` by column name. Unnamed columns cannot be
        checked: they must mean the same as those of `X`, in the same order.
    vectorizer : transformer, default=None
        Give one to make the columns yourself; by default rows are read as
        `HeteroEmbeddingClassifier` reads them, with numbers beside texts or categories
        scaled from 0 to 1. It is fitted on the auxiliary rows and `X` together. The RBM
        reads both through a clone that is fitted on the auxiliary rows alone.
    hidden_layer_sizes, visible
        The RBM's layers and visible units, as in `StackedRBM`.
    k : int, float or "all", default=0.5
        The count or fraction of the RBM's features to keep. Search it.
    centered : bool, default=True
        Whether to select by centred alignment, and give the features the raw columns'
        spread. Use False for the paper's alignment and plain probabilities.
    method : {"rank", "greedy"}, default="rank"
        Use "greedy" if many features are alike, as in `KernelAlignmentSelector`.
    weight : "auto", "alignment" or float, default="auto"
        What multiplies the features. "auto" cross-validates it, so give a number if
        labels are too few for that. "alignment" is the paper's b.
    max_features, cd_steps, learning_rate, alpha, batch_size, max_iter
        How the RBM is trained, as in `StackedRBM`. The raw block keeps all columns.
    early_stopping, validation_fraction, n_iter_no_change, tol
        When its training stops, as in `StackedRBM`.
    missing_label : number, np.nan or str, default=None
        Set it if a value such as -1 marks the rows that have no label.
    memory : str, path or joblib.Memory, default=None
        Give a folder to train the RBM only once in a search.
    verbose : int or bool, default=0
        Set it to show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Set it for repeatable results.

    Attributes
    ----------
    rbm_ : StackedRBM
        The trained RBM.
    selector_ : KernelAlignmentSelector
        The scores of its features, and which are kept.
    weight_ : float
        The weight in use. The appended block is
        ``weight_ * scale_ * (features - offset_)``.
    offset_ : ndarray of shape (n_selected,)
        The means of the selected features on `X`, or zeros with ``centered=False``.
    scale_ : float
        What gives them the raw columns' spread, or 1 with ``centered=False``.
    vectorizer_ : transformer or None
        The fitted vectorizer of the raw block.
    rbm_vectorizer_ : transformer or None
        The fitted vectorizer of the RBM, or None if the RBM reads the raw block.
    reader_ : object
        How the cells of `X` are read. Its parts may change between releases.
    column_kinds_ : dict
        How each column was read, such as "text" or "date". Empty with a `vectorizer`.
    n_raw_features_ : int
        The width of the raw block.
    n_iter_ : int
        The most epochs that a layer ran.
    n_features_in_ : int
        The number of columns seen in `fit`. Not set for texts.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhet import Domain, RBMFeatureAugmenter
    >>> X, y = load_digits(return_X_y=True)
    >>> augmenter = RBMFeatureAugmenter(Domain(X[50:]), k=20, max_iter=5)
    >>> augmenter.fit_transform(X[:50], y[:50]).shape
    (50, 84)
    """

    _saved_helpers: ClassVar[Mapping[str, str]] = {
        "raw_reader": "_raw_reader",
        "visible_reader": "_visible_reader",
    }

    def __init__(
        self,
        auxiliary: Domain | Sequence[Domain] | None = None,
        *,
        vectorizer: Transformer = None,
        hidden_layer_sizes: int | Sequence[int] = (256,),
        visible: str = "auto",
        k: int | float | str = 0.5,
        centered: bool = True,
        method: str = "rank",
        weight: float | str = "auto",
        max_features: int | None = 10_000,
        cd_steps: int = 1,
        learning_rate: float = 0.003,
        alpha: float = 0.5,
        batch_size: int = 128,
        max_iter: int | str = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        tol: float = 1e-4,
        missing_label: MissingLabel = None,
        memory: MemoryLike = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.auxiliary = auxiliary
        self.vectorizer = vectorizer
        self.hidden_layer_sizes = hidden_layer_sizes
        self.visible = visible
        self.k = k
        self.centered = centered
        self.method = method
        self.weight = weight
        self.max_features = max_features
        self.cd_steps = cd_steps
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.missing_label = missing_label
        self.memory = memory
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        """Train the RBM, then select and weigh its features on the labelled rows.

        `X` may hold numbers, texts or a table. `y` needs labels of at least two
        classes, and may leave rows unlabelled.
        """
        check_transformer(self.vectorizer, "vectorizer")
        if isinstance(self.weight, str | bool | None):
            check_option(self.weight, "weight, unless a number,", ["auto", "alignment"])
        else:
            check_number(self.weight, "weight", closed="left")
        rule = SelectionRule(self.k, self.centered, self.method)
        domains = as_domains(self.auxiliary, "auxiliary")
        check_has_rows(domains, "auxiliary")
        memory = read_memory(self.memory)
        table = self._table(X)
        labelled, codes = labelled_codes(y, table, self.missing_label)
        with restored_on_error(self):
            data = share_columns(table, domains, self.vectorizer)
            self._raw_reader = data.raw_reader
            self._visible_reader = data.visible_reader
            self.n_raw_features_ = data.raw.shape[1]
            record_columns(self, self.reader_)

            auxiliary = canonical(data.auxiliary)
            settings = {name: getattr(self, name) for name in StackedRBM().get_params()}
            settings["visible"] = self._visible_units(auxiliary, data.visible)
            self.rbm_ = cached_call(memory, _train_rbm, auxiliary, **settings)
            self.n_iter_ = self.rbm_.n_iter_

            features = self.rbm_.transform(data.visible)
            self.selector_ = KernelAlignmentSelector(
                self.k, centered=self.centered, method=self.method
            )
            self.selector_.fit(features[labelled], codes)
            self._fit_weight(canonical(data.raw), features, labelled, codes, rule)
        return self

    def transform(self, X: Rows) -> Matrix:
        """Return the raw columns, followed by the weighted features.

        The result is a CSR matrix if the raw columns are sparse.
        """
        check_is_fitted(self)
        table = check_columns(self, self._table(X), self.reader_)
        raw = visible = self._raw_reader.transform(table)
        if self._visible_reader is not None:
            visible = self._visible_reader.transform(table)
        selected = self.rbm_.transform(visible)[:, self.selector_.get_support()]
        block = self.weight_ * self.scale_ * (selected - self.offset_)
        block = block.astype(raw.dtype)
        if sparse.issparse(raw):
            return sparse.hstack([raw, type(raw)(block)], format="csr")
        return np.hstack([raw, block])

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Return the raw columns' names, then "stackedrbm{i}" for each kept feature."""
        check_is_fitted(self)
        if self.vectorizer_ is None:
            raw = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        else:
            try:
                raw = self.vectorizer_.get_feature_names_out(input_features)
            except AttributeError:
                raw = list(map(feature_name, range(self.n_raw_features_)))
        selected = self.rbm_.get_feature_names_out()[self.selector_.get_support()]
        return np.array([*raw, *selected], dtype=object)

    @property
    def reader_(self) -> Reader:
        return self._raw_reader.reader

    @property
    def column_kinds_(self) -> KindNames:
        return self.reader_.column_kinds

    @property
    def vectorizer_(self) -> Transformer:
        return self._raw_reader.vectorizer

    @property
    def rbm_vectorizer_(self) -> Transformer:
        if self._visible_reader is None:
            return None
        return self._visible_reader.vectorizer

    def _attributes_to_save(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "rbm_" not in attributes:
            return attributes
        return attributes | {"auxiliary": without_rows(self.auxiliary)}

    def _table(self, X: Rows) -> Table:
        """Return `X` as a Table, of a pandas frame if there is a vectorizer.

        The vectorizer is fitted on `X` and the auxiliary rows, which are stacked in
        pandas.
        """
        return Table.of(X if self.vectorizer is None else frame_as_pandas(X))

    def _visible_units(self, auxiliary: Matrix, X: Matrix) -> str:
        """Choose the units for the auxiliary rows, and check that `X` fits them too."""
        units = self.visible
        if units == "auto":
            units = choose_units(auxiliary)
            if units == "bernoulli" and reads_texts(self.vectorizer):
                # No auxiliary text repeats a word, but a later text may.
                units = "counts"
        check_values(auxiliary, units)
        try:
            check_values(canonical(X), units)
        except ValueError as error:
            raise ValueError(
                "X is unlike the auxiliary rows, which earlier Pipeline steps never "
                f"see. {error}"
            ) from None
        return units

    def _fit_weight(
        self,
        raw: Matrix,
        features: np.ndarray,
        labelled: np.ndarray,
        codes: np.ndarray,
        rule: SelectionRule,
    ) -> None:
        """Set `offset_` and `scale_` on all the rows, and `weight_` on the labelled."""
        selected = features[:, self.selector_.get_support()].astype(np.float64)
        to_raw_radius = rms_radius(raw) / rms_radius(selected)
        if self.centered:
            self.offset_ = selected.mean(axis=0)
            self.scale_ = to_raw_radius
        else:
            self.offset_ = np.zeros(selected.shape[1])
            self.scale_ = 1.0

        if self.weight == "auto":
            relative = validated_weight(raw[labelled], features[labelled], codes, rule)
            self.weight_ = relative if self.centered else relative * to_raw_radius
        elif self.weight == "alignment":
            # The b of Eq. 4.
            of_raw = joint_alignment(raw[labelled], codes, self.centered)
            of_features = joint_alignment(selected[labelled], codes, self.centered)
            self.weight_ = of_features / of_raw if of_raw >= 1e-12 else 1.0
        else:
            self.weight_ = float(self.weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.input_tags.allow_nan = self.vectorizer is None
        tags.input_tags.positive_only = self.visible in ("bernoulli", "counts")
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _train_rbm(X: Matrix, **parameters: Any) -> StackedRBM:
    return StackedRBM(**parameters).set_output(transform="default").fit(X)
