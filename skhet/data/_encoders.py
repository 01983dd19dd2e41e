"""The `encoder` parameter: checking it, saving it, and turning texts into vectors."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from skhet._exceptions import ModelUnavailableError
from skhet._records import saved_as
from skhet.data._cache import MemoryLike
from skhet.pretrained._auto import is_auto
from skhet.pretrained._extra import is_installed
from skhet.pretrained._hub import locate
from skhet.pretrained._loaded import LoadedEncoder
from skhet.pretrained._opening import OneEncoder, open_encoder
from skhet.pretrained._pinned import PinnedEncoder
from skhet.pretrained._torch_encoder import (
    are_same_model,
    is_sentence_transformer,
    load_sentence_transformer,
)

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

MAX_CHARACTERS = 1_000_000


def as_encoders(parameter: object) -> list[object]:
    """Return the parameter `encoder` as a list. It does not resolve "auto"."""
    if parameter is None:
        return []
    return list(parameter) if isinstance(parameter, list | tuple) else [parameter]


def check_encoder(parameter: object) -> None:
    """Refuse anything but "auto", None, or encoders: names, folders and objects."""
    if is_auto(parameter):
        return
    for encoder in as_encoders(parameter):
        if not isinstance(encoder, PinnedEncoder):
            _check_one_encoder(encoder)


def _check_one_encoder(value: object) -> None:
    is_object = callable(getattr(value, "encode", None)) and not isinstance(value, type)
    if not (is_object or isinstance(value, os.PathLike)):
        raise TypeError(
            "encoder must be a sentence-transformers name or folder, an object with "
            f'encode(texts), a list of these, "auto" or None; got {value!r}.'
        )
    if isinstance(value, str) and not value.strip():
        raise ValueError("encoder is an empty string. Name a model, or pass None.")
    if isinstance(value, str) and is_auto(value.strip().lower()):
        raise ValueError('Write encoder="auto" in small letters, and not in a list.')


@saved_as(
    "encoder", "encoder", "probe", "revision", "prefix", "splits_texts", "as_prompt"
)
@dataclass(frozen=True, eq=False)
class FittedEncoder:
    """An encoder as `fit` used it, with a probe that detects changed weights."""

    encoder: OneEncoder
    probe: np.ndarray | None = None  # its vectors for a few fixed texts
    revision: str | None = None  # of a model from Hugging Face
    prefix: str = ""
    splits_texts: bool = True  # or else a long text is cut at the model's limit
    as_prompt: bool = True  # or else the model takes the prefix for part of the text

    @classmethod
    def of(cls, encoder: object) -> Self:
        """Load an encoder that has passed `check_encoder`, and describe it."""
        if isinstance(encoder, cls):
            return encoder
        checked = cast(OneEncoder, encoder)
        model = open_encoder(checked)
        return cls(checked, model.probe, model.engine.revision, model.engine.prefix)

    @property
    def layers(self) -> tuple[int, ...]:
        """The layers whose vectors stand side by side, or () for a sentence vector."""
        return self.encoder.layers if isinstance(self.encoder, PinnedEncoder) else ()

    def for_saving(self) -> Self:
        """Return it with the encoder's name, if that gives the same model."""
        return replace(self, encoder=saved_encoder(self.encoder))

    def open(self) -> LoadedEncoder:
        """Return the model of `fit`, or refuse another in its place."""
        model = self._find(open_encoder)
        is_named = isinstance(self.encoder, str | os.PathLike)
        if model is None and is_named and is_installed("sentence_transformers"):
            # It may have been fitted in torch, with weights of 16 bits.
            model = self._find(_open_in_torch)
        if model is None:
            raise self._changed_error()
        return model

    def open_in_torch(self) -> SentenceTransformer:
        """Return the model as sentence-transformers runs it. Others may share it."""
        if isinstance(self.encoder, PinnedEncoder):
            return load_encoder(self.encoder)
        model = self._find(_open_in_torch)
        if model is None:
            raise self._changed_error()
        return cast("SentenceTransformer", model.model)

    def _find(
        self, open_at: Callable[[OneEncoder, str | None], LoadedEncoder]
    ) -> LoadedEncoder | None:
        """Return the model that matches the probe, or None.

        The revision of `fit` is tried first, and then the latest.
        """
        is_name = isinstance(self.encoder, str) and not Path(self.encoder).is_dir()
        failure = None
        if is_name and self.revision:
            try:
                model = open_at(self.encoder, self.revision)
                if model.matches(self.probe):
                    return model
            except ModelUnavailableError as error:
                failure = error
        model = open_at(self.encoder, None)
        if model.matches(self.probe):
            return model
        if failure:
            raise failure
        return None

    def _changed_error(self) -> ValueError:
        return ValueError(
            f"The encoder {str(self.encoder)[:100]!r} no longer gives the vectors that "
            "it gave when this model was fitted, so its weights have changed. Restore "
            "them, or fit again."
        )


def encode(
    encoder: object,
    texts: Sequence[str],
    *,
    memory: MemoryLike = None,
    verbose: int = 0,
) -> np.ndarray:
    """Return the float32 vector of each text, and zeros for a blank one.

    `encoder` is one encoder or a `FittedEncoder`. A text is encoded once in a process,
    and once for good if there is a `memory`.
    """
    distinct = sorted(text for text in set(texts) if text.strip())
    longest = max(map(len, distinct), default=0)
    if longest > MAX_CHARACTERS:
        raise ValueError(
            f"A text has {longest:,} characters, and an encoder reads at most "
            f"{MAX_CHARACTERS:,}. Shorten it, or split it into several rows."
        )
    fitted = FittedEncoder.of(encoder)
    model = fitted.open()
    vectors = model.read(
        distinct,
        fitted.prefix,
        fitted.splits_texts,
        verbose,
        memory,
        as_prompt=fitted.as_prompt,
    )
    by_text = dict(zip(distinct, vectors, strict=True))
    zeros = np.zeros(len(vectors[0]) if vectors else model.width, np.float32)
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
            if name and are_same_model(load_encoder(name), encoder):
                return name
    return encoder


def load_encoder(
    encoder: OneEncoder, revision: str | None = None
) -> SentenceTransformer:
    """Return an encoder as a SentenceTransformer, which is loaded once a process."""
    if isinstance(encoder, PinnedEncoder):
        return load_encoder(encoder.name, encoder.revision)
    if isinstance(encoder, str | os.PathLike):
        name, stamps = locate(encoder)
        return load_sentence_transformer(name, revision, stamps)
    return cast("SentenceTransformer", encoder)


def _open_in_torch(encoder: OneEncoder, revision: str | None) -> LoadedEncoder:
    return open_encoder(load_encoder(encoder, revision))
