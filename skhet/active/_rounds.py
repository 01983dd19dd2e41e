"""Algorithm 1: query, ask the oracle and refit, until the budget is spent."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from skhet.active._store import Labels, as_positions
from skhet.active.strategies import find_strategy
from skhet.active.strategies._base import held_candidates

Oracle = Callable[[np.ndarray], Any]


def answers_left(learner: Any) -> int:
    """Return how many more answers the budget and the pool allow."""
    store = learner._session.store
    n_pool = len(pd.unique(store.keys[store.pool]))
    if learner.budget is None:
        return n_pool
    return min(n_pool, max(learner.budget - len(store.status.answered), 0))


def next_batch(learner: Any, may_ask: np.ndarray | None = None) -> np.ndarray:
    """Return the rows to ask for next, among those in `may_ask`; none at the end."""
    with learner._session.lock:
        candidates = held_candidates(learner, may_ask)
        n_instances = min(learner.batch_size, answers_left(learner))
        if n_instances == 0:
            return np.empty(0, dtype=int)
        return find_strategy(learner)[0].query(candidates, n_instances)[0]


def rounds(learner: Any, oracle: Oracle, may_ask: np.ndarray) -> Iterator[int]:
    """Ask for the rows in `may_ask`; after each round, yield the answers so far."""
    session = learner._session
    while (positions := next_batch(learner, may_ask)).size:
        # Asking again for a row that came back blank would never end.
        keys = session.store.keys
        may_ask = np.pad(may_ask, (0, len(keys) - len(may_ask)), constant_values=True)
        may_ask &= session.store.index.unlike(keys[positions])
        _ask(learner, oracle, positions)
        session.current_model(learner)
        yield len(learner.queried_indices_)


def simulated_rounds(learner: Any, hidden: Labels) -> Iterator[int]:
    """Run `rounds` with the hidden labels as the oracle."""
    may_ask = np.zeros(len(learner._session.store), dtype=bool)
    may_ask[as_positions(hidden)] = True
    return rounds(
        learner, lambda rows: as_answers(hidden[row] for row in rows), may_ask
    )


def as_answers(labels: Iterable[Any]) -> list[Any]:
    """Return stored labels as input. Sets of numbered tags pass for no matrix."""
    return [set(label) if isinstance(label, tuple) else label for label in labels]


def follow(learner: Any, progress: Iterator[int], *, show: bool) -> None:
    """Run `rounds` to their end, behind a progress bar."""
    done = len(learner.queried_indices_)
    total = done + answers_left(learner)
    with tqdm(total=total, initial=done, unit="label", disable=not show) as bar:
        for n_answers in progress:
            bar.update(n_answers - done)
            done = n_answers


def _ask(learner: Any, oracle: Oracle, positions: np.ndarray) -> None:
    """Record each answer as it comes. An invalid one raises after the batch."""
    session = learner._session
    reply = oracle(positions.copy())
    if reply is None:
        raise TypeError("The oracle returned None. It must return the labels.")
    if not isinstance(reply, Iterator):
        try:
            events = session.read(learner, positions, reply)
        except ValueError:
            if not hasattr(reply, "__len__") or len(reply) != len(positions):
                raise
        else:
            session.record(learner, events)
            return
    batch, errors = uuid4().hex, []
    for row, answer in zip(positions, reply, strict=False):
        try:
            events = session.read(learner, np.array([row]), [answer])
        except ValueError as error:
            errors.append(error)
        else:
            session.record(learner, events, batch)
    if errors:
        raise errors[0]
