"""A stack of restricted Boltzmann machines, as a transformer.

Every choice looks at the values and never at their container, so that a sparse
matrix and its dense copy train the same machine.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils import Tags, check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from skhet._exceptions import warn
from skhet._persistence import VersionedStateMixin, restored_on_error
from skhet._threads import one_blas_thread
from skhet._validation import (
    check_count,
    check_fits_in_memory,
    check_number,
    check_option,
    check_seed,
)
from skhet.data._rows import BATCH_ROWS, Matrix, Rows
from skhet.data._table import Table
from skhet.features._contrastive import (
    Layer,
    RowRMSProp,
    c_ordered,
    contrastive_gradient,
    hidden_probabilities,
    initial_layer,
    reconstruction_loss,
)
from skhet.features._inputs import validated_matrix

# Longer rows would saturate the hidden units, and sampling costs a draw a word.
_MAX_WORDS = 300
# Below this density, sparse products are the faster ones.
_SPARSE_BELOW = 0.1
_AUTO_UPDATES = 800
_AUTO_EPOCHS = (2, 100)
_LOSS_ROWS = 256


class StackedRBM(
    VersionedStateMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEstimator,
):
    """Features from every layer of a stack of restricted Boltzmann machines.

    Each layer is trained by contrastive divergence, in float32, on the hidden
    probabilities of the one below (Eq. 1 to 3 of Zhang's "Deep Transfer Learning via
    Restricted Boltzmann Machine for Document Classification"). Sparse input is never
    made dense beyond one batch. Saturated or dead features raise a warning.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(256,)
        The units in each layer, from the bottom up. Use fewer for speed, and more for
        large, varied data.
    visible : {"auto", "bernoulli", "counts", "gaussian"}, default="auto"
        The units of the first layer; those above are Bernoulli. Set it if "auto"
        misjudges your data.

        - "bernoulli" takes values from 0 to 1.
        - "counts" (Replicated Softmax) takes counts, or weights such as tf-idf.
        - "gaussian" takes any numbers, and standardises them.
        - "auto" is "bernoulli" for zeros and ones, "counts" for other non-negative
          data that is mostly zeros or is whole numbers with zeros in most columns,
          and "gaussian" for the rest.
    max_features : int or None, default=10000
        The RBM sees only this many columns, those with the most non-zeros. Lower it for
        speed. None means all.
    cd_steps : int, default=1
        Gibbs steps in each update. Raise it for less bias, at a cost in time.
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
    verbose : int or bool, default=0
        Set it to show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Set it for repeatable results.

    Attributes
    ----------
    visible_ : str
        The visible units in use.
    columns_ : ndarray of shape (n_visible,)
        Positions of the columns that the RBM sees.
    coefs_ : list of ndarray of shape (n_units_below, n_units)
        The weights of each layer.
    intercepts_hidden_ : list of ndarray of shape (n_units,)
        The hidden biases of each layer.
    intercepts_visible_ : list of ndarray of shape (n_units_below,)
        The visible biases of each layer.
    mean_, scale_ : ndarray of shape (n_visible,) or None
        With Gaussian units, what standardises the columns.
    row_length_ : float or None
        With "counts", the mean length of the training rows. `transform` scales every
        row to it.
    loss_curves_ : list of list of float
        For each layer, the reconstruction loss a row after each epoch: on the
        held-out rows with early stopping, and otherwise on 256 training rows.
    loss_curve_ : list of float
        The curve of the first layer.
    n_iter_ : int
        The most epochs that a layer ran.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhet import StackedRBM
    >>> X, _ = load_digits(return_X_y=True)
    >>> rbm = StackedRBM((32, 8), max_iter=10, random_state=0).fit(X)
    >>> rbm.visible_
    'counts'
    >>> rbm.transform(X).shape
    (1797, 40)
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (256,),
        *,
        visible: str = "auto",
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
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.visible = visible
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
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Rows, y: object = None) -> Self:
        """Train the layers on dense or sparse rows, bottom first. `y` is ignored."""
        sizes = self._check_parameters()
        with restored_on_error(self):
            X = validated_matrix(self, Table.of(X), reset=True)
            self._check_memory(sizes, *X.shape)
            self.visible_ = choose_units(X) if self.visible == "auto" else self.visible
            check_values(X, self.visible_)
            self.columns_ = _commonest_columns(X, self.max_features)
            X = self._seen_columns(X)
            self._fit_layers(self._fit_encoding(X), sizes)
            _warn_if_stuck(self._features(X[:: max(1, X.shape[0] // 512)]), sizes)
        return self

    def transform(self, X: Rows) -> np.ndarray:
        """Return the probability of each hidden unit, with the first layer first.

        The result is float32 for float32 input, and otherwise float64.
        """
        check_is_fitted(self)
        X = validated_matrix(self, Table.of(X), reset=False)
        check_values(X, self.visible_)
        return self._features(self._seen_columns(X))

    @property
    def loss_curve_(self) -> list[float]:
        """The first layer's reconstruction loss after each epoch."""
        return self.loss_curves_[0]

    @property
    def _n_features_out(self) -> int:
        return sum(map(len, self.intercepts_hidden_))

    def _check_parameters(self) -> list[int]:
        """Refuse any invalid parameter, and return the layer sizes."""
        units = ["auto", "bernoulli", "counts", "gaussian"]
        check_option(self.visible, "visible", units)
        check_count(self.max_features, "max_features", optional=True)
        for name in ("cd_steps", "batch_size", "n_iter_no_change"):
            check_count(getattr(self, name), name)
        if self.max_iter != "auto":
            check_count(self.max_iter, "max_iter, unless 'auto',")
        check_number(self.learning_rate, "learning_rate")
        check_number(self.alpha, "alpha", closed="left")
        check_number(self.tol, "tol", closed="left")
        check_number(self.validation_fraction, "validation_fraction", high=1.0)
        check_option(self.early_stopping, "early_stopping", [True, False])
        check_scalar(self.verbose, "verbose", (Integral, np.bool_), min_val=0)
        check_seed(self.random_state)
        given = self.hidden_layer_sizes
        sizes = list(given) if np.iterable(given) else [given]
        if not sizes:
            raise ValueError("hidden_layer_sizes is empty. Give a size such as (256,).")
        for size in sizes:
            check_count(size, "Each of hidden_layer_sizes")
        return [int(size) for size in sizes]

    def _check_memory(self, sizes: list[int], n_samples: int, n_features: int) -> None:
        widths = [min(n_features, int(self.max_features or n_features)), *sizes]
        n_weights = sum(below * above for below, above in pairwise(widths))
        batch_values = min(int(self.batch_size), n_samples) * sum(widths)
        # float32 weights with a gradient and a copy, a batch's arrays, and the output.
        check_fits_in_memory(
            12 * n_weights + 24 * batch_values + 4 * n_samples * sum(sizes),
            f"An RBM with hidden_layer_sizes={tuple(sizes)}",
            "Use smaller layers, or lower max_features or batch_size.",
        )

    def _seen_columns(self, X: Matrix) -> Matrix:
        return X if len(self.columns_) == X.shape[1] else X[:, self.columns_]

    def _fit_encoding(self, X: Matrix) -> Matrix:
        """Learn how rows become visible units, and return the rows to train on."""
        self.mean_: np.ndarray | None = None
        self.scale_: np.ndarray | None = None
        self.row_length_: float | None = None
        if self.visible_ == "gaussian":
            self.mean_, self.scale_ = _column_moments(X)
        elif self.visible_ == "counts":
            X = as_word_counts(X)
            self.row_length_ = float(np.rint(X.sum(axis=1)).mean(dtype=np.float64))
        return X

    def _standardised(self, X: Matrix) -> np.ndarray:
        if self.mean_ is None:
            return c_ordered(X)
        return (c_ordered(X) - self.mean_) / self.scale_

    @one_blas_thread()
    def _fit_layers(self, X: Matrix, sizes: list[int]) -> None:
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        rng = np.random.default_rng(seed)
        split = self._split(rng.permutation(X.shape[0]))
        is_thin = _nonzeros(X).mean() < _SPARSE_BELOW * X.shape[0]
        units = self.visible_
        keep_sparse = units == "counts" or (units == "bernoulli" and is_thin)
        if keep_sparse:
            X = sparse.csr_array(X, dtype=np.float32)
        layers: list[Layer] = []

        def read_batch(rows: np.ndarray) -> Matrix:
            """Return the visible units of the layer in training."""
            batch = X[rows] if keep_sparse else c_ordered(X[rows])
            if layers:
                batch = self._propagate(batch, layers)[-1]
            elif not keep_sparse:
                batch = self._standardised(batch)
            return batch.astype(np.float32, copy=False)

        self.loss_curves_ = []
        for size in sizes:
            sample = read_batch(split[0][: self.batch_size]) if layers else X
            layer = initial_layer(sample, size, units, rng)
            layer, losses = self._train(layer, units, read_batch, split, rng)
            layers.append(layer)
            self.loss_curves_.append(losses)
            units = "bernoulli"
        self.coefs_ = [layer.weights for layer in layers]
        self.intercepts_visible_ = [layer.visible_bias for layer in layers]
        self.intercepts_hidden_ = [layer.hidden_bias for layer in layers]
        self.n_iter_ = max(map(len, self.loss_curves_))

    def _split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows to train on, and those to measure the loss on."""
        if not self.early_stopping:
            return rows, rows[:_LOSS_ROWS]
        n_held_out = math.ceil(self.validation_fraction * len(rows))
        if n_held_out >= len(rows):
            raise ValueError(
                f"validation_fraction={self.validation_fraction} leaves no row to train"
                f" on (n_samples={len(rows)}). Lower it, or set early_stopping=False."
            )
        return rows[n_held_out:], rows[:n_held_out]

    def _train(
        self,
        layer: Layer,
        units: str,
        read_batch: Callable[[np.ndarray], Matrix],
        split: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[Layer, list[float]]:
        """Return the trained layer, and its loss a row after each epoch."""
        training, measured = split
        batches = list(gen_batches(len(training), self.batch_size))
        n_epochs = self.max_iter
        if isinstance(n_epochs, str):
            n_epochs = np.clip(math.ceil(_AUTO_UPDATES / len(batches)), *_AUTO_EPOCHS)
        optimizer = RowRMSProp(layer, units, self.learning_rate, self.alpha)
        losses: list[float] = []
        best = layer
        stalled = 0
        title = "RBM {} x {}".format(*layer.weights.shape)
        epochs = tqdm(range(n_epochs), title, unit="epoch", disable=not self.verbose)
        for _ in epochs:
            order = rng.permutation(training)
            for batch in batches:
                X = read_batch(order[batch])
                gradient = contrastive_gradient(X, layer, units, self.cd_steps, rng)
                optimizer.ascend(layer, gradient)
            loss = sum(
                reconstruction_loss(read_batch(measured[batch]), layer, units)
                for batch in gen_batches(len(measured), self.batch_size)
            ) / len(measured)
            if not math.isfinite(loss):
                raise ValueError("The RBM's weights overflowed. Lower learning_rate.")
            lowest = min(losses, default=math.inf)
            losses.append(loss)
            epochs.set_postfix(loss=loss, refresh=False)
            if self.early_stopping:
                if loss < lowest:
                    best = Layer(*(values.copy() for values in layer))
                stalled = 0 if loss < lowest - self.tol * loss else stalled + 1
                if stalled >= self.n_iter_no_change:
                    break
        return best, losses

    def _propagate(self, X: Matrix, layers: list[Layer]) -> list[np.ndarray]:
        """Return the features of each layer for one batch: Eq. 3."""
        scales = None
        if self.row_length_ is not None:
            # At one length, long documents do not saturate, nor short ones fade.
            X = normalize(X, norm="l1") * self.row_length_
            scales = np.full(X.shape[0], self.row_length_)
        elif self.mean_ is not None:
            X = self._standardised(X)
        features = [hidden_probabilities(X, layers[0], scales)]
        for layer in layers[1:]:
            features.append(hidden_probabilities(features[-1], layer))
        return features

    def _features(self, X: Matrix) -> np.ndarray:
        weights = [coef.astype(X.dtype, copy=False) for coef in self.coefs_]
        biases = self.intercepts_visible_, self.intercepts_hidden_
        layers = list(map(Layer, weights, *biases))
        features = np.empty((X.shape[0], self._n_features_out), dtype=X.dtype)
        for batch in gen_batches(X.shape[0], self.batch_size):
            features[batch] = np.hstack(self._propagate(X[batch], layers))
        return features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.visible in ("bernoulli", "counts")
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def choose_units(X: Matrix) -> str:
    """Resolve ``visible="auto"``."""
    values = X.data if sparse.issparse(X) else X
    if values.min(initial=0) < 0:
        return "gaussian"
    filled = _nonzeros(X) / X.shape[0]
    if np.array_equal(values, np.rint(values)):
        if values.max(initial=0) <= 1:
            return "bernoulli"
        # Ages and prices are whole numbers too, but they never reach zero.
        if np.median(filled) < 1:
            return "counts"
    return "counts" if filled.mean() < 0.5 else "gaussian"


def check_values(X: Matrix, units: str) -> None:
    """Refuse values that `units` cannot take."""
    if units == "gaussian":
        return
    values = X.data if sparse.issparse(X) else X
    lowest = values.min(initial=0)
    highest = values.max(initial=0)
    if lowest < 0:
        raise ValueError(
            f"Negative values in data (down to {lowest:g}) do not fit {units!r} "
            "visible units. Fit with visible='gaussian'."
        )
    # The slack is for the rounding of MinMaxScaler.
    if units == "bernoulli" and highest > 1 + 1e-6:
        raise ValueError(
            f"'bernoulli' visible units take values from 0 to 1, but the data reaches "
            f"{highest:g}. Scale it to that range, or fit with visible='counts' or "
            "visible='gaussian'."
        )


def as_word_counts(X: Matrix) -> sparse.csr_array:
    """Scale each row to sum to a whole number of words, at most `_MAX_WORDS`.

    Counts stay as they are. A tf-idf row, whose sum says nothing of its length, gets
    its number of distinct words.
    """
    X = sparse.csr_array(X, dtype=np.float64)
    n_distinct = np.diff(X.indptr)
    lengths = np.rint(np.maximum(X.sum(axis=1), n_distinct)).clip(max=_MAX_WORDS)
    X = normalize(X, norm="l1")
    X.data *= np.repeat(lengths, n_distinct)
    return X.astype(np.float32)


def _nonzeros(X: Matrix) -> np.ndarray:
    """Return the number of non-zeros in each column of a `canonical` matrix."""
    if sparse.issparse(X):
        return np.bincount(X.indices, minlength=X.shape[1])
    return np.count_nonzero(X, axis=0)


def _column_moments(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean, and its standard deviation or 1 if it is constant."""
    scaler = StandardScaler(with_mean=False)
    for batch in gen_batches(X.shape[0], BATCH_ROWS):
        scaler.partial_fit(X[batch].astype(np.float64))
    return scaler.mean_, scaler.scale_


def _commonest_columns(X: Matrix, limit: int | None) -> np.ndarray:
    """Return the sorted positions of the `limit` columns with the most non-zeros."""
    if limit is None or X.shape[1] <= limit:
        return np.arange(X.shape[1])
    # float32, so that rounding does not break ties.
    spread = _column_moments(X)[1].astype(np.float32)
    return np.sort(np.lexsort((-spread, -_nonzeros(X)))[:limit])


def _warn_if_stuck(features: np.ndarray, sizes: list[int]) -> None:
    lowest = features.min(axis=0)
    highest = features.max(axis=0)
    stuck = (highest < 0.01) | (lowest > 0.99) | (highest - lowest < 1e-3)
    for depth, layer in enumerate(np.split(stuck, np.cumsum(sizes)[:-1]), start=1):
        if layer.mean() >= 0.5:
            warn(
                f"{layer.sum()} of the {len(layer)} features of RBM layer {depth} are "
                "saturated or dead: they barely vary from row to row. Check that the "
                "rows differ and suit the visible units. Lower learning_rate if the "
                "features are near 0 or 1, and raise max_iter if they are near 0.5.",
            )
