"""Box geometry and coding, against torchvision and by hand."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder

from lightdet.models import boxes, coding
from lightdet.models.coding import Anchors
from lightdet.models.vertices import SECTORS, decode_polygons, encode_polygons, polygon_loss
from support.networks import blueprint_of, grid_of

seeds = st.integers(0, 2**31)
ANCHOR = Anchors(torch.tensor([12.0, 20.0]), torch.tensor([10.0, 30.0]), torch.tensor([8.0, 8.0]))


def random_boxes(seed, number=20):
    values = torch.rand(number, 4, generator=torch.Generator().manual_seed(seed)) * 60
    return torch.cat([values[:, :2], values[:, :2] + values[:, 2:] + 1], 1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (boxes.iou, ops.box_iou),
        (boxes.generalized_iou, ops.generalized_box_iou),
        (boxes.complete_iou, ops.complete_box_iou),
    ],
)
@given(seeds)
def test_overlaps_agree_with_torchvision(ours, theirs, seed):
    first, second = random_boxes(seed), random_boxes(seed + 1)
    assert_close(ours(first[:, None], second), theirs(first, second), atol=1e-5, rtol=0)


@given(seeds)
def test_ssd_coding_agrees_with_torchvision_and_inverts(seed):
    truth, priors = random_boxes(seed), random_boxes(seed + 1)
    anchors = Anchors(boxes.centres_of(priors), boxes.sizes_of(priors), torch.ones(20, 2))
    offsets = coding.encode_ssd(truth, anchors)
    assert_close(offsets, BoxCoder((10, 10, 5, 5)).encode_single(truth, priors), atol=1e-3, rtol=1e-4)
    assert_close(coding.decode_ssd(offsets, anchors), truth, atol=1e-3, rtol=0)


@pytest.mark.parametrize("decode", [coding.decode_sides, coding.decode_ssd, coding.decode_yolov3, coding.decode_yolov5])
def test_zeros_give_the_anchor_and_huge_outputs_stay_finite(decode):
    assert decode(torch.zeros(4), ANCHOR).tolist() == [7, 5, 17, 35]
    assert decode(torch.full((4,), 1e4), ANCHOR).isfinite().all()


def test_yolo_coding_by_hand():
    # sigmoid(ln 3) is 0.75, and the cell spans 8 to 16 across.
    raw = torch.tensor([math.log(3), 0, math.log(3), 0])
    assert coding.decode_yolov3(raw, ANCHOR).tolist() == pytest.approx([14 - 15, 5, 14 + 15, 35], abs=1e-4)
    assert coding.encode_yolov3(torch.tensor([-1.0, 5, 29, 35]), ANCHOR).tolist() == pytest.approx(
        [0.75, 0.5, math.log(3), 0]
    )
    assert coding.decode_yolov5(raw, ANCHOR).tolist() == pytest.approx([16 - 11.25, 5, 16 + 11.25, 35])


@given(st.floats(0, 96), st.floats(0, 64))
def test_the_cells_round_a_point_are_those_of_a_full_search(x, y):
    grid = grid_of(blueprint_of({"preset": "yolov3"}, size=(96, 64)))
    point = torch.tensor([x, y])
    anchor_ids, exists, _ = grid.around(point[None, None], radius=1)
    centres, _, cells = grid.anchors
    own = torch.minimum(point, torch.tensor([95.9, 63.9])) // cells
    assert sorted(anchor_ids[exists].tolist()) == ((centres // cells - own).abs() <= 1).all(1).nonzero()[:, 0].tolist()


@pytest.mark.parametrize(("frame", "stretch"), [("image", [1, 1]), ("box", [1, 0.25])])
@given(seeds)
def test_a_polygon_with_a_vertex_in_each_sector_survives_coding(frame, stretch, seed):
    radii, places = torch.rand(2, SECTORS, generator=torch.Generator().manual_seed(seed))
    angles = (torch.arange(SECTORS) + 0.05 + 0.9 * places) * 2 * math.pi / SECTORS
    points = 50 + (5 + 40 * radii)[:, None] * torch.stack([angles.cos(), angles.sin()], 1) * torch.tensor(stretch)
    box = torch.tensor([[[10.0, 40, 90, 60]]])
    distance, place, present = encode_polygons(points[None, None], box, frame).unbind(2)
    decoded = decode_polygons(torch.stack([distance, place.logit(), 20 * present], 2), box, frame)[0, 0]
    assert_close(decoded, torch.cat([points, torch.ones(SECTORS, 1)], 1), atol=0.05, rtol=0)


def test_a_sector_learns_its_farthest_vertex():
    near, far = ([radius * math.cos(math.radians(20)), radius * math.sin(math.radians(20))] for radius in (2, 5))
    distance, place, present = encode_polygons(torch.tensor([near, far]), torch.tensor([-6.0, -8, 6, 8]), "image")
    assert present.nonzero().tolist() == [[1]]
    assert (distance[1].item(), place[1].item()) == pytest.approx((math.log(5 / 20), 1 / 3), abs=1e-4)


def test_polygon_loss_by_hand():
    target = torch.zeros(3, SECTORS)
    target[:, 4] = torch.tensor([-1.5, 0.3, 1])
    # A zero logit costs ln 2: for one angle, and for every sector's confidence.
    assert polygon_loss(torch.zeros(3, SECTORS), target).item() == pytest.approx(0.2 * (1.5**2 + 25 * math.log(2)))
