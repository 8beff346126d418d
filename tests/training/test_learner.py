"""However a batch is shared among workers and passes, its gradients are the same."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

from lightdet.models.network import Network
from lightdet.spec.job import TrainSpec
from support.gradients import BUSY, MODELS, gradient_of, gradients, learner_of, worker
from support.networks import TINY, blueprint_of, noise, targets_of


def test_two_workers_give_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (tmp_path,), 2)
    alone = gradients(slice(None))
    assert all(gradient.abs().max() > 0.01 for gradient in alone.values())
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-5, rtol=1e-4)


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
