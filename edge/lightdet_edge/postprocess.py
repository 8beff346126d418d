"""The one post-processing: the graph's outputs for an image's views become its detections."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lightdet_edge.card import ModelCard, Size
from lightdet_edge.detections import Detections
from lightdet_edge.outlines import tidy_outlines
from lightdet_edge.preprocess import View

SCORE_FLOOR = 0.001
"""AP is taken over all detections down to this score."""
MAX_CANDIDATES_PER_VIEW = 2000
TILE_MARGIN = 2.0
"""Input pixels. A box this close to a tile's cut side shows only part of its object."""
VOTER_SHARE = 0.5
"""Of a kept box's score, which a box needs to have a say in its place."""
_WINNERS_AT_ONCE = 64


def postprocess(
    outputs: Sequence[NDArray[np.float32]], views: Sequence[View], image: Size, card: ModelCard, score: float | None
) -> Detections:
    """Threshold, map back to the image, and suppress or merge overlaps within each class.

    Args:
        outputs: boxes (views, N, 4), scores (views, N, classes) and perhaps polygons (views, N, vertices, 3).
        image: the upright image's size.
        score: the lowest score to keep; None for the card's thresholds.
    """
    flat_scores = outputs[1].reshape(-1)
    least = np.array(card.thresholds if score is None else [score] * len(card.classes), np.float32)
    # Voters under the threshold count too, so that a box's place does not depend on the threshold.
    found = np.flatnonzero(flat_scores >= least.min() * (VOTER_SHARE if card.vote else 1))
    if len(found) > (limit := MAX_CANDIDATES_PER_VIEW * len(views)):
        found = found[np.argpartition(flat_scores[found], -limit)[-limit:]]
    view_ids, rows, class_ids = np.unravel_index(found, outputs[1].shape)
    scores, input_boxes = flat_scores[found], outputs[0][view_ids, rows]

    scales = np.array([view.scale * 2 for view in views], np.float32)[view_ids]
    origins = np.array([view.origin * 2 for view in views], np.float32)[view_ids]
    full_boxes = input_boxes * scales + origins
    boxes = full_boxes.clip(0, np.array(image * 2, np.float32))
    usable = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    if len(views) > 1:
        # A neighbouring tile, or the whole frame, sees these objects entire.
        gaps = np.hstack([input_boxes[:, :2], card.layout.size - input_boxes[:, 2:]])
        usable &= ~((gaps < TILE_MARGIN) & np.array([view.cut_sides for view in views])[view_ids]).any(1)

    kept = np.flatnonzero(usable & (scores >= least[class_ids]))
    kept = kept[suppress(boxes[kept], scores[kept], class_ids[kept], card.iou)[: card.max_detections]]
    places = vote(boxes, scores * usable, class_ids, kept, card.iou) if card.vote else boxes[kept]
    polygons = None
    if len(outputs) > 2:
        vertices = outputs[2][view_ids[kept], rows[kept]]
        points = vertices[..., :2] * scales[kept, None, :2] + origins[kept, None, :2]
        centres = (full_boxes[kept, :2] + full_boxes[kept, 2:]) / 2
        polygons = tidy_outlines(points, vertices[..., 2], centres, places)
    return Detections(places, scores[kept], class_ids[kept], card.classes, polygons)


def suppress(
    boxes_xyxy: NDArray[np.float32], scores: NDArray[np.float32], class_ids: NDArray[np.intp], iou: float
) -> NDArray[np.intp]:
    """Greedy non-maximum suppression within each class. Returns the indices kept, best first."""
    boxes_xywh = boxes_xyxy.astype(np.float64)
    boxes_xywh[:, 2:] -= boxes_xywh[:, :2]
    survivors = [np.empty(0, np.intp)]
    for class_id in set(class_ids.tolist()):
        members = np.flatnonzero(class_ids == class_id)
        chosen = cv2.dnn.NMSBoxes(boxes_xywh[members].tolist(), scores[members].tolist(), 0.0, iou)
        survivors.append(members[np.asarray(chosen, np.intp)])
    kept = np.concatenate(survivors)
    return kept[np.argsort(-scores[kept], kind="stable")]


def vote(
    boxes_xyxy: NDArray[np.float32],
    scores: NDArray[np.float32],
    class_ids: NDArray[np.intp],
    winners: NDArray[np.intp],
    iou: float,
) -> NDArray[np.float32]:
    """Move each winner to the mean of its class's boxes that it overlaps (Gidaris and Komodakis, 2015).

    Args:
        winners: indices, best first.
    """
    places, table = boxes_xyxy[winners], np.vstack([boxes_xyxy.T, scores, class_ids], dtype=np.float32)
    for start in range(0, len(winners), _WINNERS_AT_ONCE):
        own = table[:, winners[start : start + _WINNERS_AT_ONCE], None]
        # Unlike a mask index, `compress` leaves each row contiguous.
        voters = table.compress((scores <= own[4, 0]) & (scores >= VOTER_SHARE * own[4, -1]), axis=1)
        width, height = (np.minimum(own[n + 2], voters[n + 2]) - np.maximum(own[n], voters[n]) for n in (0, 1))
        own_area, area = ((x2 - x1) * (y2 - y1) for x1, y1, x2, y2, _, _ in (own, voters))
        overlaps = np.maximum(width, 0) * height > (own_area + area) * (iou / (1 + iou))
        has_say = overlaps & (own[5] == voters[5]) & (voters[4] <= own[4]) & (voters[4] >= VOTER_SHARE * own[4])
        weights = has_say * voters[4] ** 2
        totals = weights.sum(1, keepdims=True)
        np.divide(weights @ voters[:4].T, totals, out=places[start : start + _WINNERS_AT_ONCE], where=totals > 0)
    # A mean can round to just outside the image.
    return np.minimum(places, boxes_xyxy.max(0, initial=0))
