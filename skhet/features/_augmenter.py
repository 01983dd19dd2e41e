"""Zhang's transfer: the raw columns, and RBM features learnt from other rows."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import (
    VersionedStateMixin,
    WholeCopyMixin,
    restored_on_error,
)
from skhet._validation import check_number, check_option, check_transformer
from skhet.data._cache import cached_call, read_memory
from skhet.data._domain import as_domains, check_has_rows, without_rows
from skhet.data._rows import Matrix, apply_vectorizer, frame_as_pandas, reads_texts
from skhet.features._alignment import (
    KernelAlignmentSelector,
    check_selector_parameters,
    select_columns,
)
from skhet.features._auxiliary import SharedColumns, share_columns
from skhet.features._inputs import RangeVectorizer, read_classes, read_target
from skhet.features._rbm import StackedRBM, check_rbm_parameters
from skhet.features._visible import canonical, check_values, choose_units
from skhet.features._weight import alignment_ratio, spread, validated_weight
from skhet.preparation._input import read_input, reference_rows

_VECTORIZERS = ("vectorizer_", "rbm_vectorizer_")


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
    hidden_layer_sizes : int or sequence of int, default=(256,)
        The units in each layer, from the bottom up. Use fewer for speed, and more for
        large, varied data.
    visible : {"auto", "bernoulli", "counts", "gaussian"}, default="auto"
        The visible units, as in `StackedRBM`. Set it if ``rbm_.visible_`` is wrong.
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
    max_features : int or None, default=10000
        The RBM sees only this many columns, those with the most non-zeros. Lower it for
        speed. The raw block keeps them all.
    cd_steps : int, default=1
        Gibbs steps in each update. More are slower and less biased.
    learning_rate : float, default=0.003
        The typical change of a weight in one update. Lower it if features saturate.
    alpha : float, default=0.5
        Weight decay. Raise it if features saturate, and lower it if they are dead.
    batch_size : int, default=128
        Rows in each update. Lower it to save memory.
    max_iter : int or "auto", default="auto"
        Epochs for each layer. "auto" is enough for 800 updates, from 2 to 100. Raise it
        if the loss is still falling.
    early_stopping : bool, default=False
        Set it, with a large `max_iter`, to keep the epoch with the best held-out loss.
    validation_fraction : float, default=0.1
        The share of rows that early stopping holds out. Raise it if rows are few.
    n_iter_no_change : int, default=5
        Epochs without progress before early stopping. Raise it if the loss is noisy.
    tol : float, default=1e-4
        The relative fall of the loss that counts as progress. Raise it to stop sooner.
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

    def __init__(
        self,
        auxiliary: Any = None,
        *,
        vectorizer: Any = None,
        hidden_layer_sizes: Any = (256,),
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
        missing_label: Any = None,
        memory: Any = None,
        verbose: int = 0,
        random_state: Any = None,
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

    def fit(self, X: Any, y: Any) -> Self:
        """Train the RBM, then select and weigh its features on the labelled rows.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The target's rows.
        y : array-like of shape (n_samples,)
            Labels of at least two classes. Rows may be unlabelled.

        Returns
        -------
        self : RBMFeatureAugmenter
            The fitted transformer.
        """
        rbm, selector = self._checked_parts()
        domains = as_domains(self.auxiliary, "auxiliary")
        check_has_rows(domains, "auxiliary")
        memory = read_memory(self.memory)
        with restored_on_error(self):
            rows, vectorizer = read_target(self, X, domains)
            codes, labelled = read_classes(y, rows.shape[0], self.missing_label)
            names = getattr(self, "feature_names_in_", None)
            data = share_columns(rows, names, domains, vectorizer)
            self.vectorizer_ = data.vectorizer
            self.rbm_vectorizer_ = data.rbm_vectorizer
            self.n_raw_features_ = data.raw.shape[1]
            self._reference_rows = reference_rows(
                rows, getattr(self, "column_kinds_", None)
            )

            parameters = rbm.get_params()
            auxiliary, parameters["visible"] = _training_rows(data, self.visible)
            self.rbm_ = cached_call(memory, _train_rbm, auxiliary, **parameters)
            self.n_iter_ = self.rbm_.n_iter_

            features = self.rbm_.transform(data.visible)
            self.selector_ = selector.fit(features[labelled], codes)
            self._fit_weight(canonical(data.raw), features, codes, labelled)
        return self

    def transform(self, X: Any) -> Any:
        """Return the raw columns, followed by the weighted features.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            Rows like those given to `fit`.

        Returns
        -------
        augmented : ndarray or CSR matrix of shape (n_samples, n_raw + n_selected)
            Sparse if the raw columns are.
        """
        check_is_fitted(self)
        rows = read_input(self, frame_as_pandas(X), self.vectorizer_)
        raw = visible = apply_vectorizer(self.vectorizer_, rows)
        if self.rbm_vectorizer_ is not None:
            visible = apply_vectorizer(self.rbm_vectorizer_, rows)
        selected = self.rbm_.transform(visible)[:, self.selector_.get_support()]
        block = self.weight_ * self.scale_ * (selected - self.offset_)
        block = block.astype(raw.dtype)
        if sparse.issparse(raw):
            return sparse.hstack([raw, type(raw)(block)], format="csr")
        return np.hstack([raw, block])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the raw columns' names, then those of the selected features.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns, as in scikit-learn.

        Returns
        -------
        names : ndarray of str objects
            Feature i of `rbm_` is called ``"stackedrbm{i}"``.
        """
        check_is_fitted(self)
        if self.vectorizer_ is None:
            raw = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        else:
            try:
                raw = self.vectorizer_.get_feature_names_out(input_features)
            except AttributeError:
                raw = [f"x{column}" for column in range(self.n_raw_features_)]
        selected = self.rbm_.get_feature_names_out()[self.selector_.get_support()]
        return np.array([*raw, *selected], dtype=object)

    @property
    def column_kinds_(self) -> dict[Any, str]:
        """How each column was read, where the default vectorizer read them."""
        return self.vectorizer_.column_kinds_

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "rbm_" in state:
            state["auxiliary"] = without_rows(state["auxiliary"])
        for name in _VECTORIZERS:
            if isinstance(state.get(name), RangeVectorizer):
                state[name] = state[name].to_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in _VECTORIZERS:
            if isinstance(saved := vars(self).get(name), dict):
                setattr(self, name, RangeVectorizer.from_state(saved))

    def _checked_parts(self) -> tuple[StackedRBM, KernelAlignmentSelector]:
        """Refuse any invalid parameter, and return the unfitted RBM and selector."""
        check_transformer(self.vectorizer, "vectorizer")
        if isinstance(self.weight, str | bool | None):
            check_option(self.weight, "weight, unless a number,", ["auto", "alignment"])
        else:
            check_number(self.weight, "weight", closed="left")
        names = StackedRBM().get_params()
        rbm = StackedRBM(**{name: getattr(self, name) for name in names})
        check_rbm_parameters(rbm)
        selector = KernelAlignmentSelector(
            self.k, centered=self.centered, method=self.method
        )
        check_selector_parameters(selector)
        return rbm, selector

    def _fit_weight(
        self, raw: Matrix, features: np.ndarray, codes: np.ndarray, labelled: np.ndarray
    ) -> None:
        selected = features[:, self.selector_.get_support()].astype(np.float64)
        to_raw_spread = spread(raw) / spread(selected)
        if self.centered:
            self.offset_, self.scale_ = selected.mean(axis=0), to_raw_spread
        else:
            self.offset_, self.scale_ = np.zeros(selected.shape[1]), 1.0

        def select(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
            _, kept = select_columns(
                features, codes, self.k, self.centered, self.method
            )
            return kept

        if self.weight == "auto":
            relative = validated_weight(
                raw[labelled], features[labelled], codes, select
            )
            self.weight_ = relative if self.centered else relative * to_raw_spread
        elif self.weight == "alignment":
            self.weight_ = alignment_ratio(
                raw[labelled], selected[labelled], codes, self.centered
            )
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


def _training_rows(data: SharedColumns, visible: str) -> tuple[Matrix, str]:
    """Return the rows to train on and their units, once sure that X fits them too."""
    auxiliary = canonical(data.auxiliary)
    units = choose_units(auxiliary) if visible == "auto" else visible
    if (visible, units) == ("auto", "bernoulli") and reads_texts(data.vectorizer):
        # No auxiliary text repeats a word, but a later text may.
        units = "counts"
    check_values(auxiliary, units)
    try:
        check_values(canonical(data.visible), units)
    except ValueError as error:
        raise ValueError(
            f"X is unlike the auxiliary rows, which earlier Pipeline steps never see. "
            f"{error}"
        ) from None
    return auxiliary, units


def _train_rbm(X: Matrix, **parameters: Any) -> StackedRBM:
    return StackedRBM(**parameters).set_output(transform="default").fit(X)
