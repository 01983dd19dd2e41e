"""Algorithm 1: query, ask the oracle and refit, until the budget is spent."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any
from uuid import uuid4

import numpy as np
from tqdm.auto import tqdm

from skhet.active._store import Labels, aligned, as_positions
from skhet.active.strategies import find_strategy

Oracle = Callable[[np.ndarray], Any]


def answers_left(learner: Any) -> int:
    """Return how many more answers the budget and the pool allow."""
    n_pool, n_answers = len(learner.pool_indices_), len(learner.queried_indices_)
    if learner.budget is None:
        return n_pool
    return min(n_pool, max(learner.budget - n_answers, 0))


def next_batch(learner: Any, is_open: np.ndarray) -> np.ndarray:
    """Return the rows to ask for next, among those that `is_open`; none at the end."""
    candidates = learner._candidates(is_open)
    n_instances = min(learner.batch_size, answers_left(learner))
    if n_instances == 0:
        return np.empty(0, dtype=int)
    return find_strategy(learner)[0].query(candidates, n_instances)[0]


def rounds(learner: Any, oracle: Oracle, is_open: np.ndarray) -> Iterator[int]:
    """Ask for the rows that `is_open`; after each round, yield the answers so far."""
    is_open = is_open.copy()
    while (positions := next_batch(learner, is_open)).size:
        # Asking again for a row that came back blank would never end.
        is_open[positions] = False
        _ask(learner, oracle, positions)
        learner._current_model()
        yield len(learner.queried_indices_)


def simulated_rounds(learner: Any, hidden: Labels) -> Iterator[int]:
    """Run `rounds` with the hidden labels as the oracle."""
    is_open = np.zeros(len(learner._store), dtype=bool)
    is_open[as_positions(hidden)] = True
    return rounds(learner, aligned(hidden, len(is_open)).__getitem__, is_open)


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
    reply = oracle(positions.copy())
    if reply is None:
        raise TypeError("The oracle returned None. It must return the labels.")
    if not isinstance(reply, Iterator):
        try:
            learner._record(learner._read(positions, reply))
            return
        except ValueError:
            if not hasattr(reply, "__len__") or len(reply) != len(positions):
                raise
    batch, errors = uuid4().hex, []
    for step, answer in enumerate(islice(reply, len(positions))):
        try:
            events = learner._read(positions[[step]], [answer])
        except ValueError as error:
            errors.append(error)
        else:
            learner._record([e._replace(batch=batch, step=step) for e in events])
    if errors:
        raise errors[0]
