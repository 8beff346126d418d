"""INT8 as quantise and dequantise pairs round the convolutions. Decoding is never touched."""

import json
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lightdet.export.editing import metadata, rewire, set_nodes
from lightdet_edge.runtimes.onnx_runtime import Session

SCALES_KEY = "lightdet.scales"
"""In the metadata of a model that was fine-tuned for INT8: tensor → the step that it was trained with."""
SAFE_WEIGHT_LEVELS = 63
"""On x86 without VNNI, sums of products overflow with 8-bit weights."""
_RANKING_INPUTS = 6
_RANKING_ROWS = 150


class Quantiser:
    """Calibrates a graph on `inputs` (images, height, width, 3), and quantises any of its convolutions.

    Args:
        symmetric: for TensorRT, which takes no zero points and needs only the convolutions' inputs quantised.
    """

    def __init__(self, content: bytes, inputs: NDArray[np.uint8], *, symmetric: bool) -> None:
        self._content, self._inputs, self._symmetric = content, inputs, symmetric
        model = onnx.load_from_string(content)
        self._trained_steps: dict[str, float] = json.loads(metadata(model).get(SCALES_KEY, "{}"))
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        users = defaultdict(list)
        for node in model.graph.node:
            for name in node.input:
                users[name].append(node)
        self._tensors: dict[str, tuple[str, str]] = {}
        for node in model.graph.node:
            if node.op_type == "Conv" and node.input[1] in self._weights:
                after = users[node.output[0]]
                fuses = len(after) == 1 and after[0].op_type in ("Relu", "Clip")
                self._tensors[node.name] = node.input[0], (after[0] if fuses else node).output[0]
        self.layers = list(self._tensors)

    @cached_property
    def _ranges(self) -> dict[str, NDArray[np.float32]]:
        model = onnx.load_from_string(self._content)
        names = list(dict.fromkeys(name for pair in self._tensors.values() for name in pair))
        del model.graph.output[:]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        session = Session(model.SerializeToString(), None)
        extremes = np.array([[(-t.min(), t.max()) for t in session(pixels[None])] for pixels in self._inputs])
        # A typical image's extremes, not the worst one's: a rare outlier costs less clipped than given room.
        reach = np.quantile(extremes, 0.75, axis=0).clip(0)
        return dict(zip(names, reach.astype(np.float32), strict=True))

    def _grid(self, tensor: str) -> tuple[float, np.integer]:
        """A tensor's step and zero point."""
        (below, above), trained = self._ranges[tensor].tolist(), self._trained_steps.get(tensor)
        if self._symmetric:
            return trained or max(below, above, 1e-6) / 127, np.int8(0)
        if trained:
            return trained, np.uint8(128 if below else 0)
        step = max(below + above, 1e-6) / 255
        return step, np.uint8(round(below / step))

    def graph(self, layers: Collection[str]) -> bytes:
        """The graph with the named convolutions in INT8."""
        model = onnx.load_from_string(self._content)
        graph, nodes, done = model.graph, [], set()

        def constants(name: str, *arrays: np.ndarray) -> list[str]:
            names = [f"{name}/{part}" for part in ("integers", "step", "zero")[-len(arrays) :]]
            graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
            return names

        def rounded(tensor: str) -> str:
            if tensor not in done:
                done.add(tensor)
                step, zero = self._grid(tensor)
                grid = constants(tensor, np.array(step, np.float32), np.array(zero))
                nodes.append(helper.make_node("QuantizeLinear", [tensor, *grid], [f"{tensor}/int8"]))
                nodes.append(helper.make_node("DequantizeLinear", [f"{tensor}/int8", *grid], [f"{tensor}/rounded"]))
            return f"{tensor}/rounded"

        # An integer kernel on a CPU must write integers too, so all that follows it reads the rounded values.
        outputs = set() if self._symmetric else {self._tensors[layer][1] for layer in layers}
        levels = 127 if self._symmetric and not self._trained_steps else SAFE_WEIGHT_LEVELS
        for node in graph.node:
            renamed = {name: rounded(name) for name in node.input if name in outputs}
            if node.name in layers:
                weight = numpy_helper.to_array(self._weights[node.input[1]])
                steps = np.abs(weight).max((1, 2, 3)).clip(1e-6) / np.float32(levels)
                if len(node.input) > 2 and node.input[2] in self._weights:
                    # A runtime counts the bias in both steps multiplied, and a dead channel's would overflow 32 bits.
                    bias = np.abs(numpy_helper.to_array(self._weights[node.input[2]]))
                    steps = np.maximum(steps, bias / np.float32(self._grid(node.input[0])[0] * 2**30))
                integers = (weight / steps[:, None, None, None]).round().astype(np.int8)
                parts = constants(node.name, integers, steps, np.zeros(len(steps), np.int8))
                renamed |= {node.input[0]: rounded(node.input[0]), node.input[1]: f"{node.name}/weight"}
                nodes.append(helper.make_node("DequantizeLinear", parts, [f"{node.name}/weight"], axis=0))
            rewire(node, renamed)
            nodes.append(node)
        set_nodes(graph, nodes)
        return model.SerializeToString()

    def most_sensitive_first(self) -> list[str]:
        """The convolutions, by how far each moves the confident outputs when it alone is quantised."""
        from scipy.spatial.distance import cdist

        inputs = self._inputs[:_RANKING_INPUTS]

        def outputs(content: bytes) -> list[NDArray[np.float32]]:
            return Session(content, None, integer_kernels=False)(inputs)[:2]

        # Rows are sought by their boxes, since a TopK may reorder them.
        wanted = []
        for boxes, scores in zip(*outputs(self._content), strict=True):
            best = np.argsort(-scores.max(1))[:_RANKING_ROWS]
            wanted.append((boxes[best], scores[best]))

        def harm(layer: str) -> float:
            total = 0.0
            for (boxes, scores), moved_boxes, moved_scores in zip(wanted, *outputs(self.graph([layer])), strict=True):
                best = np.argsort(-moved_scores.max(1))[: 3 * _RANKING_ROWS]
                sides = (boxes[:, 2:] - boxes[:, :2]).mean(1, keepdims=True).clip(4)
                shifts = cdist(boxes, moved_boxes[best], "cityblock") / sides * scores.max(1, keepdims=True)
                total += (np.square(shifts) + cdist(scores, moved_scores[best], "sqeuclidean")).min(1).sum()
            return total

        return sorted(self.layers, key=harm, reverse=True)


def lift_trained_steps(model: onnx.ModelProto) -> None:
    """Take the rounding that fine-tuning simulated out of an exported graph, and keep its steps in the metadata."""
    graph, steps = model.graph, {}
    renamed: dict[str, str] = {}
    values = {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        rewire(node, renamed)
        if node.op_type == "QuantizeLinear":
            steps[node.input[0]] = float(numpy_helper.to_array(values[node.input[1]]))
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            renamed[node.output[0]] = node.input[0]
    if steps:
        set_nodes(graph, list(graph.node))
        helper.set_model_props(model, metadata(model) | {SCALES_KEY: json.dumps(steps)})
