"""COCO's average precision, computed by hotcoco."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from hotcoco import COCO, COCOeval
from pydantic import BaseModel

from lightdet.data.dataset import ANY_CLASS, Split
from lightdet_edge.detections import Detections


class Metrics(BaseModel):
    """Fractions from 0 to 1. `ap` is the mean over IoU 0.50 to 0.95."""

    ap: float
    ap50: float
    ap75: float
    per_class: dict[str, float | None]
    """None for a class with no objects to find."""
    images: int
    mask_ap: float | None = None
    mask_ap50: float | None = None

    @property
    def fitness(self) -> float:
        """The one figure by which epochs are compared."""
        return self.ap if self.mask_ap is None else (self.ap + self.mask_ap) / 2


def _precisions(evaluator: COCOeval) -> np.ndarray:
    """By threshold, recall, class and size, at 100 detections. It is -1 where there are no objects."""
    evaluator.evaluate()
    evaluator.accumulate()
    assert evaluator.eval is not None
    return np.asarray(evaluator.eval["precision"])[..., -1]


def _mean(precisions: np.ndarray) -> float | None:
    return float(precisions[precisions >= 0].mean()) if (precisions >= 0).any() else None


def coco_metrics(truth: COCO, found: COCO, names: dict[int, str], kind: str = "bbox") -> Metrics:
    """Score boxes (`bbox`) or masks (`segm`). `names` maps category ids to class names."""
    precision = _precisions(evaluator := COCOeval(truth, found, kind))[..., 0]
    per_class: dict[str, float | None] = {}
    for position, category in enumerate(evaluator.params.cat_ids):
        if per_class.get(names[category]) is None:  # Roboflow's unused category may share a real one's name.
            per_class[names[category]] = _mean(precision[..., position])
    ap, ap50, ap75 = (_mean(values) or 0.0 for values in (precision, precision[0], precision[5]))
    return Metrics(ap=ap, ap50=ap50, ap75=ap75, per_class=per_class, images=len(truth.get_img_ids()))


def with_masks(boxes: Metrics, masks: Metrics) -> Metrics:
    return boxes.model_copy(update={"mask_ap": masks.ap, "mask_ap50": masks.ap50})


def score_detections(split: Split, classes: Sequence[str], detections: Sequence[Detections]) -> Metrics:
    """Score one `Detections` for each image. Classes are matched by name, and ignored regions count as crowds."""
    names, found = dict(enumerate(classes)), _result_rows(classes, detections)
    known = found[:, 6] >= 0
    truth = _truth(split, names, masks=False)
    metrics = coco_metrics(truth, truth.load_res(found[known]), names)
    if detections[0].polygons is None or not (split.outlined & ~split.ignored).any():
        return metrics
    outlines = [[polygon.ravel().tolist()] for each in detections for polygon in each.polygons or []]
    truth = _truth(split, names, masks=True)
    masks = truth.load_res(found[known], segmentation=[outlines[index] for index in np.flatnonzero(known)])
    return with_masks(metrics, coco_metrics(truth, masks, names, "segm"))


def _box_evaluator(split: Split, classes: Sequence[str], detections: Sequence[Detections]) -> COCOeval:
    truth, found = _truth(split, dict(enumerate(classes)), masks=False), _result_rows(classes, detections)
    return COCOeval(truth, truth.load_res(found[found[:, 6] >= 0]), "bbox")


def ap_by_size(split: Split, classes: Sequence[str], detections: Sequence[Detections]) -> dict[str, float | None]:
    """By COCO's bounds on a box's area. None for a size with no objects."""
    precision = _precisions(_box_evaluator(split, classes, detections))
    return {name: _mean(precision[..., place]) for place, name in enumerate(("small", "medium", "large"), 1)}


class Matches(NamedTuple):
    """Of one class in one image."""

    image: int
    class_id: int
    objects: int
    scores: np.ndarray
    hits: np.ndarray
    """(IoUs, detections)."""
    counted: np.ndarray
    """(IoUs, detections) false for those in an ignored region."""


def image_matches(
    split: Split, classes: Sequence[str], detections: Sequence[Detections], **settings: list[Any]
) -> Iterator[Matches]:
    """As COCO matches them. `settings` replace its own."""
    params = (evaluator := _box_evaluator(split, classes, detections)).params
    for name, value in (settings | {"area_rng": params.area_rng[:1], "area_rng_lbl": ["all"]}).items():
        setattr(params, name, value)
    evaluator.params = params
    evaluator.evaluate()
    for row in filter(None, evaluator.eval_imgs):
        shape = len(params.iou_thrs), len(row["dtScores"])
        counted, objects = np.reshape(row["dtIgnore"], shape) == 0, int(np.equal(row["gtIgnore"], 0).sum())
        hits = (np.reshape(row["dtMatches"], shape) > 0) & counted
        yield Matches(row["image_id"], row["category_id"], objects, np.array(row["dtScores"]), hits, counted)


class Tally(NamedTuple):
    objects: int
    found: int
    false: int


def tally_detections(split: Split, classes: Sequence[str], detections: Sequence[Detections]) -> dict[str, Tally]:
    """For each class, what all of these detections get right and wrong at an IoU of 0.5."""
    counts = np.zeros((len(classes), 3), int)
    for each in image_matches(split, classes, detections, iou_thrs=[0.5], max_dets=[max(1, *map(len, detections))]):
        counts[each.class_id] += (each.objects, each.hits.sum(), (each.counted & ~each.hits).sum())
    return {name: Tally(*row) for name, row in zip(classes, counts.tolist(), strict=True)}


def _xywh(boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.hstack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]], dtype=np.float64)


def _result_rows(classes: Sequence[str], detections: Sequence[Detections]) -> np.ndarray:
    """Image, x, y, width, height, score and place in `classes`, which is -1 for a name that it lacks."""
    position, rows = {name: index for index, name in enumerate(classes)}, []
    for image_id, each in enumerate(detections):
        class_ids = np.array([position.get(name, -1) for name in each.classes])[each.class_ids]
        rows.append(np.column_stack([np.full(len(each), image_id), _xywh(each.boxes), each.scores, class_ids]))
    return np.concatenate(rows)


def _truth(split: Split, names: dict[int, str], *, masks: bool) -> COCO:
    classless = np.flatnonzero(split.class_ids == ANY_CLASS)
    own = np.flatnonzero(split.class_ids != ANY_CLASS)
    objects = np.concatenate([own, classless.repeat(len(names))])
    class_ids = np.concatenate([split.class_ids[own], np.tile(list(names), len(classless))]).astype(np.int64)
    crowds, boxes = split.ignored, _xywh(split.boxes[objects])
    segmentation: list[Any] | None = None
    if masks:
        # An object with only a box has no mask to get right or wrong.
        crowds = crowds | ~split.outlined
        polygons = [[part.ravel().tolist() for part in parts] for sample in split for parts in sample.polygons]
        segmentation = [polygons[i] or [split.boxes[i, [0, 1, 2, 1, 2, 3, 0, 3]].tolist()] for i in objects]
    images: list[dict[str, Any]] = [
        {"id": index, "width": width, "height": height} for index, (width, height) in enumerate(split.sizes.tolist())
    ]
    categories = [{"id": index, "name": name} for index, name in names.items()]
    return COCO.from_arrays(
        images,
        categories,
        split.image_ids[objects],
        class_ids,
        boxes,
        area=boxes[:, 2] * boxes[:, 3],
        iscrowd=crowds[objects],
        segmentation=segmentation,
    )
