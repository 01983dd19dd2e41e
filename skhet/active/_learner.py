"""ProactiveLearner: the paper's Algorithm 1, on modAL."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from skhet._persistence import restored_on_error
from skhet._validation import check_count
from skhet.active._candidates import Candidates, as_candidates
from skhet.active._dispatch import choose, score_all
from skhet.active._estimators import before_last_step, class_scores, or_default
from skhet.active._held_rows import Selection, find_twins
from skhet.active._ledger import read_positions
from skhet.active._state import Oracle, StatefulLearner
from skhet.data._labels import labelled_accuracy


def _classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda learner: hasattr(or_default(learner.estimator), method)


class ProactiveLearner(ClassifierMixin, MetaEstimatorMixin, StatefulLearner):
    """Choose the rows to label next, and learn from the answers.

    It can hold the pool (`fit`, `query`, `label`, `run`), be used as the modAL
    ``ActiveLearner`` that it is (``query(X_pool)``, `teach`), or simulate a labelling
    effort on known labels. An error in any method but `run` changes nothing.

    Parameters
    ----------
    estimator : classifier or Pipeline, default=None
        None is a HeteroEmbeddingClassifier. One that cannot use unlabelled rows is
        given only the labelled ones.
    query_strategy : str or callable, default="coverage"
        "coverage", "density_overlap", "projection_entropy", "feature_entropy",
        "random", "entropy", "margin", or any modAL strategy.
    budget : int, default=None
        The number of answers since `fit` at which `run` stops. Labels given to `fit`
        and corrections do not count. None goes on until the pool is empty.
    batch_size : int, default=10
        Rows in one round, the paper's Q.
    simulate : bool, default=False
        Whether `fit` hides `y`, and reveals only the `budget` labels it asks for.
    classes : array-like, default=None
        All classes; other labels are refused. None takes those of a
        HeteroEmbeddingClassifier, or leaves the set open.
    missing_label : int, float or str, default=None
        What marks an unlabelled row in numeric `y`, such as -1 or ``np.nan``. None
        takes that of a HeteroEmbeddingClassifier.
    verbose : int, default=None
        Whether to show a progress bar. None does in `run`, but not in a simulation.
    random_state : int, RandomState or None, default=None
        Seeds the strategies, and the parts of `estimator` that have no seed.

    Attributes
    ----------
    estimator_ : classifier or None
        The fitted clone: None while there is nothing to learn from, and a
        ``DummyClassifier`` while there is only one class.
    classes_ : ndarray of shape (n_classes,)
        `classes`, or those seen so far, or in a simulation all those of `y`.
    labels_ : ndarray of shape (n_rows,)
        The label of each row held, or `missing_label`.
    pool_indices_, skipped_indices_ : ndarray
        Positions of the rows that are still on offer, and of those skipped.
    queried_indices_ : ndarray of shape (n_answers,)
        Positions of the rows answered since `fit`, in order.
    history_ : list of dict
        For each batch of answers: its "indices" and "labels", the mask of those that
        "corrected" a label, and "n_labels", the number of labelled rows after it.
    X_training, y_training : array-like or None
        The labelled rows and their labels, as in modAL.
    n_features_in_ : int
        The number of columns of `X`, unless it held texts.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skhet import ProactiveLearner
    >>> X, y = load_digits(return_X_y=True)
    >>> learner = ProactiveLearner(random_state=0).fit(X[:1200])
    >>> indices, rows = learner.query(n_instances=20)
    >>> learner.label(indices, y[indices]).score(X[1200:], y[1200:]) > 0.75
    True
    """

    # Read by modAL's strategies.
    on_transformed = False

    def __init__(
        self,
        estimator: Any = None,
        query_strategy: str | Callable[..., Any] = "coverage",
        *,
        budget: int | None = None,
        batch_size: int = 10,
        simulate: bool = False,
        classes: Any = None,
        missing_label: Any = None,
        verbose: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.query_strategy = query_strategy
        self.budget = budget
        self.batch_size = batch_size
        self.simulate = simulate
        self.classes = classes
        self.missing_label = missing_label
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start anew with these rows; those without a label become the pool.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The rows. The learner keeps them, without a copy.
        y : array-like of shape (n_samples,), default=None
            Their labels. None means that no row has one.

        Returns
        -------
        self : object
            The fitted learner.
        """
        with restored_on_error(self):
            given = self._start(X, y, hide=self.simulate)
            if self.simulate:
                self._follow(self._simulated_rounds(given), bool(self.verbose))
        return self

    def query(
        self,
        X_pool: Any = None,
        n_instances: int | None = None,
        return_metrics: bool = False,
        **query_kwargs: Any,
    ) -> tuple[Any, ...]:
        """Return the rows most worth labelling; the same until one is answered.

        Parameters
        ----------
        X_pool : array-like, sparse matrix, DataFrame or list of str, default=None
            The rows to choose from. None is the pool that the learner holds.
        n_instances : int, default=None
            How many, if there are that many. None is `batch_size`, or with `X_pool`
            the strategy's own default, as in modAL.
        return_metrics : bool, default=False
            Whether to return the strategy's scores too.
        **query_kwargs : dict
            Passed to the strategy.

        Returns
        -------
        indices : ndarray of shape (n_instances,)
            Positions in `X_pool` or among the rows held, best first.
        rows : array-like, sparse matrix, DataFrame or list of str
            Those rows.
        metrics : ndarray of shape (n_instances,)
            Their scores; only with `return_metrics`.
        """
        check_count(n_instances, "n_instances", optional=True)
        candidates = self._on_offer(X_pool)
        if X_pool is None:
            n_instances = n_instances or self.batch_size
        picks, metrics = choose(self, candidates, n_instances, query_kwargs)
        chosen = candidates.pool[picks]
        if not return_metrics:
            return chosen.positions, chosen.take()
        if metrics is None:
            warnings.warn("The query strategy returns no scores.", stacklevel=2)
        return chosen.positions, chosen.take(), metrics

    def utilities(self, X_pool: Any = None, **query_kwargs: Any) -> np.ndarray:
        """Return the strategy's score of every pool row; higher is better.

        Parameters
        ----------
        X_pool : array-like, sparse matrix, DataFrame or list of str, default=None
            The rows to score. None is the rows that the learner holds.
        **query_kwargs : dict
            Passed to the strategy.

        Returns
        -------
        utilities : ndarray of shape (n_rows,)
            One for each row, and NaN for a held row that is labelled or skipped.
        """
        candidates = self._on_offer(X_pool)
        n_rows = self._ledger.n_rows if X_pool is None else len(candidates)
        utilities = np.full(n_rows, np.nan)
        utilities[candidates.pool.positions] = score_all(self, candidates, query_kwargs)
        return utilities

    def _on_offer(self, X_pool: Any) -> Candidates:
        self._check_parameters()
        if X_pool is not None:
            return as_candidates(self, X_pool)
        check_is_fitted(self)
        return self._candidates(Selection(self._rows, self._ledger.pool))

    def label(self, indices: Any, y: Any) -> Self:
        """Record or correct the labels of held rows, and refit.

        Parameters
        ----------
        indices : int or array-like of int
            Positions among the rows held, as `query` returns them.
        y : label or array-like
            One for each. None, NaN or a blank leaves that row as it is.

        Returns
        -------
        self : object
            The learner.
        """
        check_is_fitted(self)
        with restored_on_error(self):
            self._record(read_positions(indices, self._ledger.n_rows), y)
            self._catch_up()
        return self

    def teach(self, X: Any, y: Any) -> Self:
        """Append labelled rows and refit, as in modAL. No `fit` need come first.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The new rows. A pool row that equals one of them is skipped from now on.
        y : array-like of shape (n_samples,)
            Their labels. A row with none joins the pool.

        Returns
        -------
        self : object
            The learner.
        """
        with restored_on_error(self):
            if not self.__sklearn_is_fitted__():
                self._start(X, y, hide=False)
                return self
            pool, new = self._ledger.pool, self._append(X)
            self._record(new, y)
            twins = find_twins(self._rows, pool, new[self._ledger.is_labelled[new]])
            self._ledger = self._ledger.with_skipped(twins)
            self._catch_up()
        return self

    def skip(self, indices: Any) -> Self:
        """Never offer the rows at these positions again. They can still be labelled."""
        check_is_fitted(self)
        positions = read_positions(indices, self._ledger.n_rows)
        self._ledger = self._ledger.with_skipped(positions)
        return self

    def add_pool(self, X: Any) -> Self:
        """Append unlabelled rows and refit. The rows held keep their positions."""
        check_is_fitted(self)
        with restored_on_error(self):
            self._append(X)
            self._catch_up()
        return self

    def run(self, oracle: Oracle) -> Self:
        """Query, ask and refit until the budget is spent or the pool is empty.

        If the oracle raises or is interrupted, the answers so far are kept, and
        calling `run` again goes on from there.

        Parameters
        ----------
        oracle : callable
            ``oracle(indices)`` returns the labels of those rows, or yields them one
            by one. A row left blank stays in the pool, for a later `run`.

        Returns
        -------
        self : object
            The learner.
        """
        check_is_fitted(self)
        self._check_parameters()
        if not callable(oracle):
            raise TypeError(
                "oracle must be a function from positions to labels, such as "
                f"lambda indices: y[indices]; got {type(oracle).__name__}."
            )
        rounds = self._rounds(oracle, np.ones(self._ledger.n_rows, dtype=bool))
        self._follow(rounds, self.verbose is None or bool(self.verbose))
        return self

    def _follow(self, rounds: Iterator[int], show: bool) -> None:
        done = len(self._ledger.answered)
        total = done + len(self._ledger.pool)
        total = total if self.budget is None else min(total, max(self.budget, done))
        with tqdm(total=total, initial=done, unit="label", disable=not show) as bar:
            for n_answers in rounds:
                bar.update(n_answers - done)
                done = n_answers

    def _model(self) -> Any:
        check_is_fitted(self)
        self._catch_up()
        if self.estimator_ is None:
            raise NotFittedError(
                "This ProactiveLearner cannot predict yet, as no row has a label. "
                "Call query, then label or teach."
            )
        return self.estimator_

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, of shape (n_samples,)."""
        model = self._model()
        codes = np.searchsorted(model.classes_, model.predict(X))
        return self.classes_[self._class_positions[codes]]

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return shape (n_samples, n_classes), with 0 for a class not yet learnt."""
        return self._for_all_classes(self._model().predict_proba(X), 0)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the class scores, or for two classes the second minus the first."""
        model = self._model()
        is_constant = len(model.classes_) == 1
        scores = model.predict_proba(X) if is_constant else class_scores(model, X)
        scores = self._for_all_classes(scores, scores.min(axis=1, keepdims=True) - 1)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _for_all_classes(self, values: np.ndarray, fill: Any) -> np.ndarray:
        widened = np.full((len(values), len(self.classes_)), fill, dtype=values.dtype)
        widened[:, self._class_positions] = values
        return widened

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        missing_label = self._setting("missing_label")
        return labelled_accuracy(y, self.predict(X), missing_label, sample_weight)

    def transform_without_estimating(self, X: Any) -> Any:
        """Return `X` after all steps of a Pipeline but the last, as in modAL."""
        return before_last_step(self._model(), X)

    @property
    def labels_(self) -> np.ndarray:
        return self._ledger.aligned_labels(self._setting("missing_label"))

    @property
    def pool_indices_(self) -> np.ndarray:
        return self._ledger.pool

    @property
    def skipped_indices_(self) -> np.ndarray:
        return np.flatnonzero(self._ledger.is_skipped)

    @property
    def queried_indices_(self) -> np.ndarray:
        return self._ledger.answered

    @property
    def history_(self) -> list[dict[str, Any]]:
        return list(self._ledger.history)

    @property
    def X_training(self) -> Any:
        if self.y_training is None:
            return None
        return Selection(self._rows, np.flatnonzero(self._ledger.is_labelled)).take()

    @property
    def y_training(self) -> np.ndarray | None:
        has_labels = self.__sklearn_is_fitted__() and self._ledger.labels.size
        return self._ledger.labels.copy() if has_labels else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(or_default(self.estimator)).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        tags.input_tags.positive_only = inner.positive_only
        return tags
