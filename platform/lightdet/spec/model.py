"""An architecture: backbone × neck × head."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from lightdet.spec.base import AsList, AsPair, Fraction, Section
from lightdet.spec.data import Location
from lightdet_edge.card import ModelCard
from lightdet_edge.stored import Stored

TileCount = Annotated[int, Field(ge=1, le=8)]


class AnchorSpec(Section):
    per_level: Annotated[list[Annotated[int, Field(ge=1, le=16)]], AsList, Field(min_length=1)] = [1]
    """Anchors in each cell: one number for all levels, or one for each."""
    fit: Literal["kmeans", "scales", "half"] = "kmeans"
    """k-means on the training boxes; SSD's ladder of scales and aspects; or half the input each way."""
    sizes: list[tuple[PositiveFloat, PositiveFloat]] | None = None
    """Width and height of every anchor in input pixels, finest level first. Replaces the fit."""
    scale: float = Field(1.0, ge=0.05, le=20)
    """Multiplies every anchor's width and height."""
    aspect: float = Field(1.0, ge=0.05, le=20)
    """Multiplies every anchor's width over height, keeping its area."""


class OhemSpec(Section):
    """Online hard example mining. With neither `ratio` nor `fraction`, every negative counts."""

    ratio: PositiveFloat | None = None
    """Hardest negatives to keep for each positive."""
    fraction: Annotated[float, Field(gt=0, le=0.5)] | None = None
    """Share of the negatives to keep, hardest first. Replaces `ratio`."""
    minimum: int = Field(16, ge=1)
    """Negatives kept in any image, so that one with no objects still teaches."""
    exponent: float = Field(0.0, ge=0, le=4)
    """Weights each kept negative by exp(exponent × its loss ÷ the image's worst). 0 weights them equally."""


class ModelSpec(Section):
    backbone: str = "mobilenetv3-small"
    """A short name, or any timm name."""
    pretrained: bool | Location = True
    """True for ImageNet weights, false for random ones, or a local file."""
    backbone_width: float = Field(1.0, ge=0.05, le=2)
    """Scales the channels of darknet53, se-darknet53 and g-ghost-regnet."""
    freeze: Literal[0, 2, 4, 8, 16, 32] = 4
    """Keep the backbone fixed up to this stride. Random weights are never frozen."""
    neck: Literal["tapered", "fpn", "pan", "ssd", "concat", "csp-pan", "hypercolumn"] = "tapered"
    strides: Annotated[list[PositiveInt], AsList, Field(min_length=1)] = [8, 16, 32]
    """The levels at which objects are predicted."""
    width: int = Field(32, ge=8, le=1024, multiple_of=4)
    """Channels of the neck."""
    blocks: Literal["separable", "dense", "pooled"] = "dense"
    """The head's 3×3 layers: depthwise-separable, plain, or plain with a max-pool."""
    head: Literal["aligned", "multibox", "yolov3", "yolov5"] = "aligned"
    refine: bool = False
    """Add a second stage that corrects the first one's box and class."""
    prune_grid: bool = False
    """Predict only in the cells where training objects have their centres. For fixed cameras."""
    polygons: bool = False
    """Predict outlines as well as boxes."""
    vertex_layers: Literal[1, 2, 4] = 1
    """Depth of the vertex head. 4 adds self-attention across an object's vertices."""
    vertex_frame: Literal["box", "image"] = "box"
    """Where the sectors are equal: in the box stretched to a square, which suits thin objects, or in the image."""
    anchors: AnchorSpec = AnchorSpec()
    ohem: OhemSpec = OhemSpec()
    resize: Literal["letterbox", "stretch"] = "letterbox"
    tiles: Annotated[tuple[TileCount, TileCount], AsPair] = (1, 1)
    """Columns and rows of overlapping tiles, as 3x2, for small objects in large frames."""
    tile_overlap: float = Field(0.2, ge=0.05, le=0.5)
    score: Fraction | None = None
    """The default score threshold in prediction. By default the one with the best F1 on val."""
    iou: Fraction = 0.6
    """Overlap above which the weaker of two boxes is suppressed."""
    vote: bool = True
    """Place each box at the weighted mean of those that it suppresses."""
    max_detections: int = Field(300, ge=1, le=10_000)

    @property
    def anchor_counts(self) -> list[int]:
        counts = self.anchors.per_level
        return counts * len(self.strides) if len(counts) == 1 else counts

    @property
    def size_step(self) -> int:
        """What the input's sides must be multiples of. Only SSD's neck never joins two levels."""
        return 1 if self.neck == "ssd" else 32


class Blueprint(Stored):
    """Everything needed to build a network, with the data's part filled in. Stored with its weights."""

    preset: str
    model: ModelSpec
    card: ModelCard
    anchors: list[list[tuple[float, float]]]
    """For each level, its anchors' widths and heights in input pixels."""
    cells: list[list[int]] | None = None
    """For each level, the row-major cells that a pruned grid keeps."""
