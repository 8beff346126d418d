"""Runs what loads a runtime in a child process."""

import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from pydantic import BaseModel

from lightdet_edge.errors import LightdetError
from lightdet_edge.hosts import Host
from lightdet_edge.installed import Installed
from lightdet_edge.runtimes import DEVICE_RUNTIMES, RUNTIMES

_COMMAND = [
    sys.executable,
    "-c",
    "import sys; sys.path = [p for p in sys.path if p]; from lightdet_edge.agent.trial import main; main()",
]
_MOST_SECONDS = {False: 600, True: 7200}
"""By whether an engine is built, which is slow on a small Jetson."""


class FailedCheck(LightdetError):
    """The release does not work on this device."""


class Task(BaseModel):
    """With no `installed`, only describe the runtime."""

    runtime: str
    folder: Path | None = None
    installed: Installed | None = None
    build: bool = False


class Answer(BaseModel):
    host: Host | None = None
    installed: Installed | None = None
    failure: str | None = None
    obstacle: str | None = None
    """What stopped the trial through no fault of the release."""


def ask(task: Task) -> Answer:
    # In a file, since runtimes print what they like.
    with tempfile.TemporaryFile() as answer:
        try:
            child = subprocess.run(
                [*_COMMAND, str(answer.fileno())],
                input=task.model_dump_json().encode(),
                capture_output=True,
                pass_fds=[answer.fileno()],
                timeout=_MOST_SECONDS[task.build],
            )
        except subprocess.TimeoutExpired as error:
            return Answer(failure=f"Its check did not end within {error.timeout:.0f} s.")
        if not child.returncode:
            answer.seek(0)
            return Answer.model_validate_json(answer.read())
    if -child.returncode in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        return Answer(obstacle="The check was stopped.")
    cause = signal.strsignal(-child.returncode) if child.returncode < 0 else child.stderr.decode(errors="replace")
    return Answer(failure=f"Its check crashed: {str(cause).strip()[-300:]}")


class Board(BaseModel):
    """The runtimes that are installed."""

    fingerprint: str
    hosts: dict[str, Host]
    """Those that can run here."""
    problems: dict[str, str]

    @staticmethod
    def current_fingerprint() -> str:
        """Changes when a runtime is installed, upgraded or removed. It imports none."""
        return repr([os.uname().machine, *((name, os.stat(path).st_ctime_ns) for name, path in _installed().items())])

    @classmethod
    def inspect(cls) -> "Board":
        board = cls(fingerprint=cls.current_fingerprint(), hosts={}, problems={})
        for name in _installed():
            answer = ask(Task(runtime=name))
            if answer.obstacle:
                raise LightdetError(answer.obstacle)
            if answer.host and (answer.host.gpu or not RUNTIMES[name].needs_engine):
                board.hosts[name] = answer.host
            else:
                board.problems[name] = answer.failure or "It needs an NVIDIA GPU, its driver and cuda-bindings."
        return board


def _installed() -> dict[str, str]:
    importlib.invalidate_caches()
    found = {name: importlib.util.find_spec(RUNTIMES[name].package.replace("-", "_")) for name in DEVICE_RUNTIMES}
    return {name: spec.origin for name, spec in found.items() if spec and spec.origin}
