"""Pre- and post-processing, with a stand-in graph that boxes the white blobs of its input."""

import itertools

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms, box_iou

from lightdet_edge.card import Layout, ModelCard
from lightdet_edge.detector import detect
from lightdet_edge.outlines import MERGE_DISTANCE, tidy_outlines
from lightdet_edge.postprocess import postprocess, suppress
from lightdet_edge.preprocess import View, cut_views, fit

sides = st.integers(40, 900)
seeds = st.integers(0, 2**32 - 1)


def find_blobs(inputs):
    boxes, scores = np.zeros((len(inputs), 8, 4), np.float32), np.zeros((len(inputs), 8, 1), np.float32)
    for view, pixels in enumerate(inputs):
        blobs = cv2.connectedComponentsWithStats((pixels[..., 0] > 127).astype(np.uint8))[2][1:]
        for row, (x, y, width, height, area) in enumerate(blobs):
            boxes[view, row], scores[view, row] = (x, y, x + width, y + height), area / (area + 10) * (area >= 9)
    return boxes, scores


def detected(size, box, layout):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    return detect(find_blobs, ModelCard(classes=["blob"], layout=layout), [fit(pixels, layout)], [size], 0.1)[0]


@given(st.integers(200, 900), st.integers(200, 900), st.sampled_from(["letterbox", "stretch"]))
def test_a_box_comes_back_in_the_images_pixels(width, height, resize):
    box = [width // 5, height // 3, width * 3 // 4, height * 9 // 10]
    found = detected((width, height), box, Layout(size=(160, 96), resize=resize))
    np.testing.assert_allclose(found.boxes, [box], atol=max(width / 160, height / 96))


@given(st.integers(0, 1260), st.integers(0, 700))
def test_tiles_find_a_small_object_once_wherever_it_lies(x, y):
    box = [x, y, x + 18, y + 18]
    assert len(detected((1280, 720), box, Layout(size=(64, 64)))) == 0
    np.testing.assert_allclose(detected((1280, 720), box, Layout(size=(64, 64), tiles=(6, 4))).boxes, [box], atol=4)


def test_an_object_larger_than_a_tile_is_found_whole():
    box = [200, 100, 1000, 600]
    np.testing.assert_allclose(detected((1280, 720), box, Layout(size=(128, 128), tiles=(4, 3))).boxes, [box], atol=10)


@given(sides, sides, st.integers(1, 4), st.integers(1, 4), st.floats(0.05, 0.5))
def test_views_never_outnumber_an_engines_batch(width, height, columns, rows, overlap):
    layout = Layout(size=(96, 64), tiles=(columns, rows), tile_overlap=overlap)
    inputs, views = cut_views(fit(np.zeros((height, width, 3), np.uint8), layout), (width, height), layout)
    assert inputs.shape == (len(views), 64, 96, 3)
    assert len(views) <= layout.most_views


def crowd(seed, number):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, 60, (number, 2))
    boxes = np.hstack([starts, starts + rng.uniform(5, 50, (number, 2))]).astype(np.float32)
    return boxes, rng.uniform(0.01, 1, number).astype(np.float32), rng.integers(0, 3, number)


@given(seeds, st.integers(0, 200), st.sampled_from([0.3, 0.6]))
def test_suppression_agrees_with_torchvision(seed, number, iou):
    boxes, scores, class_ids = crowd(seed, number)
    expected = batched_nms(*map(torch.from_numpy, (boxes, scores, class_ids)), iou)
    assert suppress(boxes, scores, class_ids, iou).tolist() == expected.tolist()


def processed(boxes, scores, class_ids, score, **settings):
    card = ModelCard(classes=list("abc"), layout=Layout(size=(128, 128)), **settings)
    outputs = boxes[None], np.eye(3, dtype=np.float32)[class_ids][None] * scores[:, None]
    return postprocess(outputs, [View((1, 1))], (128, 128), card, score)


@given(seeds, st.integers(0, 300), st.sampled_from([0.005, 0.3, 0.7]))
def test_voting_moves_a_box_to_its_neighbours_mean_whatever_the_threshold(seed, number, score):
    boxes, scores, class_ids = crowd(seed, number)
    plain, voted = (processed(boxes, scores, class_ids, score, vote=vote) for vote in (False, True))
    assert voted.scores.tolist() == plain.scores.tolist()
    overlaps = box_iou(torch.from_numpy(plain.boxes), torch.from_numpy(boxes)).numpy()
    for place, own, class_id, overlap in zip(voted.boxes, plain.scores, plain.class_ids, overlaps, strict=True):
        voters = (overlap > 0.6) & (class_ids == class_id) & (own / 2 <= scores) & (scores <= own)
        if np.abs(overlap - 0.6).min() > 1e-5:
            np.testing.assert_allclose(place, np.average(boxes[voters], 0, scores[voters] ** 2), atol=1e-3)


def test_a_card_of_version_1_keeps_its_boxes():
    card = ModelCard.parse('{"format_version": 1, "classes": ["a"], "layout": {"size": [128, 128]}}', "a card")
    outputs = np.float32([[[10, 10, 50, 50], [12, 12, 52, 52]]]), np.float32([[[0.9], [0.8]]])
    assert postprocess(outputs, [View((1, 1))], (128, 128), card, None).boxes.tolist() == [[10, 10, 50, 50]]


def cross(first, second):
    def turn(a, b, c):
        return ((b - a).conjugate() * (c - a)).imag

    return turn(*first, second[0]) * turn(*first, second[1]) < -1e-3 > turn(*second, first[0]) * turn(*second, first[1])


@pytest.mark.parametrize("sure", [0.2, 0.9])
@given(seeds)
def test_outlines_stay_in_their_box_and_never_cross(sure, seed):
    rng = np.random.default_rng(seed)
    rays = rng.uniform(1, 60, 24) * np.exp(1j * (np.arange(24) + rng.random(24)) * np.pi / 12)
    points = np.float32([np.column_stack([rays.real, rays.imag]) + 50])
    box = np.float32([[10, 25, 90, 75]])
    (outline,) = tidy_outlines(points, np.float32([rng.random(24) < sure]), np.float32([[50, 50]]), box)
    assert ((outline >= box[0, :2] - 1e-3) & (outline <= box[0, 2:] + 1e-3)).all()
    ring = [complex(*point) for point in outline]
    edges = list(zip(ring, ring[1:] + ring[:1], strict=True))
    assert min(abs(start - end) for start, end in edges) >= MERGE_DISTANCE - 1e-3
    assert not any(cross(*pair) for pair in itertools.combinations(edges, 2))
