"""modAL's interface to a learner that keeps a label store."""

from typing import Any, Self

import numpy as np
from modAL.models import ActiveLearner

from skhet._persistence import restored_on_error
from skhet._pipelines import unwrap
from skhet.active._answers import as_batch
from skhet.active._rows import hold_rows
from skhet.active._store import as_target, new_events
from skhet.data._rows import count_rows

_BAGGING = "give the learner an ensemble such as BaggingClassifier as its estimator"
_ALTERNATIVES = {
    "bootstrap": _BAGGING,
    "only_new": "call fit with the new rows to forget the others",
}


def refuse_options(options: dict[str, Any]) -> None:
    """Refuse the keywords of modAL's `fit` and `teach`, unless they are False."""
    for name, value in options.items():
        if name not in _ALTERNATIVES or value:
            cure = _ALTERNATIVES.get(name, "set parameters on its estimator")
            raise TypeError(f"ProactiveLearner does not take {name}=. Instead, {cure}.")


class ModALLearner(ActiveLearner):
    """modAL's own methods fail on scikit-learn 1.8, and fit the estimator in place."""

    on_transformed = False

    def teach(self, X: Any, y: Any, **modal_options: Any) -> Self:
        """Append labelled rows and refit, as in modAL. No `fit` need come first.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The new rows. A pool row that equals one of them is skipped from now on.
        y : array-like of shape (n_samples,)
            Their labels. A row with none joins the pool.
        **modal_options : dict
            modAL's `bootstrap` and the like, which are refused with an alternative.

        Returns
        -------
        self : object
            The learner.
        """
        refuse_options(modal_options)
        if not self.__sklearn_is_fitted__():
            n_rows = count_rows(hold_rows(X))
            y = y if y is None else as_batch(y, n_rows, has_tags=False)
            if self.journal is not None:
                # A journal takes answers, but not the labels that `fit` is given.
                with restored_on_error(self):
                    return self.fit(X).label(np.arange(n_rows), y)
            with restored_on_error(self):
                self._start(X, y, hide=False, strict=False)
            return self
        session = self._session
        with session.undone_on_error(self):
            before = session.store
            answers = session.read(self, session.append(self, X), y)
            taught = [e.position for e in answers if e.action == "label"]
            copies = before.copies_in_pool(session.store.keys[taught])
            session.record(self, answers + new_events("skip", copies))
            session.learn_taught_rows(self)
        session.current_model(self)
        return self

    def transform_without_estimating(self, X: Any) -> Any:
        """Return `X` after all steps of a Pipeline but the last, as in modAL."""
        return unwrap(self._predictor().fitted).transform(X)

    @property
    def X_training(self) -> Any:
        return None if self.y_training is None else self._session.store.labelled.take()

    @property
    def y_training(self) -> np.ndarray | None:
        if not (self.__sklearn_is_fitted__() and self._session.store.training):
            return None
        store = self._session.store
        return as_target(store.training, self.classes_, store.has_tags)

    def _in_a_committee(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            f"A ProactiveLearner cannot be part of a Committee. Instead, {_BAGGING}."
        )

    # All that modAL's Committee calls to teach its members.
    _add_training_data = _fit_to_known = _fit_on_new = _in_a_committee
