"""How much of a difference in AP may be the luck of which images were scored."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lightdet.data.dataset import Split
from lightdet.evaluation.metrics import image_matches
from lightdet_edge.detections import Detections

RESAMPLES = 400
_RECALLS = np.linspace(0, 1, 101)
_MOST_CELLS = 1 << 22


def resamples(images: int) -> NDArray[np.int32]:
    """(1 + resamples, images) how often each image is drawn. The first row is the images as they are."""
    drawn = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    return np.vstack([np.ones(images), drawn]).astype(np.int32)


def resampled_aps(
    split: Split, classes: Sequence[str], detections: Sequence[Detections], draws: NDArray[np.int32]
) -> NDArray[np.float64]:
    """(draws, classes) COCO's box AP, NaN where a draw has no object of a class. Images are matched only once."""
    by_class, aps = defaultdict(list), np.full((len(draws), len(classes)), np.nan)
    for match in image_matches(split, classes, detections):
        by_class[match.class_id].append(match)
    for class_id, matches in by_class.items():
        objects = draws[:, [match.image for match in matches]] @ np.array([match.objects for match in matches])
        order = np.argsort(-np.concatenate([match.scores for match in matches]), kind="stable")
        images = np.repeat([match.image for match in matches], [len(match.scores) for match in matches])[order]
        hits, counted = (np.hstack([getattr(m, key) for m in matches])[:, order] for key in ("hits", "counted"))
        lots = np.array_split(np.arange(len(draws)), 1 + len(draws) * len(order) // _MOST_CELLS)
        for rows in lots:
            weights = draws[rows][:, images]
            each = [_ap(weights, own, rest, objects[rows]) for own, rest in zip(hits, counted, strict=True)]
            aps[rows, class_id] = np.where(objects[rows] > 0, np.mean(each, 0), np.nan)
    return aps


def _ap(weights: NDArray[np.int32], hits: NDArray[np.bool_], counted: NDArray[np.bool_], objects: NDArray) -> NDArray:
    """At one IoU, for each row of (draws, detections) weights. Precision peaks only at hits, so only those are kept."""
    last = np.flatnonzero(hits)[-1] + 1 if hits.any() else 0
    weights, hits = weights[:, :last], hits[:last]
    found, tried = weights[:, hits].cumsum(1), (weights * counted[:last]).cumsum(1)[:, hits]
    precision = np.maximum.accumulate((found / np.maximum(tried, 1))[:, ::-1], 1)[:, ::-1]
    precision = np.pad(precision, ((0, 0), (0, 1)))
    recalls = found / np.maximum(objects, 1)[:, None]
    return np.array(
        [own[np.searchsorted(recall, _RECALLS)].mean() for own, recall in zip(precision, recalls, strict=True)]
    )
