"""Box geometry. Boxes lie along the last dimension, and all others broadcast."""

import math

import torch
from torch import Tensor

EPSILON = 1e-7


def to_xyxy(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def centres_of(boxes_xyxy: Tensor) -> Tensor:
    return (boxes_xyxy[..., :2] + boxes_xyxy[..., 2:]) / 2


def sizes_of(boxes_xyxy: Tensor) -> Tensor:
    return (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]).clamp(min=0)


def contains(boxes_xyxy: Tensor, points: Tensor) -> Tensor:
    x1, y1, x2, y2 = boxes_xyxy.unbind(-1)
    x, y = points.unbind(-1)
    return (x > x1) & (x < x2) & (y > y1) & (y < y2)


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]  # Not prod, whose gradient looks for zeros on the host.


def _overlap_and_union(first_xyxy: Tensor, second_xyxy: Tensor) -> tuple[Tensor, Tensor]:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = first_xyxy.unbind(-1), second_xyxy.unbind(-1)
    width, height = torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1), torch.minimum(ay2, by2) - torch.maximum(ay1, by1)
    overlap = width.clamp(min=0) * height.clamp(min=0)
    return overlap, _area(sizes_of(first_xyxy)) + _area(sizes_of(second_xyxy)) - overlap + EPSILON


def _hull_sizes(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    low = torch.minimum(first_xyxy[..., :2], second_xyxy[..., :2])
    return (torch.maximum(first_xyxy[..., 2:], second_xyxy[..., 2:]) - low).clamp(min=0)


def iou(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    overlap, union = _overlap_and_union(first_xyxy, second_xyxy)
    return overlap / union


def generalized_iou(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """IoU less the empty share of the enclosing box (Rezatofighi et al., 2019)."""
    overlap, union = _overlap_and_union(first_xyxy, second_xyxy)
    hull = _area(_hull_sizes(first_xyxy, second_xyxy)) + EPSILON
    return overlap / union - (hull - union) / hull


def complete_iou(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """IoU less penalties for centre distance and aspect (Zheng et al., 2020)."""
    plain = iou(first_xyxy, second_xyxy)
    distance = (centres_of(first_xyxy) - centres_of(second_xyxy)).square().sum(-1)
    diagonal = _hull_sizes(first_xyxy, second_xyxy).square().sum(-1) + EPSILON
    first_angle, second_angle = (torch.atan2(*(sizes_of(b) + EPSILON).unbind(-1)) for b in (first_xyxy, second_xyxy))
    aspect = 4 / math.pi**2 * (first_angle - second_angle).square()
    balance = (aspect / (1 - plain + aspect + EPSILON)).detach()
    return plain - distance / diagonal - balance * aspect
