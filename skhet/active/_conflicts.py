"""Where a journal disagrees with the learner's classes, or with its seeds."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from skhet.active._estimators import setting
from skhet.active._model import find_classes
from skhet.active._store import Event, Labels, LabelStore, new_events, relabelled_rows
from skhet.data._targets import read_classes

_N_SHOWN = 10


def without_strays(learner: Any, store: LabelStore) -> tuple[LabelStore, Labels]:
    """Set aside the answers that `classes` refuses. The journal still has them."""
    if (named := setting(learner, "classes")) is None:
        return store, {}
    known = {*read_classes(named).tolist(), *store.added_classes}
    answered = relabelled_rows(store.events)
    strays = {
        row: y
        for row, y in store.answers.items()
        if row in answered and not known.issuperset(y if isinstance(y, tuple) else [y])
    }
    if not strays or _is_accepted(learner, store):
        return store, {}
    # A stray may have corrected an earlier answer, which must not come back.
    kept = (e for e in store.events if e.action != "label" or e.position not in strays)
    return replace(store, events=tuple(kept)), strays


def _is_accepted(learner: Any, store: LabelStore) -> bool:
    """Numbers may stand for named classes."""
    try:
        find_classes(learner, store)
    except ValueError:
        return False
    return True


def seed_marks(store: LabelStore, events: list[Event]) -> list[Event]:
    """Return the events which tell a later `fit` that these replace seeds."""
    rows = (store.seeds.keys() & relabelled_rows(events)) - store.replaced_seeds.keys()
    return new_events("replace_seed", sorted(rows), store.seeds)


def without_exported_seeds(
    store: LabelStore, arrived: Iterable[Event]
) -> tuple[LabelStore, Labels]:
    """Let the rows that the journal had answered count as answers, and not as seeds.

    Returns
    -------
    store : LabelStore
    overruled : dict
        The seeds that differ from the journal, unless it knows that it replaced them.
    """
    seeds, replaced = store.seeds, store.replaced_seeds
    if not (rows := seeds.keys() & relabelled_rows(arrived)):
        return store, {}
    exported = rows - replaced.keys()
    store = replace(store, seeds={r: y for r, y in seeds.items() if r not in exported})
    answers = store.answers
    return store, {
        row: seeds[row]
        for row in rows
        if seeds[row] not in (answers.get(row), replaced.get(row))
    }


def listed(labels: Labels) -> str:
    """Return the first rows with their labels, for a message."""
    shown = [f"row {row}: {labels[row]!r}" for row in sorted(labels)[:_N_SHOWN]]
    return ", ".join(shown + ["..."] * (len(labels) > _N_SHOWN))
