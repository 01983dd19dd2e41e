"""The learner's methods that change its label store, and attributes that show it."""

from typing import Any, Self

import numpy as np

from skhet.active._annotate import Dialogue
from skhet.active._answers import read_new_class
from skhet.active._estimators import setting
from skhet.active._model import typeable_classes
from skhet.active._rounds import Oracle, follow, rounds
from skhet.active._store import aligned, as_positions, class_events, new_events


class LabellingMixin:
    """Every change is committed to the journal, if there is one, before any refit."""

    _session: Any
    _check_parameters: Any
    verbose: int | None

    def label(self, indices: Any, y: Any) -> Self:
        """Record or correct the labels of held rows, and refit.

        An invalid label changes nothing. Valid ones are kept, even if the refit fails
        or is interrupted.

        Parameters
        ----------
        indices : int or array-like of int
            Positions among the rows held, as `query` or `audit` returns them.
        y : label or array-like
            A label, a list of tags or a row of indicators for each. None, NaN or a
            blank leaves that row as it is. A typed "3" is the class 3.

        Returns
        -------
        self : object
            The learner.
        """
        session = self._session
        with session.lock:
            session.sync(self)
            y = [y] if np.ndim(indices) == 0 and _are_several(y) else y
            session.record(self, session.read(self, session.positions(indices), y))
            session.current_model(self)
        return self

    def unlabel(self, indices: Any) -> Self:
        """Take back the labels at these positions, refund the budget, and refit."""
        session = self._session
        with session.lock:
            session.sync(self)
            session.record(self, new_events("unlabel", session.positions(indices)))
            session.current_model(self)
        return self

    def skip(self, indices: Any) -> Self:
        """Never offer the rows at these positions again. They can still be labelled."""
        self._session.record(self, new_events("skip", self._session.positions(indices)))
        return self

    def unskip(self, indices: Any) -> Self:
        """Offer the skipped rows at these positions again."""
        session = self._session
        session.record(self, new_events("unskip", session.positions(indices)))
        return self

    def add_class(self, label: Any) -> Self:
        """Accept one more class or tag from now on, and refit."""
        session = self._session
        # The refit comes first, so a class that the classifier refuses leaves no trace.
        with session.trial(self):
            classes = session.model.classes
            if isinstance(label, str):
                classes = typeable_classes(self, classes)
            label = read_new_class(label, classes, setting(self, "missing_label"))
            session.store = session.store.with_events(
                class_events("add_class", [label])
            )
        return self

    def add_pool(self, X: Any) -> Self:
        """Append unlabelled rows. The rows held keep their positions."""
        with self._session.trial(self):
            self._session.append(self, X)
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
        may_ask = np.ones(len(self._session.store), dtype=bool)
        self._check_parameters()
        if not callable(oracle):
            raise TypeError(
                "oracle must be a function from positions to labels, such as "
                f"lambda indices: y[indices]; got {type(oracle).__name__}."
            )
        show = self.verbose is None or bool(self.verbose)
        follow(self, rounds(self, oracle, may_ask), show=show)
        return self

    def annotate(self) -> Self:
        """Ask for labels through `input`, until the budget is spent or you quit.

        Rows of an audit that still lack an answer come first. Type a class, in any
        letter case or by a unique prefix, or /skip, /undo, /add NAME, /classes or
        /quit. Ctrl-C quits too, and keeps every answer.

        Returns
        -------
        self : object
            The learner.
        """
        dialogue = Dialogue(self)
        self._check_parameters()
        dialogue.run()
        return self

    @property
    def labels_(self) -> np.ndarray:
        store = self._session.store
        return aligned(store.training, len(store), setting(self, "missing_label"))

    @property
    def pool_indices_(self) -> np.ndarray:
        return self._session.store.pool.copy()

    @property
    def skipped_indices_(self) -> np.ndarray:
        return as_positions(sorted(self._session.store.status.skipped))

    @property
    def queried_indices_(self) -> np.ndarray:
        return as_positions(self._session.store.status.answered)

    @property
    def history_(self) -> list[dict[str, Any]]:
        return list(self._session.store.status.history)


def _are_several(y: Any) -> bool:
    """For a single position, anything but one label is that row's tags."""
    return isinstance(y, list | tuple | np.ndarray) and len(y) != 1
