"""From a value of `encoder` to the model that runs it, loaded once a process."""

import os
from collections.abc import Hashable
from functools import lru_cache
from typing import TypeAlias

from skhet.pretrained._engine import EncodesTexts
from skhet.pretrained._extra import has_text_extra
from skhet.pretrained._hub import locate
from skhet.pretrained._loaded import LoadedEncoder
from skhet.pretrained._onnx_encoder import open_in_onnx, open_pinned
from skhet.pretrained._pinned import PinnedEncoder
from skhet.pretrained._sentence_config import fetch_settings
from skhet.pretrained._shared import ByIdentity
from skhet.pretrained._torch_encoder import (
    cannot_load_error,
    is_sentence_transformer,
    load_sentence_transformer,
    model_state,
)

OneEncoder: TypeAlias = str | os.PathLike[str] | PinnedEncoder | EncodesTexts


def open_encoder(encoder: OneEncoder, revision: str | None = None) -> LoadedEncoder:
    """Return the model: on ONNX Runtime if it can run there, or else in torch."""
    if isinstance(encoder, PinnedEncoder):
        return _load_pinned(encoder)
    if isinstance(encoder, str | os.PathLike):
        name, stamps = locate(encoder)
        return _load_named(name, revision, stamps)
    # Any other object is taken not to change.
    state = model_state(encoder) if is_sentence_transformer(encoder) else None
    return _hold_object(ByIdentity(encoder), state)


@lru_cache(maxsize=4)
def _hold_object(key: ByIdentity[EncodesTexts], state: str | None) -> LoadedEncoder:
    """Wrap the user's object. `state` makes the cache notice further training."""
    return LoadedEncoder(key.model)


@lru_cache(maxsize=4)
def _load_pinned(pinned: PinnedEncoder) -> LoadedEncoder:
    return LoadedEncoder(open_pinned(pinned))


# A name takes two places: with its revision, and without.
@lru_cache(maxsize=8)
def _load_named(name: str, revision: str | None, stamps: Hashable) -> LoadedEncoder:
    """Load a name or a folder. `stamps` makes the cache notice rewritten files."""
    if not has_text_extra():
        return open_encoder(load_sentence_transformer(name, revision, stamps))
    full_name, settings = fetch_settings(name, revision)
    if settings.revision != revision:
        return _load_named(name, settings.revision, stamps)
    if not (settings.has("config.json") or settings.has("modules.json")):
        raise cannot_load_error(name, "it has no config.json.")
    engine = open_in_onnx(full_name, settings)
    if engine is not None:
        return LoadedEncoder(engine)
    loaded = LoadedEncoder(load_sentence_transformer(name, revision, stamps))
    loaded.engine.revision = revision
    return loaded
