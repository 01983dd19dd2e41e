"""The network of BERT, RoBERTa and XLM-R, from the model's own weights and config."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from skhet._threads import map_in_threads

# A batch of this size stays in the processor's cache.
_BATCH_TOKENS = 512
# ONNX holds a graph and its weights in one message of at most 2 GB.
_MAX_WEIGHTS = 480_000_000


@dataclass(frozen=True)
class BertConfig:
    """What a network's config.json says of its shape."""

    n_layers: int
    n_heads: int
    n_positions: int
    epsilon: float
    padding_id: int | None  # RoBERTa's positions start after it. BERT's start at 0

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self | None:
        """Return None for a network that `BertNetwork` would not reproduce."""
        is_supported = (
            config.get("model_type") in ("bert", "roberta", "xlm-roberta")
            and config.get("hidden_act", "gelu") == "gelu"
            and config.get("position_embedding_type", "absolute") == "absolute"
            and not config.keys() & {"auto_map", "quantization_config"}
            and not config.get("is_decoder")
            and not config.get("pruned_heads")
        )
        if not is_supported:
            return None
        n_layers = config.get("num_hidden_layers", 12)
        width = config.get("hidden_size", 768)
        inner_width = config.get("intermediate_size", 3072)
        if n_layers * width * (4 * width + 2 * inner_width) > _MAX_WEIGHTS:
            return None
        is_bert = config["model_type"] == "bert"
        return cls(
            n_layers,
            config.get("num_attention_heads", 12),
            config.get("max_position_embeddings", 512),
            config.get("layer_norm_eps", 1e-12),
            None if is_bert else config.get("pad_token_id", 1),
        )

    @property
    def max_tokens(self) -> int:
        """The length of the longest text for which the network has positions."""
        if self.padding_id is None:
            return self.n_positions
        return self.n_positions - self.padding_id - 1

    def positions(self, ids: np.ndarray) -> np.ndarray:
        """Return the tokens' rows in the table of positions."""
        if self.padding_id is None:
            return np.arange(ids.shape[1])
        is_token = ids != self.padding_id
        return is_token.cumsum(axis=1) * is_token + self.padding_id


class BertNetwork:
    """Gives the tokens' states after some `layers`, of which the first is 1."""

    def __init__(
        self, config: BertConfig, path: Path, layers: Sequence[int], eight_bits: bool
    ) -> None:
        from skhet.pretrained._graph import GraphBuilder, read_weights

        weights = {_usual_name(k): tensor for k, tensor in read_weights(path).items()}

        def tensor(name: str) -> np.ndarray:
            if name not in weights:
                raise ValueError(f"{path} lacks {name}, which its config.json implies.")
            return weights[name]

        def pair(name: str) -> tuple[np.ndarray, np.ndarray]:
            return tensor(f"{name}.weight"), tensor(f"{name}.bias")

        def add_and_norm(change: str, x: str, name: str) -> str:
            total = graph.add("Add", change, x)
            return graph.layer_norm(total, *pair(f"{name}.LayerNorm"), config.epsilon)

        def add_layer(x: str, name: str) -> str:
            parts = ["query", "key", "value"]
            projections = [pair(f"{name}.attention.self.{part}") for part in parts]
            change = graph.self_attention(x, projections, config.n_heads)
            change = graph.linear(change, *pair(f"{name}.attention.output.dense"))
            x = add_and_norm(change, x, f"{name}.attention.output")
            change = graph.feed_forward(
                x, pair(f"{name}.intermediate.dense"), pair(f"{name}.output.dense")
            )
            return add_and_norm(change, x, f"{name}.output")

        self.config = config
        # These tables stay out of the graph, which would copy them three times.
        self._words = tensor("embeddings.word_embeddings.weight")
        self._positions = tensor("embeddings.position_embeddings.weight")
        self._first_segment = tensor("embeddings.token_type_embeddings.weight")[0]

        graph = GraphBuilder(eight_bits)
        x = graph.input("x", ["texts", "tokens", self._words.shape[1]])
        states = [graph.layer_norm(x, *pair("embeddings.LayerNorm"), config.epsilon)]
        for layer in range(max(layers)):
            states.append(add_layer(states[-1], f"encoder.layer.{layer}"))
        self._graph = graph.compile([states[layer] for layer in layers])

    def pooled(
        self,
        texts: Sequence[Sequence[int]],
        pool: Callable[[list[np.ndarray]], np.ndarray],
    ) -> np.ndarray:
        """Return a vector for each text, which is given as the ids of its tokens.

        `pool` gets an array of shape (n_texts, n_tokens, width) for each layer. The
        texts of a batch have one length, so nothing is padded or masked.
        """

        def run(rows: list[int]) -> np.ndarray:
            ids = np.array([texts[row] for row in rows])
            if ids.max() >= len(self._words):
                raise ValueError(
                    "The encoder's tokenizer has more tokens than its network. Save "
                    "both from one model."
                )
            x = self._words[ids]
            x += self._positions[self.config.positions(ids)]
            x += self._first_segment
            return pool(self._graph.run({"x": x}))

        batches = _batches_of_one_length(texts)
        vectors = np.concatenate(map_in_threads(run, batches))
        return vectors[np.argsort(np.concatenate(batches))]


def _usual_name(name: str) -> str:
    """Undo the prefix that a task's head adds, and TensorFlow's names."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _batches_of_one_length(texts: Sequence[Sequence[int]]) -> list[list[int]]:
    rows_by_length = defaultdict(list)
    for row, ids in enumerate(texts):
        rows_by_length[len(ids)].append(row)
    batches = []
    for length, rows in rows_by_length.items():
        size = max(1, _BATCH_TOKENS // length)
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches
