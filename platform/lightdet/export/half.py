"""FP16 from the first convolution to the last. Normalisation and decoding stay in FP32, where boxes cannot overflow."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lightdet.export.editing import needed_for, set_nodes

_LARGEST = float(np.finfo(np.float16).max)


def to_fp16(content: bytes) -> bytes:
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content))
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    floats = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    floats |= weights.keys()
    before_a_conv = needed_for(graph.node, (node.output[0] for node in graph.node if node.op_type == "Conv"))
    computed: set[str] = set()
    converted, nodes = set(), []

    def half(name: str) -> str:
        if name not in computed and name not in converted:
            converted.add(name)
            if name in weights:
                values = numpy_helper.to_array(weights[name]).clip(-_LARGEST, _LARGEST).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, f"{name}/half"))
            else:
                nodes.append(helper.make_node("Cast", [name], [f"{name}/half"], to=TensorProto.FLOAT16))
        return f"{name}/half"

    for node in graph.node:
        outputs = [name for name in node.output if name in floats]
        follows_a_conv = node.op_type == "Conv" or computed.intersection(node.input)
        if not (follows_a_conv and before_a_conv.intersection(outputs)) or node.op_type == "Cast":
            nodes.append(node)
            continue
        for place, name in enumerate(node.input):
            if name in floats and not (node.op_type == "Resize" and place):  # Its scales must be FP32.
                node.input[place] = half(name)
        computed.update(outputs)
        node.output[:] = [half(name) if name in floats else name for name in node.output]
        # Each result is offered in FP32 too. Those that nothing takes are dropped.
        nodes += [node, *(helper.make_node("Cast", [half(name)], [name], to=TensorProto.FLOAT) for name in outputs)]
    set_nodes(graph, nodes)
    return model.SerializeToString()
