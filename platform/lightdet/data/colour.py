"""Brightness, contrast, saturation and hue, changed in one pass over the pixels."""

import math

import cv2
import numpy as np

from lightdet_edge.images import Pixels

_BRIGHTNESS, _CONTRAST, _SATURATION, _HUE_RADIANS = 30, 0.2, 0.2, 0.1
_MID_GREY = 128
_TO_GREY = np.full((3, 3), 1 / 3)
_QUARTER_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
"""Of a colour's difference from grey, round the axis of greys."""


def recoloured(pixels: Pixels, strength: float, rng: np.random.Generator) -> Pixels:
    if not strength:
        return pixels
    brightness, contrast, saturation, hue = (strength * (2 * draw - 1) for draw in rng.random(4).tolist())
    gain, angle = math.exp(_CONTRAST * contrast), _HUE_RADIANS * hue
    turned = math.cos(angle) * (np.eye(3) - _TO_GREY) + math.sin(angle) * _QUARTER_TURN
    matrix = np.empty((3, 4), np.float32)
    matrix[:, :3] = gain * (_TO_GREY + math.exp(_SATURATION * saturation) * turned)
    matrix[:, 3] = _BRIGHTNESS * brightness + _MID_GREY * (1 - gain)
    return cv2.transform(pixels, matrix).view(np.uint8)
