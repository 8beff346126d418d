"""A detector that follows the agent's folder."""

import atexit
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lightdet_edge.card import ModelCard
from lightdet_edge.detections import Detections
from lightdet_edge.detector import Detector, Detects
from lightdet_edge.errors import LightdetError
from lightdet_edge.hosts import Host
from lightdet_edge.images import Pixels
from lightdet_edge.installed import DeviceFolder, Installed
from lightdet_edge.runtimes import RUNTIMES
from lightdet_edge.usage import Meter

LOOK_SECONDS = 1.0


class _Serving(NamedTuple):
    installed: Installed
    detector: Detector
    meter: Meter


def load_installed(folder: DeviceFolder, installed: Installed, threads: int | None = None) -> Detector:
    """Ready for its first frame."""
    artifact, card = installed.artifact, installed.manifest.card
    if RUNTIMES[artifact.runtime].needs_engine and Host.here(artifact.runtime) != installed.host:
        raise LightdetError(
            f"The engine of {installed.release} was built for {artifact.runtime} {installed.host.runtime_version} on "
            f"{installed.host.gpu}, which is not what runs here. `lightdet-edge sync` builds it again."
        )
    if not folder.holds(installed.file):
        raise LightdetError(f"{folder.path(installed.file)} is damaged. `lightdet-edge sync` replaces it.")
    detector = Detector(
        folder.path(installed.file),
        runtime=artifact.runtime,
        threads=threads or artifact.threads,
        card=card,
        batch=artifact.batch,
    )
    detector(np.zeros((*card.layout.canvas[::-1], 3), np.uint8))
    return detector


class Follower(Detects):
    """Loads each new release on a thread of its own, and changes over between two frames."""

    def __init__(self, folder: str | os.PathLike[str], threads: int | None = None) -> None:
        self._folder, self._threads, self._closed = DeviceFolder(folder), threads, threading.Event()
        active = self._folder.require_active()
        self._tried = active.current.stint
        try:
            self._serving = self._load(active.current)
        except LightdetError:
            if not active.previous:
                raise
            self._serving = self._load(active.previous)
        self._thread = threading.Thread(target=self._follow, name="lightdet-follower", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def release(self) -> str:
        return self._serving.installed.release

    @property
    def card(self) -> ModelCard:
        return self._serving.detector.card

    def _detect(self, images: Sequence[Pixels], score: float | None) -> list[Detections]:
        _, detector, meter = self._serving
        began = time.perf_counter()
        try:
            found = detector._detect(images, score)
        except Exception as error:
            meter.count_error(f"{type(error).__name__}: {error}")
            raise
        meter.count(len(found), sum(map(len, found)), time.perf_counter() - began)
        return found

    def report_error(self, message: str) -> None:
        """Count something that went wrong in the application against the running release."""
        self._serving.meter.count_error(message)

    def _load(self, installed: Installed) -> _Serving:
        meter = Meter(self._folder.usage, installed.stint)
        try:
            return _Serving(installed, load_installed(self._folder, installed, self._threads), meter)
        except Exception as error:
            meter.count_error(f"The application could not load it: {error}")
            meter.save()
            raise

    def _follow(self) -> None:
        while not self._closed.wait(LOOK_SECONDS):
            self._serving.meter.save()
            with suppress(Exception):  # Whatever goes wrong, the loaded model goes on serving.
                if (installed := self._folder.require_active().current).stint != self._tried:
                    self._tried = installed.stint
                    self._serving = self._load(installed)

    def close(self) -> None:
        """Stop following, and save the counts."""
        atexit.unregister(self.close)
        self._closed.set()
        self._thread.join()
        self._serving.meter.save(at_once=True)

    def __enter__(self) -> "Follower":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
