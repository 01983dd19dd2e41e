"""Running any encoder of texts by sentence-transformers."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, TypeGuard

import joblib
from numpy.typing import ArrayLike

from skhet._exceptions import install_hint
from skhet.pretrained._engine import Engine, usual_prefix
from skhet.pretrained._extra import has_text_extra
from skhet.pretrained._torch_checks import check_vocabulary, count_positions

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer


class TorchEngine(Engine):
    """Runs a SentenceTransformer."""

    def __init__(self, model: SentenceTransformer) -> None:
        self.model = model
        self._tokenizer = getattr(model, "tokenizer", None)
        name = str(getattr(self._tokenizer, "name_or_path", ""))
        _make_usable(model)
        self.max_tokens = model.max_seq_length or float("inf")
        self.revision = getattr(model.model_card_data, "base_model_revision", None)
        if model.default_prompt_name:
            self.default_prompt = model.prompts.get(model.default_prompt_name) or ""
        else:
            self.prefix = usual_prefix(name, model.prompts)

    def embed(self, texts: list[str], prompt: str) -> ArrayLike:
        # Padding on the left would move a text's positions with its batch.
        pads_left = getattr(self._tokenizer, "padding_side", None) == "left"
        return self.model.encode(
            texts,
            prompt=prompt or None,
            batch_size=1 if pads_left else 32,
            show_progress_bar=False,
        )

    def count_tokens(self, text: str) -> int:
        return len(self.model.tokenizer(text, verbose=False)["input_ids"])

    def identity(self) -> str:
        return model_state(self.model)


def _make_usable(model: SentenceTransformer) -> None:
    """Refuse a model without words, and mend only settings with which it would fail."""
    # Static embeddings have a simpler tokenizer, and neither padding nor positions.
    if hasattr(getattr(model, "tokenizer", None), "all_special_tokens"):
        check_vocabulary(model.tokenizer, model.tokenizer.name_or_path)
        _give_padding_token(model)
        _keep_within_positions(model)


def _give_padding_token(model: SentenceTransformer) -> None:
    """Give the tokenizer a padding token if it has none, or `encode` would fail.

    Padding is masked, so any token serves.
    """
    tokenizer = model.tokenizer
    if tokenizer.pad_token is None:
        first_token = tokenizer.convert_ids_to_tokens(0)
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token or first_token


def _keep_within_positions(model: SentenceTransformer) -> None:
    """Lower `max_seq_length` to the network's positions, or `encode` would fail."""
    n_positions = count_positions(model)
    if n_positions < (model.max_seq_length or float("inf")):
        model.max_seq_length = int(n_positions)


@lru_cache(maxsize=4)
def load_sentence_transformer(
    name: str, revision: str | None, stamps: Hashable
) -> SentenceTransformer:
    """Load a model once a process, or again if its folder's `stamps` have changed."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        message = (
            f"The encoder {name!r} needs sentence-transformers for this. "
            + install_hint("encoder")
        )
        if not has_text_extra():
            message += '. To run a model of BERT\'s type, ".[text]" is enough.'
        raise ImportError(message) from error
    try:
        # It moves to a GPU by itself, where torch finds one.
        model = SentenceTransformer(name, revision=revision)
    except (OSError, ValueError) as error:
        raise cannot_load_error(name, error) from error
    _make_usable(model)
    return model


def cannot_load_error(name: str, cause: object) -> ValueError:
    """Return the error for a name or a folder that gives no encoder."""
    return ValueError(
        f"encoder: cannot load {name!r}. Check the name and the connection, or give "
        f"the folder of a sentence-transformers model. The cause: {cause}"
    )


def is_sentence_transformer(encoder: object) -> TypeGuard[SentenceTransformer]:
    """Tell whether it is one, without importing torch."""
    module = sys.modules.get("sentence_transformers")
    return module is not None and isinstance(encoder, module.SentenceTransformer)


def are_same_model(first: SentenceTransformer, second: SentenceTransformer) -> bool:
    """Tell whether two models have the same settings, and exactly the same weights."""
    if _settings(first) != _settings(second):
        return False
    pairs = zip(first.parameters(), second.parameters(), strict=True)
    return all(ours.cpu().equal(theirs.cpu()) for ours, theirs in pairs)


def model_state(model: SentenceTransformer) -> str:
    """Return what changes with a model's settings, or with any of its weights."""
    sums = [float(weights.detach().sum()) for weights in model.parameters()]
    return joblib.hash([_settings(model), sums])


def _settings(model: SentenceTransformer) -> str:
    names = ["max_seq_length", "prompts", "default_prompt_name", "truncate_dim"]
    return repr([model, *(getattr(model, name, None) for name in names)])
