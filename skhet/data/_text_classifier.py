"""Hugging Face's text classifiers and NLI models, as a Teacher runs them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from skhet._exceptions import install_hint
from skhet.data._spelling import whole_characters
from skhet.pretrained._hub import locate
from skhet.pretrained._torch_checks import check_vocabulary, count_positions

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
        """Its logits for fixed texts, by which a saved model detects new weights."""
        if self._can_pad:  # saved models hold those of one batch, however it is padded
            return self._batch_logits(_PROBE_TEXTS)
        return self.logits(_PROBE_TEXTS)

    def matches(self, probe: np.ndarray | None) -> bool:
        """Tell whether it gives this probe, up to the rounding of another processor."""
        if probe is None or self.probe.shape != probe.shape:
            return probe is None
        return np.allclose(self.probe, probe, atol=1e-2)

    @cached_property
    def max_tokens(self) -> int:
        """The most tokens that it reads of a text and a hypothesis together."""
        positions = count_positions(self.network)
        return int(min(self.tokenizer.model_max_length, positions, _MAX_TOKENS))

    def logits(
        self, texts: Sequence[str], hypotheses: Sequence[str] = ()
    ) -> np.ndarray:
        """Return the logits of each text, as far as the model can read it.

        A hypothesis is read whole, and no text's logits depend on the other texts.
        """
        for hypothesis in filter(None, set(hypotheses)):
            self._check_length(hypothesis)
        # Padding on the left would move a text's positions with its batch.
        if self._can_pad and self.tokenizer.padding_side == "right":
            return self._batch_logits(texts, hypotheses)
        rows = [slice(i, i + 1) for i in range(len(texts))]
        return np.vstack([self._batch_logits(texts[i], hypotheses[i]) for i in rows])

    @property
    def _can_pad(self) -> bool:
        """Whether texts can share a batch.

        A decoder finds a text's end by the padding token, so its config must name that.
        """
        padding_id = self.tokenizer.pad_token_id
        known_id = getattr(self.network.config, "pad_token_id", None)
        return padding_id is not None and padding_id == known_id

    def _check_length(self, hypothesis: str) -> None:
        tokens = self.tokenizer(hypothesis, add_special_tokens=False, verbose=False)
        n_special = self.tokenizer.num_special_tokens_to_add(pair=True)
        if len(tokens["input_ids"]) + n_special >= self.max_tokens:
            raise ValueError(
                f"The hypothesis {hypothesis[:60]!r} leaves no room for a text among "
                f"the {self.max_tokens} tokens that the teacher reads. Shorten it in "
                "the teacher's label_terms."
            )

    def _batch_logits(
        self, texts: Sequence[str], hypotheses: Sequence[str] = ()
    ) -> np.ndarray:
        import torch

        inputs = self.tokenizer(
            [whole_characters(text[:_MAX_CHARACTERS]) for text in texts],
            list(hypotheses) if any(hypotheses) else None,
            padding=len(texts) > 1,
            truncation="only_first",
            max_length=self.max_tokens,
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
            f"Teacher({name!r}) needs sentence-transformers. {install_hint('encoder')}"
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
    check_vocabulary(tokenizer, name)
    return TextClassifier(tokenizer, network.to(get_device_name()).eval())
