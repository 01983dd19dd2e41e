"""What a teacher says of each row: one form for it, and asking only once."""

import hashlib
import json
import pickle
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from skhet.data._cache import read_memory
from skhet.data._frames import frame_as_pandas, is_frame
from skhet.data._labels import COLLECTIONS
from skhet.data._spelling import is_gap_mark

# Some of the teacher's classes, and a score for each. A label has a score of 1, and an
# empty answer abstains.
Answer = tuple[tuple[Any, ...], np.ndarray]

# Scores that have no name are called so, with their position.
UNNAMED = "\0{}"
_MAX_KEPT = 1_000_000
_SECONDS_BEFORE_PROGRESS = 5


def read_answers(output: Any, n_rows: int, classes: Any = None) -> list[Answer]:
    """Read labels, tags or scores. The columns of a matrix may be `classes`."""
    if is_frame(output):
        output = frame_as_pandas(output)
        classes = None if isinstance(output.columns, pd.RangeIndex) else list(output)
    output = output.toarray() if sparse.issparse(output) else output
    if hasattr(output, "__array__"):
        output = np.asarray(output).tolist()
    is_sequence = np.iterable(output) and not isinstance(output, str | Mapping)
    cells = list(output) if is_sequence else []
    if len(cells) != n_rows:
        found = f"{len(cells)} answers" if is_sequence else repr(output)[:80]
        raise ValueError(
            f"A teacher must return one answer for each row; got {found} for {n_rows} "
            "rows. It is called with a batch of rows."
        )
    return [_as_answer(_read_scores(cell, classes)) for cell in cells]


def _read_scores(cell: Any, classes: Any = None) -> dict[Any, float]:
    cell = _plain(cell)
    if isinstance(cell, Mapping):
        # The forms of Hugging Face's pipelines.
        if cell.keys() == {"label", "score"}:
            cell = {cell["label"]: cell["score"]}
        elif cell.keys() >= {"labels", "scores"}:
            cell = dict(zip(cell["labels"], cell["scores"], strict=True))
        if not all(isinstance(_plain(score), Real) for score in cell.values()):
            raise ValueError(f"A teacher's scores must be numbers; got {cell!r:.80}.")
        return {_plain(label): score for label, score in cell.items()}
    if isinstance(cell, list | tuple) and cell and isinstance(cell[0], Real):
        names = map(UNNAMED.format, range(len(cell))) if classes is None else classes
        return _read_scores(dict(zip(names, cell, strict=True)))
    if isinstance(cell, COLLECTIONS):
        # The empty name tells "none of the tags" from an abstention.
        return {k: v for tag in cell for k, v in _read_scores(tag).items()} or {"": 0}
    if pd.isna(cell) or is_gap_mark(cell):
        return {}
    return {UNNAMED.format(0): cell} if isinstance(cell, float) else {cell: 1}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _as_answer(scores: Mapping[Any, float]) -> Answer:
    return tuple(scores), np.array(list(scores.values()), dtype=np.float32)


def row_keys(rows: Any) -> list[bytes]:
    """Return a digest of each row's content."""
    cells: Any
    if sparse.issparse(rows):
        rows = sparse.csr_matrix(rows)
        spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
        cells = ([rows.indices[s].tolist(), rows.data[s].tolist()] for s in spans)
    elif is_frame(rows):
        table = frame_as_pandas(rows)
        cells = ([list(table), row] for row in table.to_numpy(object).tolist())
    else:
        cells = map(_plain, rows)
    return [hashlib.blake2s(pickle.dumps(row, 5)).digest() for row in cells]


def ask_once(
    keys: Sequence[bytes],
    ask: Callable[[list[int]], list[Answer]],
    kept: dict[bytes, Answer],
    *,
    batch_size: int,
    file_name: str | None,
    memory: Any,
    verbose: int,
) -> list[Answer]:
    """Return each key's answer: `kept`, or in the folder of `memory`, or from `ask`.

    `ask` takes positions. Each batch is stored at once, so a failure loses none.
    """
    if len(kept) > _MAX_KEPT + len(keys):
        kept.clear()
    new = {key: i for i, key in enumerate(keys) if key not in kept}
    if not new:
        return [kept[key] for key in keys]
    with closing(_connect(memory, file_name)) as file:
        for key in new:
            for (text,) in file.execute("SELECT text FROM answers WHERE key=?", [key]):
                kept[key] = _as_answer(dict(json.loads(text)))
        positions = [i for key, i in new.items() if key not in kept]
        delay = 0 if verbose and positions else _SECONDS_BEFORE_PROGRESS
        with tqdm(
            desc="Teacher", total=len(positions), unit=" rows", delay=delay
        ) as bar:
            for start in range(0, len(positions), batch_size):
                batch = positions[start : start + batch_size]
                found = dict(zip((keys[i] for i in batch), ask(batch), strict=True))
                kept.update(found)
                records = [(key, _as_json(answer)) for key, answer in found.items()]
                with suppress(sqlite3.OperationalError), file:  # it may be read-only
                    file.executemany("REPLACE INTO answers VALUES (?, ?)", records)
                bar.update(len(batch))
    return [kept[key] for key in keys]


def _as_json(answer: Answer) -> str:
    return json.dumps([*zip(answer[0], answer[1].tolist(), strict=True)], default=str)


def _connect(memory: Any, file_name: str | None) -> sqlite3.Connection:
    """joblib.Memory keeps whole calls, and the folds of a search share only rows."""
    create = "CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, text) WITHOUT ROWID"
    # A model must predict on a machine where the folder cannot be written.
    with suppress(OSError, sqlite3.DatabaseError):
        if file_name and (folder := getattr(read_memory(memory), "location", None)):
            path = Path(folder, f"teacher-{file_name}.sqlite")
            return sqlite3.connect(path, timeout=60).execute(create).connection
    return sqlite3.connect(":memory:").execute(create).connection
