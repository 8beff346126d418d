"""Whole networks: the published counts, and that the parts compose."""

import copy

import pytest
import torch
from safetensors.torch import save_file
from timm.models.mobilenetv3 import SqueezeExcite

from lightdet import InputError, LightdetError
from lightdet.jobs.networks import starting_network
from lightdet.models.backbones.timm_features import timm_features
from lightdet.models.convolutions import replace_convolutions
from lightdet.models.cost import count_parameters
from lightdet.models.heads import HEADS
from lightdet.models.network import Network
from lightdet.models.pretrained import OWN_BACKBONES, TIMM_NAMES, weights_file
from lightdet.models.weights import inherit_weights, weights_bytes
from lightdet.spec.model import ModelSpec
from lightdet.spec.presets import PRESETS
from support.commands import answer
from support.networks import TINY, blueprint_of, noise, spec_of, targets_of

COCO_CLASSES = list(map(str, range(80)))
OBJECTS = [(0, 8, 8, 40, 30), (1, 30, 28, 60, 60)]
FAMILIES = ["lightdet-s", "ssdlite-mobilenetv3", "yolov3", "yolov5-mobilenetv3", "poly-yolo-lite", "poly-yolo-refine"]


@torch.no_grad()
def outputs(network):
    return network.eval()(noise(1, network.blueprint.card.layout.size))


def total_loss(network, *images):
    size = network.blueprint.card.layout.size
    return sum(network.loss(noise(len(images), size), targets_of(*images)).terms.values())


@pytest.mark.parametrize("preset", ["ssd-mobilenetv3", "ssdlite-mobilenetv3"])
def test_ssd_has_2278_priors(preset):
    network = Network(blueprint_of({"preset": preset}, size=(300, 300)))
    assert network.neck.channels == [672, 960, 512, 256, 256, 128]
    assert [tuple(output.shape) for output in outputs(network)] == [(1, 2278, 4), (1, 2278, 2)]


def test_yolov3_has_its_published_size():
    network = Network(blueprint_of({"preset": "yolov3"}, classes=COCO_CLASSES, size=(416, 416)))
    assert round(count_parameters(network) / 1e6, 2) == 61.95
    assert outputs(network)[1].shape == (1, 10_647, 80)


@pytest.mark.slow
def test_presets_are_listed_with_their_cost():
    listed = {row["preset"]: row for row in answer("models", "presets")}
    assert list(listed) == list(PRESETS)
    assert listed["yolov3"]["multiply_adds"] == pytest.approx(65.86e9 / 2, rel=0.005)  # Darknet counts two FLOPs each.
    assert listed["poly-yolo"]["parameters"] == pytest.approx(37e6, rel=0.05)
    assert listed["poly-yolo-lite"]["parameters"] == pytest.approx(16.5e6, rel=0.05)


@pytest.mark.parametrize("backbone", [*TIMM_NAMES, *OWN_BACKBONES, "regnetx_002"])
def test_any_backbone_fits_any_family(backbone):
    for preset in FAMILIES:
        width = 0.25 if "darknet" in backbone else 1
        settings = {"preset": preset, "model.backbone": backbone, "model.backbone_width": width, "model.width": 16}
        network = Network(blueprint_of(settings, size=(96, 64)))
        assert total_loss(network, OBJECTS, []).isfinite(), preset


@pytest.mark.parametrize("images", [[OBJECTS], [[], []], [[]]], ids=["one", "no objects", "one with no objects"])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_survives_an_awkward_batch(preset, images):
    heavy = "darknet" in spec_of({"preset": preset}).model.backbone
    settings = {"preset": preset, "model.pretrained": False, "model.width": 16} | {
        "model.backbone_width": 0.25 if heavy else 1
    }
    network = starting_network(spec_of(settings), blueprint_of(settings))
    (loss := total_loss(network, *images)).backward()
    assert 0 < loss < 1e6
    # DDP waits for ever for a parameter that gets no gradient.
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters() if p.requires_grad)


@pytest.mark.parametrize(
    "change",
    [{"model.ohem.ratio": 1}, {"model.ohem.exponent": 2}, {"model.anchors.scale": 2}, {"model.anchors.aspect": 3}],
    ids=str,
)
@pytest.mark.parametrize("head", HEADS)
def test_mining_and_anchors_change_the_loss(head, change):
    def loss(settings):
        torch.manual_seed(0)
        network = Network(blueprint_of(TINY | {"model.head": head} | settings))
        for parameter in network.head.parameters():
            torch.nn.init.normal_(parameter, std=0.3)  # A fresh head finds all negatives equally hard.
        return total_loss(network, OBJECTS, OBJECTS[:1]).item()

    assert loss(change) != pytest.approx(loss({}), rel=1e-5)


def test_an_object_without_a_polygon_trains_only_its_box():
    network, targets = Network(blueprint_of(TINY | {"model.polygons": True})), targets_of(OBJECTS, OBJECTS)
    outlined = network.loss(noise(2), targets).terms
    boxed = network.loss(noise(2), targets._replace(outlined=torch.zeros_like(targets.outlined))).terms
    assert (outlined["polygon"] > 0, boxed["polygon"], boxed["box"]) == (True, 0, outlined["box"])


def test_a_pruned_grid_predicts_and_learns_only_in_its_cells():
    network = Network(blueprint_of(TINY).model_copy(update={"cells": [[18, 19], [5], [0]]}))
    matches = network.loss(noise(2), targets_of(OBJECTS, OBJECTS)).matches
    assert set() < set(matches.anchor_ids[matches.weights > 0].tolist()) <= {18, 19, 64 + 5, 80}
    assert outputs(network)[0].shape == (1, 4, 4)


def test_frozen_stages_keep_their_weights_and_statistics():
    network = Network(blueprint_of(TINY))
    network.backbone.freeze(8)
    before = {name: tensor.clone() for name, tensor in network.backbone.body.state_dict().items()}
    total_loss(network.train(), OBJECTS, OBJECTS).backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    after = network.backbone.body.state_dict()
    assert {name[0] for name in before if not torch.equal(before[name], after[name])} == {"3", "4"}


@pytest.mark.parametrize("head", HEADS)
def test_fine_tuning_keeps_the_outputs_of_classes_by_name(head, tmp_path):
    settings = TINY | {"model.head": head, "model.anchors.per_level": 2}
    parent, child = (Network(blueprint_of(settings, classes=names)).eval() for names in ("abc", "cxay"))
    (path := tmp_path / "weights").write_bytes(weights_bytes(parent))
    inherit_weights(child, path, parent.blueprint)
    old, new = (network.predict(noise(1))[0] for network in (parent, child))
    assert torch.equal(old.offsets, new.offsets)
    torch.testing.assert_close(new.logits[..., [-4, -2]], old.logits[..., [-1, -3]], atol=1e-6, rtol=0)
    assert not torch.equal(new.logits[..., -3], old.logits[..., -2])


def test_a_local_weights_file_is_loaded_or_refused(tmp_path):
    donor = Network(blueprint_of(TINY)).backbone.body.state_dict()
    save_file(donor, tmp_path / "weights.safetensors")
    settings = TINY | {"model.pretrained": tmp_path / "weights.safetensors", "seed": 7}
    loaded = starting_network(spec_of(settings), blueprint_of(settings)).backbone.body.state_dict()
    assert all(torch.equal(donor[name], loaded[name]) for name in donor)
    with pytest.raises(InputError, match="Is it this backbone's"):
        starting_network(spec_of(settings), blueprint_of(settings | {"model.backbone_width": 1}))


def test_weights_that_cannot_be_had_stop_the_job(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(LightdetError, match=r"(?s)could not be downloaded.*pretrained=FILE.*pretrained=false"):
        weights_file(ModelSpec(backbone="ghostnet"))


@pytest.mark.parametrize(
    ("kernel", "stride", "groups"), [(3, 2, 16), (5, 1, 16), (5, 2, 16), (7, 2, 16), (1, 1, 1), (1, 1, 4), (1, 2, 1)]
)
@pytest.mark.parametrize("size", [(12, 8), (9, 7)])
def test_replaced_convolutions_give_torchs_gradients(kernel, stride, groups, size):
    plain = torch.nn.Conv2d(16, 16, kernel, stride, kernel // 2, groups=groups, bias=False)
    replace_convolutions(replaced := copy.deepcopy(plain))
    x = torch.randn(3, 16, *size).contiguous(memory_format=torch.channels_last).requires_grad_()
    ours, theirs = (torch.autograd.grad(layer(x).square().sum(), (x, layer.weight)) for layer in (replaced, plain))
    assert type(replaced) is not type(plain)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)
    with torch.autocast("cpu"):
        mixed = torch.autograd.grad(replaced(x).float().square().sum(), (x, replaced.weight))
    assert all((own - exact).norm() < 0.02 * exact.norm() for own, exact in zip(mixed, theirs, strict=True))


def test_the_replaced_squeeze_and_excitation_is_timms():
    body = timm_features(ModelSpec(backbone="mobilenetv3-small"))
    layer, x = body.blocks[0][0].se, torch.randn(2, 16, 5, 7)
    assert type(layer) is not SqueezeExcite
    torch.testing.assert_close(layer.train()(x), SqueezeExcite.forward(layer, x))
