"""Applications leave their counts in the agent's folder, and the agent adds them up."""

import os
import statistics
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from lightdet_edge.errors import InputError
from lightdet_edge.files import write_atomically
from lightdet_edge.protocol import MAX_MESSAGE, Usage
from lightdet_edge.stored import Stored

SAVE_SECONDS = 30
"""Seldom, to spare flash memory. A first frame and a first error are saved at once."""
_CALLS_TIMED = 1000


class _Saved(Stored):
    usage: Usage


class Meter:
    """One application's use of one stint of a release."""

    def __init__(self, folder: Path, stint: str) -> None:
        self._path = folder / f"{stint}_{os.urandom(6).hex()}.json"
        self._usage, self._saved, self._saved_at = Usage(), Usage(), 0.0
        self._times: deque[float] = deque(maxlen=_CALLS_TIMED)

    def count(self, frames: int, detections: int, seconds: float) -> None:
        self._usage.frames += frames
        self._usage.detections += detections
        self._times.append(1000 * seconds / max(frames, 1))

    def count_error(self, message: str) -> None:
        self._usage.errors += 1
        self._usage.last_error = shortened(message)

    def save(self, *, at_once: bool = False) -> None:
        usage, saved = self._usage, self._saved
        has_first = (usage.frames and not saved.frames) or (usage.errors and not saved.errors)
        if usage == saved or not (at_once or has_first or time.monotonic() - self._saved_at > SAVE_SECONDS):
            return
        if times := sorted(self._times.copy()):
            usage.p50_ms, usage.p95_ms = times[len(times) // 2], times[int(len(times) * 0.95)]
        self._saved, self._saved_at = usage.model_copy(), time.monotonic()
        with suppress(OSError):  # A full disk must not stop the application.
            write_atomically(self._path, _Saved(usage=self._saved).to_bytes(), durable=False)


def shortened(message: str) -> str:
    return message.encode(errors="replace").decode()[:MAX_MESSAGE]


def total_usage(folder: Path, stint: str) -> Usage | None:
    parts = []
    for path in folder.glob(f"{stint}_*.json"):
        with suppress(InputError, FileNotFoundError):  # A power cut may have emptied it.
            parts.append(_Saved.parse(path.read_bytes(), path).usage)
    if not parts:
        return None
    timed = [(part.p50_ms, part.p95_ms) for part in parts if part.p50_ms and part.p95_ms]
    return Usage(
        **{key: sum(getattr(part, key) for part in parts) for key in ("frames", "errors", "detections")},
        p50_ms=statistics.median(p50 for p50, _ in timed) if timed else None,
        p95_ms=statistics.median(p95 for _, p95 in timed) if timed else None,
        last_error=next((part.last_error for part in parts if part.last_error), None),
    )


def is_in_use(folder: Path, stint: str) -> bool:
    return any(time.time() - path.stat().st_mtime < 3 * SAVE_SECONDS for path in folder.glob(f"{stint}_*.json"))
