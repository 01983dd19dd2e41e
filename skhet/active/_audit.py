"""The audit: a stratified random sample of the rows that the model labels.

Each draw first records the pool's rows that no earlier draw could reach, as a new
sampling *frame*. Each frame is a stratum.

Queries take the most useful rows out of the pool, so the audit must lose such rows too,
or it would no longer be like the pool. Its rows are therefore ranked with the pool's.
An audit row is the *follower* of the next pool row in the ranking, its *leader*, and is
*released* for training once the leader is answered.
"""

from typing import NamedTuple

import numpy as np

from skhet.active._claims import Person
from skhet.active._log import Event, LabelLog, as_positions
from skhet.active._mathematics import stratified_weights
from skhet.active._types import RowLabels

NO_STRATUM = -1


class AuditSample(NamedTuple):
    """The audit's answers, weighted to stand for the rows that the model labels."""

    answers: RowLabels
    weights: np.ndarray  # they sum to 1
    size: float  # of a simple random sample that would be as precise
    covered: np.ndarray  # the model's rows that the answers stand for
    uncovered: np.ndarray  # its other rows, apart from empty ones


def with_copies(log: LabelLog, labels: RowLabels) -> RowLabels:
    """Return the labels, extended to the copies of the labelled rows.

    Empty rows, and copies whose labels conflict, get nothing.
    """
    keys = log.index.keys
    by_key = {keys[row]: label for row, label in labels.items()}
    mixed = {keys[row] for row, label in labels.items() if label != by_key[keys[row]]}
    is_copy = np.isin(keys, list(by_key.keys() - mixed)) & ~log.index.is_empty
    return {row: by_key[keys[row]] for row in np.flatnonzero(is_copy).tolist()} | labels


def given_labels(log: LabelLog, training: RowLabels) -> RowLabels:
    """Return people's labels, the audit's included, of all but the borrowed rows."""
    labels = with_copies(log, training | log.audit_answers)
    return {row: y for row, y in labels.items() if row not in log.seeds.borrowed}


def audited_rows(log: LabelLog) -> RowLabels:
    """Return the answer of each audit row, which it may have from a copy."""
    answers = with_copies(log, log.audit_answers)
    return {row: answers[row] for row in log.audit if row in answers}


def rows_left_to_model(log: LabelLog) -> np.ndarray:
    """Return the rows that are not empty, and that no person has labelled."""
    given = as_positions(with_copies(log, log.training | log.audit_answers))
    return np.setdiff1d(np.flatnonzero(log.is_own & ~log.index.is_empty), given)


def _drawable(log: LabelLog) -> np.ndarray:
    """Return the pool, less the rows that someone has seen with suggestions."""
    return log.index.without(log.pool, log.index.keys[as_positions(log.shown)])


def row_strata(log: LabelLog) -> np.ndarray:
    """Return the frame of each row that is drawn or could be, or else NO_STRATUM."""
    frames = np.full(len(log), NO_STRATUM)
    for number, frame in reversed(list(enumerate(log.frames))):
        frames[frame] = number
    in_play = np.concatenate([_drawable(log), as_positions(log.audit)])
    strata = np.full(len(log), NO_STRATUM)
    strata[in_play] = frames[in_play]
    return strata


def draw_audit(log: LabelLog, n: int, seed: int, who: Person) -> list[Event]:
    """Return the events that add `n` rows, first from the strata that have fewest."""
    pool = _drawable(log)
    if n <= 0 or not pool.size:
        return []
    strata = row_strata(log)
    events = []
    new = pool[strata[pool] == NO_STRATUM]
    if new.size:
        events.append(who.event("frame", label=(len(log), tuple(new.tolist()), ())))
        strata[new] = len(log.frames)

    # The third number keeps this draw apart from those of the strategies.
    shuffled = np.random.RandomState([seed, len(log.audit), 1]).permutation(pool)
    # For each row, the share of its stratum that has been drawn once that row has.
    shares = np.empty(len(pool))
    for stratum in np.unique(strata[pool]):
        is_member = strata[shuffled] == stratum
        n_drawn = np.count_nonzero(strata[as_positions(log.audit)] == stratum)
        counts = n_drawn + 1 + np.arange(is_member.sum())
        shares[is_member] = counts / counts[-1]
    ordered = shuffled[np.argsort(shares, kind="stable")]
    # Copies that come before the last row belong to the sample too, which keeps it
    # uniform. They take their original's answer.
    last = log.index.distinct(ordered)[:n][-1]
    drawn = ordered[: np.flatnonzero(ordered == last)[0] + 1]
    return events + [who.event("audit", row) for row in drawn.tolist()]


def followers_in(log: LabelLog, ranked: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Return (leader, follower) pairs of keys, for the audit rows in a ranking."""
    pairs = []
    waiting: list[int] = []
    for row, key in zip(ranked.tolist(), log.index.keys[ranked].tolist(), strict=True):
        if row in log.audit:
            waiting.append(key)
        else:
            pairs += [(key, follower) for follower in waiting]
            waiting = []
    return tuple(pairs)


def release_followers(
    log: LabelLog, pairs: list[tuple[int, int]], answered: np.ndarray, who: Person
) -> list[Event]:
    """Return the events that release the followers of the `answered` rows."""
    leaders = set(log.index.keys[answered].tolist())
    keys = np.array([key for leader, key in pairs if leader in leaders], np.uint64)
    drawn = as_positions(log.audit)
    released = drawn[np.isin(log.index.keys[drawn], keys)]
    return [who.event("release", row) for row in released.tolist()]


def audit_sample(log: LabelLog) -> AuditSample:
    """Weigh the audit's answers by the rows that are left in their strata."""
    strata = row_strata(log)
    if log.review is not None:
        # A review takes only doubtful rows away from the model, so those of each frame
        # form a stratum of their own.
        doubtful = np.flatnonzero(log.review.is_doubtful)
        strata[doubtful[strata[doubtful] != NO_STRATUM]] += len(log.frames)
    strata[as_positions(log.skips)] = NO_STRATUM
    answers = audited_rows(log)
    rest = rows_left_to_model(log)

    of_answers = strata[as_positions(answers)]
    is_covered = np.isin(strata[rest], of_answers[of_answers != NO_STRATUM])
    weights, size = stratified_weights(of_answers, strata[rest[is_covered]])
    counted = {row: answers[row] for row in as_positions(answers)[weights > 0].tolist()}
    return AuditSample(
        counted, weights[weights > 0], size, rest[is_covered], rest[~is_covered]
    )


def unaudited_rows(log: LabelLog, sample: AuditSample) -> np.ndarray:
    """Return the rows that a further audit could stand for, and this one does not."""
    return np.intersect1d(sample.uncovered, _drawable(log))
