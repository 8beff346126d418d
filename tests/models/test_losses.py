"""Assigners, mining and losses, against torchvision and small cases worked out by hand."""

import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection._utils import BoxCoder, SSDMatcher
from torchvision.models.detection.ssd import SSD
from torchvision.ops import box_iou

from lightdet.models import assignment
from lightdet.models.boxes import to_xyxy
from lightdet.models.heads import HEADS
from lightdet.models.heads.base import Predictions
from lightdet.models.mining import example_weights
from lightdet.spec.model import OhemSpec
from support.networks import blueprint_of, grid_of, targets_of

LN2 = math.log(2)
SSD_IMAGES = [(0, 10, 12, 50, 60), (1, 60, 20, 120, 110), (1, 3, 100, 9, 108)], [(0, 30, 30, 100, 70)]


def one_level(head, anchors=((16, 16),), **settings):
    """A head on one 4 × 4 map of stride 16, and predictions that are all zero."""
    own = {"model.head": head, "model.neck": "hypercolumn", "model.strides": 16}
    blueprint = blueprint_of(own | settings, anchors=[list(anchors)])
    grid = grid_of(blueprint)
    offsets, logits, objectness = (torch.zeros(1, len(grid), values, requires_grad=True) for values in (4, 2, 1))
    return HEADS[head]([8], blueprint), grid, Predictions(offsets, logits, [], objectness)


def terms(losses):
    return {name: term.item() for name, term in losses.terms.items()}


def matched(matches):
    return sorted(matches.anchor_ids[matches.weights > 0].tolist())


def test_multibox_loss_agrees_with_torchvision():
    blueprint = blueprint_of({"preset": "ssd-mobilenetv3", "model.ohem.minimum": 1}, size=(128, 128))
    grid, generator = grid_of(blueprint), torch.Generator().manual_seed(0)
    offsets, logits = (torch.randn(2, len(grid), values, generator=generator) for values in (4, 3))
    ours = HEADS["multibox"]([8] * 6, blueprint).loss(Predictions(offsets, logits, []), grid, targets_of(*SSD_IMAGES))

    priors = to_xyxy(grid.anchors.centres, grid.anchors.sizes)
    truth = [{"boxes": rows[:, 1:].float(), "labels": rows[:, 0] + 1} for rows in map(torch.tensor, SSD_IMAGES)]
    theirs = SSD.compute_loss(
        SimpleNamespace(box_coder=BoxCoder((10, 10, 5, 5)), neg_to_pos_ratio=3),
        truth,
        {"bbox_regression": offsets, "cls_logits": logits},
        [priors, priors],
        [SSDMatcher(0.5)(box_iou(each["boxes"], priors)) for each in truth],
    )
    assert (ours.terms["box"] / ours.normaliser).item() == pytest.approx(theirs["bbox_regression"].item(), rel=1e-4)
    assert (ours.terms["class"] / ours.normaliser).item() == pytest.approx(theirs["classification"].item(), rel=1e-4)


def test_yolov3_loss_by_hand():
    head, grid, zeros = one_level("yolov3", [(8, 8), (24, 24)])
    losses = head.loss(zeros, grid, targets_of([(1, 16, 20, 40, 32)]))
    # The centre is in cell (1, 1), and a 24 × 12 box is most like the second anchor.
    assert matched(losses.matches) == [(1 * 4 + 1) * 2 + 1]
    size_weight = 2 - 24 * 12 / 64**2
    assert terms(losses) == pytest.approx(
        {"object": 32 * LN2, "class": 2 * LN2, "box": (2 * LN2 + LN2**2) * size_weight}
    )


def test_yolov3_lets_one_object_have_two_classes():
    head, grid, zeros = one_level("yolov3")
    head.loss(zeros, grid, targets_of([(0, 16, 16, 32, 32), (1, 16, 16, 32, 32)])).terms["class"].backward()
    assert zeros.logits.grad[0, 5].tolist() == [-0.5, -0.5]


def test_yolov5_loss_by_hand():
    head, grid, zeros = one_level("yolov5", [(16, 16), (80, 80)])
    losses = head.loss(zeros, grid, targets_of([(0, 12, 20, 28, 36)]))
    # The centre (20, 28) is in cell (1, 1), nearer to (0, 1) and (1, 2). The large anchor is five times too big.
    assert matched(losses.matches) == [2 * cell for cell in (4, 5, 9)]
    own = 144 / 368 - 32 / 800
    neighbour = 48 / 464 - 160 / (28**2 + 20**2)
    assert terms(losses) == pytest.approx({"object": 32 * LN2, "class": 6 * LN2, "box": 2 * (3 - own - 2 * neighbour)})


def test_aligned_loss_by_hand():
    head, grid, zeros = one_level("aligned")
    losses = head.loss(zeros, grid, targets_of([(1, 16, 16, 36, 32)]))
    # One cell's centre is inside. Its box is the cell, with an IoU of 0.8, which is the score to learn.
    assert (matched(losses.matches), losses.normaliser.item()) == ([5], pytest.approx(0.8))
    # One side of the four is out by a fifth of the width.
    assert terms(losses) == pytest.approx({"class": 32 * LN2, "box": 3 * (0.2 + 0.2 / 4) * 0.8}, rel=1e-5)
    losses.terms["class"].backward()
    assert zeros.logits.grad[0, 5].tolist() == pytest.approx([0.5, 0.5 - 0.8])


def test_an_object_smaller_than_a_cell_has_an_anchor():
    head, grid, zeros = one_level("aligned")
    assert matched(head.loss(zeros, grid, targets_of([(0, 17, 17, 20, 20)])).matches) == [5]


def test_a_box_turned_inside_out_is_pulled_open():
    head, grid, zeros = one_level("aligned")
    inverted = torch.full((1, 16, 4), -1.0, requires_grad=True)
    assert head.boxes(zeros._replace(offsets=inverted), grid)[0, 5].tolist() == pytest.approx(
        [26.11] * 2 + [21.89] * 2, abs=0.01
    )
    head.loss(zeros._replace(offsets=inverted), grid, targets_of([(0, 18, 18, 30, 30)])).terms["box"].backward()
    assert (inverted.grad[0, 5] < 0).all()


def test_objects_that_share_a_cell_and_an_anchor_are_counted():
    _, grid, _ = one_level("yolov3")
    targets = targets_of([(0, 16, 16, 32, 32), (1, 18, 18, 30, 30), (0, 48, 48, 64, 64)])
    matches = assignment.match_best_shape(grid, targets)
    assert (matched(matches), assignment.count_unmatched(matches, targets)) == ([5, 15], 1)


@pytest.mark.parametrize("head", ["aligned", "yolov3", "yolov5"])
@given(st.integers(0, 2**31))
def test_no_anchor_learns_two_objects(head, seed):
    head, grid, zeros = one_level(head)
    values = torch.rand(12, 4, generator=torch.Generator().manual_seed(seed)) * 30 + 1
    anchors = matched(
        head.loss(zeros, grid, targets_of([(0, x, y, x + w, y + h) for x, y, w, h in values.tolist()])).matches
    )
    assert len(set(anchors)) == len(anchors) > 0


@pytest.mark.parametrize("name", HEADS)
def test_an_ignored_region_is_not_learnt_as_background(name):
    head, grid, zeros = one_level(name)
    if name == "multibox":
        zeros = zeros._replace(logits=torch.zeros(1, 16, 3, requires_grad=True))
    sum(head.loss(zeros, grid, targets_of([(-1, 0, 0, 64, 32, True)])).terms.values()).backward()
    pushed = (zeros.objectness if "yolo" in name else zeros.logits).grad[0].abs().sum(1) > 0
    assert pushed.tolist() == [False] * 8 + [True] * 8


def test_a_crowd_is_still_background_for_other_classes():
    head, grid, zeros = one_level("aligned")
    head.loss(zeros, grid, targets_of([(1, 0, 0, 64, 64, True)])).terms["class"].backward()
    assert zeros.logits.grad[0].tolist() == [[0.5, 0]] * 16


@pytest.mark.parametrize(
    ("ohem", "weights"),
    [
        ({}, [1, 1, 0, 1, 1, 1, 1, 1]),
        ({"ratio": 2, "minimum": 1}, [1, 1, 0, 0, 0, 1, 0, 0]),
        ({"ratio": 1, "minimum": 4}, [1, 1, 0, 1, 0, 1, 0, 1]),
        ({"fraction": 0.5, "minimum": 1}, [1, 1, 0, 1, 0, 1, 0, 0]),
        ({"ratio": 2, "minimum": 1, "exponent": 4 * LN2}, [1, 4 / 3, 0, 0, 0, 2 / 3, 0, 0]),
    ],
)
def test_mining_by_hand(ohem, weights):
    loss, anchors = torch.tensor([[0.1, 8, 9, 5, 1, 6, 2, 3]]), torch.arange(8)[None]
    assert example_weights(loss, anchors == 0, anchors == 2, OhemSpec(**ohem))[0].tolist() == pytest.approx(weights)


def test_an_image_with_no_objects_still_teaches():
    nothing = torch.zeros(1, 100, dtype=torch.bool)
    assert example_weights(torch.rand(1, 100), nothing, nothing, OhemSpec(ratio=3)).sum() == 16
