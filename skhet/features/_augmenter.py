"""Zhang's transfer: the raw columns, and RBM features learnt from other rows."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import KernelCenterer
from sklearn.utils import Tags
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from skhet._persistence import VersionedStateMixin, WholeCopyMixin, restored_on_error
from skhet._validation import check_number, check_option, check_transformer
from skhet.data._cache import cached_call, read_memory
from skhet.data._domain import as_domains, check_has_rows, without_rows
from skhet.data._labels import deal_folds
from skhet.data._rows import Matrix, apply_vectorizer, frame_as_pandas, reads_texts
from skhet.features._alignment import KernelAlignmentSelector, joint_alignment
from skhet.features._inputs import (
    RangeVectorizer,
    canonical,
    read_classes,
    read_target,
    share_columns,
)
from skhet.features._rbm import StackedRBM, check_values, choose_units
from skhet.preparation._input import read_input, reference_rows

_VECTORIZERS = ("vectorizer_", "rbm_vectorizer_")
# The weights that "auto" tries. Zero is listed twice, as useless features are common.
_CANDIDATES = np.array([0, 0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1, 1.5])
_WEIGHT_WITHOUT_EVIDENCE = 0.2
_MAX_ROWS, _N_FOLDS, _RIDGE_PENALTY = 500, 10, 0.5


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

        `X` may hold numbers, texts or a table. `y` needs labels of at least two
        classes, and may leave rows unlabelled.
        """
        check_transformer(self.vectorizer, "vectorizer")
        if isinstance(self.weight, str | bool | None):
            check_option(self.weight, "weight, unless a number,", ["auto", "alignment"])
        else:
            check_number(self.weight, "weight", closed="left")
        selector = KernelAlignmentSelector(
            self.k, centered=self.centered, method=self.method
        )
        selector._check_parameters()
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
            kinds = getattr(self, "column_kinds_", None)
            self._reference_rows = reference_rows(rows, kinds)

            auxiliary = canonical(data.auxiliary)
            settings = {name: getattr(self, name) for name in StackedRBM().get_params()}
            settings["visible"] = self._visible_units(auxiliary, data.visible)
            self.rbm_ = cached_call(memory, _train_rbm, auxiliary, **settings)
            self.n_iter_ = self.rbm_.n_iter_

            features = self.rbm_.transform(data.visible)
            self.selector_ = selector.fit(features[labelled], codes)
            self._fit_weight(canonical(data.raw), features, codes, labelled)
        return self

    def transform(self, X: Any) -> Any:
        """Return the raw columns, followed by the weighted features.

        The result is a CSR matrix if the raw columns are sparse.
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
        """Return the raw columns' names, then "stackedrbm{i}" for each kept feature."""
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

    def _visible_units(self, auxiliary: Matrix, X: Matrix) -> str:
        """Choose the units for the auxiliary rows, and check that `X` fits them too."""
        units = choose_units(auxiliary) if self.visible == "auto" else self.visible
        has_texts = reads_texts(self.vectorizer_)
        if self.visible == "auto" and units == "bernoulli" and has_texts:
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
        self, raw: Matrix, features: np.ndarray, codes: np.ndarray, labelled: np.ndarray
    ) -> None:
        selected = features[:, self.selector_.get_support()].astype(np.float64)
        to_raw_spread = spread(raw) / spread(selected)
        if self.centered:
            self.offset_, self.scale_ = selected.mean(axis=0), to_raw_spread
        else:
            self.offset_, self.scale_ = np.zeros(selected.shape[1]), 1.0

        raw, features, selected = raw[labelled], features[labelled], selected[labelled]
        if self.weight == "auto":
            relative = validated_weight(raw, features, codes, self.selector_)
            self.weight_ = relative if self.centered else relative * to_raw_spread
        elif self.weight == "alignment":
            # The b of Eq. 4.
            of_raw = joint_alignment(raw, codes, self.centered)
            of_features = joint_alignment(selected, codes, self.centered)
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


def spread(X: Matrix) -> float:
    """Return the rows' root mean square distance from their mean; 1 if all alike."""
    X = X.astype(np.float64, copy=False)
    variances = mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)
    distance = float(np.sqrt(variances.sum()))
    return distance if distance > 1e-12 * abs(X).max() else 1.0


def validated_weight(
    raw: Matrix, features: np.ndarray, codes: np.ndarray, selector: Any
) -> float:
    """Return the features' spread, relative to the raw columns', that predicts best.

    Ridge regression is cross-validated at each candidate weight. Each fold selects
    its own features, since those selected on all the rows would look good on them
    even if they were noise.
    """
    if len(codes) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(len(codes), _MAX_ROWS, replace=False)
        raw, features, codes = raw[rows], features[rows], codes[rows]
    codes = np.unique(codes, return_inverse=True)[1]
    folds = deal_folds(codes, _N_FOLDS)
    tested = folds >= 0
    if len(np.unique(codes[tested])) < 2:
        return _WEIGHT_WITHOUT_EVIDENCE

    targets = np.eye(codes.max() + 1)[codes]
    raw_kernel = _kernel(raw)
    predictions = np.zeros((len(_CANDIDATES), *targets.shape))
    for fold in np.unique(folds[tested]):
        train = folds != fold
        _, kept = selector._select(features[train], codes[train])
        base = _centered(raw_kernel, train)
        added = _centered(_kernel(features[:, kept]), train)
        penalty = _RIDGE_PENALTY * np.eye(train.sum())
        residuals = targets[train] - targets[train].mean(axis=0)
        for predicted, weight in zip(predictions, _CANDIDATES, strict=True):
            kernel = base + weight**2 * added
            dual = np.linalg.solve(kernel[train] + penalty, residuals)
            predicted[~train] = kernel[~train] @ dual
    # With a few dozen labels the best candidate is noisy; the median is steadier.
    posterior = _posterior(predictions[:, tested], targets[tested])
    return float(_CANDIDATES[np.searchsorted(posterior.cumsum(), 0.5)])


def _kernel(X: Matrix) -> np.ndarray:
    X = X.astype(np.float64) / spread(X)
    if not sparse.issparse(X):
        X -= X.mean(axis=0)
    return safe_sparse_dot(X, X.T, dense_output=True)


def _centered(kernel: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return every row's kernel with the training rows, about the latter's mean."""
    centerer = KernelCenterer().set_output(transform="default")
    return centerer.fit(kernel[np.ix_(train, train)]).transform(kernel[:, train])


def _posterior(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weigh the candidates by the Gaussian likelihood of the targets.

    Predictions are taken at their best scale, as a classifier's decisions have none.
    """
    targets = targets - targets.mean(axis=0)
    norms = np.linalg.norm(predictions, axis=(1, 2)) * np.linalg.norm(targets)
    correlations = np.tensordot(predictions, targets) / norms.clip(min=1e-12)
    degrees = len(targets) * (targets.shape[1] - 1)
    log_likelihoods = -degrees / 2 * np.log1p(-(correlations.clip(0, 0.999) ** 2))
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max())
    return likelihoods / likelihoods.sum()
