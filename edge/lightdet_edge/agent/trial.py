"""The child's side: build if need be, then run the check inputs and the latency limit."""

import os
import sys

from lightdet_edge.agent.child import Answer, FailedCheck, Task
from lightdet_edge.errors import LightdetError
from lightdet_edge.files import write_atomically
from lightdet_edge.hosts import Host
from lightdet_edge.installed import DeviceFolder, Installed
from lightdet_edge.release import File


def _built(folder: DeviceFolder, installed: Installed) -> Installed:
    from lightdet_edge.building import engine_for

    artifact, graph = installed.artifact, folder.path(installed.artifact.graph).read_bytes()
    engine = engine_for(graph, artifact, installed.manifest.card, installed.host, folder.root / "timings")
    file = File.of(engine, "built.engine")
    write_atomically(folder.path(file), engine)
    return installed.model_copy(update={"file": file})


def _check(folder: DeviceFolder, installed: Installed) -> None:
    from lightdet_edge.building import latencies
    from lightdet_edge.checks import Checks
    from lightdet_edge.following import load_installed

    detector = load_installed(folder, installed)
    checks = Checks.from_bytes(folder.path(installed.artifact.checks).read_bytes())
    if not (error := checks.error(detector.graph)) <= 1:
        raise FailedCheck(f"Its answers to the check inputs are off by {error:.1f} times the tolerance.")
    if (limit := installed.manifest.max_p95_ms) and (p95 := latencies(detector, list(checks.inputs))[1]) > limit:
        raise FailedCheck(f"Its p95 latency is {p95:.1f} ms, over the limit of {limit:g} ms.")


def _answer(task: Task) -> Answer:
    if not (task.installed and task.folder):
        return Answer(host=Host.here(task.runtime))
    folder = DeviceFolder(task.folder)
    installed = _built(folder, task.installed) if task.build else task.installed
    _check(folder, installed)
    return Answer(installed=installed)


def main() -> None:
    try:
        answer = _answer(Task.model_validate_json(sys.stdin.buffer.read()))
    except LightdetError as error:
        answer = Answer(failure=str(error))
    except (OSError, KeyboardInterrupt) as error:
        answer = Answer(obstacle=f"The check could not run: {error!r}")
    os.write(int(sys.argv[1]), answer.model_dump_json().encode())
