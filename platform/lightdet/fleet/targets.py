"""What an artifact can be built for. A new target is a line in `TARGETS`."""

import importlib.metadata
from typing import NamedTuple

from lightdet_edge.card import ModelCard
from lightdet_edge.compilers.tensorrt import build_engine
from lightdet_edge.extras import require


class Target(NamedTuple):
    package: str
    """The runtime's package, which is also its extra's name."""
    compiles: bool
    """Whether the artifact is an engine, which only a GPU can run. Otherwise the runtime loads the ONNX graph."""

    def version(self) -> str:
        require(self.package)
        return importlib.metadata.version(self.package)

    @property
    def suffix(self) -> str:
        return ".engine" if self.compiles else ".onnx"

    def build(self, graph: bytes, card: ModelCard) -> bytes:
        return build_engine(graph, self.package, max_batch=card.layout.most_views) if self.compiles else graph


TARGETS = {
    "onnx-cpu": Target("onnxruntime", compiles=False),
    "openvino-cpu": Target("openvino", compiles=False),
    "tensorrt-rtx": Target("tensorrt-rtx", compiles=True),
    "tensorrt": Target("tensorrt", compiles=True),
}
