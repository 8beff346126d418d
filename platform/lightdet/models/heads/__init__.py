"""Heads: predictions from a neck's maps, with their decoding and loss. A new one is a line in `HEADS`."""

from lightdet.models.heads.aligned import AlignedHead
from lightdet.models.heads.base import Head
from lightdet.models.heads.multibox import MultiBoxHead
from lightdet.models.heads.yolo import YoloV3Head, YoloV5Head

HEADS: dict[str, type[Head]] = {
    "aligned": AlignedHead,
    "multibox": MultiBoxHead,
    "yolov3": YoloV3Head,
    "yolov5": YoloV5Head,
}
