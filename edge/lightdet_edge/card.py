"""What a model file says about itself, so that the one file is enough to predict."""

from typing import Literal

from pydantic import BaseModel

from lightdet_edge.stored import Stored

CARD_KEY = "lightdet"
INPUT_NAME = "images"
OUTPUT_NAMES = ("boxes", "scores", "polygons")

Size = tuple[int, int]
"""Width and height in pixels."""


class Layout(BaseModel, frozen=True):
    """How an image becomes the graph's input."""

    size: Size
    resize: Literal["letterbox", "stretch"] = "letterbox"
    tiles: tuple[int, int] = (1, 1)
    """Columns and rows."""
    tile_overlap: float = 0.2

    @property
    def tiled(self) -> bool:
        return self.tiles != (1, 1)

    @property
    def most_views(self) -> int:
        """How many inputs one image can become: the tiles and the whole frame."""
        return self.tiles[0] * self.tiles[1] + self.tiled

    @property
    def canvas(self) -> Size:
        """The area that all the tiles cover together."""
        width, height = (
            round(side * (count - (count - 1) * self.tile_overlap))
            for side, count in zip(self.size, self.tiles, strict=True)
        )
        return width, height


class ModelCard(Stored):
    """Travels in the ONNX metadata under `CARD_KEY`."""

    format_version: int = 2
    classes: list[str]
    layout: Layout
    score: float = 0.25
    class_scores: dict[str, float] = {}
    """Thresholds that replace `score` for single classes."""
    iou: float = 0.6
    vote: bool = False
    """Version 1 has no voting."""
    max_detections: int = 300

    @property
    def thresholds(self) -> list[float]:
        return [self.class_scores.get(name, self.score) for name in self.classes]
