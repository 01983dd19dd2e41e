"""ProactiveLearner: a log of answers, and a model that is kept in step with it."""

import os
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

import skhet.active._results as reports
from skhet._exceptions import warn
from skhet._persistence import VersionedStateMixin, replacing, restored_on_error
from skhet.active._answers import as_batch, read_positions
from skhet.active._catalogue import find_strategy
from skhet.active._classes import class_places
from skhet.active._columns import column_kinds_of, read_new_rows
from skhet.active._dialogue import Dialogue
from skhet.active._effort import Effort
from skhet.active._hand_over import HandOver
from skhet.active._log import aligned, as_positions
from skhet.active._modal import refuse_options
from skhet.active._query import (
    Candidates,
    Strategy,
    StrategyFunction,
    candidates_of_modal,
)
from skhet.active._rounds import Oracle, ask_in_rounds, finish_rounds, simulated_rounds
from skhet.active._rows import has_columns, hold_rows
from skhet.active._saved import restore_effort, save_effort
from skhet.active._settings import LearnerSettings, ModALCompatible, follow_settings
from skhet.active._store import LabelStore
from skhet.active._types import GivenLabels, HeldRows, RowLabel, RowLabels
from skhet.data._rows import count_rows, take_rows
from skhet.target._index import index_of
from skhet.target._reading import score_predictions

if TYPE_CHECKING:
    from skhet.app._server import Server


def _classifier_has(method: str) -> Callable[[ModALCompatible], bool]:
    return lambda learner: hasattr(LearnerSettings.of(learner).classifier, method)


class ProactiveLearner(
    ClassifierMixin, MetaEstimatorMixin, VersionedStateMixin, HandOver
):
    """Choose the rows to label next, and learn from the answers.

    It can hold the pool (`fit`, then `annotate`, `run`, or `query` and `label`), be
    used as the modAL ``ActiveLearner`` that it is (``query(X_pool)``, `teach`), or
    simulate a labelling effort on known labels. A row has one label or a list of tags.

    Parameters
    ----------
    estimator : classifier or Pipeline, default=None
        Give one to set its parameters, or to use another model. None is a
        HeteroEmbeddingClassifier. One that cannot use unlabelled rows gets none.
    query_strategy : str or callable, default="coverage"
        Use "search" to find the rows of one class. For comparisons, there are "random",
        "margin", "entropy", "density_overlap", "projection_entropy", "feature_entropy",
        and any function in modAL's form.
    budget : int, default=None
        Set it to stop `run` and `annotate` after this many answers. Labels given to
        `fit`, corrections and audits do not count.
    batch_size : int, default=10
        Rows in one round, the paper's Q. Raise it to wait for fewer refits.
    simulate : bool, default=False
        Set it to have `fit` hide `y`, and reveal only the `budget` labels it asks for.
    classes : array-like, default=None
        List them to refuse other labels. None takes those of a
        HeteroEmbeddingClassifier, or leaves the set open.
    missing_label : int, float or str, default=None
        Set it if a value such as -1 marks unlabelled rows. None takes that of a
        HeteroEmbeddingClassifier.
    pos_label : label, default=None
        Set it to the class or tag that "search" should look for.
    journal : str or path, default=None
        Give a file whenever people answer. Every answer is committed to it, and `fit`
        resumes from it. Simulations and cross-validation leave it alone.
    id_column : str, default=None
        Name a column of identifiers, so that answers survive edits to the other cells.
    verbose : int, default=None
        Set it to show or hide progress. None shows it in `run`, but not in simulations.
    random_state : int, RandomState or None, default=None
        Set it for repeatable queries. It also seeds an `estimator` that has no seed.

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
    given_labels_ : dict
        Each label that a person gave, by position, with the audit's and with copies.
    class_places_, class_descriptions_ : dict
        The lasting place in a menu of each class, present or removed; and its text.
    multilabel_ : bool
        Whether a row has a list of tags.
    rows_ : array-like, sparse matrix, DataFrame or list of str
        The rows held.
    column_kinds_ : dict
        How each column of a frame is read; "used" if that is up to your own steps.
    pool_indices_, skipped_indices_, audit_indices_ : ndarray
        Positions of the rows that are still on offer, skipped, or drawn for the audit.
        An empty row is never on offer, nor is a copy of a labelled or skipped one.
    open_audit_indices_ : ndarray
        Positions of the audit's rows that wait for an answer.
    unaudited_indices_, settled_indices_ : ndarray
        Positions of the pool's rows that the audit does not stand for, and of the rows
        whose last answer was given with ``settle=True``.
    in_review_ : bool
        Whether `review` has fixed the model's labels.
    revision_ : int
        A number that grows with every step that anyone takes.
    queried_indices_ : ndarray of shape (n_answers,)
        Positions of the rows answered since `fit`, in order.
    history_ : list of dict
        For each batch of answers: its "indices" and "labels", the mask of those that
        "corrected" a label, and "n_labels", the number of labelled rows after it.
    X_training, y_training : array-like or None
        The labelled rows and their labels, as in modAL.
    n_features_in_, feature_names_in_ : int and ndarray
        The number of columns of `X` and their names, as far as it had any.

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

    _saved_helpers: ClassVar[Mapping[str, str]] = {"effort": "_effort"}

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        query_strategy: str | StrategyFunction = "coverage",
        *,
        budget: int | None = None,
        batch_size: int = 10,
        simulate: bool = False,
        classes: Collection[RowLabel] | None = None,
        missing_label: RowLabel = None,
        pos_label: RowLabel = None,
        journal: str | os.PathLike[str] | None = None,
        id_column: Hashable | None = None,
        verbose: int | None = None,
        random_state: int | np.random.RandomState | None = None,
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
        self.id_column = id_column
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: HeldRows,
        y: GivenLabels = None,
        *,
        weak_labels: GivenLabels = None,
        **modal_options: object,
    ) -> Self:
        """Start anew, or from the journal; rows without a label become the pool.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The rows. The learner keeps a copy, in this order.
        y : array-like of shape (n_samples,), default=None
            Their labels or tags. None means that no row has any.
        weak_labels : array-like or DataFrame, default=None
            Guesses for the rows, as `HeteroEmbeddingClassifier.fit` takes them. Queries
            and `results` also use each row's own. The journal does not keep them.
        **modal_options : dict
            modAL's `bootstrap` and the like, which are refused with an alternative.
        """
        refuse_options(modal_options)
        with restored_on_error(self):
            given = self._start(X, y, weak_labels, hide=self.simulate)
            if self.simulate:
                strategy, _ = self._checked_strategy()
                rounds = simulated_rounds(self._effort, strategy, given)
                finish_rounds(self._effort, rounds, show=bool(self.verbose))
                self._effort.current_model(strict=True)
        return self

    def query(
        self,
        X_pool: HeldRows = None,
        n_instances: int | None = None,
        return_metrics: bool = False,
        *,
        annotator: str | None = None,
        **query_kwargs: object,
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
        annotator : str, default=None
            Who asks. Held rows are reserved for them, until they ask again or have
            given no answer for 15 minutes.
        **query_kwargs : dict
            Passed to the strategy.

        Returns
        -------
        indices, rows, metrics : tuple
            Positions in `X_pool` or among the rows held, best first; those rows, in
            their container; and, only with `return_metrics`, their scores.
        """
        strategy, preset = self._checked_strategy(**query_kwargs)
        if X_pool is None:
            count = self.batch_size if n_instances is None else n_instances
            who = self._store.person(annotator)
            indices, metrics = self._effort.choose_rows(strategy, count, who)
            rows = take_rows(self.rows_, indices)
        else:
            if n_instances is None:
                n_instances = preset
            candidates = self.__skhet_candidates__(X_pool)
            indices, metrics = strategy.query(candidates, n_instances)
            rows = take_rows(candidates.pool.rows, indices)
        if return_metrics and metrics is None:
            warn("The query strategy returns no scores.")
        return (indices, rows, metrics) if return_metrics else (indices, rows)

    def rank(self, n_instances: int = 30) -> Self:
        """Refit, and keep the best rows for `next_row`. Call it in the background."""
        self._effort.rank(self._checked_strategy()[0], n_instances)
        return self

    def next_row(
        self, *, annotator: str | None = None, seat: str | None = None
    ) -> int | None:
        """Reserve the row that a person should answer now, without waiting for a fit.

        That is an open row of the audit, else of any review, else the best of the last
        `rank`, else a random one. None means that no row is left. Each `seat`, such as
        a browser's tab, has a row of its own until that is answered.
        """
        who = self._store.person(annotator).at(seat)
        return self._store.next_row(who, self._effort.model.space.seed)

    def utilities(self, X_pool: HeldRows = None, **query_kwargs: object) -> np.ndarray:
        """Return the strategy's score of each row, or NaN if it is not on offer.

        Higher is better. The parameters are those of `query`.
        """
        strategy, _ = self._checked_strategy(**query_kwargs)
        if X_pool is None:
            self._store.record([])
            candidates = self._effort.held_candidates()
        else:
            candidates = self.__skhet_candidates__(X_pool)
        return candidates.pool.among_all(strategy.score(candidates))

    def suggestions(self, indices: ArrayLike) -> pd.DataFrame:
        """Return the last model's probabilities for held rows, a column for each class.

        It never refits, nor waits for a refit. It has no columns until a model tells
        rows apart. A queried row that was seen with these is never drawn for an audit.
        """
        return self._effort.suggestions(self._positions(indices))

    def label(
        self,
        indices: ArrayLike,
        y: GivenLabels,
        *,
        annotator: str | None = None,
        settle: bool = False,
        seen: int | None = None,
        refit: bool = True,
    ) -> Self:
        """Record answers for held rows, or correct one's own, and refit.

        An invalid label changes nothing. Valid ones are kept, even if the refit fails
        or is interrupted.

        Parameters
        ----------
        indices : int or array-like of int
            Positions among the rows held, as `query` or `audit` returns them.
        y : label or array-like
            A label, a list of tags or a row of indicators for each. None, NaN or a
            blank leaves that row as it is. A typed "3" is the class 3.
        annotator : str, default=None
            Who answers. Other people's answers stay beside these.
        settle : bool, default=False
            Whether these answers replace everyone's, which ends a disagreement. It
            is refused once if someone else has changed the row since you looked.
        seen : int, default=None
            The `revision_` at which you looked. None is the last call of `answers`.
        refit : bool, default=True
            False returns at once, and leaves the refit to the next call that needs it.
        """
        # For a single position, anything but one label is that row's tags.
        are_tags = isinstance(y, list | tuple | np.ndarray) and len(y) != 1
        y = [y] if np.ndim(indices) == 0 and are_tags else y
        who = self._store.person(annotator)
        self._store.answer(self._positions(indices), y, who, settle=settle, seen=seen)
        return self._refitted(refit)

    def unlabel(
        self, indices: ArrayLike, *, annotator: str | None = None, refit: bool = True
    ) -> Self:
        """Take back one's own answers for these rows, and without a name the seeds."""
        self._store.take_back("unlabel", self._positions(indices), annotator)
        return self._refitted(refit)

    def skip(self, indices: ArrayLike, *, annotator: str | None = None) -> Self:
        """Never offer the rows at these positions again. They can still be labelled."""
        self._store.skip(self._positions(indices), self._store.person(annotator))
        return self

    def unskip(self, indices: ArrayLike, *, annotator: str | None = None) -> Self:
        """Take back one's own skips of the rows at these positions."""
        self._store.take_back("unskip", self._positions(indices), annotator)
        return self

    def undo(self, *, annotator: str | None = None) -> np.ndarray:
        """Take back one's last step, and return the positions of its rows.

        A step is one call that answers, skips, or adds, renames or removes a class.
        The rows get their earlier state, also after a restart. It does not refit.
        """
        return self._store.undo(self._store.person(annotator))

    def add_class(
        self,
        label: RowLabel,
        *,
        description: str | None = None,
        annotator: str | None = None,
        refit: bool = True,
    ) -> Self:
        """Accept one more class or tag. A `description` serves as its `label_terms`."""
        self._store.add_class(label, description, annotator)
        return self._refitted(refit)

    def remove_class(
        self,
        label: RowLabel,
        *,
        merge_into: RowLabel = None,
        annotator: str | None = None,
        refit: bool = True,
    ) -> Self:
        """Take a class or tag from all rows, whoever gave it, and refit.

        Its rows get the class `merge_into`, which may be new, or else are asked again.
        """
        self._store.remove_class(label, merge_into, annotator)
        return self._refitted(refit)

    def rename_class(
        self,
        old: RowLabel,
        new: RowLabel,
        *,
        annotator: str | None = None,
        refit: bool = True,
    ) -> Self:
        """Rename a class or tag, with its answers. If `new` exists, the two merge."""
        if new is None:
            raise ValueError("new must be a name. To drop a class, call remove_class.")
        return self.remove_class(old, merge_into=new, annotator=annotator, refit=refit)

    def add_pool(self, X: HeldRows) -> Self:
        """Append unlabelled rows. The rows held keep their positions."""
        self._effort.append(read_new_rows(self._settings, self.rows_, X))
        self._store.record([])
        return self._refitted()

    def run(self, oracle: Oracle) -> Self:
        """Query, ask and refit until the budget is spent or the pool is empty.

        ``oracle(indices)`` returns the labels of those rows, or yields them one by one.
        A row left blank stays in the pool, for a later `run`. If the oracle raises or
        is interrupted, the answers so far are kept, and the next `run` goes on.
        """
        check_is_fitted(self)
        strategy, _ = self._checked_strategy()
        if not callable(oracle):
            raise TypeError(
                "oracle must be a function from positions to labels, such as "
                f"lambda indices: y[indices]; got {type(oracle).__name__}."
            )
        show = self.verbose is None or bool(self.verbose)
        rounds = ask_in_rounds(self._effort, strategy, oracle)
        finish_rounds(self._effort, rounds, show=show)
        return self

    def annotate(self, *, annotator: str | None = None) -> Self:
        """Ask for labels through `input`, until the budget is spent or you quit.

        The open rows of an audit come first, and then those of a review. Press Enter
        for the first suggestion, or type another's digit, any unique part of a class's
        name, /skip, /undo, /add NAME, /classes or /quit. Ctrl-C loses nothing.
        """
        strategy, _ = self._checked_strategy()
        Dialogue(self._effort, strategy, annotator).run()
        return self

    def serve(self, host: str = "127.0.0.1", port: int = 0) -> "Server":
        """Open the labelling page in a browser. It needs the ``app`` extra.

        The default `host` admits this machine only, and `port` 0 takes a free one. In
        a script it returns after Ctrl-C. In a notebook or at the Python prompt it
        returns a server at once, whose `url` is the link, and whose `close` stops it.
        """
        from skhet.app._server import serve

        return serve(self, host, port)

    def save(self, path: str | os.PathLike[str]) -> Self:
        """Write a joblib file that only you can read. A failure keeps the old one."""
        target = Path(path).expanduser().resolve()
        if self.journal and target == Path(self.journal).expanduser().resolve():
            raise ValueError(f"{path} is the journal. Save to another file.")
        with replacing(target) as draft:
            joblib.dump(self, draft)
        return self

    def predict(self, X: HeldRows) -> np.ndarray:
        """Return each row's class, or its indicators in the order of `classes_`."""
        return self._effort.predictor().predict(X)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: HeldRows) -> np.ndarray:
        """Return shape (n_samples, n_classes), with 0 for a class not yet learnt."""
        return self._effort.predictor().predict_proba(X)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: HeldRows) -> np.ndarray:
        """Return the class scores, or for two classes the second minus the first."""
        return self._effort.predictor().decision_function(X)

    def score(
        self, X: HeldRows, y: GivenLabels, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy on the rows that have a label; all tags must be right."""
        model = self._effort.predictor()
        return score_predictions(
            y,
            self.predict(X),
            model.classes,
            model.family,
            missing_label=self._settings.missing_label,
            is_closed=self._settings.classes is not None,
            sample_weight=sample_weight,
            index=index_of(X),
        )

    def set_params(self, **params: object) -> Self:
        """Set parameters. On a fitted learner they apply from the next refit."""
        return super().set_params(**params)

    @property
    def estimator_(self) -> BaseEstimator | None:
        check_is_fitted(self)
        return self._effort.model.fitted

    @property
    def classes_(self) -> np.ndarray:
        return self._effort.classes

    @property
    def class_places_(self) -> dict[RowLabel, int]:
        with self._store.lock:
            return class_places(self._settings, self._store.log)

    @property
    def class_descriptions_(self) -> dict[RowLabel, str]:
        return dict(self._store.log.descriptions)

    @property
    def multilabel_(self) -> bool:
        return self._store.log.has_tags

    @property
    def rows_(self) -> HeldRows:
        return self._store.log.rows

    @property
    def column_kinds_(self) -> dict[Hashable, str]:
        return column_kinds_of(self._settings, self.rows_)

    @property
    def labels_(self) -> np.ndarray:
        mark = self._settings.missing_label
        return aligned(self._effort.labels, len(self._store.log), mark)

    @property
    def audit_labels_(self) -> np.ndarray:
        log = self._store.log
        mark = self._settings.missing_label
        return aligned(dict(log.audit_answers), len(log), mark)

    @property
    def pool_indices_(self) -> np.ndarray:
        with self._store.lock:
            return self._store.log.pool

    @property
    def skipped_indices_(self) -> np.ndarray:
        return as_positions(sorted(self._store.log.skips))

    @property
    def settled_indices_(self) -> np.ndarray:
        return as_positions(list(self._store.log.settled))

    @property
    def revision_(self) -> int:
        with self._store.synced() as log:
            return len(log.events)

    @property
    def queried_indices_(self) -> np.ndarray:
        return as_positions(list(self._store.log.answered))

    @property
    def history_(self) -> list[dict[str, Any]]:
        with self._store.lock:
            return reports.history(self._store.log)

    @property
    def _settings(self) -> LearnerSettings:
        return LearnerSettings.of(self)

    @property
    def _store(self) -> LabelStore:
        return self._effort.store

    def _positions(self, indices: ArrayLike) -> list[int]:
        return read_positions(indices, len(self._store.log))

    def _checked_strategy(self, **options: object) -> tuple[Strategy, int | None]:
        """Check all parameters, and return the strategy and any count preset in it."""
        self._settings.check()
        return find_strategy(self.query_strategy, self, options)

    def _start(
        self,
        X: HeldRows,
        y: GivenLabels,
        guesses: GivenLabels = None,
        *,
        hide: bool = False,
        strict: bool = True,
    ) -> RowLabels:
        """Take up new rows and fit. Return their labels, which `hide` keeps out."""
        self._checked_strategy()
        effort, given = Effort.start(follow_settings(self), X, y, guesses, hide=hide)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if has_columns(effort.store.log.rows):
            validate_data(self, effort.store.log.rows, skip_check_array=True)
        self._effort = effort
        if y is None or not hasattr(self, "_is_clone"):
            effort.store.resume()
        effort.fit_first_model(strict=strict)
        return given

    def _start_by_teaching(self, X: HeldRows, y: GivenLabels) -> None:
        n_rows = count_rows(hold_rows(X))
        if y is not None:
            y = as_batch(y, n_rows, has_tags=False)
        if self.journal is None:
            self._start(X, y, strict=False)
        else:
            # A journal takes answers, but not the labels that `fit` is given.
            self.fit(X).label(np.arange(n_rows), y)

    def _refitted(self, refit: bool = True) -> Self:
        # A review has fixed the model's labels, so its answers need not wait for a fit.
        if refit and self._store.log.review is None:
            self._effort.current_model()
        return self

    def __skhet_candidates__(self, X: HeldRows) -> Candidates:
        """Offer a strategy the rows `X`, which the learner does not hold."""
        if self.__sklearn_is_fitted__():
            return self._effort.outside_candidates(X)
        return candidates_of_modal(self, X)

    def __skhet_simulate__(
        self, X: HeldRows, y: GivenLabels, strategies: Mapping[str, object]
    ) -> Iterator[tuple[str, int]]:
        """Simulate each strategy from one start, sharing the work that needs no label.

        Whenever the learner can be scored, it yields the strategy's name and the number
        of labels revealed.
        """
        self.set_params(query_strategy=next(iter(strategies.values())))
        hidden = self._start(X, y, hide=True)
        start = self._effort
        for name, query_strategy in strategies.items():
            self.set_params(query_strategy=query_strategy)
            self._effort = start.branch()
            if self.estimator_ is not None:
                yield name, 0
            strategy, _ = self._checked_strategy()
            for n_labels in simulated_rounds(self._effort, strategy, hidden):
                yield name, n_labels

    def __sklearn_clone__(self) -> Self:
        # Cross-validation fits clones on labels. Such a fit leaves the journal alone,
        # and the clone opens it only if it is later asked for rows or given answers.
        fresh = super().__sklearn_clone__()
        if self.journal is not None:
            fresh._is_clone = True
        return fresh

    def _attributes_to_save(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_effort" not in attributes:
            return attributes
        return attributes | {"_effort": save_effort(self._effort)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        saved = vars(self).get("_effort")
        if saved is not None:
            self._effort = restore_effort(saved, follow_settings(self))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self._settings.classifier)
        if tags.classifier_tags and inner.classifier_tags:
            tags.classifier_tags.multi_label = inner.classifier_tags.multi_label
        for name in ("sparse", "allow_nan", "string", "positive_only"):
            setattr(tags.input_tags, name, getattr(inner.input_tags, name))
        return tags
