"""The loop and a worker's part round it, without Ray."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load

from lightdet import InputError, LightdetError
from lightdet.data.cache import open_cache
from lightdet.export.graph import check_graph, export_graph
from lightdet.models.network import Network
from lightdet.registry.versions import WEIGHTS
from lightdet.spec.job import TrainSpec
from lightdet.training import schedule
from lightdet.training.batches import Batches
from lightdet.training.group import Group
from lightdet.training.learner import Learner
from lightdet.training.plan import epochs_between_validations, resolve
from lightdet_edge.card import Layout
from support.datasets import read
from support.networks import CPU, TINY, blueprint_of, new_job, noise, spec_of, train

QUICK = TINY | {"size": 64, "epochs": 3, "train.batch_size": 16, "train.warmup_steps": 2}


def at_step(monkeypatch, when, action):
    update = Learner.update

    def hooked(learner, lr, step):
        update(learner, lr, step)
        if step == when:
            action(learner)

    monkeypatch.setattr(Learner, "update", hooked)


def interrupt(_):
    raise KeyboardInterrupt


def weights_of(folder):
    return load(folder.store.get(folder.key(WEIGHTS)))


@pytest.mark.parametrize(("minutes", "saved_step"), [(10, 4), (1e-9, 6)], ids=["each epoch", "within an epoch"])
def test_a_resumed_run_ends_with_the_weights_of_one_left_alone(minutes, saved_step, shapes, monkeypatch):
    settings = QUICK | {"train.checkpoint_minutes": minutes, "augment.multi_scale": 0.4}
    expected, stopped = train(new_job(shapes, settings)), new_job(shapes, settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 6, interrupt)
        train(stopped)
    stopped.checkpoints.wait()
    assert stopped.checkpoints.state().step == saved_step
    torch.testing.assert_close(weights_of(train(stopped)), weights_of(expected), atol=0, rtol=0)
    last, expected_last = (folder.checkpoints.tensors(folder.checkpoints.state()) for folder in (stopped, expected))
    for part in ("network", "average"):
        torch.testing.assert_close(last[part], expected_last[part], atol=0, rtol=0)


def test_a_non_finite_loss_stops_the_job_and_the_last_good_checkpoint_stays(shapes, monkeypatch):
    folder = new_job(shapes, QUICK)
    at_step(monkeypatch, 5, lambda learner: next(learner.network.head.logits.parameters()).data.fill_(np.nan))
    with pytest.raises(LightdetError, match=r"class.* loss became non-finite.*train\.lr.*epoch 1 is kept"):
        train(folder)
    kept = folder.checkpoints.tensors(folder.checkpoints.state())["network"]
    assert all(tensor.isfinite().all() for tensor in kept.values())


def test_early_stopping_and_plateaus(shapes):
    # With absurd anchors and next to no learning rate, AP stays at zero.
    settings = {
        "epochs": 40,
        "train.patience": 8,
        "train.lr": 1e-12,
        "train.schedule": "plateau",
        "train.batch_size": 64,
    }
    folder = train(new_job(shapes, QUICK | settings | {"model.anchors.scale": 20}))
    records = folder.epochs_after(0)
    assert folder.outcome().epochs == len(records) == 9
    assert [record.lr for record in records[-3:]] == pytest.approx([1e-12, 1e-13, 1e-13], abs=0)


def test_a_dataset_too_large_for_the_cache_trains_to_the_same_weights(shapes):
    uncached = train(new_job(shapes, QUICK | {"data.cache_gb": 10 * 64 * 64 * 3 / 2**30}))
    assert any("69 images do not fit" in note for note in uncached.notes())
    torch.testing.assert_close(weights_of(uncached), weights_of(train(new_job(shapes, QUICK))), atol=0, rtol=0)


def test_multi_scale_varies_the_input_until_the_calm_end(shapes):
    (images,) = open_cache([read(shapes).splits["train"]], Layout(size=(160, 96)))
    batches = Batches(images, spec_of({"augment.multi_scale": 0.4, "train.batch_size": 1}), Group(CPU))
    sizes = {tuple(batches[step, False][0][0].shape[1:3]) for step in range(20)}
    assert len(sizes) > 2
    assert all(side % 32 == 0 for size in sizes for side in size)
    assert {tuple(batches[step, True][0][0].shape[1:3]) for step in range(5)} == {(96, 160)}


def test_the_calm_end_shows_whole_images_in_passes_no_larger_than_before(shapes):
    (images,) = open_cache([read(shapes).splits["train"]], Layout(size=(384, 384)))
    still = {"scale": 1, "shift": 0, "mirror": 0, "colour": 0, "focus": 0}
    batches = Batches(images, spec_of({"augment": still, "train.batch_size": 32}), Group(CPU))
    ((windows, _),), whole = batches[0, False], [pixels for pixels, _ in batches[0, True]]
    assert windows.shape[1] < 384
    assert sum(map(len, whole)) == 32
    assert max(pixels.numel() for pixels in whole) <= windows.numel()
    assert any(whole[0][0].numpy().tobytes() == each.tobytes() for each in images.inputs(len(images.split)))


@pytest.mark.parametrize(
    ("name", "shares"),
    [("linear", [1, 0.51, 0.02]), ("cosine", [0.661, 0.222, 0.02]), ("constant", [1, 1, 1])],
)
def test_schedules(name, shares):
    spec = TrainSpec(lr=1, schedule=name, warmup_steps=9)
    assert schedule.learning_rate(spec, 0, 0, 0) == pytest.approx(0.1)
    assert [schedule.learning_rate(spec, 99, at, 0) for at in (0.4, 0.7, 1)] == pytest.approx(shares, abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "step", "fraction", "is_held"),
    [({}, 100, 0.39, True), ({}, 100, 0.4, False), ({}, 2000, 0.01, False), ({"model.pretrained": False}, 0, 0, False)],
)
def test_only_a_pretrained_backbone_is_held_and_not_for_long(settings, step, fraction, is_held):
    assert schedule.holds_backbone(spec_of(settings), step, fraction) == is_held


@pytest.mark.parametrize(
    ("settings", "images", "every"),
    [
        ({"epochs": 200}, 200, 9),
        ({"epochs": 30}, 200, 3),
        ({"epochs": 5}, 200, 1),
        ({"epochs": 200}, 20_000, 1),
        ({"epochs": 200, "train.device": "gpu"}, 20_000, 4),
        ({"epochs": 200, "train.patience": 5}, 200, 1),
        ({"epochs": 200, "train.validate_every": 2}, 200, 2),
    ],
)
def test_short_epochs_are_validated_less_often(settings, images, every):
    assert epochs_between_validations(spec_of(settings), images, 100) == every


def test_the_clock_ends_in_time_for_the_last_validation(monkeypatch):
    now, step = 100.0, 0
    monkeypatch.setattr(schedule, "time", SimpleNamespace(time=lambda: now))
    clock = schedule.Clock(schedule.Budget(90, deadline=200), None, 0, 0)
    clock.validation_seconds = 8
    while not step or clock.fraction(step, 0) < 1:
        now, step = now + 0.5, step + 1
    assert 195 < now + 8 <= 200


@pytest.mark.parametrize(
    ("settings", "images", "cores", "gpus", "chosen"),
    [
        ({}, 5000, 1, 0, ("cpu", 1, 1, 8)),
        ({}, 5000, 2, 0, ("cpu", 2, 1, 16)),
        ({"epochs": 1}, 5000, 2, 0, ("cpu", 1, 2, 8)),
        ({"time": "1m", "workers": 2}, 5000, 2, 0, ("cpu", 2, 1, 8)),
        ({}, 100, 2, 0, ("cpu", 1, 2, 8)),
        ({"train.threads": 2}, 5000, 2, 0, ("cpu", 1, 2, 8)),
        ({"train.batch_size": 8}, 5000, 2, 0, ("cpu", 1, 2, 8)),
        ({"preset": "yolov3"}, 5000, 2, 0, ("cpu", 1, 2, 8)),
        ({}, 5000, 16, 0, ("cpu", 4, 4, 32)),
        ({}, 5000, 32, 4, ("gpu", 4, 8, 128)),
    ],
)
def test_defaults_suit_the_machine(settings, images, cores, gpus, chosen):
    spec = resolve(spec_of(settings), images, cores, gpus)
    assert (spec.train.device, spec.workers, spec.train.threads, spec.train.batch_size) == chosen


def test_more_workers_than_gpus_are_refused():
    with pytest.raises(InputError, match="need a GPU each"):
        resolve(spec_of({"workers": 2}), 5000, 8, 1)


def test_the_graph_keeps_its_contract_and_a_wrong_one_is_caught():
    network, inputs = Network(blueprint_of(TINY | {"model.polygons": True}, size=(96, 64))), noise(3, (96, 64))
    model = onnx.load_from_string(content := export_graph(network, inputs.numpy()))
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (10, [18])
    shapes = {
        value.name: [side.dim_param or side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    }
    assert shapes == {
        "images": ["batch", 64, 96, 3],
        "boxes": ["batch", 126, 4],
        "scores": ["batch", 126, 2],
        "polygons": ["batch", 126, 24, 3],
    }
    boxes, *rest = (output.detach().numpy() for output in network(inputs))
    with pytest.raises(LightdetError, match="differs from the trained one"):
        check_graph(content, inputs.numpy(), [boxes + 0.5, *rest])
