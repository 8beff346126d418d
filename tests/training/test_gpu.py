"""Replayed steps are the plain ones, and never make the host wait."""

import pytest
import torch

from lightdet.models.rounding import simulate_int8
from lightdet.spec.presets import PRESETS
from lightdet.training.replay import PLAIN_CALLS
from support.gradients import BUSY, gradient_of
from support.networks import TINY, noise, spec_of
from support.on_gpu import CROWD, batch_of, learner_of, network_of, shared_gradients, worker

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU.")

STEPS = [[BUSY]] * PLAIN_CALLS + [[BUSY], [CROWD], [BUSY, CROWD, BUSY], [[[], []]]]


def assert_replay_changes_nothing(make_network, tolerance, **train):
    replayed, plain = (learner_of(make_network(), cuda_graphs=on, **train) for on in (True, False))
    for step, (is_held, passes) in enumerate((is_held, passes) for is_held in (True, False) for passes in STEPS):
        plain.network.load_state_dict(replayed.network.state_dict())
        plain.network.zero_grad()
        batches, sums = [batch_of(objects, 10 * step + number) for number, objects in enumerate(passes)], []
        for learner in (replayed, plain):
            learner.hold_backbone(is_held)
            sums.append(learner.backward(batches))
        torch.testing.assert_close(*sums, rtol=tolerance, atol=1e-4)
        assert (gradient_of(replayed) - gradient_of(plain)).norm() < tolerance * gradient_of(plain).norm()
        torch.testing.assert_close(replayed.network.state_dict(), plain.network.state_dict(), rtol=1e-3, atol=1e-3)
        replayed.update(1e-4, step)
    assert len(replayed._objective._replayed._recordings) == 2


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_replays(preset):
    narrow = {"model.backbone_width": 0.125 if "darknet" in spec_of({"preset": preset}).model.backbone else 1}
    settings = {"preset": preset, "model.pretrained": False} | narrow
    assert_replay_changes_nothing(lambda: network_of(settings), 0.01, amp=False)


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_mixed_precision_replays(has_bfloat16, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bfloat16)
    scaler = torch.amp.GradScaler  # From its usual scale, the first steps overflow and leave nothing to compare.
    monkeypatch.setattr(torch.amp, "GradScaler", lambda *arguments, **options: scaler(*arguments, 8.0, **options))
    assert_replay_changes_nothing(lambda: network_of(TINY), 0.05)


def test_quantisation_aware_training_replays():
    def rounded():
        simulate_int8(network := network_of(TINY), noise(4), 63)
        return network

    assert_replay_changes_nothing(rounded, 0.01, qat=True)


def test_two_workers_that_replay_give_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (tmp_path,), 2)
    alone = shared_gradients(slice(None))
    for rank in (0, 1):
        for shared, wanted in zip(torch.load(tmp_path / f"{rank}.pt"), alone, strict=True):
            assert (shared - wanted).norm() < 0.01 * wanted.norm()


@pytest.mark.parametrize("cuda_graphs", [True, False])
def test_a_step_never_waits_for_the_gpu(cuda_graphs, request):
    learner, batch = learner_of(network_of(TINY), cuda_graphs=cuda_graphs), batch_of(BUSY, 0)
    request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
    for step in range(PLAIN_CALLS + 3):
        torch.cuda.set_sync_debug_mode("error" if step > PLAIN_CALLS else "default")
        sums = learner.backward([batch])
        learner.update(1e-3, step)
    with pytest.raises(RuntimeError, match="synchroniz"):
        sums["class"].item()
