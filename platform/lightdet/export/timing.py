"""What an architecture would cost on a device, before it is trained."""

import time

import numpy as np

from lightdet.export.graph import export_graph
from lightdet.models.network import Network
from lightdet.spec.model import Blueprint
from lightdet_edge.runtimes.onnx_runtime import Session

_CALLS = 30


def graph_costs(blueprint: Blueprint) -> tuple[float, float]:
    """Milliseconds for an image on one core of ONNX Runtime, and megabytes in FP32."""
    layout = blueprint.card.layout
    inputs = np.random.default_rng(0).integers(0, 256, (layout.most_views, *layout.size[::-1], 3), np.uint8)
    network = Network(blueprint)
    for parameter in network.parameters():  # Or the exporter would store equal untrained tensors once.
        parameter.data += 1e-3 * parameter.data.new_empty(parameter.shape).normal_()
    graph, times = export_graph(network, inputs[:1]), []
    session = Session(graph, 1)
    for _ in range(_CALLS):
        began = time.thread_time()  # Other trials are running, and must not count.
        session(inputs)
        times.append(time.thread_time() - began)
    return 1000 * min(times), len(graph) / 1e6
