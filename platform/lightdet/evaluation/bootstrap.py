"""How much of a difference in AP may be the luck of which images were scored."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lightdet.data.dataset import Split
from lightdet.evaluation.metrics import image_matches
from lightdet_edge.detections import Detections

RESAMPLES = 400
_RECALLS = np.linspace(0, 1, 101)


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
        each = [_ap(draws, images[rest], own[rest], objects) for own, rest in zip(hits, counted, strict=True)]
        aps[:, class_id] = np.where(objects > 0, np.mean(each, 0), np.nan)
    return aps


def _ap(draws: NDArray[np.int32], images: NDArray[np.intp], hits: NDArray[np.bool_], objects: NDArray) -> NDArray:
    """At one IoU, for each draw, from the detections' images and hits, best first.

    Precision peaks only at hits. So the detections up to each hit are first counted by image, once for all draws.
    """
    following, total = hits.cumsum() - hits, int(hits.sum())
    kept = following < total
    between = csr_array((np.ones(kept.sum(), np.int32), (following[kept], images[kept])), (total, draws.shape[1]))
    found, tried = draws[:, images[hits]].cumsum(1), (between @ draws.T).T.cumsum(1)
    precision = np.maximum.accumulate((found / np.maximum(tried, 1))[:, ::-1], 1)[:, ::-1]
    rows = zip(np.pad(precision, ((0, 0), (0, 1))), found / np.maximum(objects, 1)[:, None], strict=True)
    return np.array([own[np.searchsorted(recall, _RECALLS)].mean() for own, recall in rows])
