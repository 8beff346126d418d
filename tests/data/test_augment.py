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
from lightdet.data.objects import warp_objects
from lightdet.data.transforms import try_transforms
from lightdet.spec.job import AugmentSpec
from lightdet_edge.card import Layout
from support.datasets import put, read
from support.networks import objects_of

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
    augmenter = Augmenter(images, AugmentSpec(colour=0, **RECIPES[recipe]), polygons=True)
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
    first, second = (Augmenter(images, AugmentSpec(), polygons=False) for _ in range(2))

    def drawn(augmenter, seed):
        return augmenter.sample(0, (128, 96), np.random.default_rng(seed), calm=False)[0]

    assert not np.array_equal(drawn(first, 1), drawn(first, 2))
    assert np.array_equal(drawn(first, 3), drawn(second, 3))


@given(st.floats(0.5, 2), st.floats(-80, 80))
def test_an_object_mostly_cut_off_becomes_an_ignored_region(zoom, shift):
    moved = warp_objects(objects_of([(0, 10, 10, 30, 30)]), np.array([[zoom, 0, shift], [0, zoom, 0]]), (0, 0, 64, 64))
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
