"""The CPU time and the memory of the processes that this one starts."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil

_EVERY_SECONDS = 2


class Watch:
    def __init__(self, memory: bool) -> None:
        self._memory, self.peak_bytes = memory, 0
        self._cpu: dict[int, list[tuple[float, float]]] = defaultdict(list)

    def look(self) -> None:
        held = 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                self._cpu[process.pid].append((time.time(), sum(process.cpu_times()[:2])))
                if self._memory:  # Shared pages are counted once, and the mapped image cache not at all.
                    held += sum(part.pss for part in process.memory_maps() if not part.path.endswith(".pack"))
        self.peak_bytes = max(self.peak_bytes, held)

    def cpu_beside(self, workers: int, began: float, ended: float) -> float:
        """The workers are the busiest processes."""
        spent = [np.ptp(np.interp([began, ended], *zip(*looks, strict=True))) for looks in self._cpu.values()]
        return float(sum(sorted(spent)[:-workers]))


@contextmanager
def watched(*, memory: bool = False) -> Iterator[Watch]:
    def run() -> None:
        while not over.wait(_EVERY_SECONDS):
            watch.look()

    watch, over = Watch(memory), threading.Event()
    (thread := threading.Thread(target=run)).start()
    try:
        yield watch
    finally:
        over.set()
        thread.join()
