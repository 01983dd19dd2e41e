"""PreparationCache: many fits on the same rows prepare them once."""

import hashlib
import io
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skhet.data._domain import Domain
from skhet.data._rows import count_rows, take_rows
from skhet.preparation._data import PreparedData, PreparedDomain
from skhet.preparation._prepare import PreparationSettings, prepare_data

# A search's best parameters may alternate, and each entry holds all the rows.
_MAX_ENTRIES = 2

_active: ContextVar[tuple["PreparationCache", ...]] = ContextVar("caches", default=())


class _Key(NamedTuple):
    """Digests of the settings, of which the sources depend on a part."""

    whole: str
    sources: str
    settings: PreparationSettings  # keeps alive what was digested by its identity


class PreparationCache:
    """The PreparedData of one object of rows, for the settings last asked for.

    Inside ``with cache.active():``, a classifier whose `fit` gets that very object
    uses the cache, however deep in other estimators it sits. Its parameters are the
    key, so `set_params` is honoured. A cache is never saved.

    Parameters
    ----------
    rows : array-like, sparse matrix, DataFrame or list of str
        They must not be modified afterwards.
    n_fitted : int, default=None
        Fit the steps and the graph on this many first rows, and only transform the
        others, which then get no pseudo-labels. By default all the rows.
    """

    def __init__(self, rows: Any, n_fitted: int | None = None) -> None:
        self.rows = rows
        self.n_fitted = count_rows(rows) if n_fitted is None else n_fitted
        self._entries: list[tuple[_Key, PreparedData]] = []  # the newest first
        self._inherited_sources: list[tuple[_Key, list[PreparedDomain]]] = []

    @contextmanager
    def active(self) -> Iterator["PreparationCache"]:
        """Offer the cache to the fits that this thread runs inside the block."""
        token = _active.set((self, *_active.get()))
        try:
            yield self
        finally:
            _active.reset(token)

    def extended(
        self, all_rows: Any, new_rows: Any, n_fitted: int | None = None
    ) -> "PreparationCache":
        """Return a cache for `all_rows`, which are these rows and then `new_rows`.

        It keeps the sources. If `n_fitted` is this cache's own, it also keeps the
        steps and the graph, and `new_rows` are only transformed.
        """
        cache = PreparationCache(all_rows, n_fitted)
        cache._inherited_sources = self._sources()[:_MAX_ENTRIES]
        if cache.n_fitted == self.n_fitted:
            cache._entries = [
                (key, data.with_rows(new_rows) if count_rows(new_rows) else data)
                for key, data in self._entries
            ]
        return cache

    @property
    def contents(self) -> list[PreparedData]:
        """What has been prepared so far."""
        return [data for _, data in self._entries]

    def prepared(
        self,
        rows: Any,
        column_names: Any,
        settings: PreparationSettings,
        memory: Any,
        verbose: int,
    ) -> PreparedData:
        """As `prepare_data`, where `rows` are this cache's rows, once checked."""
        key = _key(settings)
        others = [entry for entry in self._entries if entry[0].whole != key.whole]
        entry = next((e for e in self._entries if e[0].whole == key.whole), None)
        if entry is None:
            sources = next(
                (found for k, found in self._sources() if k.sources == key.sources),
                None,
            )
            fitted, later = _split(rows, self.n_fitted)
            data = prepare_data(
                fitted, column_names, settings, memory, verbose, sources
            )
            entry = key, data if later is None else data.with_rows(later)
        self._entries = [entry, *others][:_MAX_ENTRIES]
        return entry[1]

    def _sources(self) -> list[tuple[_Key, list[PreparedDomain]]]:
        own = [(key, data.sources) for key, data in self._entries]
        return own + self._inherited_sources


def active_cache(X: Any) -> PreparationCache | None:
    """Return the active cache that is tied to this very object, if there is one."""
    return next((cache for cache in _active.get() if cache.rows is X), None)


def _split(rows: Any, n_first: int) -> tuple[Any, Any]:
    n_rows = count_rows(rows)
    if n_first >= n_rows:
        return rows, None
    first, later = slice(0, n_first), slice(n_first, n_rows)
    return take_rows(rows, first), take_rows(rows, later)


def _key(settings: PreparationSettings) -> _Key:
    # A clone leaves out fitted state, and later changes to the original.
    domains = settings.domains._replace(
        vectorizer=clone(settings.domains.vectorizer, safe=False)
    )
    settings = settings._replace(domains=domains)
    # Vectors and encoders can take gigabytes, and clones of the classifier share them.
    vectors = [
        value
        for value in (
            settings.label_embeddings,
            settings.feature_embeddings,
            domains.encoder,
        )
        if not isinstance(value, str | os.PathLike | None)
    ]
    return _Key(
        _digest(settings, vectors),
        _digest((domains, settings.sources), vectors),
        settings,
    )


def _digest(value: Any, shared: list[Any]) -> str:
    """Hash by content, but what clones share (a lambda, a source) by identity."""
    shared_ids = set(map(id, shared))

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            is_shared = isinstance(part, FunctionType | type | Domain | FrozenEstimator)
            return id(part) if is_shared or id(part) in shared_ids else None

    file = io.BytesIO()
    Pickler(file).dump(value)
    return hashlib.sha256(file.getvalue()).hexdigest()
