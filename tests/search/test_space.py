"""What a search may vary, how it proposes and chooses, and the shipped job files."""

from types import SimpleNamespace

import pytest
import torch

from lightdet.jobs.planning import blueprint_for
from lightdet.jobs.search.log import choose_winner, frontier
from lightdet.jobs.search.sampling import Sampler
from lightdet.jobs.search.space import check_space, search_spec, spec_at, with_default_space
from lightdet.jobs.search.tracking import winner_file
from lightdet.spec.loading import gather_settings, job_spec
from lightdet.spec.presets import PRESETS
from lightdet.spec.search import SearchSpec
from lightdet.training.reporting import Trial
from support.commands import run
from support.datasets import put, read
from support.networks import CPU, TINY, spec_of
from support.servers import ROOT

JOB_FILES = sorted(ROOT.glob("jobs/*.yaml"))


def first_losses(spec, dataset):
    from lightdet.data.cache import FittedImages
    from lightdet.jobs.networks import starting_network
    from lightdet.training.batches import Batches
    from lightdet.training.group import Group
    from lightdet.training.learner import Learner

    blueprint = blueprint_for(spec, dataset)
    learner = Learner(starting_network(spec, blueprint), spec.train, Group(CPU), backbone_lr=1)
    batch = Batches(FittedImages(dataset.splits["train"], blueprint.card.layout, {}), spec, Group(CPU))[0, False]
    learner.backward(batch)
    learner.update(spec.train.lr, 0)
    return torch.stack([loss for name, loss in learner.backward(batch).items() if name not in ("objects", "unmatched")])


@pytest.mark.parametrize(
    "preset", ["lightdet-n", "ssdlite-mobilenetv3", "yolov3", "yolov5-mobilenetv3", "poly-yolo-refine"]
)
def test_each_searched_parameter_changes_the_loss(preset, shapes):
    spec, dataset = spec_of(TINY | {"preset": preset, "size": 128, "train.batch_size": 2}), read(shapes)
    search = with_default_space(SearchSpec(), spec, (128, 128))
    assert [sum(word in key for key in search.space) for word in ("ohem", "anchor", "lr", "augment")] == [1, 2, 1, 1]
    assert torch.equal(first_losses(spec, dataset), first_losses(spec, dataset))
    for key, span in search.space.items():
        low, high = (first_losses(spec_at(spec, {key: value}), dataset) for value in (span.low, span.high))
        assert not torch.allclose(low, high, rtol=1e-4), key


@pytest.mark.parametrize("preset", PRESETS)
def test_every_presets_own_space_is_sound_and_its_winners_file_gives_the_same_job(preset, tmp_path):
    spec = spec_of({"preset": preset, "epochs": 7})
    check_space(search := with_default_space(SearchSpec(max_size_mb=5), spec, (320, 256)), spec)
    winner = spec_at(spec, Sampler(spec, search).propose([]))
    assert job_spec(gather_settings(put(tmp_path / "winner.yaml", winner_file(winner, "a/1", 7)), {})) == winner != spec


@pytest.mark.parametrize("file", JOB_FILES, ids=lambda file: file.name)
def test_the_shipped_job_files_are_valid(file):
    search = search_spec((settings := gather_settings(file, {})).pop("search", None))
    check_space(search, job_spec(settings))
    assert bool(search.space or search.is_limited) == file.name.startswith("search-")


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ("train.lrr: [1, 2]", "Did you mean 'lr'"),
        ("train.lr: {low: 2, high: 1}", "under a high"),
        ("train.lr: {low: 0, high: 1, log: true}", "above 0"),
        ("train: {lr: {low: -1, high: 1}}", "train.lr: should be greater than 0"),
        ("train.lr: {low: 1, hihg: 2}", "Did you mean 'high'"),
        ("train.lr: 0.1", "train.lr"),
        ("size: [320, 300]", "multiples of 32"),
        ("model.neck: {low: 1, high: 2}", "not a choice"),
        ("data.val_fraction: [0.1, 0.2]", "every trial must share it"),
    ],
)
def test_a_bad_space_is_refused_before_any_job_exists(space, cause, tmp_path, home):
    file = put(tmp_path / "job.yaml", f"name: a\ndata: absent\nsearch:\n  space:\n    {space}\n")
    assert cause in run("tune", file, status=2).stderr
    assert "is for `tune`" in run("submit", file, status=2).stderr
    assert not (home / "store").exists()


def test_proposals_respect_types_never_repeat_and_close_in():
    spec = spec_of({})
    search = search_spec(
        gather_settings(
            None,
            {
                "search.space.train.warmup_steps": {"low": 0, "high": 2},
                "search.space.model.strides": [[16, 32], [8, 16, 32]],
            },
        )["search"]
    )
    trials = []
    while params := Sampler(spec, search).propose(trials):
        trials.append(Trial(number=len(trials), params=params, status="stopped", scores=[0.1]))
    assert sorted((t.params["train.warmup_steps"], len(t.params["model.strides"])) for t in trials) == [
        (w, s) for w in range(3) for s in (2, 3)
    ]
    sampler, trials = (
        Sampler(
            spec, search_spec({"space": {key: {"low": 0, "high": 1} for key in ("augment.mosaic", "augment.flip")}})
        ),
        [],
    )
    for number in range(30):
        params = sampler.propose(trials)
        trials.append(
            Trial(number=number, params=params, status="stopped", scores=[1 - abs(params["augment.mosaic"] - 0.3)])
        )
    assert sum(trial.scores[0] for trial in trials[-10:]) > sum(trial.scores[0] for trial in trials[:10])
    assert next(iter(sampler.importance(trials))) == "augment.mosaic"


def trial(number, *scores, status="completed", ms=None):
    return Trial(number=number, params={}, status=status, scores=scores, latency_ms=ms)


def test_the_default_stands_unless_it_is_clearly_beaten_at_the_last_rung():
    default, lucky = trial(0, 0.2, 0.5), trial(1, 0.9, status="stopped")
    assert choose_winner([default, lucky, trial(2, 0.3, 0.504)]) is default
    assert choose_winner([default, lucky, trial(2, 0.3, 0.51)]).number == 2
    assert choose_winner([trial(0, status="rejected"), trial(1, 0.1, 0.2)]).number == 1
    assert choose_winner([trial(0, 0.3, status="failed")]) is None


def test_the_frontier_compares_trials_at_a_rung_that_both_reached():
    trials = [trial(0, 0.2, 0.5, ms=3), trial(1, 0.1, ms=1), trial(2, 0.15, ms=4), trial(3, 0.3, ms=5)]
    assert [each.number for each in frontier(trials)] == [1, 0, 3]


@pytest.mark.parametrize(
    ("earlier", "number", "score", "verdict"),
    [(0.3, 5, 0.1, "STOP"), (0.3, 5, 0.4, "CONTINUE"), (0.3, 0, 0.1, "CONTINUE"), (0.02, 5, 0.001, "CONTINUE")],
    ids=["weak", "strong", "the default", "all noise"],
)
def test_asha_remembers_the_trials_from_before_a_resume(earlier, number, score, verdict):
    from lightdet.jobs.search.tuner import _Asha

    scheduler = _Asha([trial(place, earlier) for place in range(1, 4)])
    scheduler.on_trial_add(None, new := SimpleNamespace(trial_id="new", config={"number": number}))
    assert scheduler.on_trial_result(None, new, {"rung": 1, "score": score}) == verdict
