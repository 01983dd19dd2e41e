"""Algorithm 1: query, ask an oracle, and refit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from uuid import uuid4

import numpy as np
from tqdm.auto import tqdm

from skhet._exceptions import AmbiguousLabelError
from skhet.active._claims import Person
from skhet.active._effort import Effort
from skhet.active._log import as_positions
from skhet.active._query import Strategy
from skhet.active._store import LabelStore
from skhet.active._types import GivenLabels, RowLabel, RowLabels
from skhet.data._spelling import spelling

# Returns the labels of the rows at some positions, or yields them one by one.
Oracle = Callable[[np.ndarray], GivenLabels]


def next_batch(
    effort: Effort,
    strategy: Strategy,
    who: Person,
    passed: Sequence[int] = (),
    may_ask: np.ndarray | None = None,
) -> np.ndarray:
    """Return the rows to ask for next, and none at the end."""
    count = min(effort.settings.batch_size, effort.answers_left())
    if not count:
        return np.empty(0, dtype=int)
    positions, _ = effort.choose_rows(strategy, count, who, passed, may_ask)
    return positions


def ask_in_rounds(
    effort: Effort,
    strategy: Strategy,
    oracle: Oracle,
    may_ask: np.ndarray | None = None,
) -> Iterator[int]:
    """Ask until the budget is spent. Yield the number of answers after each round."""
    store = effort.store
    who = store.person()
    passed: list[int] = []
    try:
        while True:
            positions = next_batch(effort, strategy, who, passed, may_ask)
            if not positions.size:
                return
            # Asking again for a row that came back blank would never end.
            passed += store.log.index.keys[positions].tolist()
            _record_reply(store, positions, oracle(positions.copy()), who)
            effort.current_model()
            yield len(store.log.answered)
    finally:
        with suppress(OSError):
            store.release(who)


def simulated_rounds(
    effort: Effort, strategy: Strategy, hidden: RowLabels
) -> Iterator[int]:
    """Run `ask_in_rounds` with the hidden labels as the oracle."""

    def reveal(positions: np.ndarray) -> list[RowLabel]:
        return as_answers(map(hidden.get, positions))

    return ask_in_rounds(effort, strategy, reveal, as_positions(hidden))


def as_answers(labels: Iterable[RowLabel]) -> list[RowLabel]:
    """Return stored labels with tags as sets, which are never read as indicators."""
    return [set(label) if isinstance(label, tuple) else label for label in labels]


def finish_rounds(effort: Effort, rounds: Iterator[int], *, show: bool) -> None:
    """Run the rounds to their end, behind a progress bar."""
    n_left = effort.answers_left()
    done = len(effort.store.log.answered)
    with tqdm(total=done + n_left, initial=done, unit="label", disable=not show) as bar:
        for n_answers in rounds:
            bar.update(n_answers - done)
            done = n_answers


def _record_reply(
    store: LabelStore, positions: np.ndarray, reply: GivenLabels, who: Person
) -> None:
    """Record each answer as it comes. An invalid one raises after the batch."""
    if reply is None:
        raise TypeError("The oracle returned None. It must return the labels.")
    errors: list[ValueError] = []
    if not isinstance(reply, Iterator):
        try:
            store.answer(positions, reply, who)
            return
        except ValueError as error:
            if not hasattr(reply, "__len__") or len(reply) != len(positions):
                raise
            if isinstance(error, AmbiguousLabelError):
                # On its own, without the other answers, it could pass for a class.
                errors.append(error)
                doubtful = spelling(error.value)
                reply = [None if spelling(a) == doubtful else a for a in reply]
    batch = uuid4().hex
    for row, answer in zip(positions, reply, strict=False):
        try:
            store.answer([row], [answer], who, batch=batch)
        except ValueError as error:
            errors.append(error)
    if errors:
        raise errors[0]
