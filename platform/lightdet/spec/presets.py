"""Named architectures with their recipes. Each says only where it differs from the spec's defaults."""

from typing import Any, NamedTuple

from lightdet.spec.base import merged


class Preset(NamedTuple):
    size: int
    settings: dict[str, Any]

    def but(self, *, size: int | None = None, **sections: dict[str, Any]) -> "Preset":
        return Preset(size or self.size, merged(self.settings, sections))


_LIGHTDET = Preset(320, {})

_PUBLISHED = Preset(320, {}).but(
    model={"vote": False},
    train={"optimizer": "adamw", "backbone_lr": 0.25, "backbone_hold": 0},
    augment={"crop": 1, "focus": 0, "calm": 0.25},
)
"""The published designs train on whole images, with one optimiser, and only suppress."""

_SSD = _PUBLISHED.but(
    size=300,
    model={
        "backbone": "mobilenetv3-large",
        "neck": "ssd",
        "strides": [16, 32, 64, 128, 256, 512],
        "width": 256,
        "head": "multibox",
        "anchors": {"per_level": [4, 6, 6, 6, 6, 6], "fit": "scales"},
        "ohem": {"ratio": 3},
        "resize": "stretch",
        "iou": 0.45,
        "max_detections": 200,
    },
    train={"lr": 2e-3, "backbone_lr": 0.5},
    augment={"mosaic": 0, "scale": 1, "shift": 0, "zoom_out": 2, "iou_crop": 0.7},
)

_YOLOV3 = _PUBLISHED.but(
    size=416,
    model={
        "backbone": "darknet53",
        "neck": "concat",
        "width": 128,
        "head": "yolov3",
        "anchors": {"per_level": 3},
        "iou": 0.45,
    },
    train={"lr": 1e-3},
    augment={"mosaic": 0},
)

_YOLOV5 = _PUBLISHED.but(
    model={"neck": "csp-pan", "width": 48, "head": "yolov5", "anchors": {"per_level": 3}, "iou": 0.5},
    train={"lr": 3e-3},
    augment={"mosaic": 1},
)

_POLY_YOLO = _YOLOV3.but(
    model={
        "backbone": "se-darknet53",
        "pretrained": False,
        "backbone_width": 0.75,
        "neck": "hypercolumn",
        "strides": [4],
        "width": 192,
        "anchors": {"per_level": 9},
        "polygons": True,
        "vertex_frame": "image",
    }
)

PRESETS: dict[str, Preset] = {
    "lightdet-n": _LIGHTDET,
    "lightdet-s": _LIGHTDET.but(model={"backbone": "mobilenetv4-small", "width": 48}),
    "lightdet-m": _LIGHTDET.but(size=416, model={"backbone": "mobilenetv3-large", "width": 64}),
    "ssd-mobilenetv3": _SSD,
    "ssdlite-mobilenetv3": _SSD.but(model={"blocks": "separable"}),
    "yolov3": _YOLOV3,
    "yolov5-mobilenetv2": _YOLOV5.but(model={"backbone": "mobilenetv2"}),
    "yolov5-mobilenetv3": _YOLOV5.but(model={"backbone": "mobilenetv3-small"}),
    "yolov5-pp-lcnet": _YOLOV5.but(model={"backbone": "pp-lcnet"}),
    "yolov5-ghostnet": _YOLOV5.but(model={"backbone": "ghostnet"}),
    "yolov5-g-ghost": _YOLOV5.but(model={"backbone": "g-ghost-regnet", "pretrained": False}),
    "poly-yolo": _POLY_YOLO,
    "poly-yolo-lite": _POLY_YOLO.but(model={"backbone_width": 0.5, "strides": [8], "width": 128}),
    "poly-yolo-refine": _YOLOV3.but(
        model={
            "strides": [16, 32],
            "width": 64,
            "head": "aligned",
            "blocks": "pooled",
            "refine": True,
            "anchors": {"per_level": 1, "fit": "half"},
            "ohem": {"fraction": 0.25, "exponent": 1.0},
            "polygons": True,
            "vertex_frame": "image",
            "vertex_layers": 2,
        },
        train={"lr": 2e-3},
    ),
}
