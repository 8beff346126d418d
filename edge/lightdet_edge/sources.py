"""What `predict` takes, here and on the platform: images, folders, videos and streams."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightdet_edge.card import Size
from lightdet_edge.detections import Detections
from lightdet_edge.detector import Detects
from lightdet_edge.errors import refuse
from lightdet_edge.images import Pixels, UnreadableImage, find_images, read_image, size_of
from lightdet_edge.video import is_video, read_frames, shown_source


@dataclass(frozen=True)
class Prediction:
    image: str
    size: Size
    detections: Detections
    frame: int | None = None
    """From 0, in a video or stream."""

    def to_json(self) -> dict[str, Any]:
        name = os.fsencode(self.image).decode(errors="replace")
        return {"image": name, **({} if self.frame is None else {"frame": self.frame})} | {
            "detections": self.detections.to_json()
        }

    def __str__(self) -> str:
        counts = ", ".join(f"{number} {label}" for label, number in Counter(self.detections.labels).most_common())
        return f"{self.image}{'' if self.frame is None else f' frame {self.frame}'}: {counts or 'nothing'}"


def find_sources(sources: Iterable[str | os.PathLike[str]]) -> list[str]:
    """With each folder replaced by its images."""
    found = ([source] if is_video(source) else map(str, find_images(Path(source))) for source in map(str, sources))
    return list(dict.fromkeys(name for names in found for name in names))


def predictions(
    detector: Detects, sources: Sequence[str], *, score: float | None = None, frames: int | None = None
) -> Iterator[tuple[Pixels, Prediction]]:
    """Unreadable images are raised together, after the rest are done."""
    problems = []
    for source in sources:
        try:
            pictures = enumerate(read_frames(source, frames)) if is_video(source) else [(None, read_image(source))]
        except UnreadableImage as error:
            problems.append(str(error))
            continue
        for frame, pixels in pictures:
            yield pixels, Prediction(shown_source(source), size_of(pixels), detector(pixels, score=score), frame)
    if problems:
        raise refuse("The input", problems)
