"""Hugging Face's text classifiers and NLI models, as a Teacher runs them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from skhet.data._spelling import whole_characters
from skhet.pretrained._hub import locate

# Saved models hold the logits of these, so they may never change.
_PROBE_TEXTS = ["The quick brown fox jumps over the lazy dog.", "I want a refund, now!"]
_MAX_TOKENS = 512
# Spares the tokenizer what would be cut off anyway.
_MAX_CHARACTERS = 20 * _MAX_TOKENS


@dataclass(frozen=True, eq=False)
class TextClassifier:
    """A model for sequence classification, in this process."""

    tokenizer: Any
    network: Any

    @property
    def outputs(self) -> list[str]:
        """What each logit is called."""
        names = self.network.config.id2label
        return [names[i] for i in sorted(names)]

    @property
    def revision(self) -> str | None:
        return getattr(self.network.config, "_commit_hash", None)

    @cached_property
    def probe(self) -> np.ndarray:
        return self.logits(_PROBE_TEXTS)

    def matches(self, probe: np.ndarray | None) -> bool:
        """Allow for the rounding of another processor."""
        if probe is None or self.probe.shape != probe.shape:
            return probe is None
        return np.allclose(self.probe, probe, atol=1e-2)

    def logits(
        self, texts: Sequence[str], hypotheses: Sequence[str] = ()
    ) -> np.ndarray:
        """Return the logits of each text, as far as the model can read it."""
        import torch

        inputs = self.tokenizer(
            [whole_characters(text[:_MAX_CHARACTERS]) for text in texts],
            list(hypotheses) if any(hypotheses) else None,
            padding=True,
            truncation=True,
            max_length=min(self.tokenizer.model_max_length, _MAX_TOKENS),
            return_tensors="pt",
        )
        with torch.inference_mode():
            logits = self.network(**inputs.to(self.network.device)).logits
        return logits.float().cpu().numpy()


def entailment_output(outputs: Sequence[object]) -> int | None:
    """Return the position of an NLI model's logit for entailment, or None."""
    is_it = [str(name).lower().startswith("entail") for name in outputs]
    return is_it.index(True) if any(is_it) else None


def open_classifier(
    name: str, probe: np.ndarray | None = None, revision: str | None = None
) -> TextClassifier:
    """Load a name or a folder once a process. With a `probe`, refuse another model."""
    model = _load_classifier(*locate(name))
    if revision and not model.matches(probe):
        model = _load_classifier(name, (), revision)
    if not model.matches(probe):
        raise ValueError(
            f"The teacher {name!r} no longer gives the scores that it gave when this "
            "model was fitted, so its weights have changed. Restore them, or fit again."
        )
    return model


@lru_cache(maxsize=4)
def _load_classifier(
    name: str, stamps: Hashable, revision: str | None = None
) -> TextClassifier:
    try:
        from sentence_transformers.util import get_device_name
        from transformers import AutoModelForSequenceClassification, AutoTokenizer
    except ImportError as error:
        raise ImportError(
            f"Teacher({name!r}) needs sentence-transformers. Install it with: "
            'pip install "skhet[encoder]"'
        ) from error
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        network, report = AutoModelForSequenceClassification.from_pretrained(
            name, revision=revision, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Teacher: cannot load {name!r}. Check the name and the connection, or "
            f"give the folder of a text classifier. The cause: {error}"
        ) from error
    if report["missing_keys"]:
        raise ValueError(
            f"Teacher: {name!r} was not trained to classify, so its scores would be "
            "random. Name a text classifier or an NLI model. A model of sentence "
            "embeddings belongs in encoder=."
        )
    return TextClassifier(tokenizer, network.to(get_device_name()).eval())
