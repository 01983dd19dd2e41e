"""The `encoder` parameter: loading a model, and turning whole texts into vectors."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np

from skhet._records import saved_as
from skhet.data._cache import Codec, compute_once
from skhet.data._spelling import whole_characters
from skhet.pretrained._pinned import PinnedEncoder

MAX_CHARACTERS = 1_000_000
# For each of the two encoders last used.
MAX_KEPT_TEXTS = 250_000
_BATCH_TEXTS = 256
_VECTOR_CODEC = Codec(
    lambda vector: vector.astype("<f4").tobytes(),
    lambda data: np.frombuffer(data, "<f4"),
)
# Saved models hold the vectors of these, so they may never change.
_PROBES = [
    "The quick brown fox jumps over the lazy dog.",
    "I was charged twice for my order, and I want a refund!",
    "¿Dónde está la estación? 火车站在哪里 42",
]
# Models that were trained with a prefix on every text, by their names.
_PREFIXES = {r"\be5-(small|base|large)(?!-instruct)": "query: "}
_PREFIXES |= {r"\bnomic-embed-text": "classification: "}


def as_encoders(parameter: object) -> list[object]:
    """Return the parameter `encoder`, with "auto" resolved already, as a list."""
    if parameter is None:
        return []
    return list(parameter) if isinstance(parameter, list | tuple) else [parameter]


def check_encoder(parameter: object) -> None:
    """Refuse anything but "auto", None, or encoders: names, folders and objects."""
    for encoder in as_encoders(parameter):
        if not isinstance(encoder, PinnedEncoder):
            _check_one_encoder(encoder)


def _check_one_encoder(value: Any) -> None:
    is_object = callable(getattr(value, "encode", None)) and not isinstance(value, type)
    if not (value is None or is_object or isinstance(value, os.PathLike)):
        raise TypeError(
            "encoder must be a sentence-transformers name or folder, an object with "
            f"encode(texts), or None; got {value!r}."
        )
    if isinstance(value, str) and not value.strip():
        raise ValueError("encoder is an empty string. Name a model, or pass None.")


@saved_as("encoder", "encoder", "probe", "revision", "prefix", "splits_texts")
@dataclass(frozen=True, eq=False)
class FittedEncoder:
    """The parameter's value, and what tells later whether it is still that model."""

    encoder: Any
    probe: np.ndarray | None = None  # its vectors for `_PROBES`
    revision: str | None = None  # of a model from Hugging Face
    prefix: str = ""
    splits_texts: bool = True  # or else a long text is cut at the model's limit

    @classmethod
    def of(cls, encoder: Any) -> Self:
        """Describe the encoder as it is now."""
        if isinstance(encoder, cls):
            return encoder
        model = _open(encoder)
        card = getattr(model.model, "model_card_data", None)
        revision = getattr(card, "base_model_revision", None)
        return cls(encoder, model.probe, revision, model.prefix)

    @property
    def layers(self) -> tuple[int, ...]:
        """The layers whose vectors stand side by side, or () for a sentence vector."""
        return self.encoder.layers if isinstance(self.encoder, PinnedEncoder) else ()

    def for_saving(self) -> Self:
        """Return it with the encoder's name, if that gives the same model."""
        return replace(self, encoder=saved_encoder(self.encoder))

    def open(self) -> "_Model":
        """Return the model of `fit`, or refuse another in its place."""
        model = _open(self.encoder)
        is_name = isinstance(self.encoder, str) and not Path(self.encoder).is_dir()
        if is_name and self.revision and not model.matches(self.probe):
            model = _open(self.encoder, self.revision)
        if not model.matches(self.probe):
            raise ValueError(
                f"The encoder {str(self.encoder)[:100]!r} no longer gives the vectors "
                "that it gave when this model was fitted, so its weights have changed. "
                "Restore them, or fit again."
            )
        return model


def encode(
    encoder: Any, texts: Sequence[str], *, memory: Any = None, verbose: int = 0
) -> np.ndarray:
    """Return the float32 vector of each text, and zeros for a blank one.

    `encoder` is the parameter's value or a `FittedEncoder`. A text is encoded once in
    a process, and once for good if there is a `memory`.
    """
    distinct = sorted(text for text in set(texts) if text.strip())
    if (longest := max(map(len, distinct), default=0)) > MAX_CHARACTERS:
        raise ValueError(
            f"A text has {longest:,} characters, and an encoder reads at most "
            f"{MAX_CHARACTERS:,}. Shorten it, or split it into several rows."
        )
    fitted = FittedEncoder.of(encoder)
    model = fitted.open()
    found = model.read(distinct, fitted.prefix, fitted.splits_texts, verbose, memory)
    by_text = dict(zip(distinct, found, strict=True))
    zeros = np.zeros(len(found[0]) if found else model.width, np.float32)
    return np.reshape([by_text.get(text, zeros) for text in texts], (-1, len(zeros)))


def saved_encoder(encoder: Any) -> Any:
    """Return what to save for the parameter: a name, if that gives the same model."""
    if isinstance(encoder, list | tuple):
        return type(encoder)(map(saved_encoder, encoder))
    if isinstance(encoder, os.PathLike):
        return os.fspath(encoder)
    if is_sentence_transformer(encoder):
        # A model that was tuned or altered still bears the name that it started from.
        with suppress(AttributeError, ValueError):
            name = encoder.tokenizer.name_or_path
            named = load_encoder(name) if name else None
            if named is not None and _settings(named) == _settings(encoder):
                pairs = zip(named.parameters(), encoder.parameters(), strict=True)
                if all(ours.cpu().equal(theirs.cpu()) for ours, theirs in pairs):
                    return name
    return encoder


def load_encoder(encoder: Any) -> Any:
    """Return the object with `encode`, which for a name is loaded once a process."""
    return _open(encoder).model


@dataclass
class _Model:
    """An encoder in this process, and the vectors that it has given."""

    model: Any
    kept: dict[Any, dict[str, np.ndarray]] = field(default_factory=dict)

    @cached_property
    def key(self) -> str | None:
        """What is the same in another process, unless the model cannot be pickled."""
        if is_sentence_transformer(self.model):
            return _state(self.model)
        with suppress(Exception):  # locks, sockets and C objects each raise their own
            return joblib.hash(self.model)
        return None

    @cached_property
    def probe(self) -> np.ndarray | None:
        with suppress(LookupError):  # a table of vectors for the user's own texts
            return self._call(_PROBES)
        return None

    def matches(self, probe: np.ndarray | None) -> bool:
        """Allow for the rounding of another processor."""
        if probe is None:
            return True
        if self.probe is None or self.probe.shape != probe.shape:
            return False
        return bool(np.linalg.norm(self.probe - probe) <= 1e-3 * np.linalg.norm(probe))

    @property
    def width(self) -> int:
        return (self._call([""]) if self.probe is None else self.probe).shape[1]

    @cached_property
    def prefix(self) -> str:
        if not is_sentence_transformer(self.model) or self.model.default_prompt_name:
            return ""
        prompts = {name.lower(): text for name, text in self.model.prompts.items()}
        name = str(getattr(getattr(self.model, "tokenizer", None), "name_or_path", ""))
        # A copy under another name still has its model card.
        card = Path(name, "README.md")
        if name and card.is_file() and '"query: "' in card.read_text(errors="replace"):
            return "query: "
        known = (text for form, text in _PREFIXES.items() if re.search(form, name))
        return prompts.get("classification") or next(known, "")

    def read(
        self,
        texts: list[str],
        prefix: str,
        splits: bool,
        verbose: int,
        memory: Any = None,
    ) -> list[Any]:
        """Return each text's vector: that of a long one is the mean of its parts'."""
        # Texts of like length waste the least on padding.
        ordered = sorted(texts, key=len, reverse=True)

        def compute(batch: list[int]) -> list[np.ndarray]:
            own = [whole_characters(ordered[i]).removeprefix(prefix) for i in batch]
            parts = [self._parts(text, prefix) if splits else [text] for text in own]
            found = self._call([prefix + part for text in parts for part in text])
            groups = np.split(found, np.cumsum([len(text) for text in parts])[:-1])
            return list(map(_mean_of_usual_length, groups))

        def identity() -> str | None:
            return self.key and joblib.hash([self.key, self.probe, prefix, splits])

        kept = self.kept.setdefault((prefix, splits), {})
        if len(kept) > MAX_KEPT_TEXTS + len(texts):
            kept.clear()
        compute_once(
            ordered,
            compute,
            kept,
            codec=_VECTOR_CODEC,
            batch_size=_BATCH_TEXTS,
            memory=memory,
            identity=identity,
            activity="Encoding",
            verbose=verbose,
        )
        return [kept[text] for text in texts]

    def _parts(self, text: str, prefix: str) -> list[str]:
        """Cut a text, if possible between words, into parts within the limit."""
        limit = getattr(self.model, "max_seq_length", None) or np.inf
        # No token is shorter than a byte.
        if len((prefix + text).encode()) + 4 <= limit or len(text) < 2:
            return [text]
        if is_sentence_transformer(self.model):
            tokens = self.model.tokenizer(prefix + text, verbose=False)["input_ids"]
        else:
            tokens = text.split()
        if len(tokens) <= limit:
            return [text]
        size = len(text) // (int(1.1 * len(tokens) / limit) + 1) + 1
        size = min(size + size // 20, len(text) - 1)
        pattern = rf"(?s).{{{size // 2 + 1},{size}}}(?=\s|$)|.{{1,{size}}}"
        pieces = filter(str.strip, re.findall(pattern, text))
        return [part for piece in pieces for part in self._parts(piece, prefix)]

    def _call(self, texts: list[str]) -> np.ndarray:
        is_quiet = is_sentence_transformer(self.model)
        options = {"show_progress_bar": False} if is_quiet else {}
        vectors = np.asarray(self.model.encode(list(texts), **options), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts):
            raise ValueError(
                "encoder.encode must return one vector for each text; got shape "
                f"{vectors.shape} for {len(texts)} texts."
            )
        if texts is _PROBES:  # an encoder that knows none of their words may give NaN
            return np.nan_to_num(vectors)
        if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
            text = texts[is_finite.argmin()]
            raise ValueError(f"The encoder gave NaN or infinity for {text[:80]!r}.")
        return vectors


def _mean_of_usual_length(vectors: np.ndarray) -> np.ndarray:
    mean = vectors.mean(axis=0)
    if len(vectors) == 1 or not mean.any():
        return mean
    return mean * (np.linalg.norm(vectors, axis=1).mean() / np.linalg.norm(mean))


def locate(name: Any) -> tuple[str, Any]:
    """Return a model's name or folder, and what changes if the folder is rewritten."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return os.fspath(name), ()
    files = [file.stat() for file in sorted(folder.rglob("*")) if file.is_file()]
    return str(folder.resolve()), tuple((f.st_size, f.st_mtime_ns) for f in files)


def _open(encoder: Any, revision: str | None = None) -> _Model:
    if isinstance(encoder, str | os.PathLike):
        name, stamps = locate(encoder)
        return _load(name, revision, stamps)
    # Any other object is taken not to change.
    state = _state(encoder) if is_sentence_transformer(encoder) else None
    if not (slot := _slot(id(encoder), state)):
        slot.append(_Model(encoder))  # which also keeps its id in use
    return slot[0]


@lru_cache(maxsize=2)
def _slot(identity: int, state: str | None) -> list[_Model]:
    return []


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None, stamps: Any) -> _Model:
    """The files' `stamps` are there so that a rewritten folder is read again."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            f"encoder={name!r} needs sentence-transformers. Install it with: "
            'pip install "skhet[encoder]", or pip install sentence-transformers'
        ) from error
    try:
        # It moves to a GPU by itself, where torch finds one.
        model = SentenceTransformer(name, revision=revision)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"encoder: cannot load {name!r}. Check the name and the connection, or "
            f"give the folder of a sentence-transformers model. The cause: {error}"
        ) from error
    return _Model(model)


def is_sentence_transformer(encoder: Any) -> bool:
    module = sys.modules.get("sentence_transformers")
    return module is not None and isinstance(encoder, module.SentenceTransformer)


def _settings(model: Any) -> str:
    names = ["max_seq_length", "prompts", "default_prompt_name", "truncate_dim"]
    return repr([model, *(getattr(model, name, None) for name in names)])


def _state(model: Any) -> str:
    """Return what changes with a model's settings, or with any of its weights."""
    sums = [float(weights.detach().sum()) for weights in model.parameters()]
    return joblib.hash([_settings(model), sums])
