"""What skhet needs of whatever runs an encoder of texts."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import joblib
from numpy.typing import ArrayLike

# Models that were trained with a prefix on every text, by their names.
_PREFIXES = {
    r"\be5-(small|base|large)(?!-instruct)": "query: ",
    r"\bnomic-embed-text": "classification: ",
}


class EncodesTexts(Protocol):
    """A user's own encoder."""

    def encode(self, texts: list[str], /) -> ArrayLike:
        """Return a vector for each text."""


class Engine(ABC):
    """Runs one encoder on texts that fit its limit."""

    # The most tokens that it reads of a text.
    max_tokens: float = float("inf")
    # What the model puts before a text if it is given no prompt.
    default_prompt = ""
    # The prompt that skhet should give it.
    prefix = ""
    revision: str | None = None
    # A vector is this many of equal width, side by side.
    n_layers = 1
    # The relative change in a vector that another processor's rounding may make.
    tolerance = 1e-3

    @abstractmethod
    def embed(self, texts: list[str], prompt: str) -> ArrayLike:
        """Return the vector of each text, read after `prompt` or the default one."""

    @abstractmethod
    def count_tokens(self, text: str) -> int:
        """Return the text's length in the units of `max_tokens`."""

    @abstractmethod
    def identity(self) -> str | None:
        """Return what names the model in any process, or None if nothing does."""


class ObjectEngine(Engine):
    """Runs a user's object. Its `max_seq_length`, if it has one, counts words."""

    def __init__(self, model: EncodesTexts) -> None:
        self.model = model
        self.max_tokens = getattr(model, "max_seq_length", None) or float("inf")

    def embed(self, texts: list[str], prompt: str) -> ArrayLike:
        return self.model.encode([prompt + text for text in texts])

    def count_tokens(self, text: str) -> int:
        return len(text.split())

    def identity(self) -> str | None:
        with suppress(Exception):  # locks, sockets and C objects each raise their own
            return joblib.hash(self.model)
        return None


def usual_prefix(name: str, prompts: Mapping[str, str | None]) -> str:
    """Return the prompt for classification of a model that has no default prompt."""
    # A copy under another name still has its model card.
    card = Path(name, "README.md")
    if name and card.is_file() and '"query: "' in card.read_text(errors="replace"):
        return "query: "
    by_task = {task.lower(): prompt for task, prompt in prompts.items()}
    by_name = (prefix for form, prefix in _PREFIXES.items() if re.search(form, name))
    return by_task.get("classification") or next(by_name, "")


def no_tokenizer_error(name: str) -> ValueError:
    """Return the error for a model that would read every word as unknown."""
    return ValueError(
        f"The model {name!r} has no tokenizer, so every word would be unknown to it. "
        "Save the tokenizer into the model's folder, with its save_pretrained."
    )
