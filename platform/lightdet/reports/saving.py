"""Where `predict --save` puts its pictures and videos."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from lightdet.reports.drawing import draw_detections, save_picture
from lightdet.spec.documents import FilePath
from lightdet_edge.errors import InputError
from lightdet_edge.images import Pixels
from lightdet_edge.sources import Prediction
from lightdet_edge.video import frame_rate, is_live, is_video, shown_source

_STREAM_RATE = 25


class Pictures:
    def __init__(self, found: Sequence[str], sources: Sequence[FilePath], folder: Path) -> None:
        files = [Path(name) for name in found if not is_live(name)]
        self._paths = (
            {str(file): path for file, path in _picture_paths(files, sources, folder).items()} if files else {}
        )
        streams = [shown_source(name) for name in found if is_live(name)]
        self._paths |= {name: folder / f"stream-{number}.mp4" for number, name in enumerate(streams, 1)}
        self._video: cv2.VideoWriter | None = None

    def add(self, pixels: Pixels, result: Prediction) -> None:
        picture = draw_detections(pixels, result.detections)
        path = self._paths[result.image if is_live(result.image) else str(Path(result.image))]
        if result.frame is None:
            return save_picture(picture, path)
        if result.frame == 0 or not self._video:
            self.close()
            path.parent.mkdir(parents=True, exist_ok=True)
            rate = _STREAM_RATE if is_live(result.image) else frame_rate(result.image) or _STREAM_RATE
            self._video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, result.size)
        self._video.write(cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR))
        return None

    def close(self) -> None:
        if self._video:
            self._video.release()


def _picture_paths(files: Sequence[Path], sources: Sequence[FilePath], folder: Path) -> dict[Path, Path]:
    """Pictures keep their images' names, and their folders below the one that all share."""
    places = {file: Path(os.path.abspath(file)) for file in files}
    shared = os.path.commonpath([place.parent for place in places.values()])
    pictures = {file: folder / place.relative_to(shared) for file, place in places.items()}
    pictures |= {
        file: path.with_name(f"{path.name}.mp4")
        for file, path in pictures.items()
        if is_video(str(file)) and file.suffix.lower() != ".mp4"
    }
    originals = {file.resolve() for file in files}
    inside = any(
        Path(source).is_dir() and folder.resolve().is_relative_to(Path(source).resolve()) for source in sources
    )
    if inside or any(picture.resolve() in originals for picture in pictures.values()):
        raise InputError(f"--save {folder} would put pictures over or among the images. Give another folder.")
    return pictures
