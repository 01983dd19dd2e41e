"""The `memory` parameter: a cache that no upgrade or edit leaves stale."""

import io
import os
import pickle
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from hashlib import blake2s
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import joblib
import sklearn
from sklearn.utils.validation import check_memory
from tqdm import tqdm

# The parameter's value.
MemoryLike: TypeAlias = joblib.Memory | str | os.PathLike[str] | None

_Key = TypeVar("_Key", str, bytes)
_Result = TypeVar("_Result")

SECONDS_BEFORE_PROGRESS = 5
_LIBRARIES = {"skhet", "sklearn", "numpy", "scipy", "pandas", "pyarrow", "polars"}
_LIBRARIES |= sys.stdlib_module_names


class Codec(NamedTuple):
    """How a row's result is stored. It is no pickle, so any folder is safe to read."""

    dump: Callable[[Any], str | bytes]
    load: Callable[[Any], Any]


def read_memory(memory: object) -> joblib.Memory:
    """Return the `joblib.Memory` for a `memory` parameter, which may be a path."""
    if isinstance(memory, os.PathLike):
        memory = os.fspath(memory)
    if isinstance(memory, str):
        # The cache holds the user's rows. All of it goes into the folder "joblib".
        with suppress(OSError):
            Path(memory).expanduser().mkdir(0o700, parents=True, exist_ok=True)
            Path(memory, "joblib").expanduser().mkdir(0o700, exist_ok=True)
    return check_memory(memory)


def cached_call(
    memory: joblib.Memory,
    function: Callable[..., _Result],
    *args: object,
    **kwargs: object,
) -> _Result:
    """Call `function` through a `joblib.Memory`. `verbose` is not part of the key.

    joblib knows code only by its name, so a call that is given any of the user's own,
    such as a tokenizer, is made every time.
    """
    keyed = {name: value for name, value in kwargs.items() if name != "verbose"}
    if getattr(memory, "location", "") is None or _holds_user_code([args, keyed]):
        return function(*args, **kwargs)
    key = joblib.hash([function, args, keyed, _code_version()])
    compute = partial(function, *args, **kwargs)
    stored = memory.cache(_stored, ignore=["compute"])
    try:
        return stored(key, compute)
    except UnicodeDecodeError:  # joblib mends a damaged result, but not its own index
        stored.clear(warn=False)
        return stored(key, compute)


def _stored(key: str, compute: Callable[[], _Result]) -> _Result:
    """The function that joblib caches, by `key` alone."""
    return compute()


def _holds_user_code(value: object) -> bool:
    """Tell whether a pickle of `value` would name code outside the known libraries."""

    class LibraryPickler(pickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            is_code = isinstance(part, FunctionType | type)
            if is_code and str(part.__module__).partition(".")[0] not in _LIBRARIES:
                raise pickle.PicklingError
            return NotImplemented

    try:
        LibraryPickler(io.BytesIO(), 5, buffer_callback=lambda _: None).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return True
    return False


@cache
def _code_version() -> str:
    """Return a hash of skhet's source and scikit-learn's version, for cache keys.

    joblib sees only the cached function's own code, not that of what it calls.
    """
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return joblib.hash([sklearn.__version__, *(file.read_bytes() for file in files)])


def compute_once(
    keys: Sequence[_Key],
    compute: Callable[[list[int]], Iterable[_Result]],
    kept: dict[_Key, _Result],
    *,
    codec: Codec,
    batch_size: int,
    memory: MemoryLike,
    identity: Callable[[], str | None],
    activity: str,
    verbose: int,
) -> list[_Result]:
    """Return each row's result: `kept`, or on disk in `memory`, or from `compute`.

    joblib keeps whole calls, but the folds of a search share only rows. `compute` takes
    a batch of positions, and each is stored at once, so that a failure loses none.
    `identity` names the model in any process, or gives None.
    """
    new_positions = {key: i for i, key in enumerate(keys) if key not in kept}
    if not new_positions:
        return [kept[key] for key in keys]
    store: _ResultFile[_Key] = _ResultFile(_results_path(memory, identity), codec)
    kept.update(store.read(new_positions))
    todo = [i for key, i in new_positions.items() if key not in kept]
    delay = 0 if verbose and todo else SECONDS_BEFORE_PROGRESS
    with tqdm(desc=activity, total=len(todo), unit=" rows", delay=delay) as bar:
        for start in range(0, len(todo), batch_size):
            batch = todo[start : start + batch_size]
            results = dict(zip((keys[i] for i in batch), compute(batch), strict=True))
            kept.update(results)
            store.write(results)
            bar.update(len(batch))
    return [kept[key] for key in keys]


def _results_path(
    memory: MemoryLike, identity: Callable[[], str | None]
) -> Path | None:
    """Return the file for one model's results, or None if they cannot be stored."""
    # A model must predict on a machine where the folder cannot be written.
    with suppress(OSError):
        folder = memory and getattr(read_memory(memory), "location", None)
        name = folder and identity()
        if folder and name:
            # `Memory.clear` empties this folder.
            path = Path(folder, "joblib", "rows", f"{name}.sqlite")
            _create_folders(path, Path(folder))
            return path
    return None


def _create_folders(path: Path, folder: Path) -> None:
    """Make the folders for a file of results, as private as the cache's `folder` is."""
    if not folder.is_dir() or folder.stat().st_mode & 0o077:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        path.parent.parent.mkdir(0o700, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        path.touch(0o600)


@dataclass(frozen=True)
class _ResultFile(Generic[_Key]):
    """An SQLite file of one model's results, by the digest of each row.

    It is only a cache, so a file that is absent, read-only or damaged raises no error.
    """

    path: Path | None
    codec: Codec

    def read(self, keys: Iterable[_Key]) -> dict[_Key, Any]:
        """Return the results that are stored for any of these rows."""
        results: dict[_Key, Any] = {}
        if self.path is None:
            return results
        query = "SELECT result FROM rows WHERE key=?"
        with _ignoring_sqlite_errors(self.path), _rows_table(self.path) as database:
            for key in keys:
                record = database.execute(query, [_key_digest(key)]).fetchone()
                if record:
                    results[key] = self.codec.load(record[0])
        return results

    def write(self, results: Mapping[_Key, object]) -> None:
        """Store these rows' results."""
        if self.path is None:
            return
        with _ignoring_sqlite_errors(self.path), _rows_table(self.path) as database:
            for key, result in results.items():
                record = _key_digest(key), self.codec.dump(result)
                database.execute("REPLACE INTO rows VALUES (?, ?)", record)


@contextmanager
def _rows_table(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the file for one transaction."""
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS rows (key PRIMARY KEY, result)")
        yield database


@contextmanager
def _ignoring_sqlite_errors(path: Path) -> Iterator[None]:
    """Suppress SQLite's errors in the block, and delete its file if that is damaged."""
    try:
        yield
    except sqlite3.OperationalError:  # it may be read-only
        pass
    except sqlite3.DatabaseError:  # it is damaged, so the next batch starts it again
        with suppress(OSError):
            path.unlink()


def _key_digest(key: str | bytes) -> bytes:
    return blake2s(ascii(key).encode()).digest()
