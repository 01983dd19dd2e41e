"""Algorithm 1: query, ask the oracle and refit, until the budget is spent."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from skhet.active._assessment import audit_left_by_search
from skhet.active._log import Labels, as_positions, new_batch
from skhet.active._team import Person
from skhet.active.strategies import find_strategy
from skhet.active.strategies._base import Picks, Strategy, held_candidates

Oracle = Callable[[np.ndarray], Any]


def choose_rows(
    learner: Any,
    strategy: Strategy,
    count: int,
    who: Person,
    passed: Any = (),
    may_ask: Any = None,
) -> Picks:
    """Reserve the best held rows that nobody else has. See `held_candidates`."""
    session, scores = learner._session, None

    def choose(claimed: list[int]) -> np.ndarray:
        nonlocal scores
        candidates = held_candidates(learner, claimed, passed, may_ask)
        rows, scores = strategy.query(candidates, count)
        with session.lock:
            unread = unclaimed(
                session, audit_left_by_search(learner), [*claimed, *passed]
            )
        if unread.size:
            rows, scores = unread[:count], np.full(len(unread[:count]), np.nan)
        return rows

    with session.fit_lock:
        session.record(learner, [])
        return session.reserve(who, choose), scores


def unclaimed(session: Any, rows: np.ndarray, claimed: list[int]) -> np.ndarray:
    """Return the rows that have none of these keys."""
    return rows[session.log.index.unlike(claimed)[rows]]


def answers_left(learner: Any) -> int:
    """Return how many more answers the budget and the pool allow."""
    with learner._session.synced(learner) as log:
        n_pool, n_answers = len(log.index.distinct(log.pool)), len(log.answered)
    if learner.budget is None:
        return n_pool
    return min(n_pool, max(learner.budget - n_answers, 0))


def next_batch(
    learner: Any, who: Person, passed: Any = (), may_ask: Any = None
) -> np.ndarray:
    """Return the rows to ask for next, and none at the end."""
    if count := min(learner.batch_size, answers_left(learner)):
        strategy, _ = find_strategy(learner)
        return choose_rows(learner, strategy, count, who, passed, may_ask)[0]
    return np.empty(0, dtype=int)


def rounds(learner: Any, oracle: Oracle, hidden: Any = None) -> Iterator[int]:
    """Ask for any rows, or the `hidden`. Yield the answers so far after each round."""
    session = learner._session
    passed: list[int] = []
    who = session.person(None)
    may_ask = None if hidden is None else as_positions(hidden)
    try:
        while (positions := next_batch(learner, who, passed, may_ask)).size:
            # Asking again for a row that came back blank would never end.
            passed += session.log.index.keys[positions].tolist()
            _ask(learner, oracle, positions, who)
            session.current_model(learner)
            yield len(session.log.answered)
    finally:
        with suppress(OSError):
            session.release(who)


def simulated_rounds(learner: Any, hidden: Labels) -> Iterator[int]:
    """Run `rounds` with the hidden labels as the oracle."""
    return rounds(learner, lambda rows: as_answers(hidden[row] for row in rows), hidden)


def as_answers(labels: Iterable[Any]) -> list[Any]:
    """Return stored labels with tags as sets, which are never read as indicators."""
    return [set(label) if isinstance(label, tuple) else label for label in labels]


def follow(learner: Any, progress: Iterator[int], *, show: bool) -> None:
    """Run `rounds` to their end, behind a progress bar."""
    n_left, done = answers_left(learner), len(learner.queried_indices_)
    with tqdm(total=done + n_left, initial=done, unit="label", disable=not show) as bar:
        for n_answers in progress:
            bar.update(n_answers - done)
            done = n_answers


def _ask(learner: Any, oracle: Oracle, positions: np.ndarray, who: Person) -> None:
    """Record each answer as it comes. An invalid one raises after the batch."""
    session = learner._session
    reply = oracle(positions.copy())
    if reply is None:
        raise TypeError("The oracle returned None. It must return the labels.")
    if not isinstance(reply, Iterator):
        try:
            session.answer(learner, positions, reply, who)
            return
        except ValueError:
            if not hasattr(reply, "__len__") or len(reply) != len(positions):
                raise
    batch, errors = new_batch(), []
    for row, answer in zip(positions, reply, strict=False):
        try:
            session.answer(learner, [row], [answer], who, batch=batch)
        except ValueError as error:
            errors.append(error)
    if errors:
        raise errors[0]
