"""The model of pictures that "auto" stands for: DINOv2, as an ONNX graph.

Oquab et al. (2023), "DINOv2: Learning Robust Visual Features without Supervision".
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from skhet._records import saved_as
from skhet._threads import map_in_threads
from skhet.data._pictures import import_pillow
from skhet.pretrained._extra import require_text_extra
from skhet.pretrained._hub import fetch_model

if TYPE_CHECKING:
    from PIL.Image import Image as PILImage

    from skhet.pretrained._graph import GraphBuilder

# As the model was evaluated: the central square, in the units of ImageNet.
_CROP_SHARE = 0.875
_CHANNEL_MEANS = np.array([0.485, 0.456, 0.406], dtype=np.float32)
_CHANNEL_DEVIATIONS = np.array([0.229, 0.224, 0.225], dtype=np.float32)
# The constant of torch's bicubic kernel.
_CUBIC = -0.75


@saved_as("pinned image model", "name", "revision", "side")
@dataclass(frozen=True)
class PinnedImageModel:
    """One revision of a DINOv2 model, which sees squares of `side` pixels."""

    name: str
    revision: str | None
    side: int


AUTO_IMAGE_MODEL = PinnedImageModel(
    "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", 168
)


class DinoGraph:
    """Gives the class token of each picture, after the last layer norm."""

    def __init__(self, pinned: PinnedImageModel) -> None:
        require_text_extra('encoder="auto"')
        from skhet.pretrained._graph import GraphBuilder, read_weights

        files = ["config.json", "model.safetensors"]
        model = fetch_model(pinned.name, pinned.revision, files)
        config = model.read_json("config.json")
        weights = read_weights(model.folder / "model.safetensors")
        self._side = pinned.side
        self._patch_side: int = config["patch_size"]

        # Eight bits are 1.5 times as fast, but move a centred vector by a tenth.
        graph = GraphBuilder(eight_bits=False)
        tokens = _embed_patches(graph, weights, self._side // self._patch_side)
        epsilon = config["layer_norm_eps"]
        for layer in range(config["num_hidden_layers"]):
            prefix = f"encoder.layer.{layer}."
            of_layer = {key.removeprefix(prefix): w for key, w in weights.items()}
            n_heads = config["num_attention_heads"]
            tokens = _vision_layer(graph, tokens, of_layer, n_heads, epsilon)
        tokens = graph.layer_norm(tokens, *_pair(weights, "layernorm"), epsilon)
        self._graph = graph.compile([graph.add("Gather", tokens, np.int64(0), axis=1)])

    def encode(self, images: list["PILImage"]) -> np.ndarray:
        """Run each picture alone, so that no rounding depends on a batch."""
        return np.vstack(map_in_threads(self._class_token, images))

    def _class_token(self, image: "PILImage") -> np.ndarray:
        return self._graph.run({"patches": self._patches(image)})[0]

    def _patches(self, image: "PILImage") -> np.ndarray:
        """Return the patches row by row, of shape (1, n_patches, 3 * patch_side**2)."""
        n_across = self._side // self._patch_side
        shape = n_across, self._patch_side, n_across, self._patch_side, 3
        grid = central_square(image, self._side).reshape(shape)
        return grid.transpose(0, 2, 4, 1, 3).reshape(1, n_across**2, -1)


def central_square(image: "PILImage", side: int) -> np.ndarray:
    """Return the standardised pixels that the model sees, of shape (side, side, 3)."""
    length = _CROP_SHARE * min(image.size)
    left = (image.width - length) / 2
    top = (image.height - length) / 2
    box = left, top, left + length, top + length
    square = image.resize((side, side), import_pillow().Resampling.BICUBIC, box)
    pixels = np.asarray(square, dtype=np.float32) / 255
    return (pixels - _CHANNEL_MEANS) / _CHANNEL_DEVIATIONS


def _embed_patches(
    graph: "GraphBuilder", weights: Mapping[str, np.ndarray], n_across: int
) -> str:
    """Return the class token followed by the patches', each with its position."""
    kernel, bias = _pair(weights, "embeddings.patch_embeddings.projection")
    kernel = kernel.reshape(len(kernel), -1)
    positions = weights["embeddings.position_embeddings"][0]
    patches = graph.input("patches", [1, n_across**2, kernel.shape[1]])
    tokens = graph.add("MatMul", patches, kernel.T)
    tokens = graph.add("Add", tokens, bias + _resized_grid(positions[1:], n_across))
    class_token = weights["embeddings.cls_token"] + positions[0]
    return graph.add("Concat", class_token, tokens, axis=1)


def _vision_layer(
    graph: "GraphBuilder",
    tokens: str,
    weights: Mapping[str, np.ndarray],
    n_heads: int,
    epsilon: float,
) -> str:
    """Add attention and then a feed-forward step, each of the normalised tokens."""

    def scaled(name: str, scale_name: str) -> tuple[np.ndarray, np.ndarray]:
        scales = weights[f"{scale_name}.lambda1"]
        weight, bias = _pair(weights, name)
        return scales[:, None] * weight, scales * bias

    names = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    step = graph.layer_norm(tokens, *_pair(weights, "norm1"), epsilon)
    step = graph.self_attention(step, [_pair(weights, n) for n in names], n_heads)
    step = graph.linear(step, *scaled("attention.output.dense", "layer_scale1"))
    tokens = graph.add("Add", tokens, step)
    step = graph.layer_norm(tokens, *_pair(weights, "norm2"), epsilon)
    output_layer = scaled("mlp.fc2", "layer_scale2")
    step = graph.feed_forward(step, _pair(weights, "mlp.fc1"), output_layer)
    return graph.add("Add", tokens, step)


def _pair(
    weights: Mapping[str, np.ndarray], name: str
) -> tuple[np.ndarray, np.ndarray]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _resized_grid(vectors: np.ndarray, n_across: int) -> np.ndarray:
    """Resample a square grid of vectors, listed row by row, as torch's bicubic does."""
    n_given = round(len(vectors) ** 0.5)
    centres = (np.arange(n_across) + 0.5) * n_given / n_across - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distances = abs(taps - centres[:, None])
    near = np.polyval([_CUBIC + 2, -_CUBIC - 3, 0, 1], distances)
    far = _CUBIC * np.polyval([1, -5, 8, -4], distances)
    shares = np.where(distances <= 1, near, far)
    taps = taps.clip(0, n_given - 1)
    grid = vectors.reshape(n_given, n_given, -1)
    for _ in range(2):  # down the columns, and then along the rows
        grid = np.einsum("it,itjd->jid", shares, grid[taps])
    return grid.reshape(n_across**2, -1).astype(np.float32)
