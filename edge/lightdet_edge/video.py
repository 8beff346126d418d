"""Video files, cameras and network streams, frame by frame."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import cv2

from lightdet_edge.errors import InputError, LightdetError
from lightdet_edge.images import Pixels

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts"})
_WAIT_MS = 15_000


def is_live(source: str) -> bool:
    return bool(re.match(r"(rtsps?|rtmps?|https?|udp|tcp|srt)://|/dev/video\d+$", source))


def is_video(source: str) -> bool:
    return is_live(source) or Path(source).suffix.lower() in VIDEO_SUFFIXES


def shown_source(source: str) -> str:
    """Cameras' addresses hold passwords, before the host or in the query."""
    return re.sub(r"(?<=://).*@|\?.*", "", source) if is_live(source) else source


@contextmanager
def _opened(source: str) -> Iterator[cv2.VideoCapture]:
    if not is_live(source) and not os.path.isfile(source):
        raise InputError(f"{source}: no such file.")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Its messages, and OpenCV's, would print the address.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    waits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _WAIT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _WAIT_MS]
    if source.startswith("/dev/video"):
        capture = cv2.VideoCapture(source, cv2.CAP_V4L2)
    else:
        capture = cv2.VideoCapture(source if is_live(source) else os.path.abspath(source), cv2.CAP_FFMPEG, waits)
    try:
        if not capture.isOpened():
            kind = LightdetError if is_live(source) else InputError
            raise kind(f"{shown_source(source)} cannot be opened as video.")
        yield capture
    finally:
        capture.release()


def read_frames(source: str, most: int | None = None) -> Iterator[Pixels]:
    """Upright RGB frames, until the source ends or `most` have come."""
    with _opened(source) as capture:
        for _ in range(most) if most else count():
            was_read, frame = capture.read()
            if not was_read:
                return
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB).view("uint8")


def frame_rate(source: str) -> float:
    with _opened(source) as capture:
        return capture.get(cv2.CAP_PROP_FPS)
