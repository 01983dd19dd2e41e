"""What a saved learner keeps of its effort. Locks and features are made anew."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skhet._pipelines import unwrap
from skhet._records import saved_as
from skhet.active._effort import Effort
from skhet.active._identity import RowIndex
from skhet.active._log import Event, LabelLog, Seeds, as_positions
from skhet.active._model import Model
from skhet.active._packed_rows import pack_rows, unpack_rows
from skhet.active._pool_features import PoolFeatures
from skhet.active._settings import LearnerSettings, SettingsSource
from skhet.active._store import LabelStore
from skhet.active._types import RowLabel
from skhet.data._domain import Domain, restore_rows


@saved_as(
    "learner's answers",
    "rows",
    "ignored",
    "seed_positions",
    "seed_labels",
    "seed_classes",
    "multilabel",
    "guesses",
    "events",
    "accepted",
    "is_simulated",
    "journal",
)
@dataclass(frozen=True, eq=False)
class SavedStore:
    """The rows, their first labels and the events since, in plain containers."""

    rows: dict[str, Any]  # from `pack_rows`
    ignored: list[int]
    seed_positions: np.ndarray
    seed_labels: list[RowLabel]
    seed_classes: list[RowLabel]
    multilabel: bool
    guesses: dict[str, list[RowLabel]]
    events: list[list[Any]]  # the fields of each `Event`, in order
    accepted: list[RowLabel] | None
    is_simulated: bool
    journal: tuple[str, str] | None  # the parameter, and the file that it stood for


@saved_as(
    "learner's model",
    "fitted",
    "domains",
    "classes",
    "names",
    "columns",
    "is_current",
    "choices",
    "seed",
    "n_fitted",
)
@dataclass(frozen=True, eq=False)
class SavedModel:
    """The fitted classifier, and what a later refit needs to go on from it."""

    fitted: BaseEstimator | None
    domains: list[Domain]  # a fitted estimator is saved without their rows
    classes: np.ndarray
    names: list[RowLabel]
    columns: np.ndarray
    is_current: bool
    choices: list[list[Any]]  # each row with tied answers, and the one that was chosen
    seed: int
    n_fitted: int | None


@saved_as("labelling effort", "store", "model")
@dataclass(frozen=True, eq=False)
class SavedEffort:
    """An `Effort` at one moment."""

    store: SavedStore
    model: SavedModel


def save_effort(effort: Effort) -> SavedEffort:
    """Return the record of an effort, while others may still be answering."""
    with effort.store.lock:
        model = _save_model(effort.model, effort.store.log, effort.settings)
        return SavedEffort(_save_store(effort.store), model)


def restore_effort(saved: SavedEffort, read_settings: SettingsSource) -> Effort:
    """Undo `save_effort`. The journal is not opened until it is needed."""
    store = _restore_store(saved.store, read_settings)
    return Effort(store, _restore_model(saved.model, store.log, read_settings()))


def _save_store(store: LabelStore) -> SavedStore:
    log = store.log
    seeds = log.seeds
    return SavedStore(
        rows=pack_rows(log.rows),
        ignored=list(log.index.ignored),
        seed_positions=as_positions(seeds.labels),
        seed_labels=list(seeds.labels.values()),
        seed_classes=list(seeds.classes),
        multilabel=seeds.multilabel,
        guesses={name: cells.tolist() for name, cells in seeds.guesses.items()},
        events=[list(event) for event in log.events],
        accepted=None if log.accepted is None else list(log.accepted),
        is_simulated=store.is_simulated,
        journal=store.opened,
    )


def _restore_store(saved: SavedStore, read_settings: SettingsSource) -> LabelStore:
    seeds = Seeds(
        dict(zip(saved.seed_positions.tolist(), saved.seed_labels, strict=True)),
        tuple(saved.seed_classes),
        saved.multilabel,
        {name: np.fromiter(cells, object) for name, cells in saved.guesses.items()},
    )
    log = LabelLog(
        RowIndex(unpack_rows(saved.rows), saved.ignored),
        seeds,
        [Event(*fields) for fields in saved.events],
        None if saved.accepted is None else frozenset(saved.accepted),
    )
    store = LabelStore(read_settings, log, saved.is_simulated)
    store.opened = saved.journal
    return store


def _save_model(model: Model, log: LabelLog, settings: LearnerSettings) -> SavedModel:
    return SavedModel(
        fitted=model.fitted,
        domains=_domains_in(settings.estimator, model.fitted),
        classes=model.classes,
        names=model.names,
        columns=model.columns,
        is_current=model.version == log.version and model.failure is None,
        choices=[list(choice) for choice in model.settle_ties(log).items()],
        seed=model.space.seed,
        n_fitted=model.space.n_fitted,
    )


def _restore_model(
    saved: SavedModel, log: LabelLog, settings: LearnerSettings
) -> Model:
    if saved.domains:
        restore_rows(_domains_in(settings.estimator, saved.fitted), saved.domains)
    return Model(
        space=PoolFeatures(settings.classifier, log.rows, saved.seed, saved.n_fitted),
        log=log.snapshot(),
        classes=saved.classes,
        names=saved.names,
        labels=log.training | {row: label for row, label in saved.choices},
        version=log.version if saved.is_current else None,
        fitted=saved.fitted,
        columns=saved.columns,
    )


def _domains_in(*estimators: BaseEstimator | None) -> list[Domain]:
    """Return the sources and the auxiliary data of the estimators and their steps."""
    steps = []
    for parts in map(unwrap, estimators):
        steps += [*parts.steps, parts.last_step]
    values: list[object] = []
    for step, name in product(steps, ["source", "auxiliary"]):
        value = getattr(step, name, None)
        values += value if isinstance(value, list | tuple) else [value]
    return [value for value in values if isinstance(value, Domain)]
