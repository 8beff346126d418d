"""What this board supports, and whether it can reach its fleet."""

import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from lightdet_edge.agent.child import Board
from lightdet_edge.agent.downloads import SPARE_BYTES
from lightdet_edge.errors import LightdetError
from lightdet_edge.runtimes import DEVICE_RUNTIMES


class Diagnosis(BaseModel):
    part: str
    ok: bool | None
    """None for an optional part that is absent."""
    detail: str

    def __str__(self) -> str:
        return f"{ {True: 'ok', False: 'FAILED', None: '-'}[self.ok]:7}{self.part:14}{self.detail}"


def examine_runtimes() -> Iterator[Diagnosis]:
    yield Diagnosis(part="machine", ok=True, detail=f"{platform.platform()}, Python {platform.python_version()}")
    board = Board.inspect()
    for name in DEVICE_RUNTIMES:
        if host := board.hosts.get(name):
            yield Diagnosis(part=name, ok=True, detail=f"{host.runtime_version} on {host.gpu or 'the CPU'}")
        else:
            detail = board.problems.get(name, f"Not installed. It is the '{name}' extra.")
            yield Diagnosis(part=name, ok=False if name == "onnxruntime" else None, detail=detail)


def examine_disk(folder: Path, least: int = 4 * SPARE_BYTES) -> Diagnosis:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Diagnosis(part="disk", ok=False, detail=f"{folder} cannot be written: {error.strerror}.")
    free = shutil.disk_usage(folder).free
    return Diagnosis(part="disk", ok=free >= least, detail=f"{free / 1e9:.1f} GB free in {folder}")


def examine_fleet(config: Path) -> Diagnosis:
    from lightdet_edge.agent.passes import Agent
    from lightdet_edge.agent.trust import refresh

    try:
        with tempfile.TemporaryDirectory() as scratch:
            agent = Agent(config, scratch)
            refresh(agent.enrolment, agent.store, Path(scratch), None)
    except (LightdetError, OSError) as error:
        return Diagnosis(part="fleet", ok=False, detail=str(error))
    return Diagnosis(part="fleet", ok=True, detail=f"{agent.enrolment.fleet}'s plan verifies, and the clock is right")
