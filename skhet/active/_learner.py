"""ProactiveLearner: a label store, and a model that is kept in step with it."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skhet._persistence import VersionedStateMixin, public, restored_on_error
from skhet._pipelines import unwrap
from skhet._validation import check_count, check_number, check_option, check_seed
from skhet.active._answers import read_answers, read_positions, read_seeds
from skhet.active._estimators import (
    check_classifier,
    check_readable,
    or_default,
    setting,
)
from skhet.active._features import FeatureSpace
from skhet.active._model import Model, find_classes
from skhet.active._rounds import Oracle, follow, rounds, simulated_rounds
from skhet.active._rows import Selection, check_alike, hold_rows, is_table
from skhet.active._store import (
    Event,
    Labels,
    LabelStore,
    aligned,
    as_positions,
    new_events,
)
from skhet.active.strategies import find_strategy
from skhet.active.strategies._base import Candidates, draw_seed, offer
from skhet.active.strategies._modal import ModALLearner
from skhet.data._labels import labelled_accuracy
from skhet.data._rows import count_rows


def _classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda learner: hasattr(or_default(learner.estimator), method)


@public("skhet")
class ProactiveLearner(
    ClassifierMixin, MetaEstimatorMixin, VersionedStateMixin, ModALLearner
):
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
                follow(self, simulated_rounds(self, given), show=bool(self.verbose))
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
        self._check_parameters()
        strategy, preset = find_strategy(self, **query_kwargs)
        candidates = self._candidates() if X_pool is None else offer(self, X_pool)
        if n_instances is None:
            n_instances = self.batch_size if X_pool is None else preset
        indices, metrics = strategy.query(candidates, n_instances)
        rows = Selection(candidates.pool.rows, indices).take()
        if return_metrics and metrics is None:
            warnings.warn("The query strategy returns no scores.", stacklevel=2)
        return (indices, rows, metrics) if return_metrics else (indices, rows)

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
        self._check_parameters()
        strategy, _ = find_strategy(self, **query_kwargs)
        candidates = self._candidates() if X_pool is None else offer(self, X_pool)
        utilities = np.full(count_rows(candidates.pool.rows), np.nan)
        utilities[candidates.pool.positions] = strategy.score(candidates)
        return utilities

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
        with restored_on_error(self):
            self._record(self._read(self._positions(indices), y))
            self._current_model()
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
            before = self._store
            answers = self._read(self._append(X), y)
            taught = self._store.keys[as_positions(e.position for e in answers)]
            self._record(answers + new_events("skip", before.copies_in_pool(taught)))
            self._current_model()
        return self

    def skip(self, indices: Any) -> Self:
        """Never offer the rows at these positions again. They can still be labelled."""
        self._record(new_events("skip", self._positions(indices)))
        return self

    def add_pool(self, X: Any) -> Self:
        """Append unlabelled rows and refit. The rows held keep their positions."""
        check_is_fitted(self)
        with restored_on_error(self):
            self._append(X)
            self._current_model()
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
        progress = rounds(self, oracle, np.ones(len(self._store), dtype=bool))
        follow(self, progress, show=self.verbose is None or bool(self.verbose))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, of shape (n_samples,)."""
        return self._predictor().predict(X)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return shape (n_samples, n_classes), with 0 for a class not yet learnt."""
        return self._predictor().predict_proba(X)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the class scores, or for two classes the second minus the first."""
        return self._predictor().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        missing_label = setting(self, "missing_label")
        return labelled_accuracy(y, self.predict(X), missing_label, sample_weight)

    def transform_without_estimating(self, X: Any) -> Any:
        """Return `X` after all steps of a Pipeline but the last, as in modAL."""
        return unwrap(self._predictor().fitted).transform(X)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted learner they apply from the next refit."""
        return super().set_params(**params)

    @property
    def estimator_(self) -> Any:
        return self._model.fitted

    @property
    def classes_(self) -> np.ndarray:
        return self._model.classes

    @property
    def labels_(self) -> np.ndarray:
        missing_label = setting(self, "missing_label")
        return aligned(self._store.training, len(self._store), missing_label)

    @property
    def pool_indices_(self) -> np.ndarray:
        return self._store.pool.copy()

    @property
    def skipped_indices_(self) -> np.ndarray:
        return as_positions(sorted(self._store.status.skipped))

    @property
    def queried_indices_(self) -> np.ndarray:
        return as_positions(self._store.status.answered)

    @property
    def history_(self) -> list[dict[str, Any]]:
        return list(self._store.status.history)

    def _check_parameters(self) -> None:
        check_classifier(self.estimator)
        find_strategy(self)
        check_count(self.budget, "budget", low=0, optional=True)
        check_count(self.batch_size, "batch_size")
        check_option(self.simulate, "simulate", [True, False])
        check_number(self.verbose, "verbose", closed="left", optional=True)
        check_seed(self.random_state)
        if self.simulate and self.budget is None:
            raise ValueError(
                "simulate=True needs a budget: the number of labels to reveal."
            )

    def _start(self, X: Any, y: Any, *, hide: bool) -> Labels:
        """Take up new rows and fit. Return their labels, which `hide` keeps out."""
        self._check_parameters()
        estimator, named = or_default(self.estimator), setting(self, "classes")
        given = read_seeds(hold_rows(X), y, named, setting(self, "missing_label"))
        check_readable(estimator, given.rows)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if is_table(given.rows):
            validate_data(self, given.rows, skip_check_array=True)
        if hide and not given.seeds:
            raise ValueError(
                "A simulation requires y to be passed, but the target y is None or "
                "has no label. Pass the labels to reveal, or set simulate=False."
            )
        classes, _ = find_classes(self, given)
        self._store = given
        if hide:
            self._store = replace(given, seeds={}, seed_classes=tuple(classes.tolist()))
        seed = draw_seed(self.random_state)
        self._model = Model(FeatureSpace(estimator, given.rows, seed), classes)
        space = self._current_model().space
        if space.is_the_classifiers and self._store.pool.size:
            # What is wrong with the rows must come out before anyone labels them.
            space.prepared()
        return given.seeds

    def _positions(self, indices: Any) -> np.ndarray:
        check_is_fitted(self)
        return read_positions(indices, len(self._store))

    def _append(self, X: Any) -> np.ndarray:
        """Add rows to the pool, and return their positions."""
        new, n_held = hold_rows(X), len(self._store)
        if count_rows(new):
            check_alike(self._store.rows, new)
            check_readable(or_default(self.estimator), new)
            self._store = self._store.with_rows(new)
            self._model = self._model.with_rows(self._store.rows)
        return np.arange(n_held, len(self._store))

    def _read(self, positions: np.ndarray, y: Any) -> list[Event]:
        """Return the events for the answers that are not blank, if all are valid."""
        classes, _ = find_classes(self, self._store)
        answers = read_answers(
            positions, y, self._store, classes, setting(self, "missing_label")
        )
        seeds = self._store.training | answers
        find_classes(self, replace(self._store, seeds=seeds, events=()))
        return new_events("label", answers, answers)

    def _record(self, events: list[Event]) -> None:
        """Enter events, and leave the refit for later."""
        self._store = self._store.with_events(events)
        if any(event.action == "label" for event in events):
            self._model = replace(self._model, labels=None)

    def _current_model(self) -> Model:
        """Return the model, refitted if the store has moved on."""
        check_is_fitted(self)
        if not self._model.is_current(self._store):
            self._model = self._model.refitted(self, self._store)
        return self._model

    def _predictor(self) -> Model:
        if self._current_model().fitted is None:
            raise NotFittedError(
                "This ProactiveLearner cannot predict yet, as no row has a label. "
                "Call query, then label or teach."
            )
        return self._model

    def _candidates(self, is_open: np.ndarray | None = None) -> Candidates:
        model, pool = self._current_model(), self._store.pool
        pool = pool if is_open is None else pool[is_open[pool]]
        return Candidates(self, model, Selection(self._store.rows, pool))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_store")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_store" in state:
            store, model = state.pop("_store"), state.pop("_model")
            state.update(label_store=store.to_state(), model=model.to_state(store))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "label_store" in vars(self):
            self._store = LabelStore.from_state(self.__dict__.pop("label_store"))
            self._model = Model.from_state(
                self.__dict__.pop("model"), or_default(self.estimator), self._store
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(or_default(self.estimator)).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        tags.input_tags.positive_only = inner.positive_only
        return tags
