"""The `memory` parameter: a cache that no upgrade or edit leaves stale."""

import io
import os
import pickle
import sqlite3
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from hashlib import blake2s
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import joblib
import sklearn
from sklearn.utils.validation import check_memory
from tqdm import tqdm

SECONDS_BEFORE_PROGRESS = 5
_LIBRARIES = {"skhet", "sklearn", "numpy", "scipy", "pandas", "pyarrow", "polars"}
_LIBRARIES |= sys.stdlib_module_names


class Codec(NamedTuple):
    """How a row's result is stored. It is no pickle, so any folder is safe to read."""

    dump: Callable[[Any], str | bytes]
    load: Callable[[Any], Any]


def read_memory(memory: Any) -> Any:
    """Return the `joblib.Memory` for a `memory` parameter, which may be a path."""
    is_path = isinstance(memory, os.PathLike)
    return check_memory(os.fspath(memory) if is_path else memory)


def cached_call(
    memory: Any, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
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


def _stored(key: str, compute: Callable[[], Any]) -> Any:
    return compute()


def _holds_user_code(value: Any) -> bool:
    class LibraryPickler(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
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
    """joblib sees only the cached function's own code, not that of what it calls."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return joblib.hash([sklearn.__version__, *(file.read_bytes() for file in files)])


def compute_once(
    keys: Sequence[str | bytes],
    compute: Callable[[list[int]], Any],
    kept: dict[Any, Any],
    *,
    codec: Codec,
    batch_size: int,
    memory: Any,
    identity: Callable[[], str | None],
    activity: str,
    verbose: int,
) -> list[Any]:
    """Return each row's result: `kept`, or on disk in `memory`, or from `compute`.

    joblib keeps whole calls, but the folds of a search share only rows. `compute` takes
    a batch of positions, and each is stored at once, so that a failure loses none.
    `identity` names the model in any process, or gives None.
    """
    if not (new := {key: i for i, key in enumerate(keys) if key not in kept}):
        return [kept[key] for key in keys]
    path = None
    # A model must predict on a machine where the folder cannot be written.
    with suppress(OSError):
        folder = memory and getattr(read_memory(memory), "location", None)
        if folder and (name := identity()):
            # `Memory.clear` empties this folder.
            path = Path(folder, "joblib", "rows", f"{name}.sqlite")
            path.parent.mkdir(parents=True, exist_ok=True)
    kept.update(_exchange(path, codec, wanted=new))
    todo = [i for key, i in new.items() if key not in kept]
    delay = 0 if verbose and todo else SECONDS_BEFORE_PROGRESS
    with tqdm(desc=activity, total=len(todo), unit=" rows", delay=delay) as bar:
        for start in range(0, len(todo), batch_size):
            batch = todo[start : start + batch_size]
            found = dict(zip((keys[i] for i in batch), compute(batch), strict=True))
            kept.update(found)
            _exchange(path, codec, given=found.items())
            bar.update(len(batch))
    return [kept[key] for key in keys]


def _exchange(
    path: Path | None, codec: Codec, given: Any = (), wanted: Any = ()
) -> dict[Any, Any]:
    """Store the `given` pairs of key and result, and return the `wanted` results."""
    found: dict[Any, Any] = {}
    if path is None:
        return found
    try:
        with closing(sqlite3.connect(path, timeout=60)) as file, file:
            file.execute("CREATE TABLE IF NOT EXISTS rows (key PRIMARY KEY, result)")
            for key, result in given:
                record = _digest(key), codec.dump(result)
                file.execute("REPLACE INTO rows VALUES (?, ?)", record)
            for key in wanted:
                query = "SELECT result FROM rows WHERE key=?", [_digest(key)]
                if record := file.execute(*query).fetchone():
                    found[key] = codec.load(record[0])
    except sqlite3.OperationalError:  # it may be read-only
        pass
    except sqlite3.DatabaseError:  # it is damaged, so the next batch starts it again
        with suppress(OSError):
            path.unlink()
    return found


def _digest(key: str | bytes) -> bytes:
    return blake2s(ascii(key).encode()).digest()
