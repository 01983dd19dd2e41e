"""A stack of restricted Boltzmann machines, as a transformer."""

from dataclasses import fields
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted

from skhet._exceptions import warn
from skhet._persistence import VersionedStateMixin, restored_on_error
from skhet._validation import (
    check_count,
    check_fits_in_memory,
    check_number,
    check_option,
    check_seed,
)
from skhet.data._rows import Matrix
from skhet.features import _visible
from skhet.features._contrastive import (
    Layer,
    Schedule,
    hidden_probabilities,
    initial_layer,
    split_rows,
    train_layer,
)
from skhet.features._inputs import read_matrix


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
        The units of the first layer; those above are Bernoulli.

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
        hidden_layer_sizes: Any = (256,),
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
        random_state: Any = None,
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the layers, from the bottom up.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : ignored
            Present for use in a Pipeline.

        Returns
        -------
        self : StackedRBM
            The fitted transformer.
        """
        sizes = check_rbm_parameters(self)
        with restored_on_error(self):
            X = read_matrix(self, X, reset=True)
            _check_memory(self, sizes, *X.shape)
            auto = self.visible == "auto"
            self.visible_ = _visible.choose_units(X) if auto else self.visible
            _visible.check_values(X, self.visible_)
            self.columns_ = _visible.commonest_columns(X, self.max_features)
            X = self._seen_columns(X)
            self._fit_layers(self._fit_encoding(X), sizes)
            sample = X[:: max(1, X.shape[0] // 512)]
            _warn_if_stuck(self._features(sample), sizes)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the probability of each hidden unit, with the first layer first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        features : ndarray of shape (n_samples, sum(hidden_layer_sizes))
            float32 for float32 input, and otherwise float64.
        """
        check_is_fitted(self)
        X = read_matrix(self, X, reset=False)
        _visible.check_values(X, self.visible_)
        return self._features(self._seen_columns(X))

    @property
    def loss_curve_(self) -> list[float]:
        """The first layer's reconstruction loss after each epoch."""
        return self.loss_curves_[0]

    @property
    def _n_features_out(self) -> int:
        return sum(map(len, self.intercepts_hidden_))

    def _seen_columns(self, X: Matrix) -> Matrix:
        return X if len(self.columns_) == X.shape[1] else X[:, self.columns_]

    def _fit_encoding(self, X: Matrix) -> Matrix:
        """Learn how rows become visible units, and return the rows to train on."""
        self.mean_: np.ndarray | None = None
        self.scale_: np.ndarray | None = None
        self.row_length_: float | None = None
        if self.visible_ == "gaussian":
            self.mean_, self.scale_ = _visible.column_moments(X)
        elif self.visible_ == "counts":
            X = _visible.as_word_counts(X)
            self.row_length_ = float(np.rint(X.sum(axis=1)).mean(dtype=np.float64))
        return X

    def _standardised(self, X: Matrix) -> np.ndarray:
        X = _visible.dense(X)
        return X if self.mean_ is None else (X - self.mean_) / self.scale_

    def _fit_layers(self, X: Matrix, sizes: list[int]) -> None:
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        rng = np.random.default_rng(seed)
        schedule = Schedule(**{f.name: getattr(self, f.name) for f in fields(Schedule)})
        split = split_rows(X.shape[0], schedule, rng)
        units = self.visible_
        keep_sparse = units == "counts" or (
            units == "bernoulli" and _visible.is_mostly_zeros(X)
        )
        if keep_sparse:
            X = sparse.csr_array(X, dtype=np.float32)
        layers: list[Layer] = []

        def read_batch(rows: np.ndarray) -> Matrix:
            """Return the visible units of the layer in training."""
            batch = X[rows] if keep_sparse else _visible.dense(X[rows])
            if layers:
                batch = self._propagate(batch, layers)[-1]
            elif not keep_sparse:
                batch = self._standardised(batch)
            return batch.astype(np.float32, copy=False)

        self.loss_curves_ = []
        for size in sizes:
            if layers:
                units, start = "bernoulli", read_batch(split[0][: self.batch_size])
            else:
                start = X
            layer = initial_layer(start, size, units, rng)
            layer, losses = train_layer(layer, units, read_batch, split, schedule, rng)
            layers.append(layer)
            self.loss_curves_.append(losses)
        self.coefs_ = [layer.weights for layer in layers]
        self.intercepts_visible_ = [layer.visible_bias for layer in layers]
        self.intercepts_hidden_ = [layer.hidden_bias for layer in layers]
        self.n_iter_ = max(map(len, self.loss_curves_))

    def _propagate(self, X: Matrix, layers: list[Layer]) -> list[np.ndarray]:
        """Return the features of each layer for one batch: Eq. 3."""
        scales = None
        if self.row_length_ is not None:
            # At one length, long documents do not saturate and short ones not fade.
            X = normalize(X, norm="l1") * self.row_length_
            scales = np.full(X.shape[0], self.row_length_)
        elif self.mean_ is not None:
            X = self._standardised(X)
        features = [hidden_probabilities(X, layers[0], scales)]
        for layer in layers[1:]:
            features.append(hidden_probabilities(features[-1], layer))
        return features

    def _features(self, X: Matrix) -> np.ndarray:
        layers = [
            Layer(weights.astype(X.dtype, copy=False), visible_bias, hidden_bias)
            for weights, visible_bias, hidden_bias in zip(
                self.coefs_,
                self.intercepts_visible_,
                self.intercepts_hidden_,
                strict=True,
            )
        ]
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


def check_rbm_parameters(rbm: StackedRBM) -> list[int]:
    """Refuse any invalid parameter of `rbm`, and return its layer sizes."""
    check_option(rbm.visible, "visible", ["auto", "bernoulli", "counts", "gaussian"])
    check_count(rbm.max_features, "max_features", optional=True)
    for name in ("cd_steps", "batch_size", "n_iter_no_change"):
        check_count(getattr(rbm, name), name)
    if not isinstance(rbm.max_iter, str):
        check_count(rbm.max_iter, "max_iter")
    elif rbm.max_iter != "auto":
        raise ValueError(f"max_iter must be 'auto' or a count; got {rbm.max_iter!r}.")
    check_number(rbm.learning_rate, "learning_rate")
    check_number(rbm.alpha, "alpha", closed="left")
    check_number(rbm.tol, "tol", closed="left")
    check_number(rbm.validation_fraction, "validation_fraction", high=1.0)
    check_option(rbm.early_stopping, "early_stopping", [True, False])
    check_scalar(rbm.verbose, "verbose", (Integral, np.bool_), min_val=0)
    check_seed(rbm.random_state)

    sizes = rbm.hidden_layer_sizes
    sizes = list(sizes) if np.iterable(sizes) else [sizes]
    if not sizes:
        raise ValueError("hidden_layer_sizes is empty. Give a size, such as (256,).")
    for size in sizes:
        check_count(size, "Each of hidden_layer_sizes")
    sizes = [int(size) for size in sizes]
    _check_memory(rbm, sizes, n_samples=1, n_features=1)
    return sizes


def _check_memory(
    rbm: StackedRBM, sizes: list[int], n_samples: int, n_features: int
) -> None:
    widths = [min(n_features, int(rbm.max_features or n_features)), *sizes]
    n_weights = sum(below * above for below, above in pairwise(widths))
    batch_values = min(int(rbm.batch_size), n_samples) * sum(widths)
    # float32 weights with a gradient and a copy, a batch's arrays, and the output.
    check_fits_in_memory(
        12 * n_weights + 24 * batch_values + 4 * n_samples * sum(sizes),
        f"An RBM with hidden_layer_sizes={tuple(sizes)}",
        "Use smaller layers, or lower max_features or batch_size.",
    )


def _warn_if_stuck(features: np.ndarray, sizes: list[int]) -> None:
    lowest, highest = features.min(axis=0), features.max(axis=0)
    stuck = (highest < 0.01) | (lowest > 0.99) | (highest - lowest < 1e-3)
    for depth, layer in enumerate(np.split(stuck, np.cumsum(sizes)[:-1]), start=1):
        if layer.mean() >= 0.5:
            warn(
                f"{layer.sum()} of the {len(layer)} features of RBM layer {depth} are "
                "saturated or dead: they barely vary from row to row. Check that the "
                "rows differ and suit the visible units. Lower learning_rate if the "
                "features are near 0 or 1, and raise max_iter if they are near 0.5.",
            )
