"""Writes that training does not wait for."""

import threading
from collections.abc import Callable


class Outbox:
    """Runs them in order, on one thread, so a checkpoint is never stored before the metrics that led to it."""

    def __init__(self) -> None:
        self._waiting: dict[str, Callable[[], None]] = {}
        self._changed = threading.Condition()
        self._is_running = False
        self._error: BaseException | None = None

    def post(self, slot: str, write: Callable[[], None]) -> None:
        """It replaces any that still waits in the same slot, so that an outage costs no more memory as it goes on."""
        with self._changed:
            self._raise()
            self._waiting.pop(slot, None)
            self._waiting[slot] = write
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, daemon=True).start()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_running)
            self._raise()

    def _raise(self) -> None:
        if self._error:
            raise self._error

    def _run(self) -> None:
        while True:
            with self._changed:
                if self._error or not self._waiting:
                    self._is_running = False
                    return self._changed.notify_all()
                write = self._waiting.pop(next(iter(self._waiting)))
            try:
                write()
            except Exception as error:
                self._error = error
