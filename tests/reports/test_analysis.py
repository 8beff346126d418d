"""Errors, thresholds and intervals, against cases worked out beforehand and against COCO's own AP."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightdet.data.dataset import Sample, Split
from lightdet.evaluation.analysis import NOTHING, Analysis
from lightdet.evaluation.bootstrap import resampled_aps, resamples
from lightdet.evaluation.metrics import score_detections, tally_detections
from lightdet_edge import Detections

CLASSES = ["a", "b"]


def box(x, width=10):
    return [x, 0, x + width, 10]


def sample(*rows):
    """Of class, x and, for an ignored region, True."""
    boxes, class_ids = np.array([box(row[1]) for row in rows], np.float32), np.array([row[0] for row in rows], np.int32)
    return Sample(
        "", "", (200, 20), boxes.reshape(-1, 4), class_ids, np.array([len(r) > 2 for r in rows], bool), [[]] * len(rows)
    )


def found(*rows):
    """Of class, x and score."""
    rows = sorted(rows, key=lambda row: -row[2])
    boxes, scores = np.array([box(row[1]) for row in rows], np.float32), np.array([row[2] for row in rows], np.float32)
    return Detections(boxes.reshape(-1, 4), scores, np.array([row[0] for row in rows], np.intp), CLASSES)


def test_each_kind_of_error():
    truth = sample((0, 0), (0, 20), (0, 40), (1, 60), (0, 80, True))
    detections = found((0, 0, 0.8), (0, 1, 0.7), (1, 20, 0.9), (0, 46, 0.6), (0, 80, 0.5), (1, 120, 0.95), (1, 60, 0.1))
    analysis = Analysis.of(Split.of([truth, sample()]), [detections, found()]).above(0.3)
    assert analysis.errors() == {"missed": 1, "wrong class": 1, "badly placed": 1, "duplicate": 1, "background": 1}
    assert analysis.confusion() == {
        (0, 0): 1,
        (0, 1): 1,
        (0, NOTHING): 1,
        (1, NOTHING): 1,
        (NOTHING, 0): 2,
        (NOTHING, 1): 1,
    }
    assert (analysis.worst_images(5), analysis.suspect_labels(5)) == ([(0, 5)], [(0, 0)])


def test_the_best_threshold_lies_between_the_last_hit_and_the_noise():
    split, noise = Split.of([sample((0, 0), (0, 20))]), [(0, 100 + 20 * n, 0.4 - n / 100) for n in range(4)]
    assert Analysis.of(split, [found((0, 0, 0.9), (0, 20, 0.6), *noise)]).best_score() == 0.5
    assert Analysis.of(split, [found(*noise)]).best_score() is None


@st.composite
def scenes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    truths = [
        sample(
            (0, 170),
            *[(rng.integers(2), rng.uniform(0, 60), True)[: 2 + (rng.random() < 0.2)] for _ in range(rng.integers(5))],
        )
        for _ in range(4)
    ]
    return truths, [
        found(*[(rng.integers(2), rng.uniform(0, 60), rng.uniform(0.1, 1)) for _ in range(rng.integers(1, 14))])
        for _ in truths
    ]


@given(scenes())
def test_hits_and_false_detections_are_cocos(scene):
    analysis = Analysis.of(split := Split.of(scene[0]), scene[1])
    tallies, confusion = tally_detections(split, CLASSES, scene[1]).values(), analysis.confusion()
    assert [confusion[side, side] for side in (0, 1)] == [tally.found for tally in tallies]
    assert sum(image.wrong.sum() for image in analysis.images) == sum(tally.false for tally in tallies)
    assert confusion[0, 1] + confusion[1, 0] == analysis.errors()["wrong class"]


@given(scenes())
def test_a_resamples_ap_is_that_of_its_images_repeated(scene):
    draws = resamples(4)[:3]
    for draw, aps in zip(draws, resampled_aps(Split.of(scene[0]), CLASSES, scene[1], draws), strict=True):
        truths, detections = ([each[place] for place in np.repeat(range(4), draw)] for each in scene)
        expected = score_detections(Split.of(truths), CLASSES, detections).per_class.values()
        assert aps == pytest.approx([np.nan if ap is None else ap for ap in expected], abs=1e-6, nan_ok=True)
