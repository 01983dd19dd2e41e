"""Training copies of an encoder against class vectors: a deep W_T.

Training and scoring run in torch, whatever runs the frozen encoder. A trained copy is
held as its difference from the frozen one.
"""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.preprocessing import normalize
from tqdm import tqdm

from skhet._exceptions import install_hint
from skhet._records import saved_as
from skhet.data._encoders import FittedEncoder, as_encoders, is_sentence_transformer
from skhet.data._spelling import whole_characters
from skhet.pretrained._extra import is_installed
from skhet.pretrained._loaded import LoadedEncoder
from skhet.pretrained._pinned import PinnedEncoder
from skhet.target._family import Family

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from torch import Tensor

_BATCH_ROWS = 16
_EPOCHS = 6
# The e5 of "auto" has fitted its labels by then, and each of its steps costs double.
_E5_EPOCHS = 3
_MIN_STEPS = 12
_MAX_STEPS = 500
_LEARNING_RATE = 1e-4
_WARM_UP_SHARE = 0.1
# The logits are this many times the scores.
_SHARPNESS = 10.0

NO_TEXTS_TO_TUNE = (
    "fine_tune=True needs texts in X, but no column of X goes through an encoder of "
    "texts. Declare a column as 'text' in column_kinds, or set fine_tune=False."
)

_Texts: TypeAlias = Sequence[str] | np.ndarray


class Examples(NamedTuple):
    """Labelled texts, none of them blank."""

    texts: np.ndarray
    indicators: np.ndarray  # (n_texts, n_classes)
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        """Return the examples at these positions, or under this mask."""
        return Examples(self.texts[rows], self.indicators[rows], self.weights[rows])


@saved_as("tuned encoder", "base", "changes", "centre", "class_vectors", "probe")
@dataclass(frozen=True, eq=False)
class TunedEncoder:
    """A trained copy of an encoder, with a linear head that stayed fixed.

    A text whose unit vector is ``v`` has the scores ``(v - centre) @ class_vectors.T``.
    """

    base: FittedEncoder
    changes: np.ndarray  # float16: of all the trained weights, end to end
    centre: np.ndarray
    class_vectors: np.ndarray
    probe: np.ndarray | None = None  # of the tuned model, when it was saved

    @cached_property
    def _loaded(self) -> LoadedEncoder:
        """The base with the changes added to its weights."""
        model, weights = _trainable_copy(self.base)
        ends = np.cumsum([tensor.numel() for tensor in weights])
        changes = np.split(self.changes, ends[:-1])
        for tensor, change in zip(weights, changes, strict=True):
            tensor.data += tensor.new_tensor(change).view_as(tensor)
        loaded = LoadedEncoder(model)
        if not loaded.matches(self.probe):
            raise ValueError(
                "The tuned encoder no longer gives the vectors that it gave when it "
                "was saved. Restore that version of transformers, or fit again."
            )
        return loaded

    def scores(self, texts: _Texts, verbose: int = 0) -> np.ndarray:
        """Return each text's score for each class, and zeros for a blank one."""
        scores = np.zeros((len(texts), len(self.class_vectors)), dtype=np.float32)
        rows = [row for row, text in enumerate(texts) if text.strip()]
        if rows:
            filled = [texts[row] for row in rows]
            vectors = _unit_vectors(self._loaded, self.base, filled, verbose)
            scores[rows] = (vectors - self.centre) @ self.class_vectors.T
        return scores

    def for_saving(self) -> Self:
        """Return a copy with a `probe`, by which loading detects a changed model."""
        if self.probe is not None:
            return self
        return replace(self, probe=self._loaded.probe)


def is_tunable(encoder: object) -> bool:
    """Tell whether one encoder, or "auto", stands for weights that can be trained."""
    is_named = isinstance(encoder, str | os.PathLike | PinnedEncoder)
    return is_named or is_sentence_transformer(encoder)


def check_tunable(parameter: object) -> None:
    """Refuse a value of `encoder` with no weights to train, and a lack of torch.

    A learner would otherwise meet the lack only once it had labels enough to tune on.
    """
    # This is what "auto" resolves to when no domain has texts.
    if isinstance(parameter, list) and not parameter:
        raise ValueError(NO_TEXTS_TO_TUNE)
    if not any(is_tunable(encoder) for encoder in as_encoders(parameter)):
        raise ValueError(
            "fine_tune=True needs an encoder to train: 'auto', a sentence-transformers "
            f"name, folder or model, or a list with one; got encoder={parameter!r}."
        )
    if not (is_installed("torch") and is_installed("sentence_transformers")):
        raise ImportError(
            "fine_tune=True needs torch and sentence-transformers. "
            + install_hint("encoder")
        )


def untuned_vectors(base: FittedEncoder, texts: _Texts) -> np.ndarray:
    """Return the unit vectors from which training starts, and zeros for a blank text.

    Those of `encode` may be of inner layers, or computed in 8 bits. At least one text
    must be filled.
    """
    rows = [row for row, text in enumerate(texts) if text.strip()]
    loaded = LoadedEncoder(base.open_in_torch())
    filled = _unit_vectors(loaded, base, [texts[row] for row in rows])
    vectors = np.zeros((len(texts), filled.shape[1]), dtype=np.float32)
    vectors[rows] = filled
    return vectors


def _unit_vectors(
    loaded: LoadedEncoder, base: FittedEncoder, texts: list[str], verbose: int = 0
) -> np.ndarray:
    """Encode texts with the prefix of `base`, and scale each vector to length 1."""
    vectors = loaded.read(
        texts, base.prefix, splits=True, verbose=verbose, as_prompt=base.as_prompt
    )
    return normalize(vectors)


def count_steps(base: FittedEncoder, n_examples: int) -> int:
    """Return the number of steps that `train_copy` takes."""
    n_epochs = _E5_EPOCHS if base.layers else _EPOCHS
    return int(np.clip(n_epochs * n_examples // _BATCH_ROWS, _MIN_STEPS, _MAX_STEPS))


def train_copy(
    base: FittedEncoder,
    examples: Examples,
    centre: np.ndarray,
    class_vectors: np.ndarray,
    family: Family,
    random_state: np.random.RandomState,
    bar: tqdm,
) -> TunedEncoder:
    """Move the examples toward their classes' vectors, by cross-entropy and AdamW.

    With ``v`` a text's unit vector, the logits are::

        sharpness * (v - centre) @ class_vectors.T + logits(class shares)

    The last term leaves the scores free of the class sizes.
    """
    import torch
    from sentence_transformers.util import batch_to_device
    from torch.nn.utils import clip_grad_norm_, parameters_to_vector

    model, weights = _trainable_copy(base)
    initial_weights = parameters_to_vector(weights).detach()
    as_tensor = initial_weights.new_tensor
    prompt = base.prefix or model.prompts.get(model.default_prompt_name or "")
    texts = [
        whole_characters(text).removeprefix(base.prefix) for text in examples.texts
    ]
    share_logits = _logits_of_shares(examples, family)
    n_steps = count_steps(base, len(texts))
    batches = _draw_batches(len(texts), n_steps, random_state)
    batch_size = batches.shape[1]

    @torch.enable_grad()
    def add_gradient(rows: list[int]) -> None:
        """Backpropagate the cross-entropy, whose gradient is ``proba - truth``."""
        tokens = model.preprocess([texts[row] for row in rows], prompt=prompt)
        outputs = model(batch_to_device(tokens, model.device))
        vectors = outputs["sentence_embedding"][:, : len(centre)]
        centred = torch.nn.functional.normalize(vectors) - as_tensor(centre)
        logits = _SHARPNESS * centred @ as_tensor(class_vectors.T)
        proba = family.probabilities(logits.detach().cpu().numpy() + share_logits)
        errors = proba - examples.indicators[rows]
        logits.backward(as_tensor(errors * examples.weights[rows, None] / batch_size))

    optimizer = torch.optim.AdamW(weights, weight_decay=0, fused=True)
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = _learning_rate(step, n_steps)
        optimizer.zero_grad()
        for rows in _halves_by_length(batch, texts):
            add_gradient(rows)
        clip_grad_norm_(weights, 1.0)
        optimizer.step()
        bar.update()
    changes = parameters_to_vector(weights).detach() - initial_weights
    return TunedEncoder(base, changes.half().cpu().numpy(), centre, class_vectors)


def _logits_of_shares(examples: Examples, family: Family) -> np.ndarray:
    """Return the logits of the weighted class shares, finite even for 0 and 1."""
    sizes = examples.weights @ examples.indicators
    return family.logits((sizes + 1e-6) / (examples.weights.sum() + 1e-3 + 1e-6))


def _draw_batches(
    n_examples: int, n_steps: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Return a row of positions for each step, shuffled anew in each epoch."""
    batch_size = min(_BATCH_ROWS, n_examples)
    n_drawn = n_steps * batch_size
    n_epochs = n_drawn // n_examples + 1
    epochs = [random_state.permutation(n_examples) for _ in range(n_epochs)]
    return np.concatenate(epochs)[:n_drawn].reshape(n_steps, batch_size)


def _halves_by_length(batch: np.ndarray, texts: list[str]) -> list[list[int]]:
    """Part a batch's short texts from its long ones, to waste less on padding."""
    rows = sorted(batch, key=lambda row: len(texts[row]))
    middle = len(rows) // 2
    return [half for half in (rows[:middle], rows[middle:]) if half]


def _learning_rate(step: int, n_steps: int) -> float:
    """Return a rate that rises linearly during the warm-up, and then falls to 0."""
    rising = (step + 1) / (_WARM_UP_SHARE * n_steps + 1)
    falling = 1 - step / n_steps
    return _LEARNING_RATE * min(rising, falling)


def _trainable_copy(
    base: FittedEncoder,
) -> tuple["SentenceTransformer", list["Tensor"]]:
    """Return a copy of the model, and all its weights but the embedding tables.

    It has no dropout, which would draw on torch's global random numbers.
    """
    # First, as its error names the extra that brings torch.
    original = base.open_in_torch()

    import torch

    # The tokenizer is slow to copy, and is never trained.
    shared = {id(original.tokenizer): original.tokenizer}
    model = copy.deepcopy(original, shared)
    model.float().eval().requires_grad_()
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.requires_grad_(False)
    return model, [tensor for tensor in model.parameters() if tensor.requires_grad]
