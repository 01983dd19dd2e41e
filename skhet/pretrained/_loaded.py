"""An encoder in this process: it reads texts of any length, and each only once."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import joblib
import numpy as np

from skhet.data._cache import MemoryLike, compute_once
from skhet.data._spelling import whole_characters
from skhet.pretrained._engine import EncodesTexts, Engine, ObjectEngine
from skhet.pretrained._shared import VECTOR_CODEC, is_same_probe
from skhet.pretrained._torch_encoder import TorchEngine, is_sentence_transformer

# The most vectors that one loaded encoder keeps in memory.
MAX_KEPT_TEXTS = 250_000
# Saved models hold the vectors of these, so they may never change.
PROBES = (
    "The quick brown fox jumps over the lazy dog.",
    "I was charged twice for my order, and I want a refund!",
    "¿Dónde está la estación? 火车站在哪里 42",
)
_BATCH_TEXTS = 256


class LoadedEncoder:
    """A model, and the vectors that it has given."""

    def __init__(self, model: Engine | EncodesTexts) -> None:
        self.model = model
        self.engine = _engine_of(model)
        self._kept: dict[tuple[str, bool, bool], dict[str, np.ndarray]] = {}

    @cached_property
    def probe(self) -> np.ndarray | None:
        """The vectors of `PROBES`, which tell one model from another."""
        with suppress(LookupError):  # a table of vectors for the user's own texts
            # An encoder that knows none of their words may give NaN.
            return np.nan_to_num(self._embed(PROBES))
        return None

    def matches(self, probe: np.ndarray | None) -> bool:
        """Tell whether this model gave `probe`, perhaps on another processor."""
        if probe is None:
            return True
        if self.probe is None:
            return False
        return is_same_probe(self.probe, probe, self.engine.tolerance)

    @property
    def width(self) -> int:
        """The length of a vector."""
        if self.probe is None:
            return self._embed([""]).shape[1]
        return self.probe.shape[1]

    def read(
        self,
        texts: Sequence[str],
        prefix: str,
        splits: bool,
        verbose: int,
        memory: MemoryLike = None,
        *,
        as_prompt: bool = True,
    ) -> list[np.ndarray]:
        """Return each text's vector. With `splits`, a long text's is its parts' mean.

        With `as_prompt`, the prefix is passed as the model's prompt, and with no prefix
        its default prompt counts toward its limit. Otherwise the prefix is joined to
        the text.
        """
        # Texts of like length make the fullest batches.
        ordered = sorted(texts, key=len, reverse=True)
        settings = (prefix, splits, as_prompt)

        def compute(batch: list[int]) -> list[np.ndarray]:
            return self._read_batch([ordered[i] for i in batch], *settings)

        def identity() -> str | None:
            return self._identity and joblib.hash([self._identity, settings])

        kept = self._kept.setdefault(settings, {})
        if len(kept) > MAX_KEPT_TEXTS + len(texts):
            # Another thread may be filling the old one.
            kept = self._kept[settings] = {}
        compute_once(
            ordered,
            compute,
            kept,
            codec=VECTOR_CODEC,
            batch_size=_BATCH_TEXTS,
            memory=memory,
            identity=identity,
            activity="Encoding",
            verbose=verbose,
        )
        return [kept[text] for text in texts]

    @cached_property
    def _identity(self) -> str | None:
        name = self.engine.identity()
        return name and joblib.hash([name, self.probe])

    def _read_batch(
        self, texts: list[str], prefix: str, splits: bool, as_prompt: bool
    ) -> list[np.ndarray]:
        counted = prefix
        if as_prompt and not prefix:
            counted = self.engine.default_prompt
        texts = [whole_characters(text).removeprefix(prefix) for text in texts]
        by_text = [self._parts(text, counted) if splits else [text] for text in texts]
        parts = [part for text_parts in by_text for part in text_parts]
        if as_prompt:
            vectors = self._embed(parts, prefix)
        else:
            vectors = self._embed([prefix + part for part in parts])
        is_finite = np.isfinite(vectors).all(axis=1)
        if not is_finite.all():
            text = parts[is_finite.argmin()]
            raise ValueError(f"The encoder gave NaN or infinity for {text[:80]!r}.")
        ends = np.cumsum([len(text_parts) for text_parts in by_text])
        return [self._joined(group) for group in np.split(vectors, ends[:-1])]

    def _parts(self, text: str, prompt: str) -> list[str]:
        """Cut a text, if possible between words, into parts within the limit."""
        limit = self.engine.max_tokens
        # No token is shorter than a byte.
        if len((prompt + text).encode()) + 4 <= limit or len(text) < 2:
            return [text]
        n_tokens = self.engine.count_tokens(prompt + text)
        if n_tokens <= limit:
            return [text]
        size = len(text) // (int(1.1 * n_tokens / limit) + 1) + 1
        size = min(size + size // 20, len(text) - 1)
        pattern = rf"(?s).{{{size // 2 + 1},{size}}}(?=\s|$)|.{{1,{size}}}"
        pieces = filter(str.strip, re.findall(pattern, text))
        return [part for piece in pieces for part in self._parts(piece, prompt)]

    def _joined(self, vectors: np.ndarray) -> np.ndarray:
        """Return the vector of a text from those of its parts, layer by layer."""
        if len(vectors) == 1:
            return vectors[0]
        layers = np.hsplit(vectors, self.engine.n_layers)
        return np.concatenate([_mean_of_usual_length(layer) for layer in layers])

    def _embed(self, texts: Sequence[str], prompt: str = "") -> np.ndarray:
        vectors = np.array(self.engine.embed(list(texts), prompt), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts):
            raise ValueError(
                "encoder.encode must return one vector for each text; got shape "
                f"{vectors.shape} for {len(texts)} texts."
            )
        return vectors


def _engine_of(model: Engine | EncodesTexts) -> Engine:
    if isinstance(model, Engine):
        return model
    if is_sentence_transformer(model):
        return TorchEngine(model)
    return ObjectEngine(model)


def _mean_of_usual_length(vectors: np.ndarray) -> np.ndarray:
    """Return the vectors' mean, rescaled to their mean length."""
    mean = vectors.mean(axis=0)
    if not mean.any():
        return mean
    return mean * (np.linalg.norm(vectors, axis=1).mean() / np.linalg.norm(mean))
