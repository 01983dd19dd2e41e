"""The `encoder` parameter: loading a model, and encoding each text only once."""

import hashlib
import os
import sqlite3
import sys
import threading
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from skhet.data._cache import read_memory
from skhet.data._fingerprint import fingerprint

# Of the texts and vectors that a process keeps: 250,000 sentences in 384 dimensions.
MAX_CACHE_BYTES = 2**29
_BATCH_TEXTS = 256
_SECONDS_BEFORE_PROGRESS = 5


def check_encoder(value: Any) -> None:
    """Refuse anything but None, a name, a folder or an object with `encode`."""
    is_object = callable(getattr(value, "encode", None)) and not isinstance(value, type)
    if not (value is None or is_object or isinstance(value, os.PathLike)):
        raise TypeError(
            "encoder must be a sentence-transformers name or folder, an object with "
            f"encode(texts), or None; got {value!r}."
        )
    if isinstance(value, str) and not value.strip():
        raise ValueError("encoder is an empty string. Name a model, or pass None.")


def encode(
    encoder: Any, texts: Sequence[str], *, memory: Any = None, verbose: int = 0
) -> np.ndarray:
    """Return the encoder's vector for each text, and zeros for a blank text.

    A text is encoded once in a process, and once for good if there is a `memory`.
    Progress is shown on long work, and with `verbose` on any.

    Returns
    -------
    vectors : ndarray of float32 of shape (n_texts, n_dimensions)
    """
    distinct = [text for text in dict.fromkeys(texts) if text.strip()]
    key = _process_key(encoder)
    memory = read_memory(memory)
    if getattr(memory, "location", None) is None:
        found = {}
        for batch in _encode_once(encoder, key, distinct, verbose):
            found.update(batch)
    else:
        folder = Path(memory.store_backend.location) / "skhet-encodings"
        found = _encode_once_for_good(encoder, key, distinct, verbose, folder)

    if found:
        _widths[key] = len(next(iter(found.values())))
    elif key not in _widths:
        _widths[key] = _call_encoder(encoder, [""]).shape[1]
    zeros = np.zeros(_widths[key], dtype=np.float32)
    vectors = np.array([found.get(text, zeros) for text in texts], dtype=np.float32)
    return vectors.reshape(len(texts), len(zeros))


def saved_encoder(encoder: Any) -> Any:
    """Return what to save for the parameter: a name, if that gives the same model."""
    if isinstance(encoder, os.PathLike):
        return os.fspath(encoder)
    if _is_sentence_transformer(encoder):
        # A model that was tuned or altered still bears the name that it started from.
        with suppress(AttributeError, ValueError):
            name = encoder.tokenizer.name_or_path
            if name and _model_key(load_encoder(name)) == _model_key(encoder):
                return name
    return encoder


def load_encoder(encoder: Any) -> Any:
    """Return the object with `encode`, which for a name is loaded once a process."""
    if not isinstance(encoder, str | os.PathLike):
        return encoder
    return _load(*_locate(encoder))


def _locate(name: str | os.PathLike[str]) -> tuple[str, str]:
    """Return a model's name or path, and what changes if its folder is rewritten."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return os.fspath(name), ""
    files = [file.stat() for file in sorted(folder.rglob("*")) if file.is_file()]
    stamps = [(status.st_size, status.st_mtime_ns) for status in files]
    return str(folder.resolve()), joblib.hash(stamps)


@lru_cache(maxsize=2)
def _load(name: str, version: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            f"encoder={name!r} needs sentence-transformers. Install it with: "
            'pip install "skhet[encoder]", or pip install sentence-transformers'
        ) from error
    try:
        # It moves to a GPU by itself, where torch finds one.
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"encoder: cannot load {name!r}. Check the name and the connection, or "
            f"give the folder of a sentence-transformers model. The cause: {error}"
        ) from error


def _is_sentence_transformer(encoder: Any) -> bool:
    module = sys.modules.get("sentence_transformers")
    return module is not None and isinstance(encoder, module.SentenceTransformer)


def _model_key(model: Any) -> str:
    """Tell models apart by their settings and a sample of each weight matrix."""
    weights = (weight.detach().flatten() for weight in model.parameters())
    samples = [w[:: len(w) // 61 + 1].float().cpu().numpy() for w in weights]
    settings = ["max_seq_length", "prompts", "default_prompt_name", "truncate_dim"]
    described = [repr(model), *(getattr(model, name, None) for name in settings)]
    return joblib.hash([repr(described), np.concatenate([[], *samples])])


# Other objects are taken to be frozen, and known by their identity while they live.
_objects: dict[int, dict[str, Any]] = {}
_widths: dict[str, int] = {}


def _notes_on(encoder: Any) -> dict[str, Any]:
    if id(encoder) not in _objects:
        notes: dict[str, Any] = {"key": uuid.uuid4().hex}
        try:
            weakref.finalize(encoder, _objects.pop, id(encoder), None)
        except TypeError:
            notes["alive"] = encoder  # so that no other object gets its id
        _objects.setdefault(id(encoder), notes)
    return _objects[id(encoder)]


def _process_key(encoder: Any) -> str:
    if isinstance(encoder, str | os.PathLike):
        return joblib.hash(_locate(encoder))
    if _is_sentence_transformer(encoder):
        return _model_key(encoder)
    return _notes_on(encoder)["key"]


def _lasting_key(encoder: Any, process_key: str) -> str:
    """Return a key that is the same in another process."""
    if isinstance(encoder, str | os.PathLike) or _is_sentence_transformer(encoder):
        return process_key
    notes = _notes_on(encoder)
    if "fingerprint" not in notes:
        notes["fingerprint"] = fingerprint(encoder)
    return notes["fingerprint"]


class _RecentVectors:
    """The vectors last used, of all encoders, up to `MAX_CACHE_BYTES`."""

    def __init__(self) -> None:
        self._vectors: OrderedDict[tuple[str, str], np.ndarray] = OrderedDict()
        self._n_bytes = 0
        self._lock = threading.Lock()

    def get(self, key: str, texts: list[str]) -> dict[str, np.ndarray]:
        found = {}
        with self._lock:
            for text in texts:
                if (vector := self._vectors.get((key, text))) is not None:
                    self._vectors.move_to_end((key, text))
                    found[text] = vector
        return found

    def add(self, key: str, vectors: dict[str, np.ndarray]) -> None:
        with self._lock:
            for text, vector in vectors.items():
                if self._vectors.setdefault((key, text), vector) is vector:
                    self._n_bytes += self._size(text, vector)
            while self._n_bytes > MAX_CACHE_BYTES:
                (_, text), vector = self._vectors.popitem(last=False)
                self._n_bytes -= self._size(text, vector)

    @staticmethod
    def _size(text: str, vector: np.ndarray) -> int:
        return len(text) + vector.nbytes + 300  # the Python objects around them


_recent = _RecentVectors()


def _encode_once(
    encoder: Any, key: str, texts: list[str], verbose: int
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the vectors that the process has, and then batches of new ones."""
    known = _recent.get(key, texts)
    yield known
    # Texts of like length waste the least on padding.
    new = sorted((text for text in texts if text not in known), key=len, reverse=True)
    if not new:
        return
    model = load_encoder(encoder)
    delay = 0 if verbose else _SECONDS_BEFORE_PROGRESS
    with tqdm(total=len(new), desc="Encoding", unit=" texts", delay=delay) as progress:
        for start in range(0, len(new), _BATCH_TEXTS):
            batch = new[start : start + _BATCH_TEXTS]
            vectors = map(np.copy, _call_encoder(model, batch))
            encoded = dict(zip(batch, vectors, strict=True))
            _recent.add(key, encoded)
            progress.update(len(batch))
            yield encoded


def _encode_once_for_good(
    encoder: Any, key: str, texts: list[str], verbose: int, folder: Path
) -> dict[str, np.ndarray]:
    """Read and extend the encoder's SQLite file, which processes may share."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{_lasting_key(encoder, key)}.sqlite"
    digests = {
        text: hashlib.sha256(text.encode(errors="surrogatepass")).digest()
        for text in texts
    }
    found = {}
    with closing(sqlite3.connect(path, timeout=600)) as database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)"
        )
        with database:
            database.execute("BEGIN")  # one lock for all the reads
            for text, digest in digests.items():
                query = "SELECT vector FROM vectors WHERE digest = ?"
                if row := database.execute(query, [digest]).fetchone():
                    found[text] = np.frombuffer(row[0], dtype="<f4")
        absent = [text for text in texts if text not in found]
        # Each batch is committed, so interrupted work is not done again.
        for batch in _encode_once(encoder, key, absent, verbose):
            rows = ((digests[t], v.astype("<f4").tobytes()) for t, v in batch.items())
            with database:
                database.executemany(
                    "INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows
                )
            found.update(batch)
    return found


def _call_encoder(encoder: Any, texts: list[str]) -> np.ndarray:
    model = load_encoder(encoder)
    options = {"show_progress_bar": False} if _is_sentence_transformer(model) else {}
    vectors = np.asarray(model.encode(texts, **options), dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts):
        raise ValueError(
            "encoder.encode must return one vector for each text; got shape "
            f"{vectors.shape} for {len(texts)} texts."
        )
    if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
        text = texts[is_finite.argmin()]
        raise ValueError(f"The encoder gave NaN or infinity for {text[:80]!r}.")
    return vectors
