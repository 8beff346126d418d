"""Box coding: how four raw outputs and an anchor give a box, and the targets that lead back."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightdet.models.boxes import centres_of, sizes_of, to_xyxy

MAX_LOG_SCALE = 7.0
"""Keeps an untrained exponential finite."""
_SSD_CENTRE, _SSD_SIZE = 0.1, 0.2


class Anchors(NamedTuple):
    """Each is (..., 2), x then y, in input pixels."""

    centres: Tensor
    sizes: Tensor
    cells: Tensor
    """The size of the cell that the anchor sits in."""

    def take(self, index: Tensor) -> "Anchors":
        return Anchors._make(column[index] for column in self)


def _grown(sizes: Tensor, log_scales: Tensor) -> Tensor:
    return sizes * log_scales.clamp(max=MAX_LOG_SCALE).exp()


def _log_scales(boxes_xyxy: Tensor, anchors: Anchors) -> Tensor:
    return (sizes_of(boxes_xyxy).clamp(min=1e-2) / anchors.sizes).log()


def decode_sides(raw: Tensor, anchors: Anchors) -> Tensor:
    """Log distances to the four sides, each measured from the cell's far edge.

    So zeros give the anchor, and a box smaller than a cell need not hold the cell's centre.
    """
    half = anchors.cells / 2
    reach = anchors.sizes / 2 + half
    starts = torch.cat([anchors.centres + half, anchors.centres - half], -1)
    return starts + _grown(torch.cat([-reach, reach], -1), raw)


def decode_ssd(raw: Tensor, anchors: Anchors) -> Tensor:
    centres = anchors.centres + raw[..., :2] * (_SSD_CENTRE * anchors.sizes)
    return to_xyxy(centres, _grown(anchors.sizes, raw[..., 2:] * _SSD_SIZE))


def encode_ssd(boxes_xyxy: Tensor, anchors: Anchors) -> Tensor:
    shifts = (centres_of(boxes_xyxy) - anchors.centres) / (_SSD_CENTRE * anchors.sizes)
    return torch.cat([shifts, _log_scales(boxes_xyxy, anchors) / _SSD_SIZE], -1)


def decode_yolov3(raw: Tensor, anchors: Anchors) -> Tensor:
    centres = anchors.centres + (raw[..., :2].sigmoid() - 0.5) * anchors.cells
    return to_xyxy(centres, _grown(anchors.sizes, raw[..., 2:]))


def encode_yolov3(boxes_xyxy: Tensor, anchors: Anchors) -> Tensor:
    """The centre's place in the cell, from 0 to 1 (the target after the sigmoid), and the log scales."""
    places = (centres_of(boxes_xyxy) - anchors.centres) / anchors.cells + 0.5
    return torch.cat([places.clamp(0, 1), _log_scales(boxes_xyxy, anchors)], -1)


def decode_yolov5(raw: Tensor, anchors: Anchors) -> Tensor:
    """The centre may move a whole cell, and each side up to four times the anchor's."""
    doubled = raw.sigmoid() * 2
    sizes = anchors.sizes * doubled[..., 2:] * doubled[..., 2:]
    return to_xyxy(anchors.centres + (doubled[..., :2] - 1) * anchors.cells, sizes)
