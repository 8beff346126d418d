"""The user's own transforms, through albumentations."""

import warnings
from collections.abc import Sequence

import albumentations as A
import numpy as np

from lightdet.data.objects import Objects
from lightdet.spec.job import AugmentSpec, Transform
from lightdet_edge.errors import InputError, refuse, suggestion
from lightdet_edge.images import Pixels, size_of
from lightdet_edge.preprocess import resized

_TRIALS = 8


class Transforms:
    def __init__(self, transforms: Sequence[Transform]) -> None:
        steps = _build(transforms)
        self._moves_objects = any(isinstance(step, A.DualTransform) for step in steps)
        geometry = {
            "bbox_params": A.BboxParams("pascal_voc", clip=True, filter_invalid_bboxes=True),
            "keypoint_params": A.KeypointParams("xy", remove_invisible=False),
        }
        self._compose = A.Compose(steps, **(geometry if self._moves_objects else {}))

    def __call__(self, pixels: Pixels, objects: Objects, rng: np.random.Generator) -> tuple[Pixels, Objects]:
        self._compose.set_random_seed(int(rng.integers(2**31)))
        if not self._moves_objects:
            return self._compose(image=pixels)["image"], objects
        # Albumentations counts keypoints from pixel centres, and boxes from pixel edges.
        numbered = np.column_stack([objects.boxes, np.arange(len(objects.boxes))]).astype(np.float32)
        result = self._compose(image=pixels, bboxes=numbered, keypoints=objects.outlines.reshape(-1, 2) - 0.5)
        boxes = np.reshape(result["bboxes"], (-1, 5))
        points = np.reshape(result["keypoints"], -1).astype(np.float32) + np.float32(0.5)
        if points.size == objects.outlines.size:
            objects = objects._replace(outlines=points.reshape(objects.outlines.shape))
        else:  # A transform that drops or repeats points leaves only the boxes reliable.
            objects = objects._replace(outlined=np.zeros_like(objects.outlined))
        objects = objects.take(boxes[:, 4].astype(int))
        scale = np.divide(size_of(pixels), size_of(result["image"]), dtype=np.float32)
        moved = (boxes[:, :4] * np.tile(scale, 2)).astype(np.float32)
        outlines = (objects.outlines * scale).clip(moved[:, None, :2], moved[:, None, 2:])
        return resized(result["image"], size_of(pixels)), objects._replace(boxes=moved, outlines=outlines)


def _build(transforms: Sequence[Transform]) -> list[A.BasicTransform]:
    known = {
        name: kind for name, kind in vars(A).items() if isinstance(kind, type) and issubclass(kind, A.BasicTransform)
    }
    steps, problems = [], []
    for transform in transforms:
        if transform.name not in known:
            problems.append(f"albumentations has no '{transform.name}'. {suggestion(transform.name, known)}")
            continue
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore")
            warnings.filterwarnings("error", "Argument")  # It only warns of unknown arguments.
            try:
                steps.append(known[transform.name](**transform.args))
            except (ValueError, TypeError, UserWarning) as error:
                problems.append(f"{transform.name}: {error}")
    if problems:
        raise refuse("augment.transforms", problems)
    return steps


def try_transforms(spec: AugmentSpec, size: tuple[int, int]) -> None:
    """Run the user's transforms on a made-up image, so that a bad one is named before training."""
    _build(spec.transforms)
    rng = np.random.default_rng(0)
    box = np.array([[4, 4, 28, 28]], np.float32)
    objects = Objects(box, np.zeros(1, np.int32), np.zeros(1, bool), np.ones(1, bool), box.reshape(1, 2, 2))
    for transform in spec.transforms:
        always = Transform(name=transform.name, args=transform.args | {"p": 1})
        try:
            step = Transforms([always])
            results = [step(rng.integers(0, 255, (*size[::-1], 3), np.uint8), objects, rng) for _ in range(_TRIALS)]
        except Exception as error:  # Each transform fails in its own way.
            raise InputError(f"augment.transforms: {transform.name} fails on a training image: {error}") from None
        if any(getattr(pixels, "dtype", None) != np.uint8 or pixels.shape[2:] != (3,) for pixels, _ in results):
            raise InputError(f"augment.transforms: {transform.name} must give 8-bit RGB. The model normalises it.")
