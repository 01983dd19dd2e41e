"""Training copies of an encoder against class vectors: a deep W_T.

Only this file uses torch. A copy is held as its difference from the user's encoder.
"""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.preprocessing import normalize
from tqdm import tqdm

from skhet._records import saved_as
from skhet.data._encoders import FittedEncoder, is_sentence_transformer
from skhet.data._spelling import whole_characters
from skhet.pretrained._loaded import LoadedEncoder
from skhet.target._family import Family

_BATCH_ROWS = 16
_EPOCHS = 6
_MIN_STEPS = 12
_MAX_STEPS = 500
_LEARNING_RATE = 1e-4
_WARM_UP_SHARE = 0.1
# Logits are this many times the cosines to the class vectors.
_SHARPNESS = 10.0


class Examples(NamedTuple):
    """Labelled texts, none of them blank."""

    texts: np.ndarray
    indicators: np.ndarray  # (n_texts, n_classes)
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        """Return some of them."""
        return Examples(*(field[rows] for field in self))


@saved_as("tuned encoder", "base", "changes", "centre", "class_vectors", "probe")
@dataclass(frozen=True, eq=False)
class TunedEncoder:
    """Scores a text by its unit vector: ``(vector - centre) @ class_vectors.T``."""

    base: FittedEncoder
    changes: np.ndarray  # float16: of all the trained weights, end to end
    centre: np.ndarray
    class_vectors: np.ndarray
    probe: np.ndarray | None = None  # of the tuned model, when it was saved

    @cached_property
    def _model(self) -> Any:
        model, weights = _trainable_copy(self.base)
        ends = np.cumsum([tensor.numel() for tensor in weights])
        changes = np.split(self.changes, ends[:-1])
        for tensor, change in zip(weights, changes, strict=True):
            tensor.data += tensor.new_tensor(change).view_as(tensor)
        tuned = LoadedEncoder(model)
        if not tuned.matches(self.probe):
            raise ValueError(
                "The tuned encoder no longer gives the vectors that it gave when it "
                "was saved. Restore that version of transformers, or fit again."
            )
        return tuned

    def scores(self, texts: Sequence[str] | np.ndarray, verbose: int = 0) -> np.ndarray:
        """Return each text's score for each class, and zeros for a blank one."""
        scores = np.zeros((len(texts), len(self.class_vectors)), dtype=np.float32)
        rows = [i for i, text in enumerate(texts) if text.strip()]
        if rows:
            filled = [texts[i] for i in rows]
            vectors = self._model.read(filled, self.base.prefix, True, verbose)
            scores[rows] = (normalize(vectors) - self.centre) @ self.class_vectors.T
        return scores

    def for_saving(self) -> Self:
        """Return it with the `probe` that tells, once loaded, if it is the same."""
        if self.probe is not None:
            return self
        return replace(self, probe=self._model.probe)


def check_tunable(encoder: object) -> None:
    """Refuse an `encoder` whose weights cannot be trained."""
    if not (isinstance(encoder, str | os.PathLike) or is_sentence_transformer(encoder)):
        raise ValueError(
            "fine_tune=True needs an encoder to train: a sentence-transformers name, "
            f"folder or model; got encoder={encoder!r}."
        )


def count_steps(n_examples: int) -> int:
    """Return the number of steps that `train_copy` takes."""
    return int(np.clip(_EPOCHS * n_examples // _BATCH_ROWS, _MIN_STEPS, _MAX_STEPS))


def train_copy(
    base: FittedEncoder,
    examples: Examples,
    centre: np.ndarray,
    class_vectors: np.ndarray,
    family: Family,
    random: np.random.RandomState,
    bar: tqdm,
) -> TunedEncoder:
    """Move the examples toward their classes' vectors, by cross-entropy and AdamW.

    The logits include those of the class sizes, so the scores are free of them.
    """
    import torch
    from sentence_transformers.util import batch_to_device
    from torch.nn import functional

    model, weights = _trainable_copy(base)
    start = torch.nn.utils.parameters_to_vector(weights).detach()
    tensor = start.new_tensor
    prefix = base.prefix + model.prompts.get(model.default_prompt_name, "")
    texts = [prefix + whole_characters(t).removeprefix(prefix) for t in examples.texts]
    sizes = examples.weights @ examples.indicators
    # The small terms keep the logit of an absent or a universal class finite.
    prior = family.logits((sizes + 1e-6) / (examples.weights.sum() + 1e-3 + 1e-6))
    n_steps = count_steps(len(texts))
    size = min(_BATCH_ROWS, len(texts))

    def add_gradient(rows: list[int]) -> None:
        """That of the cross-entropy by the logits is ``probabilities - truth``."""
        tokens = model.preprocess([texts[i] for i in rows])
        outputs = model(batch_to_device(tokens, model.device))
        vectors = functional.normalize(outputs["sentence_embedding"][:, : len(centre)])
        logits = _SHARPNESS * (vectors - tensor(centre)) @ tensor(class_vectors.T)
        probabilities = family.probabilities(logits.detach().cpu().numpy() + prior)
        errors = probabilities - examples.indicators[rows]
        logits.backward(tensor(errors * examples.weights[rows, None] / size))

    epochs = range(n_steps * size // len(texts) + 1)
    order = np.concatenate([random.permutation(len(texts)) for _ in epochs])
    optimizer = torch.optim.AdamW(weights, weight_decay=0, fused=True)
    for step, batch in enumerate(order[: n_steps * size].reshape(n_steps, size)):
        rate = min((step + 1) / (_WARM_UP_SHARE * n_steps + 1), 1 - step / n_steps)
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * rate
        optimizer.zero_grad()
        # The short texts and the long ones go apart, to waste less on padding.
        rows = sorted(batch, key=lambda i: len(texts[i]))
        with torch.enable_grad():
            for half in filter(None, [rows[: size // 2], rows[size // 2 :]]):
                add_gradient(half)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        bar.update()
    changes = torch.nn.utils.parameters_to_vector(weights).detach() - start
    return TunedEncoder(base, changes.half().cpu().numpy(), centre, class_vectors)


def _trainable_copy(base: FittedEncoder) -> tuple[Any, list[Any]]:
    """Return a copy of the model, and its weights bar the tables of word embeddings.

    It has no dropout, which would draw on torch's global random numbers.
    """
    import torch

    model = base.open_in_torch()
    shared = {id(model.tokenizer): model.tokenizer}  # slow to copy, and never trained
    model = copy.deepcopy(model, shared).float().eval().requires_grad_()
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.requires_grad_(False)
    return model, [tensor for tensor in model.parameters() if tensor.requires_grad]
