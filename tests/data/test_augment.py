"""Boxes and polygons follow their pixels through every augmentation."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lightdet import InputError
from lightdet.data.augment import Augmenter
from lightdet.data.cache import open_cache
from lightdet.data.colour import recoloured
from lightdet.data.geometry import input_size
from lightdet.data.objects import warp_objects
from lightdet.data.transforms import try_transforms
from lightdet.spec.job import AugmentSpec
from lightdet_edge.card import Layout
from support.datasets import put, read
from support.networks import objects_of, spec_of

TRIANGLE = np.array([[40, 20], [130, 30], [60, 100]])
RECIPES = {
    "affine": {"mosaic": 0, "rotate": 40, "flip": 0.5},
    "mosaic": {"mosaic": 1},
    "ssd": {"mosaic": 0, "zoom_out": 2, "iou_crop": 0.7},
    "users": {
        "mosaic": 0,
        "transforms": [{"name": "HorizontalFlip"}, {"name": "Transpose"}, {"name": "Blur", "args": {"blur_limit": 3}}],
    },
}


@pytest.fixture
def triangle(tmp_path):
    """A split of one image: a red triangle on black."""
    pixels = cv2.fillPoly(np.zeros((120, 160, 3), np.uint8), [TRIANGLE * 2 - 1], (255, 0, 0), shift=1)
    put(tmp_path / "a.txt", "0 " + " ".join(map(str, (TRIANGLE / (160, 120)).ravel())))
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return read(tmp_path, make_val=False).splits["train"]


@pytest.mark.parametrize("layout", [{}, {"resize": "stretch"}, {"tiles": (2, 2)}], ids=str)
@pytest.mark.parametrize("recipe", RECIPES)
def test_labels_follow_their_pixels(recipe, layout, triangle):
    (images,) = open_cache([triangle], Layout(size=(128, 96), **layout))
    augmenter = Augmenter(images, spec_of({"augment": RECIPES[recipe] | {"colour": 0}, "model.polygons": True}))
    overlaps = []
    for seed in range(25):
        pixels, objects = augmenter.sample(0, (128, 96), np.random.default_rng(seed), calm=False)
        red = (pixels[..., 0] > 127) & (pixels[..., 1] < 50)
        boxed, outlined, learnt = *np.zeros((2, 96, 128), np.uint8), np.ones((96, 128), bool)
        for box, outline, ignored in zip(objects.boxes, objects.outlines, objects.ignored, strict=True):
            x1, y1, x2, y2 = (box + np.array([-2, -2, 2, 2])).round().clip(0).astype(int)
            boxed[y1:y2, x1:x2] = 1
            learnt[y1:y2, x1:x2] &= not ignored
            cv2.fillPoly(outlined, [cv2.convexHull(((outline - 0.5) * 16).astype(np.int32))], 1, shift=4)
        assert not (red & (boxed == 0)).any()
        red, outlined = red[learnt], outlined[learnt] > 0
        if red.sum() > 300:
            overlaps.append((red & outlined).sum() / (red | outlined).sum())
    assert np.median(overlaps) > 0.85


def test_a_sample_depends_only_on_its_seed(triangle):
    (images,) = open_cache([triangle], Layout(size=(128, 96)))
    first, second = (Augmenter(images, spec_of({})) for _ in range(2))

    def drawn(augmenter, seed):
        return augmenter.sample(0, (128, 96), np.random.default_rng(seed), calm=False)[0]

    assert not np.array_equal(drawn(first, 1), drawn(first, 2))
    assert np.array_equal(drawn(first, 3), drawn(second, 3))


def boxes_in(folder, side, *rows):
    """The images of a split of one, of `side`, with rows of class, centre x, centre y, width and height in pixels."""
    put(folder / "a.txt", "\n".join(f"{row[0]} " + " ".join(str(v / side) for v in row[1:]) for row in rows))
    Image.new("RGB", (side, side)).save(folder / "a.png")
    return open_cache([read(folder, make_val=False).splits["train"]], Layout(size=(side, side)))[0]


@pytest.mark.parametrize(
    ("rare_side", "settings", "window"),
    [
        (30, {}, 320),
        (400, {}, 512),
        (600, {}, 640),
        (30, {"augment.crop": 0.1}, 192),
        (30, {"augment.crop": 1}, 640),
        (30, {"model.prune_grid": True}, 640),
    ],
)
def test_a_window_holds_the_large_objects_of_even_a_rare_class(rare_side, settings, window, tmp_path):
    common = [(0, 20 + 30 * place, 20, 20, 20) for place in range(20)]
    images, spec = boxes_in(tmp_path, 640, *common, (1, 320, 320, 30, rare_side)), spec_of(settings)
    assert Augmenter(images, spec).size == (window, window)


def test_a_window_holds_the_few_large_objects_of_a_class_of_small_ones(tmp_path):
    images = boxes_in(tmp_path, 640, *[(0, 100, 100, 20, 20)] * 38, *[(0, 320, 320, 560, 500)] * 2)
    assert Augmenter(images, spec_of({})).size == (576, 576)


@pytest.mark.parametrize(
    ("image", "objects", "settings", "side"),
    [
        (640, [60], {}, 320),
        (640, [33], {}, 384),
        (640, [8], {}, 448),
        (400, [8], {}, 384),
        (200, [8], {}, 320),
        (640, [8, 8, 600], {}, 320),
        (640, [8], {"preset": "yolov5-mobilenetv3"}, 320),
    ],
)
def test_the_input_grows_for_small_objects_where_windows_keep_training_cheap(image, objects, settings, side, tmp_path):
    images = boxes_in(tmp_path, image, *((n, image / 2, image / 2, own, own) for n, own in enumerate(objects)))
    assert input_size(320, images.split, spec_of(settings)) == (side, side)


@pytest.mark.parametrize("turns", [{}, {"rotate": 30, "flip": 0.5}], ids=["upright", "turned"])
def test_focus_keeps_an_object_in_view_and_favours_the_rare_class(turns, tmp_path):
    common = [(0, 150 + 24 * place, 150, 20, 20) for place in range(4)]
    images, seen = boxes_in(tmp_path, 640, *common, (1, 490, 490, 20, 20)), {}
    for focus in (0, 1):
        augmenter = Augmenter(
            images, spec_of({"augment": {"crop": 0.3, "focus": focus, "mosaic": 0, "scale": 1} | turns})
        )
        samples = [
            augmenter.sample(0, augmenter.size, np.random.default_rng(seed), calm=False)[1] for seed in range(300)
        ]
        seen[focus] = [set(objects.class_ids[~objects.ignored].tolist()) for objects in samples]
    assert all(seen[1])
    assert np.mean(list(map(bool, seen[0]))) < 0.6
    # A fifth of the objects, with weights of 1 against 4 × 1/2.
    assert seen[1].count({1}) / 300 == pytest.approx(1 / 3, abs=0.06)


@given(st.integers(0, 2**32 - 1))
def test_recolouring_keeps_greys_grey_and_colours_near(seed):
    pixels = np.array([[[90, 90, 90], [170, 170, 170], [170, 90, 60]]], np.uint8)
    dark, light, orange = recoloured(pixels, 1, np.random.default_rng(seed))[0].astype(int)
    assert max(np.ptp(dark), np.ptp(light)) <= 1
    assert 64 <= light[0] - dark[0] <= 99
    assert orange[0] > orange[1] > orange[2]


@given(st.floats(0.5, 2), st.floats(-80, 80))
def test_an_object_mostly_cut_off_becomes_an_ignored_region(zoom, shift):
    matrices, panes = np.array([[[zoom, 0, shift], [0, zoom, 0]]]), np.array([[0, 0, 64, 64]])
    moved = warp_objects(objects_of([(0, 10, 10, 30, 30)]), matrices, panes)
    left, right = max(0, 10 * zoom + shift), min(64, 30 * zoom + shift)
    visible = (right - left) / (20 * zoom)
    if visible < -1e-3:
        assert not len(moved.boxes)
    elif visible > 1e-3 and abs(visible - 0.3) > 1e-3:
        np.testing.assert_allclose(moved.boxes, [[left, 10 * zoom, right, 30 * zoom]], atol=1e-3)
        assert moved.ignored[0] == (visible < 0.3)


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        ({"name": "MotionBlurr"}, "Did you mean 'MotionBlur'"),
        ({"name": "Blur", "args": {"limit": 3}}, "limit"),
        ({"name": "Normalize"}, "must give 8-bit RGB"),
        ({"name": "RandomCrop", "args": {"height": 999, "width": 999}}, "fails on a training image"),
    ],
)
def test_a_users_bad_transform_is_named(transform, cause):
    with pytest.raises(InputError, match=cause):
        try_transforms(AugmentSpec(transforms=[transform]), (64, 64))
