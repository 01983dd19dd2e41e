"""Building a transformer's graph for ONNX Runtime from its weights.

This file needs the extra `text`, so it is imported only where a model is loaded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
import safetensors
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from skhet.pretrained._hub import damaged_error

# The name of a value in the graph, or a constant.
Operand: TypeAlias = str | np.ndarray | np.generic
# A linear layer's weight, of shape (n_outputs, n_inputs), and its bias.
LinearLayer: TypeAlias = tuple[np.ndarray, np.ndarray]

_FUSED_DOMAIN = "com.microsoft"
# Processors without VNNI add pairs of products in 16 bits, which 8 bits overflow.
_MAX_WEIGHT = 63
_INPUT_STEP = np.float32(1 / 127)
_INPUT_ZERO = np.uint8(128)
_TINY = np.float32(1e-30)


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """Return the floating-point tensors of a safetensors file, in 32 bits."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            types = {name: file.get_slice(name).get_dtype() for name in names}
            if "BF16" in types.values():
                return _read_with_bfloat16(path)
            return {
                name: file.get_tensor(name).astype(np.float32, copy=False)
                for name in names
                if types[name].startswith("F")
            }
    except safetensors.SafetensorError as error:
        raise damaged_error(path, error) from error


def _read_with_bfloat16(path: Path) -> dict[str, np.ndarray]:
    """Read a file with bfloat16, which NumPy lacks: the upper half of a float32."""
    weights = {}
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        if tensor["dtype"] == "BF16":
            halves = np.frombuffer(tensor["data"], "<u2").astype(np.uint32)
            values = (halves << 16).view(np.float32)
        elif tensor["dtype"] in ("F16", "F32"):
            n_bytes = int(tensor["dtype"][1:]) // 8
            values = np.frombuffer(tensor["data"], f"<f{n_bytes}").astype(np.float32)
        else:
            continue
        weights[name] = values.reshape(tensor["shape"])
    return weights


@dataclass(frozen=True)
class CompiledGraph:
    """A graph that is ready to run, from any number of threads at once.

    ONNX Runtime has no threads of its own here. They would spin, and their number
    could not follow a limit that is set later.
    """

    session: onnxruntime.InferenceSession

    def run(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Return the outputs for a batch, computed in the calling thread."""
        return self.session.run(None, inputs)


class GraphBuilder:
    """Collects operators. Each method adds some, and returns the name of their result.

    With `eight_bits`, linear layers multiply integers. Each output's weights have a
    scale of their own, and so has each token, so that no row depends on its batch.
    """

    def __init__(self, eight_bits: bool = False) -> None:
        self.eight_bits = eight_bits
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._quantised: dict[str, tuple[str, str]] = {}

    def input(self, name: str, shape: Sequence[int | str]) -> str:
        """Declare a float32 input. An axis that has a name may have any length."""
        self._inputs.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        )
        return name

    def add(
        self, operator: str, *operands: Operand, fused: bool = False, **attributes: Any
    ) -> str:
        """Add an operator of opset 17, or one of ONNX Runtime's own `fused` ones."""
        result = f"value{len(self._nodes)}"
        inputs = [self._name(operand) for operand in operands]
        domain = _FUSED_DOMAIN if fused else ""
        self._nodes.append(
            helper.make_node(operator, inputs, [result], domain=domain, **attributes)
        )
        return result

    def linear(self, x: str, weight: np.ndarray, bias: np.ndarray | None = None) -> str:
        """Add ``x @ weight.T + bias``."""
        if self.eight_bits:
            product = self._integer_product(x, weight.T)
        else:
            product = self.add("MatMul", x, weight.T)
        if bias is None:
            return product
        return self.add("Add", product, bias)

    def layer_norm(
        self, x: str, weight: np.ndarray, bias: np.ndarray, epsilon: float
    ) -> str:
        """Add the normalisation of each token."""
        return self.add("LayerNormalization", x, weight, bias, epsilon=epsilon)

    def self_attention(
        self, x: str, projections: Sequence[LinearLayer], n_heads: int
    ) -> str:
        """Add attention without a mask, given the layers of query, key and value."""
        projected = [self.linear(x, weight) for weight, _ in projections]
        biases = np.concatenate([bias for _, bias in projections])
        return self.add(
            "MultiHeadAttention", *projected, biases, fused=True, num_heads=n_heads
        )

    def feed_forward(self, x: str, first: LinearLayer, second: LinearLayer) -> str:
        """Add two linear layers with the exact GELU between them."""
        weight, bias = first
        hidden = self.add("BiasGelu", self.linear(x, weight), bias, fused=True)
        return self.linear(hidden, *second)

    def compile(self, outputs: Sequence[str]) -> CompiledGraph:
        """Return the graph that computes these values."""
        results = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in outputs
        ]
        graph = helper.make_graph(
            self._nodes, "encoder", self._inputs, results, self._constants
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Higher levels fuse Add and LayerNormalization into a slower operator.
        level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.graph_optimization_level = level
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        return CompiledGraph(session)

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def _integer_product(self, x: str, matrix: np.ndarray) -> str:
        """Add ``x @ matrix``, with 8 bits for x and 7 for the matrix."""
        steps = np.maximum(np.abs(matrix).max(axis=0) / _MAX_WEIGHT, _TINY)
        levels = np.rint(matrix / steps).astype(np.int8)
        x_levels, x_scale = self._quantise(x)
        operands = (x_levels, levels, _INPUT_STEP, steps, _INPUT_ZERO)
        product = self.add("MatMulIntegerToFloat", *operands, fused=True)
        return self.add("Mul", product, x_scale)

    def _quantise(self, x: str) -> tuple[str, str]:
        """Return each token in 8 bits, and the largest magnitude that it had."""
        if x not in self._quantised:
            highest = self.add("ReduceMax", x, axes=[-1])
            lowest = self.add("ReduceMin", x, axes=[-1])
            scale = self.add("Max", highest, self.add("Neg", lowest), _TINY)
            scaled = self.add("Div", x, scale)
            levels = self.add("QuantizeLinear", scaled, _INPUT_STEP, _INPUT_ZERO)
            self._quantised[x] = levels, scale
        return self._quantised[x]
