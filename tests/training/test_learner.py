"""However a batch is shared among workers and passes, its gradients are the same."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

from lightdet.data.cache import open_cache
from lightdet.models.network import Network
from lightdet.spec.job import TrainSpec
from lightdet.training.batches import Batches
from lightdet.training.group import Group
from lightdet.training.learner import Learner
from lightdet.training.optimisers import Muon
from lightdet_edge.card import Layout
from support.datasets import read
from support.gradients import BUSY, MODELS, gradient_of, gradients, learner_of, worker
from support.networks import CPU, TINY, blueprint_of, noise, spec_of, targets_of


def test_two_workers_give_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (tmp_path,), 2)
    alone = gradients(slice(None))
    assert all(gradient.abs().max() > 0.01 for gradient in alone.values())
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_mixed_precision_gives_nearly_the_gradients_of_fp32(model, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    settings = MODELS[model] | {"model.ohem.ratio": None}  # Rounding would change which negatives are hardest.
    learners = [learner_of(settings, TrainSpec(amp=amp)) for amp in (True, False)]
    for learner in learners:
        learner.backward([(noise(2), targets_of(*BUSY))])
    mixed, plain = map(gradient_of, learners)
    assert 0 < (mixed - plain).norm() < 0.1 * plain.norm()


@pytest.mark.parametrize(("has_instructions", "qat"), [(False, False), (True, True)])
def test_a_cpu_stays_in_fp32_without_bfloat16_or_when_learning_integers(has_instructions, qat, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_instructions})
    learners = [learner_of({}, TrainSpec(amp=amp, qat=qat)) for amp in (True, False)]
    for learner in learners:
        learner.backward([(noise(2), targets_of(*BUSY))])
    torch.testing.assert_close(*map(gradient_of, learners), atol=0, rtol=0)


def test_accumulation_averages_its_passes():
    batch = noise(2), targets_of(*BUSY)
    once, twice = learner_of({}), learner_of({})
    once.backward([batch])
    twice.backward([batch, batch])
    torch.testing.assert_close(gradient_of(twice), gradient_of(once))


def test_clipping_bounds_the_step_and_the_average_trails_it():
    learner = learner_of({}, TrainSpec(optimizer="sgd", weight_decay=0, clip_norm=0.01, ema=0.75))

    def weights(network):
        return torch.nn.utils.parameters_to_vector(p.contiguous() for p in network.parameters()).detach()

    before = weights(learner.network)
    learner.backward([(noise(2), targets_of(*BUSY))])
    learner.update(lr=1, step=1000)
    # Nesterov's first step is 1.9 gradients long.
    assert (weights(learner.network) - before).norm().item() == pytest.approx(0.019, rel=0.01)
    assert (weights(learner.average) - before).norm().item() == pytest.approx(0.019 / 4, rel=0.01)


@pytest.mark.parametrize("model", MODELS)
def test_the_loss_never_reads_a_value_back_from_the_device(model):
    network, batch = Network(blueprint_of(TINY | MODELS[model])), (noise(2), targets_of(*BUSY))
    expected = network.loss(*batch).terms
    # Fake tensors hold no values, so any `.item()`, mask index or branch on one raises.
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        images, *columns = map(mode.from_tensor, (batch[0], *batch[1]))
        assert network.loss(images, batch[1]._make(columns)).terms.keys() == expected.keys()


@pytest.mark.parametrize("model", MODELS)
def test_a_compiled_step_is_one_graph_for_every_batch(model, shapes, monkeypatch):
    graphs, compile_ = [], torch.compile

    def counted(function, **options):
        return compile_(function, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph, **options)

    monkeypatch.setattr(torch, "compile", counted)
    torch.compiler.reset()
    spec = spec_of(TINY | MODELS[model] | {"train.compile": True, "train.batch_size": 2})
    batches = Batches(*open_cache([read(shapes).splits["train"]], Layout(size=(64, 64))), spec, Group(CPU))
    learner, counts = (
        Learner(Network(blueprint_of(TINY | MODELS[model], classes="abc")), spec.train, Group(CPU), backbone_lr=1),
        set(),
    )
    for step in range(6):
        counts.add(int(learner.backward(batches[step, step > 3])["objects"]))
        learner.update(1e-3, step)
    assert len(graphs) == 1
    assert max(counts) > 8 + min(counts)


@pytest.mark.parametrize("shape", [(32, 288), (64, 24), (32, 32)], ids=str)
def test_muon_keeps_a_gradients_directions_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    gradient = left * torch.logspace(0, -1.3, min(shape)) @ right
    weights = [torch.nn.Parameter(torch.zeros(*shape, 1, 1)) for _ in range(2)]
    for weight, size in zip(weights, (1, 1000), strict=True):
        weight.grad = size * gradient[..., None, None]
    Muon(weights, {"lr": 1, "weight_decay": 0}).step()
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
    along = -left.T @ weights[0].detach()[..., 0, 0] @ right.T
    torch.testing.assert_close(along, along.diag().diag(), atol=1e-3, rtol=0)
    assert 0 < along.diag().max() < 2 * along.diag().min()
    assert weights[0].square().mean().sqrt().item() == pytest.approx(0.25, rel=0.2)


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "sgd"])
def test_a_held_backbone_keeps_its_weights_while_all_else_learns(optimizer):
    def moved():
        before = [parameter.clone() for parameter in learner.network.parameters()]
        learner.backward([(noise(2), targets_of(*BUSY))])
        learner.update(1e-2, 0)
        pairs = zip(learner.network.named_parameters(), before, strict=True)
        return {name.split(".")[0] for (name, now), then in pairs if not torch.equal(now, then)}

    (learner := learner_of({}, TrainSpec(amp=False, optimizer=optimizer))).hold_backbone(True)
    assert moved() == {"neck", "head"}
    learner.hold_backbone(False)
    assert moved() == {"backbone", "neck", "head"}


@pytest.mark.parametrize("polygons", [False, True])
def test_loaders_share_the_images_and_send_the_batches_that_this_process_would_make(polygons, shapes):
    spec = spec_of(TINY | {"model.polygons": polygons, "train.batch_size": 3, "train.accumulate": 2})
    batches = Batches(*open_cache([read(shapes).splits["train"]], Layout(size=(64, 64))), spec, Group(CPU))
    batches.not_to_be_pickled = lambda: None
    requests = [(0, False), (1, True)]
    sent = [parcel.opened(parcel.buffer) for parcel in batches.parcels(requests)]
    torch.testing.assert_close(sent, [batches[request] for request in requests], atol=0, rtol=0)


def test_an_overflow_in_the_backbone_alone_skips_the_whole_step():
    learner = learner_of({})
    learner._scaler = torch.amp.GradScaler("cpu")  # As on a GPU without bfloat16.
    before = [parameter.clone() for parameter in learner.network.parameters()]
    learner.backward([(noise(2), targets_of(*BUSY))])
    next(learner.network.backbone.parameters()).grad.fill_(torch.nan)
    learner.update(1e-2, 0)
    torch.testing.assert_close(list(learner.network.parameters()), before, atol=0, rtol=0)
