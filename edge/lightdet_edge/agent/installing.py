"""From an offer to the active release: pick, download, check, switch, prune."""

from collections.abc import Iterable
from contextlib import suppress

from lightdet_edge.agent.child import Board, FailedCheck, Task, ask
from lightdet_edge.agent.downloads import download
from lightdet_edge.errors import LightdetError
from lightdet_edge.installed import Active, DeviceFolder, Installed
from lightdet_edge.protocol import Offer
from lightdet_edge.release import Artifact, File, Release
from lightdet_edge.runtimes import RUNTIMES
from lightdet_edge.store import Store
from lightdet_edge.usage import is_in_use, total_usage


def pick_artifact(release: Release, board: Board, target: str | None) -> Artifact:
    """A GPU's before a CPU's, then one made on hardware like this, then the first in the fleet's order."""

    def rank(artifact: Artifact) -> tuple[bool, bool]:
        here, there = board.hosts[artifact.runtime], artifact.host
        alike = there is not None and there.platform == here.platform and there.gpu in (here.gpu, None)
        return not RUNTIMES[artifact.runtime].needs_engine, not alike

    own = [artifact for artifact in release.artifacts if target in (None, artifact.target)]
    if usable := [artifact for artifact in own if artifact.runtime in board.hosts]:
        return min(usable, key=rank)
    causes = [f"{a.target} needs {a.runtime}. {board.problems.get(a.runtime, 'It is not installed.')}" for a in own]
    raise FailedCheck(" ".join(causes) or f"It has no artifact for this device's target, {target}.")


def prepare(offer: Offer, store: Store, folder: DeviceFolder, board: Board, target: str | None) -> Installed:
    """Fetch what is not here yet, and try it. The active release is not touched."""
    download(offer.manifest, store, folder)
    release = Release.parse(folder.path(offer.manifest).read_bytes(), f"The manifest of {offer.release}")
    artifact = pick_artifact(release, board, target)
    host = board.hosts[artifact.runtime]
    build = RUNTIMES[artifact.runtime].needs_engine and not host.loads(artifact.host)
    file = artifact.graph if build else artifact
    # The graph too, so that a runtime upgrade can be followed by a rebuild with no network.
    for each in (file, artifact.graph, artifact.checks):
        download(each, store, folder)
    installed = Installed(offer=offer, manifest=release, artifact=artifact, file=file, host=host, since=0)
    answer = ask(Task(runtime=artifact.runtime, folder=folder.root, installed=installed, build=build))
    if not answer.installed:
        raise FailedCheck(answer.failure) if answer.failure else LightdetError(answer.obstacle)
    return answer.installed


def is_usable(installed: Installed, folder: DeviceFolder, board: Board) -> bool:
    return board.hosts.get(installed.artifact.runtime) == installed.host and folder.holds(installed.file)


def switch(installed: Installed, folder: DeviceFolder, now: float) -> None:
    active, before = folder.active(), None
    previous = active and (active.previous if active.current.release == installed.release else active.current)
    if active and is_in_use(folder.usage, active.current.stint):
        before = total_usage(folder.usage, active.current.stint)
    folder.switch(Active(current=installed.model_copy(update={"since": now, "before": before}), previous=previous))


def prune(folder: DeviceFolder) -> None:
    """Keep the active release and the one before it."""
    active = folder.active()
    kept = [each for each in (active.current, active.previous) if each] if active else []
    needed = {folder.path(file) for each in kept for file in _files_of(each)}
    stale = [path for path in folder.files.glob("*") if path not in needed] + list(folder.root.glob(".*.partial"))
    stints = tuple(f"{each.stint}_" for each in kept)
    for path in stale + [path for path in folder.usage.glob("*.json") if not path.name.startswith(stints)]:
        with suppress(OSError):
            path.unlink()


def _files_of(installed: Installed) -> Iterable[File]:
    return installed.file, installed.offer.manifest, installed.artifact.graph, installed.artifact.checks
