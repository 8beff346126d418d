"""Devices, and small releases for them that need no training."""

import io
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import lightdet
from lightdet.fleet import rollouts
from lightdet.fleet.fleets import Fleet, change_fleet
from lightdet.fleet.gate import Verdict
from lightdet.fleet.releases import read_release, write_release
from lightdet.store import open_store
from lightdet_edge import Detector
from lightdet_edge.agent.passes import Agent
from lightdet_edge.building import Build, Order
from lightdet_edge.card import CARD_KEY, Layout, ModelCard
from lightdet_edge.checks import Checks
from lightdet_edge.cli import cli
from lightdet_edge.installed import DeviceFolder
from lightdet_edge.runtimes.onnx_runtime import Session

EDGE = str(Path(sys.executable).with_name("lightdet-edge"))
INPUTS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


def noise_png():
    Image.fromarray(INPUTS[0]).save(stream := io.BytesIO(), "png")
    return stream.getvalue()


def card_of(number):
    return ModelCard(classes=[f"class-{number}"], layout=Layout(size=(32, 32)))


@cache
def graph_of(number):
    """A real graph of 0.8 MB, whose one class is named after `number`."""
    rng = np.random.default_rng(number)
    corners = np.stack(np.meshgrid(np.arange(8), np.arange(8)), -1).reshape(1, 64, 2) * 4
    constants = {
        "weights": rng.normal(0, 2e-4, (3072, 64)).astype(np.float32),
        "grid": np.concatenate([corners, corners + 4], -1).astype(np.float32),
        "last": np.array([2]),
    }
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
        helper.make_node("Unsqueeze", ["logits", "last"], ["column"]),
        helper.make_node("Sigmoid", ["column"], ["scores"]),
        helper.make_node("Add", ["grid", "scores"], ["boxes"]),
    ]
    value = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "tiny",
        [value("images", TensorProto.UINT8, ["batch", 32, 32, 3])],
        [value(name, TensorProto.FLOAT, ["batch", 64, width]) for name, width in (("boxes", 4), ("scores", 1))],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, {CARD_KEY: card_of(number).model_dump_json()})
    return model.SerializeToString()


def publish(number, name="lab", *, checks_of=None, ap=0.5, replace=False, engine=None, host=None):
    """Start the rollout of a release, as `promote` does once the gate has passed it. Returns its name."""
    store = open_store()
    settings, builds, gate = Fleet(name, store).state.settings, [], []
    checks = Checks.record(Session(graph_of(checks_of or number), 1), INPUTS, "fp32").to_bytes()
    for target in settings.targets:
        shared = {"target": target.name, "precision": "fp32", "float_layers": 0}
        order = Order(**shared, runtime=target.runtime, model_sha256="", card=card_of(number), threads=1)
        builds.append(Build(order, graph_of(number), checks, host, engine if "tensorrt" in target.kind else None))
        gate.append(Verdict(**shared, simulated=False, ap=ap, p50_ms=None, size=0, checks=[], chosen=True))
    entry = write_release(settings, f"tiny/{number}", "", builds, store, request=str(number), gate=gate, override=None)

    def start(fleet):
        return rollouts.start(fleet.state, fleet.devices_with_targets(), entry, replace=replace)

    change_fleet(name, store, "promote", start)
    return entry.release


def newest_artifact(name="lab"):
    return read_release(Fleet(name, open_store()).state.newest, open_store()).artifacts[0]


def edge(*arguments, status=0):
    result = CliRunner().invoke(cli, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


class Camera:
    def __init__(self, parent, name, fleet="lab", **options):
        self.name, self.config, self.folder = name, parent / f"{name}.json", parent / name
        self.flags = ["--config", self.config, "--dir", self.folder]
        lightdet.enroll(fleet, name, self.config, **options)

    def sync(self, status=0):
        return edge("sync", *self.flags, status=status)[0]

    def trouble(self):
        return self.sync(status=1)["trouble"]["message"]

    def agent(self):
        return Agent(self.config, self.folder)

    def serves(self):
        """The number of the model that the device detects with, once its hash is seen to be the signed one."""
        current = (folder := DeviceFolder(self.folder)).require_active().current
        assert folder.holds(current.artifact)
        (label,) = set(Detector(edge("status", "--dir", self.folder)[0]["path"], threads=1)(INPUTS[0]).labels)
        return int(label.removeprefix("class-"))
