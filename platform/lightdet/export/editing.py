"""What the rewrites of an ONNX graph share. Nodes are in the order that they run."""

from collections.abc import Iterable, Sequence

import onnx
from onnx import NodeProto

from lightdet_edge.card import CARD_KEY, ModelCard


def metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def with_card(graph: bytes, card: ModelCard) -> bytes:
    model = onnx.load_from_string(graph)
    if ModelCard.parse(metadata(model)[CARD_KEY], "The model's card") == card:
        return graph
    onnx.helper.set_model_props(model, metadata(model) | {CARD_KEY: card.model_dump_json()})
    return model.SerializeToString()


def rewire(node: NodeProto, renamed: dict[str, str]) -> None:
    node.input[:] = [renamed.get(name, name) for name in node.input]


def needed_for(nodes: Sequence[NodeProto], tensors: Iterable[str]) -> set[str]:
    """`tensors`, and every tensor that they are computed from."""
    needed = set(tensors)
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
    return needed


def set_nodes(graph: onnx.GraphProto, nodes: Sequence[NodeProto]) -> None:
    """Replace a graph's nodes, and drop the nodes and weights that no output needs any more."""
    needed, result = needed_for(nodes, (output.name for output in graph.output)), onnx.GraphProto()
    result.node.extend(node for node in nodes if needed.intersection(node.output))
    result.initializer.extend(tensor for tensor in graph.initializer if tensor.name in needed)
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.MergeFrom(result)
