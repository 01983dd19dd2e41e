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
from skhet._validation import check_count, check_number, check_option, check_seed
from skhet.active._answers import read_seeds
from skhet.active._assessment import AssessmentMixin, audit_left_by_search
from skhet.active._estimators import (
    check_classifier,
    check_readable,
    is_frozen,
    or_default,
    setting,
)
from skhet.active._features import PoolFeatures
from skhet.active._files import dump_atomically
from skhet.active._journal import check_journal
from skhet.active._labelling import LabellingMixin
from skhet.active._modal_learner import ModALLearner, refuse_options
from skhet.active._model import Model, find_classes
from skhet.active._rounds import follow, simulated_rounds
from skhet.active._rows import Selection, hold_rows, is_table, own_copy
from skhet.active._session import Session
from skhet.active._store import Labels, LabelStore
from skhet.active.strategies import find_strategy
from skhet.active.strategies._base import Candidates, draw_seed, held_candidates, offer
from skhet.data._labels import labelled_accuracy
from skhet.data._rows import count_rows
from skhet.data._tags import tag_accuracy


def _classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda learner: hasattr(or_default(learner.estimator), method)


def _with_frozen_tags(store: LabelStore, frozen: Any) -> LabelStore:
    """A frozen classifier predicts before any answer tells whether there are tags."""
    predicted = frozen.predict(Selection.all_of(store.rows)[:1].take())
    if predicted.ndim == 1:
        return store
    # Forests and k-NN list the classes 0 and 1 for each tag.
    is_named = not isinstance(frozen.classes_, list)
    tags = frozen.classes_.tolist() if is_named else range(predicted.shape[1])
    return replace(store, multilabel=True, seed_classes=tuple(tags))


@public("skhet")
class ProactiveLearner(
    LabellingMixin,
    AssessmentMixin,
    ClassifierMixin,
    MetaEstimatorMixin,
    VersionedStateMixin,
    ModALLearner,
):
    """Choose the rows to label next, and learn from the answers.

    It can hold the pool (`fit`, then `annotate`, `run`, or `query` and `label`), be
    used as the modAL ``ActiveLearner`` that it is (``query(X_pool)``, `teach`), or
    simulate a labelling effort on known labels. A row has one label or a list of tags.

    Parameters
    ----------
    estimator : classifier or Pipeline, default=None
        None is a HeteroEmbeddingClassifier. One that cannot use unlabelled rows is
        given only the labelled ones.
    query_strategy : str or callable, default="coverage"
        "coverage", "search", "density_overlap", "projection_entropy",
        "feature_entropy", "random", "entropy", "margin", or a function in modAL's form.
    budget : int, default=None
        The number of answers since `fit` at which `run` and `annotate` stop. Labels
        given to `fit`, corrections and audits do not count. None is the whole pool.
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
    pos_label : label, default=None
        The class or tag that "search" looks for.
    journal : str or path, default=None
        A SQLite file to which every answer is committed, and from which `fit` resumes.
        Simulations and cross-validation leave it alone.
    verbose : int, default=None
        Whether to show a progress bar. None does in `run`, but not in a simulation.
    random_state : int, RandomState or None, default=None
        Seeds the strategies, and the parts of `estimator` that have no seed.

    Attributes
    ----------
    estimator_ : classifier or None
        The fitted clone: None while there is too little to learn from, and a
        ``DummyClassifier`` while there is only one class.
    classes_ : ndarray of shape (n_classes,)
        `classes`, or those seen so far, or in a simulation all those of `y`.
    labels_, audit_labels_ : ndarray of shape (n_rows,)
        Each held row's label to train on, and its answer in the audit, or else
        `missing_label`.
    pool_indices_, skipped_indices_ : ndarray
        Positions of the rows that are still on offer, and of those skipped. An empty
        row is never on offer, nor is a copy of a labelled or skipped one.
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
        pos_label: Any = None,
        journal: Any = None,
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
        self.pos_label = pos_label
        self.journal = journal
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, **modal_options: Any) -> Self:
        """Start anew, or from the journal; rows without a label become the pool.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The rows. The learner keeps a copy, in this order.
        y : array-like of shape (n_samples,), default=None
            Their labels or tags. None means that no row has any.
        **modal_options : dict
            modAL's `bootstrap` and the like, which are refused with an alternative.

        Returns
        -------
        self : object
            The fitted learner.
        """
        refuse_options(modal_options)
        with restored_on_error(self):
            given = self._start(X, y, hide=self.simulate)
            if self.simulate:
                follow(self, simulated_rounds(self, given), show=bool(self.verbose))
                self._session.current_model(self, strict=True)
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
        candidates = self._candidates(X_pool)
        if n_instances is None:
            n_instances = self.batch_size if X_pool is None else preset
        indices, metrics = strategy.query(candidates, n_instances)
        if X_pool is None and (unread := audit_left_by_search(self)).size:
            indices = unread[:n_instances]
            metrics = np.full(len(indices), np.nan)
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
            One for each row, and NaN for a row that is not on offer.
        """
        self._check_parameters()
        strategy, _ = find_strategy(self, **query_kwargs)
        candidates = self._candidates(X_pool)
        utilities = np.full(count_rows(candidates.pool.rows), np.nan)
        utilities[candidates.pool.positions] = strategy.score(candidates)
        return utilities

    def save(self, path: Any) -> Self:
        """Write a joblib file. Whatever goes wrong, the previous file stays whole."""
        dump_atomically(self, path, spare=self.journal)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or its indicators in the order of `classes_`."""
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
        """Return the accuracy on the rows that have a label; all tags must be right."""
        missing_label, predicted = setting(self, "missing_label"), self.predict(X)
        if self._session.store.has_tags:
            return tag_accuracy(
                y, predicted, self.classes_, missing_label, sample_weight
            )
        return labelled_accuracy(y, predicted, missing_label, sample_weight)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted learner they apply from the next refit."""
        return super().set_params(**params)

    @property
    def estimator_(self) -> Any:
        return self._session.model.fitted

    @property
    def classes_(self) -> np.ndarray:
        return self._session.model.classes

    @property
    def _session(self) -> Session:
        check_is_fitted(self)
        return self._live

    def _check_parameters(self) -> None:
        check_classifier(self.estimator)
        find_strategy(self)
        check_count(self.budget, "budget", low=0, optional=True)
        check_count(self.batch_size, "batch_size")
        check_option(self.simulate, "simulate", [True, False])
        check_number(self.verbose, "verbose", closed="left", optional=True)
        check_seed(self.random_state)
        check_journal(self.journal)
        if not (self.pos_label is None or np.isscalar(self.pos_label)):
            raise TypeError(f"pos_label must be one label; got {self.pos_label!r}.")
        if self.simulate and self.budget is None:
            raise ValueError(
                "simulate=True needs a budget: the number of labels to reveal."
            )

    def _start(self, X: Any, y: Any, *, hide: bool, strict: bool = True) -> Labels:
        """Take up new rows and fit. Return their labels, which `hide` keeps out."""
        self._check_parameters()
        estimator, named = or_default(self.estimator), setting(self, "classes")
        given = read_seeds(
            own_copy(hold_rows(X)), y, named, setting(self, "missing_label")
        )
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
        if is_frozen(estimator):
            given = _with_frozen_tags(given, estimator)
        classes, _ = find_classes(self, given)
        store = given
        if hide:
            known = tuple(classes.tolist())
            store = replace(given, seeds={}, seed_classes=known, is_simulated=True)
        space = PoolFeatures(estimator, given.rows, draw_seed(self.random_state))
        if space.feeds_embedding and store.pool.size:
            # What is wrong with the rows must come out before anyone labels them.
            _ = space.pool
        self._live = Session(store, Model(space, classes))
        if y is not None and hasattr(self, "_is_clone"):
            self._live.current_model(self, strict=strict)
        else:
            self._live.resume(self, strict=strict)
        if self._live.model.failure and not strict:
            # Rows that the first steps refuse could never be taken back.
            _ = space.pool
        return given.seeds

    def _predictor(self) -> Model:
        model = self._session.current_model(self, strict=True)
        if model.fitted is None:
            raise NotFittedError(
                "This ProactiveLearner cannot predict yet, as no row has a label. "
                "Call query, then label or teach."
            )
        return model

    def _candidates(self, X_pool: Any) -> Candidates:
        return held_candidates(self) if X_pool is None else offer(self, X_pool)

    def __sklearn_is_fitted__(self) -> bool:
        return "_live" in vars(self)

    def __sklearn_clone__(self) -> Self:
        # Cross-validation fits clones on labels. Such a fit leaves the journal alone,
        # and the clone opens it only if it is later asked for rows or given answers.
        fresh = super().__sklearn_clone__()
        if self.journal is not None:
            fresh._is_clone = True
        return fresh

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if session := state.pop("_live", None):
            with session.lock:
                store, model = session.store, session.model
            state.update(label_store=store.to_state(), model=model.to_state(store))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "label_store" in vars(self):
            store = LabelStore.from_state(self.__dict__.pop("label_store"))
            saved, estimator = self.__dict__.pop("model"), or_default(self.estimator)
            self._live = Session(store, Model.from_state(saved, estimator, store))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        found = get_tags(or_default(self.estimator))
        if tags.classifier_tags and found.classifier_tags:
            tags.classifier_tags.multi_label = found.classifier_tags.multi_label
        inner = found.input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        tags.input_tags.string = inner.string
        tags.input_tags.positive_only = inner.positive_only
        return tags
