"""FP16 and INT8 graphs, their engines, and the check inputs that tell a sound artifact from a wrecked one."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import lightdet
from lightdet.data.cache import FittedImages
from lightdet.export.editing import metadata, needed_for
from lightdet.export.graph import export_graph
from lightdet.export.half import to_fp16
from lightdet.export.int8 import SCALES_KEY, Quantiser
from lightdet.models.network import Network
from lightdet_edge.card import Layout
from lightdet_edge.checks import TOLERANCES, Checks
from lightdet_edge.compilers.tensorrt import EngineError, build_engine
from lightdet_edge.runtimes import load_runtime
from lightdet_edge.runtimes.onnx_runtime import Session
from support.commands import run
from support.datasets import read
from support.networks import TINY, blueprint_of, noise
from support.releases import edited, fleet, whole_release


@pytest.fixture
def inputs(shapes):
    return FittedImages(read(shapes).splits["train"], Layout(size=(96, 96)), {}).inputs(16)


def prepared(graph, precision, inputs, symmetric):
    if precision == "int8":
        quantiser = Quantiser(graph, inputs, symmetric=symmetric)
        return quantiser.graph(quantiser.layers)
    return to_fp16(graph) if precision == "fp16" else graph


def zero_points(graph):
    tensors = onnx.load_from_string(graph).graph.initializer
    return {int(value) for t in tensors if t.name.endswith("/zero") for value in numpy_helper.to_array(t).flat}


@pytest.mark.parametrize(("precision", "share"), [("fp32", 1), ("fp16", 0.55), ("int8", 0.45)])
def test_real_engines_build_in_each_precision(precision, share, graph, inputs):
    pytest.importorskip("tensorrt_rtx")
    content = prepared(graph, precision, inputs, symmetric=True)
    onnx.checker.check_model(content, full_check=True)
    assert len(content) <= share * len(graph)
    assert zero_points(content) <= {0}
    assert build_engine(content, "tensorrt-rtx", max_batch=4, workspace_mb=256)[1:4] == b"trt"


def test_tensorrts_errors_are_shown_in_full(graph, inputs):
    pytest.importorskip("tensorrt_rtx")
    with pytest.raises(EngineError, match=r"(?is)could not parse.*(zero.?point|uint8)"):
        build_engine(prepared(graph, "int8", inputs, symmetric=False), "tensorrt-rtx")


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_decoding_stays_in_fp32(precision, graph, inputs):
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(prepared(graph, precision, inputs, False)))
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    body = needed_for(model.graph.node, [node.output[0] for node in convolutions])
    decoding = [n for n in model.graph.node if n.output[0] not in body and n.op_type in ("Exp", "Mul", "Add", "MatMul")]
    assert {types[node.output[0]] for node in decoding} <= {TensorProto.FLOAT, TensorProto.INT64}
    assert {types[node.output[0]] for node in convolutions} == {
        TensorProto.FLOAT16 if precision == "fp16" else TensorProto.FLOAT
    }
    assert "Exp" in {node.op_type for node in decoding}


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("precision", TOLERANCES)
def test_a_sound_artifact_passes_its_checks_on_any_runtime(precision, runtime, graph, inputs, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(content := prepared(graph, precision, inputs, symmetric=False))
    checks = Checks.record(Session(content, 1, integer_kernels=False), inputs[:3], precision)
    assert Checks.from_bytes(checks.to_bytes()).error(load_runtime(runtime, path, 1)) <= 1


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("head.logits.0.levels.0.weight", np.zeros_like),
        ("head.logits", lambda values: values - 1 if values.ndim == 1 else values),
        ("head.logits", lambda values: values[::-1]),
        ("head.offsets", lambda values: values - 0.5 if values.ndim == 1 else values),
        ("head.offsets", lambda values: values * np.nan),
    ],
    ids=["blind", "timid", "swapped classes", "boxes of half the size", "not a number"],
)
def test_a_wrecked_artifact_fails_even_the_loosest_checks_where_there_are_no_objects(part, change, graph):
    empty_scenes = noise(3, (96, 96)).numpy() // 32 + 100
    # Training ends elsewhere on each kind of CPU, so the best score is set: most then lie under the checks' floor.
    drop = np.log(Session(graph, 1)(empty_scenes)[1].max() / 1e-4)
    quiet = edited(graph, "head.logits", lambda values: values - drop if values.ndim == 1 else values)
    sound = Session(quiet, 1)
    assert sound(empty_scenes)[1].max() < 1e-3
    checks = Checks.record(sound, empty_scenes, "int8")
    assert checks.error(sound) == 0
    assert checks.error(Session(edited(quiet, part, change), 1)) > 1


def test_ssd_in_int8_is_under_10_mb_with_vocs_twenty_classes():
    network = Network(blueprint_of({"preset": "ssd-mobilenetv3"}, classes=map(str, range(20)), size=(96, 96)))
    inputs = noise(1, (96, 96)).numpy()
    assert len(prepared(export_graph(network, inputs), "int8", inputs, symmetric=False)) < 10e6


def test_the_layer_that_int8_harms_most_is_ranked_first():
    network, inputs = (
        Network(blueprint_of(TINY | {"model.head": "yolov5", "model.neck": "fpn"})).eval(),
        noise(4).numpy(),
    )
    for parameter in network.head.parameters():
        parameter.data.normal_(std=0.5)
    # One channel far above the rest leaves them no levels, though the next layer gives it no weight.
    block = network.neck.blocks[0]
    block[0][1].bias.data[0], block[1][0].weight.data[:, 0] = 1e4, 0
    ranking = Quantiser(export_graph(network, inputs), inputs, symmetric=True).most_sensitive_first()
    assert "/neck/blocks.0/blocks.0.1/" in ranking[0]


@pytest.mark.slow
def test_the_steps_of_quantisation_aware_fine_tuning_reach_the_artifacts(trained, store, shapes, tmp_path):
    tuned = lightdet.submit(data=shapes, name="rounded", init="shapes/1", epochs=3, settings={"train.qat": True})
    steps = json.loads(metadata(onnx.load(lightdet.export_model(tuned.model, tmp_path / "m.onnx")))[SCALES_KEY])
    assert tuned.metrics.ap50 > 0.3
    anything = {"max_ap_lost": None, "max_class_ap_lost": None}
    fleet(*({"kind": kind, "precision": "int8"} for kind in ("onnx-cpu", "tensorrt")), policy=anything)
    run("promote", tuned.model, "--fleet", "lab")
    for artifact in whole_release(store).artifacts:
        shipped = {t.name: numpy_helper.to_array(t) for t in onnx.load(store / artifact.key).graph.initializer}
        assert {name: float(shipped[f"{name}/step"]) for name in steps} == pytest.approx(steps)
        assert len(steps) > 40
