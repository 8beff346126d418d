"""A network becomes one self-describing ONNX file, checked against torch."""

import io
import warnings

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from lightdet.export.int8 import lift_trained_steps
from lightdet.models.network import Network
from lightdet_edge.card import CARD_KEY, INPUT_NAME, OUTPUT_NAMES
from lightdet_edge.errors import LightdetError
from lightdet_edge.runtimes.onnx_runtime import Session

OPSET = 18
IR_VERSION = 10
_ROWS_COMPARED = 100
_SCORE_TOLERANCE = 2e-3
_PIXEL_TOLERANCE = 0.1


def export_graph(network: Network, inputs: NDArray[np.uint8]) -> bytes:
    """Export, and prove on `inputs` (images, height, width, 3) that ONNX Runtime gives torch's answers."""
    network = network.cpu().eval()
    with torch.no_grad():
        expected = [output.numpy() for output in network(torch.from_numpy(inputs))]
    names, stream = list(OUTPUT_NAMES[: len(expected)]), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Tracing takes a quarter of the dynamo exporter's time, and that time comes out of the job's budget.
        torch.onnx.export(
            network,
            (torch.from_numpy(inputs[:1]),),
            stream,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT_NAME],
            output_names=names,
            dynamic_axes={name: {0: "batch"} for name in [INPUT_NAME, *names]},
        )
    model = onnx.load_from_string(stream.getvalue())
    model.ir_version = IR_VERSION
    for declared, output in zip(model.graph.output, expected, strict=True):
        declared.CopyFrom(
            onnx.helper.make_tensor_value_info(declared.name, onnx.TensorProto.FLOAT, ["batch", *output.shape[1:]])
        )
    onnx.helper.set_model_props(model, {CARD_KEY: network.blueprint.card.model_dump_json()})
    lift_trained_steps(model)
    content = model.SerializeToString()
    check_graph(content, inputs, expected)
    return content


def check_graph(content: bytes, inputs: NDArray[np.uint8], expected: list[NDArray[np.float32]]) -> None:
    actual = Session(content, torch.get_num_threads())(inputs)
    for image in range(len(inputs)):
        ours, theirs = (_in_tolerances([output[image] for output in outputs]) for outputs in (expected, actual))
        # A TopK may order equal scores differently, so each of torch's best rows is sought among all.
        best = np.argsort(-expected[1][image].max(1), kind="stable")[:_ROWS_COMPARED]
        worst = max((np.abs(theirs - row) / (1 + 1e-3 * np.abs(row))).max(1).min() for row in ours[best])
        if ours.shape != theirs.shape or not worst <= 1:
            raise LightdetError(f"The exported model differs from the trained one, by {worst:.1f} times the tolerance.")


def _in_tolerances(outputs: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    pixel, score = np.array([_PIXEL_TOLERANCE]), np.array([_SCORE_TOLERANCE])
    tolerances = pixel, score, np.hstack([pixel, pixel, score])
    return np.hstack([(out / limit).reshape(len(out), -1) for out, limit in zip(outputs, tolerances, strict=False)])
